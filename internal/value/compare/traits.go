package compare

import (
	"encoding/json"
	"reflect"
	"sync/atomic"
	"time"

	"github.com/typedcache/typedcache/internal/value/fields"
)

// traits is what a comparison needs to know about a type.
type traits struct {
	isScalar  bool // It is a boolean, a number or a string that has no Equal or Cmp.
	isTime    bool // It is time.Time, or a type that is defined as one.
	isBytes   bool // It is a slice or an array of bytes.
	isRawJSON bool // It is bytes that contain JSON, like a json.RawMessage.
	isError   bool // It implements error.
	mayCycle  bool // A value of this type may lead back to itself.

	// equal calls the type's own Equal or Cmp, if it has one. There is no answer if that panics.
	equal func(a, b reflect.Value) (equal, answered bool)
	// load reads a type of package sync/atomic.
	load func(reflect.Value) reflect.Value

	key, elem *lazyTraits   // These are set for a pointer or a container.
	fields    []fieldTraits // These are a struct's fields, except those that have no data.

	hasVisible bool
	isGuarded  bool  // See fields.IsGuarded.
	mutexes    []int // See mutexesOf.
	// locksItself is set for a struct that has a mutex and a marshaler of its own. The program may be
	// changing even its exported fields while it is being stored.
	locksItself bool
}

type fieldTraits struct {
	name          string
	index         int
	traits        *lazyTraits
	isHidden      bool     // It is unexported, or tagged "-".
	isGuarded     bool     // Another goroutine may be changing it under a lock.
	unstoredNames []string // Unstored can name it in any of these ways.
}

// lazyTraits finds the traits of a type on first use. A hidden field that is always nil may lead to
// thousands of types, and a recursive type leads back to itself.
type lazyTraits struct {
	typ   reflect.Type
	found atomic.Pointer[traits]
}

func (l *lazyTraits) get() *traits {
	t := l.found.Load()
	if t == nil {
		t = traitsOf(l.typ)
		l.found.Store(t)
	}
	return t
}

var (
	timeType  = reflect.TypeFor[time.Time]()
	errorType = reflect.TypeFor[error]()
	traitsOf  = fields.Memo(newTraits)
)

func newTraits(t reflect.Type) *traits {
	tr := &traits{
		isTime:    t.Kind() == reflect.Struct && t.ConvertibleTo(timeType),
		isBytes:   fields.IsBytes(t),
		isRawJSON: t.Kind() == reflect.Slice && fields.IsBytes(t) && fields.Has[json.Marshaler](t),
		isError:   t.Implements(errorType),
		isGuarded: fields.IsGuarded(t),
		mayCycle:  mayCycle(t),
		equal:     ownEqual(t),
	}
	tr.isScalar = fields.IsScalar(t) && tr.equal == nil
	switch t.Kind() {
	case reflect.Map:
		tr.key, tr.elem = &lazyTraits{typ: t.Key()}, &lazyTraits{typ: t.Elem()}
	case reflect.Pointer, reflect.Slice, reflect.Array:
		tr.elem = &lazyTraits{typ: t.Elem()}
	case reflect.Struct:
		tr.describeStruct(t)
	}
	return tr
}

func (tr *traits) describeStruct(t reflect.Type) {
	if load, ok := reflect.PointerTo(t).MethodByName("Load"); ok && t.PkgPath() == "sync/atomic" {
		tr.load = func(v reflect.Value) reflect.Value { return load.Func.Call([]reflect.Value{v.Addr()})[0] }
	}
	tr.mutexes = mutexesOf(t)
	tr.locksItself = locksItself(t)
	// The protobuf runtime changes a message's unexported fields even while it only reads the message.
	isMessage := fields.IsMessage(t)
	for f := range t.Fields() {
		if !fields.HasData(t, f) || isMessage && !f.IsExported() {
			continue
		}
		class := fields.ClassOf(f)
		// Unstored names the fields of an embedded struct, and not the struct itself.
		isLookedInto := class == fields.Unexported && f.Anonymous && f.Type.Kind() == reflect.Struct && !tr.isGuarded
		isHidden := class != fields.Visible && !isLookedInto
		isReadByCodecs := class == fields.Unexported && f.IsExported() && f.Type.Kind() == reflect.Pointer
		tr.hasVisible = tr.hasVisible || class == fields.Visible
		tr.fields = append(tr.fields, fieldTraits{
			name:          f.Name,
			index:         f.Index[0],
			traits:        &lazyTraits{typ: f.Type},
			isHidden:      isHidden,
			isGuarded:     tr.locksItself || tr.isGuarded && isHidden && !isReadByCodecs,
			unstoredNames: fields.Hidden{Owner: t, Name: f.Name}.Names(),
		})
	}
}

func mayCycle(t reflect.Type) bool {
	if kind := t.Kind(); kind != reflect.Pointer && kind != reflect.Slice && kind != reflect.Map {
		return false
	}
	everyField := func(reflect.StructField) bool { return true }
	return fields.Reaches(t.Elem(), everyField, func(inner reflect.Type) bool {
		return inner == t || inner.Kind() == reflect.Interface
	})
}

// ownEqual returns a function that calls the [fields.EqualityMethod] of t, or nil if t has none.
func ownEqual(t reflect.Type) func(a, b reflect.Value) (equal, answered bool) {
	method, ok := fields.EqualityMethod(t)
	if !ok {
		return nil
	}
	takesPointer := method.Type.In(1) != t
	return func(a, b reflect.Value) (equal, answered bool) {
		defer func() { _ = recover() }()
		// The decoded value is the receiver, in case the method fills in something lazily.
		a, b = fields.Addressable(a), fields.Addressable(b)
		if takesPointer {
			a = a.Addr()
		}
		result := method.Func.Call([]reflect.Value{b.Addr(), a})[0]
		if result.Kind() == reflect.Bool {
			return result.Bool(), true
		}
		return result.Int() == 0, true
	}
}

func asTime(v reflect.Value) time.Time {
	if v.Type() != timeType {
		v = v.Convert(timeType)
	}
	t, _ := reflect.TypeAssert[time.Time](v)
	return t
}

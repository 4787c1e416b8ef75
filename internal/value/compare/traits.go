package compare

import (
	"encoding/json"
	"reflect"
	"sync"
	"time"

	"github.com/typedcache/typedcache/internal/value/fields"
)

// traits is what a comparison needs to know about a type.
type traits struct {
	isTime    bool // time.Time, or a type defined as one
	isRawJSON bool // bytes that hold JSON, as a json.RawMessage does
	mayCycle  bool // a value of this type may lead back to itself

	// equal calls the type's own Equal or Cmp, if it has one. A panic counts as a no.
	equal func(a, b reflect.Value) bool
	// load reads a type of package sync/atomic.
	load func(reflect.Value) reflect.Value

	fields                []field // of a struct, without its locks
	hasVisible, hasHidden bool
	isGuarded             bool
	// locksItself is set for a struct with a mutex and a marshaler of its own. A
	// program may be changing even its exported fields while it is stored.
	locksItself bool
}

type field struct {
	name          string
	index         int
	class         fields.Class
	isExported    bool
	notForMsgpack bool
}

var (
	timeType = reflect.TypeFor[time.Time]()
	traitsOf = fields.Memo(newTraits)
)

func newTraits(t reflect.Type) *traits {
	tr := &traits{
		isTime:    t.Kind() == reflect.Struct && t.ConvertibleTo(timeType),
		isRawJSON: t.Kind() == reflect.Slice && fields.IsBytes(t) && fields.Has[json.Marshaler](t),
		mayCycle:  mayCycle(t),
		equal:     ownEqual(t),
	}
	if t.Kind() != reflect.Struct {
		return tr
	}
	if load, ok := reflect.PointerTo(t).MethodByName("Load"); ok && t.PkgPath() == "sync/atomic" {
		tr.load = func(v reflect.Value) reflect.Value { return load.Func.Call([]reflect.Value{v.Addr()})[0] }
	}
	// A protobuf message's unexported fields are bookkeeping, even if it has no others.
	isMessage := fields.IsMessage(t)
	for f := range t.Fields() {
		class := fields.ClassOf(f)
		if class == fields.NoData || isMessage && !f.IsExported() {
			continue
		}
		tr.fields = append(tr.fields, field{f.Name, f.Index[0], class, f.IsExported(), fields.IsExcludedBy(f, "msgpack")})
		tr.hasVisible = tr.hasVisible || class == fields.Visible
		tr.hasHidden = tr.hasHidden || class == fields.Unexported
	}
	tr.isGuarded = fields.IsGuarded(t)
	tr.locksItself = locksItself(t)
	return tr
}

func locksItself(t reflect.Type) bool {
	hasMutex := false
	for f := range t.Fields() {
		inner := fields.Pointee(f.Type)
		if f.Anonymous && fields.HasMarshaler(inner) {
			return false // the marshaler may be this field's, which knows nothing of the mutex
		}
		hasMutex = hasMutex || inner == reflect.TypeFor[sync.Mutex]() || inner == reflect.TypeFor[sync.RWMutex]()
	}
	return hasMutex && fields.HasMarshaler(t)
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

// ownEqual finds a method Equal or Cmp that takes a t or a *t. One that is
// promoted from an embedded field takes that field's type, and is passed over: it
// knows nothing of the other fields.
func ownEqual(t reflect.Type) func(a, b reflect.Value) bool {
	pointer := reflect.PointerTo(t)
	fits := func(m reflect.Method, result reflect.Kind) bool {
		return m.Type.NumIn() == 2 && (m.Type.In(1) == t || m.Type.In(1) == pointer) &&
			m.Type.NumOut() == 1 && m.Type.Out(0).Kind() == result
	}
	method, ok := pointer.MethodByName("Equal")
	if !ok || !fits(method, reflect.Bool) {
		method, ok = pointer.MethodByName("Cmp")
		if !ok || !fits(method, reflect.Int) {
			return nil
		}
	}
	return func(a, b reflect.Value) bool {
		defer func() { _ = recover() }()
		// The decoded value is the receiver, in case the method fills in something lazily.
		a, b = fields.Addressable(a), fields.Addressable(b)
		if method.Type.In(1) == pointer {
			a = a.Addr()
		}
		result := method.Func.Call([]reflect.Value{b.Addr(), a})[0]
		if result.Kind() == reflect.Bool {
			return result.Bool()
		}
		return result.Int() == 0
	}
}

func asTime(v reflect.Value) time.Time {
	if v.Type() != timeType {
		v = v.Convert(timeType)
	}
	t, _ := reflect.TypeAssert[time.Time](v)
	return t
}

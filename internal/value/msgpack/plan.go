package msgpack

import (
	"reflect"
	"sync"
	"time"

	"github.com/typedcache/typedcache/internal/errs"
	"github.com/typedcache/typedcache/internal/value/fields"
)

type (
	encodeFunc func(*encoder, reflect.Value) error
	decodeFunc func(*decoder, reflect.Value) error // the value is addressable
)

// plan is how the values of one type are written and read.
type typePlan struct {
	encode     encodeFunc
	decode     decodeFunc
	readsJSON  bool // the extension that holds JSON may stand for a value
	registered bool // the program has given the engine an encoder for the type
}

var (
	plans    sync.Map // reflect.Type to *plan; only finished ones
	planning sync.Mutex
)

func planOf(t reflect.Type) *typePlan {
	if p, ok := plans.Load(t); ok {
		return p.(*typePlan)
	}
	planning.Lock()
	defer planning.Unlock()
	begun := planner{}
	p := begun.plan(t)
	for t, p := range begun {
		plans.Store(t, p)
	}
	return p
}

// planner holds the plans that are being made. That of a recursive type refers to
// itself, so a plan's fields may be read only when values are encoded or decoded.
type planner map[reflect.Type]*typePlan

func (pl planner) plan(t reflect.Type) *typePlan {
	if p, ok := plans.Load(t); ok {
		return p.(*typePlan)
	}
	if p, ok := pl[t]; ok {
		return p
	}
	p := &typePlan{}
	pl[t] = p
	if t == reflect.TypeFor[time.Time]() {
		*p = typePlan{encode: encodeTime, decode: decodeTime}
		return p
	}
	own := ownFormatOf(t)
	doubtful := own.doubtful
	if own.encode == nil || own.decode == nil {
		var incomplete bool
		p.encode, p.decode, incomplete = pl.byKind(t)
		doubtful = doubtful || incomplete || fields.HasJSONMethod(t) && !showsAll(t)
	}
	if own.encode != nil {
		p.encode = own.encode
	}
	if own.decode != nil {
		p.decode = own.decode
	}
	if doubtful {
		// An error of the type's own marshaler is a refusal, and JSON must not get around it.
		p.encode = withTrial(p.encode, own.encode == nil || own.promoted)
	}
	p.registered = fields.HasRegisteredEncoder(t)
	p.readsJSON = t.Kind() != reflect.Pointer && (doubtful || !own.readsAnything)
	return p
}

// byKind plans t as if it had no methods. For incomplete, see fields.Layout.
func (pl planner) byKind(t reflect.Type) (encode encodeFunc, decode decodeFunc, incomplete bool) {
	switch {
	case fields.IsScalar(t):
		encode, decode = scalar(t.Kind())
	case fields.IsBytes(t):
		encode, decode = encodeBytes, decodeBytes
	case t == reflect.TypeFor[[]string]():
		encode, decode = listPlan{pl.plan(t.Elem())}.encode, decodeStrings
	case t.Kind() == reflect.Slice, t.Kind() == reflect.Array:
		l := listPlan{pl.plan(t.Elem())}
		encode, decode = l.encode, l.decode
	case t.Kind() == reflect.Map:
		m := mapPlan{pl.plan(t.Key()), pl.plan(t.Elem())}
		encode, decode = m.encode, m.decode
	case t.Kind() == reflect.Pointer:
		p := pointerPlan{pl.plan(t.Elem()), pointsToItself(t)}
		encode, decode = p.encode, p.decode
	case t.Kind() == reflect.Interface:
		encode, decode = encodeInterface, decodeInterface
	case t.Kind() == reflect.Struct:
		layout := fields.LayoutOf(t)
		r := pl.structPlan(t, layout)
		encode, decode, incomplete = r.encode, r.decode, layout.Incomplete
	default:
		err := errs.Safef(nil, "MessagePack cannot store a %v", t)
		encode = func(*encoder, reflect.Value) error { return err }
		decode = func(*decoder, reflect.Value) error { return err }
	}
	return encode, decode, incomplete
}

// showsAll reports whether every value of type t is whole when it is stored by
// kind, so that its JSON methods have nothing to add.
func showsAll(t reflect.Type) bool {
	isExported := func(f reflect.StructField) bool { return f.IsExported() }
	return !fields.Reaches(t, isExported, func(t reflect.Type) bool {
		switch t.Kind() {
		case reflect.Struct:
			return t != reflect.TypeFor[time.Time]() && hidesFields(t)
		case reflect.Slice, reflect.Array, reflect.Map:
			return fields.HasMsgpackMethod(t)
		case reflect.Pointer:
			// A pointer to nil comes back as a nil pointer.
			return t.Elem().Kind() != reflect.Struct && !fields.IsScalar(t.Elem())
		}
		return !fields.IsScalar(t) || fields.HasMsgpackMethod(t)
	})
}

func hidesFields(t reflect.Type) bool {
	for f := range t.Fields() {
		if !f.IsExported() || f.Anonymous || f.Tag.Get("json") == "-" {
			return true
		}
	}
	return fields.HasMsgpackMethod(t) || fields.LayoutOf(t).Incomplete
}

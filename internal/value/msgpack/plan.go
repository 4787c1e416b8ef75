package msgpack

import (
	"reflect"
	"sync"
	"time"

	"github.com/vmihailenco/msgpack/v5/msgpcode"

	"github.com/typedcache/typedcache/internal/errs"
	"github.com/typedcache/typedcache/internal/value/fields"
)

type (
	encodeFunc func(*encoder, reflect.Value) error
	decodeFunc func(*decoder, reflect.Value) error // The value is addressable.
)

// typePlan says how the values of one type are written and read.
type typePlan struct {
	encode     encodeFunc
	decode     decodeFunc
	readsJSON  bool // The extension that contains JSON may stand for a value.
	registered bool // The program has registered a msgpack encoder for the type.
}

var (
	plans    sync.Map // This maps a reflect.Type to its finished *typePlan.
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

// planner has the plans that are being made. The plan of a recursive type refers to itself, so a
// plan's fields must not be read until values are encoded or decoded.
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
	p.registered = fields.HasRegisteredEncoder(t)
	p.readsJSON = t.Kind() != reflect.Pointer && !readsAnyMessagePack(t)
	form := fields.FormOf(t)
	if form != fields.ByMethods || fields.ReaderOf(t) == fields.NoMethods {
		p.encode, p.decode = pl.byKind(t)
	}
	p.encode, p.decode = encoderOf(t, form, p.encode), decoderOf(t, form, p.decode)
	return p
}

// byKind plans t as if it had no methods.
func (pl planner) byKind(t reflect.Type) (encode encodeFunc, decode decodeFunc) {
	switch {
	case fields.IsScalar(t):
		encode, decode = scalar(t.Kind())
	case fields.IsBytes(t):
		encode, decode = encodeBytes, decodeBytes
	case t == reflect.TypeFor[[]string]():
		encode, decode = pl.listPlan(t).encode, decodeStrings
	case t.Kind() == reflect.Slice, t.Kind() == reflect.Array:
		l := pl.listPlan(t)
		encode, decode = l.encode, l.decode
	case t.Kind() == reflect.Map:
		m := mapPlan{pl.plan(t.Key()), pl.plan(t.Elem())}
		encode, decode = m.encode, m.decode
	case t.Kind() == reflect.Pointer:
		p := pointerPlan{pl.plan(t.Elem()), t.Elem().Size(), pointsToItself(t)}
		encode, decode = p.encode, p.decode
	case t.Kind() == reflect.Interface:
		encode, decode = encodeInterface, decodeInterface
	case t.Kind() == reflect.Struct:
		s := pl.structPlan(t, fields.LayoutOf(t))
		encode, decode = s.encode, s.decode
	default:
		err := errs.Safef(nil, "MessagePack cannot store a %v", t)
		encode = func(*encoder, reflect.Value) error { return err }
		decode = func(d *decoder, v reflect.Value) error {
			if d.in.peek() == msgpcode.Nil {
				return d.zero(v) // See fieldPlan.nilWhenZero.
			}
			return err
		}
	}
	return encode, decode
}

package pack

import (
	"reflect"
	"slices"
	"time"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/typedcache/typedcache/internal/value/fields"
)

// record is a struct that is stored by its fields.
type record struct {
	all     []*field // as an array holds them
	named   []*field // as a map holds them
	exact   map[string]*field
	folded  map[string]*field // see fields.AppendFolded
	asArray bool
	// needsArray is set if the struct asks for an array, or a map may keep less of it.
	needsArray bool
	varies     bool // some field is not always in the map
}

type field struct {
	fields.Field
	plan *plan
	key  []byte // the name, encoded
	// isDirect is set for an exported field of the struct itself, as most are.
	isDirect bool
	// omitsZero is set if a map leaves the field out when it is all zeros, whatever its kind.
	omitsZero bool
	// nilWhenZero is set if JSON leaves out the zero value, which a marshaler may therefore
	// refuse. Where the field cannot be left out, nil stands for it.
	nilWhenZero bool
}

func (pl planner) record(t reflect.Type, layout fields.Layout) *record {
	r := &record{exact: map[string]*field{}, folded: map[string]*field{}, asArray: layout.AsArray}
	r.needsArray = layout.AsArray || layout.Incomplete
	for _, described := range layout.Fields {
		f := pl.field(described)
		f.isDirect = len(f.Index) == 1 && t.Field(f.Index[0]).IsExported()
		r.all = append(r.all, f)
		if !f.Shadowed {
			r.answerTo(f)
		}
		if !f.Shadowed && !f.Blank {
			r.named = append(r.named, f)
			r.varies = r.varies || f.OmitEmpty || f.omitsZero || f.Optional
		}
	}
	for _, described := range layout.AlsoRead {
		if !described.Shadowed {
			r.answerTo(pl.field(described))
		}
	}
	return r
}

func (pl planner) field(described fields.Field) *field {
	f := &field{Field: described}
	f.key, _ = msgpack.Marshal(f.Name) // A string cannot fail.
	switch {
	case f.Blank:
		f.plan = &plan{
			encode: func(e *encoder, _ reflect.Value) error { return e.engine.EncodeNil() },
			decode: func(d *decoder, _ reflect.Value) error { return d.engine.Skip() },
		}
	case f.Intern && (f.Type.Kind() == reflect.String || f.Type.Kind() == reflect.Interface):
		f.plan = &plan{encode: encodeInterned, decode: decodeInterned, readsJSON: true}
	default:
		f.plan = pl.plan(f.Type)
	}
	// A guarded value cannot be tested for zero without a race.
	omitZero := f.OmitZero && (f.Type.Kind() == reflect.Pointer || !fields.IsGuarded(f.Type))
	// An embedded pointer would come back nil if all of its fields were left out.
	f.omitsZero = omitZero && !f.Optional || f.OmitEmpty && f.Type.Kind() == reflect.Struct && countsAsEmpty(f.Type)
	f.nilWhenZero = (omitZero || f.OmitEmpty && fields.IsScalar(f.Type)) && mayRefuseZero(f.Type)
	return f
}

// mayRefuseZero reports whether a marshaler has a say in the zero value of t. It is false
// for a time and a registered type, which the first release cannot read from nil.
func mayRefuseZero(t reflect.Type) bool {
	hasMarshaler := func(t reflect.Type) bool { return t != reflect.TypeFor[time.Time]() && fields.HasMsgpackMethod(t) }
	return !fields.HasRegisteredDecoder(t) && fields.Msgpack.Holds(t, hasMarshaler)
}

// countsAsEmpty reports whether omitempty applies to the zero value of a struct,
// such as a time. A guarded struct cannot be tested for that without a race.
func countsAsEmpty(t reflect.Type) bool {
	if fields.IsGuarded(t) {
		return false
	}
	isWrittenWhenZero := func(f fields.Field) bool {
		isStruct, isArray := f.Type.Kind() == reflect.Struct, f.Type.Kind() == reflect.Array
		return !f.Optional && (!f.OmitEmpty || isStruct && !countsAsEmpty(f.Type) || isArray && f.Type.Len() > 0)
	}
	return fields.Has[interface{ IsZero() bool }](t) || !slices.ContainsFunc(fields.LayoutOf(t).Fields, isWrittenWhenZero)
}

// answerTo makes f the field for its name, unless an earlier one is.
func (r *record) answerTo(f *field) {
	if r.exact[f.Name] == nil {
		r.exact[f.Name] = f
	}
	folded := string(fields.AppendFolded(nil, []byte(f.Name)))
	if r.folded[folded] == nil && !f.Blank {
		r.folded[folded] = f
	}
}

// forMap is In for a map, which also leaves out what omitempty and omitzero allow. That
// is never more than a reader puts back by leaving the field alone.
func (f *field) forMap(v reflect.Value) (value reflect.Value, present bool) {
	value, present = f.In(v)
	if !present || f.omitsZero && value.IsZero() {
		return value, false
	}
	if !f.OmitEmpty {
		return value, true
	}
	switch value.Kind() {
	case reflect.Slice, reflect.Map, reflect.Array:
		return value, value.Len() > 0
	case reflect.Struct:
		return value, true
	}
	return value, !value.IsZero()
}

func (f *field) encode(e *encoder, value reflect.Value) error {
	if f.nilWhenZero && value.IsZero() {
		return e.engine.EncodeNil()
	}
	return f.plan.encode(e, value)
}

func (r *record) encode(e *encoder, v reflect.Value) error {
	v = fields.Addressable(v)
	asArray := (e.arrayStructs || r.asArray) && r.fitsArray(v)
	mayBeMap := !asArray || !r.needsArray
	switch {
	// In an any, offsetsKey would come back as an entry of a map.
	case !e.listsOffsets && !e.inAny && mayBeMap:
		return r.encodeOutermost(e, v, asArray)
	case asArray:
		return r.encodeArray(e, v)
	}
	return r.encodeMap(e, v)
}

// mapLen returns the number of entries in the map of v.
func (r *record) mapLen(v reflect.Value) int {
	count := len(r.named)
	if r.varies {
		for _, f := range r.named {
			if _, present := f.forMap(v); !present {
				count--
			}
		}
	}
	return count
}

func (r *record) encodeMap(e *encoder, v reflect.Value) error {
	if err := e.openMap(r.mapLen(v)); err != nil {
		return err
	}
	for _, f := range r.named {
		value, present := f.forMap(v)
		if !present {
			continue
		}
		e.out.Write(f.key)
		if err := f.encode(e, value); err != nil {
			return err
		}
	}
	e.close()
	return nil
}

// fitsArray is false if v has a nil embedded pointer, which an array cannot tell
// from one whose fields are all nil.
func (r *record) fitsArray(v reflect.Value) bool {
	for _, f := range r.all {
		if !f.Optional {
			continue
		}
		if _, present := f.In(v); !present {
			return false
		}
	}
	return true
}

func (r *record) encodeArray(e *encoder, v reflect.Value) error {
	if err := e.openArray(len(r.all)); err != nil {
		return err
	}
	for _, f := range r.all {
		value, _ := f.In(v)
		if err := f.encode(e, value); err != nil {
			return err
		}
	}
	e.close()
	return nil
}

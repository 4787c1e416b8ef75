package msgpack

import (
	"reflect"
	"slices"
	"time"

	vmsgpack "github.com/vmihailenco/msgpack/v5"

	"github.com/typedcache/typedcache/internal/value/fields"
)

// structPlan encodes and decodes a struct that is stored by its fields.
type structPlan struct {
	all     []*fieldPlan // These are in the order of an array.
	named   []*fieldPlan // These are in the order of a map.
	exact   map[string]*fieldPlan
	folded  map[string]*fieldPlan // See fields.AppendFolded.
	asArray bool
	// needsArray is set if the struct asks for an array, or if a map may lose some of its fields.
	needsArray bool
	varies     bool // Some field is not always in the map.
}

type fieldPlan struct {
	fields.StoredField
	plan *typePlan
	key  []byte // This is the encoded name.
	// isDirect is set for an exported field of the struct itself, as most are.
	isDirect bool
	// omitsZero is set if a map leaves the field out when it is all zeros, whatever its kind.
	omitsZero bool
	// nilWhenZero is set if JSON leaves out the zero value, so that a marshaler may not expect it.
	// Where the field cannot be left out, nil is written instead.
	nilWhenZero bool
}

func (pl planner) structPlan(t reflect.Type, layout fields.StructLayout) *structPlan {
	r := &structPlan{exact: map[string]*fieldPlan{}, folded: map[string]*fieldPlan{}, asArray: layout.AsArray}
	r.needsArray = layout.AsArray || layout.Incomplete
	for _, described := range layout.Fields {
		f := pl.field(described)
		f.isDirect = len(f.Index) == 1 && t.Field(f.Index[0]).IsExported()
		r.all = append(r.all, f)
		if !f.Shadowed {
			r.acceptName(f)
		}
		if !f.Shadowed && !f.Blank {
			r.named = append(r.named, f)
			r.varies = r.varies || f.OmitEmpty || f.omitsZero || f.Optional
		}
	}
	for _, described := range layout.AlsoRead {
		if !described.Shadowed {
			r.acceptName(pl.field(described))
		}
	}
	return r
}

func (pl planner) field(described fields.StoredField) *fieldPlan {
	f := &fieldPlan{StoredField: described}
	f.key, _ = vmsgpack.Marshal(f.Name) // A string cannot fail.
	switch {
	case f.Blank:
		f.plan = &typePlan{
			encode: func(e *encoder, _ reflect.Value) error { return e.wire.EncodeNil() },
			decode: func(d *decoder, _ reflect.Value) error { return d.wire.Skip() },
		}
	case f.Intern && (f.Type.Kind() == reflect.String || f.Type.Kind() == reflect.Interface):
		f.plan = &typePlan{encode: encodeInterned, decode: decodeInterned, readsJSON: true}
	default:
		f.plan = pl.plan(f.Type)
	}
	// A guarded value cannot be tested for zero without a race.
	omitZero := f.OmitZero && (f.Type.Kind() == reflect.Pointer || !fields.IsGuarded(f.Type))
	// An embedded pointer would come back nil if all of its fields were left out.
	f.omitsZero = omitZero && !f.Optional || f.OmitEmpty && f.Type.Kind() == reflect.Struct && countsAsEmpty(f.Type)
	f.nilWhenZero = (omitZero || f.OmitEmpty && fields.IsScalar(f.Type)) && (mayRefuseZero(f.Type) || fields.IsUnstorable(f.Type))
	return f
}

// mayRefuseZero reports whether a marshaler would be called for the zero value of t, and so might
// refuse it. A time accepts its zero value, and a registered decoder may not accept nil.
func mayRefuseZero(t reflect.Type) bool {
	hasMarshaler := func(t reflect.Type) bool { return t != reflect.TypeFor[time.Time]() && fields.HasMsgpackMethod(t) }
	return !fields.HasRegisteredDecoder(t) && fields.Msgpack.Contains(t, hasMarshaler)
}

// countsAsEmpty reports whether omitempty applies to the zero value of a struct,
// such as a time. A guarded struct cannot be tested for that without a race.
func countsAsEmpty(t reflect.Type) bool {
	if fields.IsGuarded(t) {
		return false
	}
	isWrittenWhenZero := func(f fields.StoredField) bool {
		isStruct, isArray := f.Type.Kind() == reflect.Struct, f.Type.Kind() == reflect.Array
		return !f.Optional && (!f.OmitEmpty || isStruct && !countsAsEmpty(f.Type) || isArray && f.Type.Len() > 0)
	}
	return fields.Has[interface{ IsZero() bool }](t) || !slices.ContainsFunc(fields.LayoutOf(t).Fields, isWrittenWhenZero)
}

// acceptName makes the decoder use f for its name, unless an earlier field has that name.
func (r *structPlan) acceptName(f *fieldPlan) {
	if r.exact[f.Name] == nil {
		r.exact[f.Name] = f
	}
	folded := string(fields.AppendFolded(nil, []byte(f.Name)))
	if r.folded[folded] == nil && !f.Blank {
		r.folded[folded] = f
	}
}

// forMap returns the field's value in v, and whether a map includes it. A field is left out only if
// omitempty or omitzero allows it, and the decoder's zero value is equivalent.
func (f *fieldPlan) forMap(v reflect.Value) (value reflect.Value, present bool) {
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

func (f *fieldPlan) encode(e *encoder, value reflect.Value) error {
	if f.nilWhenZero && value.IsZero() {
		if err := e.budget.spendOnZero(f.Type); err != nil {
			return err
		}
		return e.wire.EncodeNil()
	}
	return f.plan.encode(e, value)
}

func (r *structPlan) encode(e *encoder, v reflect.Value) error {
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
func (r *structPlan) mapLen(v reflect.Value) int {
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

func (r *structPlan) encodeMap(e *encoder, v reflect.Value) error {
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

// fitsArray reports whether v can be written as an array. It cannot if it has a nil embedded
// pointer, because an array cannot tell that from a pointer to fields that are all nil.
func (r *structPlan) fitsArray(v reflect.Value) bool {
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

func (r *structPlan) encodeArray(e *encoder, v reflect.Value) error {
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

package pack

import (
	"bytes"
	"errors"
	"reflect"
	"slices"

	"github.com/vmihailenco/msgpack/v5"
	"github.com/vmihailenco/msgpack/v5/msgpcode"

	"github.com/typedcache/typedcache/internal/value/fields"
)

// record is a struct that is stored by its fields.
type record struct {
	all     []*field // as an array holds them
	named   []*field // as a map holds them
	exact   map[string]*field
	folded  map[string]*field // see fields.AppendFolded
	asArray bool
	varies  bool // some field is not always in the map
}

type field struct {
	fields.Field
	plan *plan
	key  []byte // the name, encoded
	// isDirect is set for an exported field of the struct itself, as most are.
	isDirect bool
	// omitsZero is set for a struct that omitempty leaves out when it is all zeros.
	omitsZero bool
}

func (pl planner) record(t reflect.Type, layout fields.Layout) *record {
	r := &record{exact: map[string]*field{}, folded: map[string]*field{}, asArray: layout.AsArray}
	for _, described := range layout.Fields {
		f := pl.field(described)
		f.isDirect = len(f.Index) == 1 && t.Field(f.Index[0]).IsExported()
		r.all = append(r.all, f)
		if !f.Shadowed {
			r.answerTo(f)
		}
		if !f.Shadowed && !f.Blank {
			r.named = append(r.named, f)
			r.varies = r.varies || f.OmitEmpty || f.Optional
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
	f.omitsZero = f.OmitEmpty && f.Type.Kind() == reflect.Struct && countsAsEmpty(f.Type)
	return f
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

// in returns the field's value in the struct v. It is absent behind a nil pointer.
func (f *field) in(v reflect.Value) (value reflect.Value, present bool) {
	for _, i := range f.Index {
		if v.Kind() == reflect.Pointer {
			if v.IsNil() {
				return v, false
			}
			v = v.Elem()
		}
		v = fields.FieldOf(v, i)
	}
	return v, true
}

// forMap is in for a map, which also leaves out what omitempty allows. That is
// never more than a reader puts back by leaving the field alone.
func (f *field) forMap(v reflect.Value) (value reflect.Value, present bool) {
	value, present = f.in(v)
	if !present || !f.OmitEmpty {
		return value, present
	}
	switch value.Kind() {
	case reflect.Slice, reflect.Map, reflect.Array:
		return value, value.Len() > 0
	case reflect.Struct:
		return value, !f.omitsZero || !value.IsZero()
	}
	return value, !value.IsZero()
}

func (r *record) encode(e *encoder, v reflect.Value) error {
	v = fields.Addressable(v)
	if (e.arrayStructs || r.asArray) && r.fitsArray(v) {
		return r.encodeArray(e, v)
	}
	count := len(r.named)
	if r.varies {
		for _, f := range r.named {
			if _, present := f.forMap(v); !present {
				count--
			}
		}
	}
	if err := e.openMap(count); err != nil {
		return err
	}
	for _, f := range r.named {
		value, present := f.forMap(v)
		if !present {
			continue
		}
		e.out.Write(f.key)
		if err := f.plan.encode(e, value); err != nil {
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
		if _, present := f.in(v); !present {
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
		value, _ := f.in(v)
		if err := f.plan.encode(e, value); err != nil {
			return err
		}
	}
	e.close()
	return nil
}

var errFieldCount = errors.New("the array does not have as many elements as the struct has fields")

func (r *record) decode(d *decoder, v reflect.Value) error {
	switch code := d.in.peek(); {
	case isMap(code):
		return r.decodeMap(d, v)
	case code == msgpcode.Nil, code == msgpcode.FixedArrayLow:
		return d.zero(v)
	case !isArray(code):
		return errNoMap
	}
	n, err := d.engine.DecodeArrayLen()
	if err != nil {
		return err
	}
	if n != len(r.all) {
		return errFieldCount
	}
	for _, f := range r.all {
		if err := d.field(f, v); err != nil {
			return err
		}
	}
	return nil
}

func (r *record) decodeMap(d *decoder, v reflect.Value) error {
	n, err := d.engine.DecodeMapLen()
	if err != nil {
		return err
	}
	for i := range n {
		// Most maps were written from this very type, and have its fields in order.
		if i < len(r.named) && bytes.HasPrefix(d.in.rest(), r.named[i].key) {
			d.in.at += len(r.named[i].key)
			err = d.field(r.named[i], v)
		} else {
			err = r.decodeEntry(d, v)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// decodeEntry reads a key and its value, which is skipped if the struct has no such field.
func (r *record) decodeEntry(d *decoder, v reflect.Value) error {
	f, err := r.readKey(d)
	if err != nil {
		return err
	}
	if f == nil {
		return d.engine.Skip()
	}
	return d.field(f, v)
}

func (r *record) readKey(d *decoder) (*field, error) {
	if isExt(d.in.peek()) {
		interned, err := d.engine.DecodeString()
		return r.exact[interned], err
	}
	name, err := d.text()
	if f := r.exact[string(name)]; f != nil || err != nil {
		return f, err
	}
	var room [64]byte
	return r.folded[string(fields.AppendFolded(room[:0], name))], nil
}

// field decodes a field of the struct v, and makes the embedded structs that lead to it.
func (d *decoder) field(f *field, v reflect.Value) error {
	if f.isDirect {
		return d.value(f.plan, v.Field(f.Index[0]))
	}
	for _, i := range f.Index {
		if v.Kind() == reflect.Pointer {
			if err := d.allocate(v); err != nil {
				return err
			}
			v = v.Elem()
		}
		v = fields.FieldOf(v, i)
	}
	return d.value(f.plan, v)
}

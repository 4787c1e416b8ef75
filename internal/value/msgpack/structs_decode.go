package msgpack

import (
	"bytes"
	"errors"
	"reflect"

	"github.com/vmihailenco/msgpack/v5/msgpcode"

	"github.com/typedcache/typedcache/internal/value/fields"
)

var errFieldCount = errors.New("the array does not have as many elements as the struct has fields")

func (r *structPlan) decode(d *decoder, v reflect.Value) error {
	switch code := d.in.peek(); {
	case isMap(code):
		return r.decodeMap(d, v)
	case code == msgpcode.Nil, code == msgpcode.FixedArrayLow:
		return d.zero(v)
	case !isArray(code):
		return errNoMap
	}
	n, err := d.wire.DecodeArrayLen()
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

func (r *structPlan) decodeMap(d *decoder, v reflect.Value) error {
	n, err := d.wire.DecodeMapLen()
	if err != nil {
		return err
	}
	if n > 0 && d.atOffsets() {
		if err := d.readOffsets(); err != nil {
			return err
		}
		n--
	}
	for i := range n {
		// Most maps were written from this same type, so their fields are in order.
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
func (r *structPlan) decodeEntry(d *decoder, v reflect.Value) error {
	f, err := r.readKey(d)
	if err != nil {
		return err
	}
	if f == nil {
		return d.wire.Skip()
	}
	return d.field(f, v)
}

func (r *structPlan) readKey(d *decoder) (*fieldPlan, error) {
	if isExt(d.in.peek()) {
		interned, err := d.wire.DecodeString()
		return r.exact[interned], err
	}
	name, err := d.text()
	if f := r.exact[string(name)]; f != nil || err != nil {
		return f, err
	}
	var room [64]byte
	return r.folded[string(fields.AppendFolded(room[:0], name))], nil
}

// field decodes a field of the struct v, and allocates the embedded structs that lead to it.
func (d *decoder) field(f *fieldPlan, v reflect.Value) error {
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

package msgpack

import (
	"bytes"
	"errors"
	"reflect"

	"github.com/vmihailenco/msgpack/v5/msgpcode"

	"github.com/typedcache/typedcache/internal/value/fields"
)

var (
	errOutOfRange = errors.New("the number is out of the type's range")
	errTooLong    = errors.New("there are more elements than fit in the array")
)

// scalar returns the functions for a kind that [fields.IsScalar] accepts. An integer of a fixed
// size is written in that size, so it keeps its Go type when it is read into an any.
func scalar(kind reflect.Kind) (encodeFunc, decodeFunc) {
	switch kind {
	case reflect.Bool:
		return func(e *encoder, v reflect.Value) error { return e.wire.EncodeBool(v.Bool()) }, decodeBool
	case reflect.Int:
		return func(e *encoder, v reflect.Value) error { return e.wire.EncodeInt(v.Int()) }, decodeInt
	case reflect.Int8:
		return func(e *encoder, v reflect.Value) error { return e.wire.EncodeInt8(int8(v.Int())) }, decodeInt
	case reflect.Int16:
		return func(e *encoder, v reflect.Value) error { return e.wire.EncodeInt16(int16(v.Int())) }, decodeInt
	case reflect.Int32:
		return func(e *encoder, v reflect.Value) error { return e.wire.EncodeInt32(int32(v.Int())) }, decodeInt
	case reflect.Int64:
		return func(e *encoder, v reflect.Value) error { return e.wire.EncodeInt64(v.Int()) }, decodeInt
	case reflect.Uint, reflect.Uintptr:
		return func(e *encoder, v reflect.Value) error { return e.wire.EncodeUint(v.Uint()) }, decodeUint
	case reflect.Uint8:
		return func(e *encoder, v reflect.Value) error { return e.wire.EncodeUint8(uint8(v.Uint())) }, decodeUint
	case reflect.Uint16:
		return func(e *encoder, v reflect.Value) error { return e.wire.EncodeUint16(uint16(v.Uint())) }, decodeUint
	case reflect.Uint32:
		return func(e *encoder, v reflect.Value) error { return e.wire.EncodeUint32(uint32(v.Uint())) }, decodeUint
	case reflect.Uint64:
		return func(e *encoder, v reflect.Value) error { return e.wire.EncodeUint64(v.Uint()) }, decodeUint
	case reflect.Float32:
		return func(e *encoder, v reflect.Value) error { return e.wire.EncodeFloat32(float32(v.Float())) }, decodeFloat
	case reflect.Float64:
		return func(e *encoder, v reflect.Value) error { return e.wire.EncodeFloat64(v.Float()) }, decodeFloat
	}
	return func(e *encoder, v reflect.Value) error { return e.wire.EncodeString(v.String()) }, decodeString
}

func decodeBool(d *decoder, v reflect.Value) error {
	b, err := d.wire.DecodeBool()
	v.SetBool(b)
	return err
}

// decodeInt checks the range itself, because the msgpack package converts any integer to either
// 64-bit type without an error. Only the code byte tells a huge uint64 from a negative number.
func decodeInt(d *decoder, v reflect.Value) error {
	unsigned := d.in.peek() == msgpcode.Uint64
	n, err := d.wire.DecodeInt64()
	if err != nil {
		return err
	}
	if unsigned && n < 0 || v.OverflowInt(n) {
		return errOutOfRange
	}
	v.SetInt(n)
	return nil
}

func decodeUint(d *decoder, v reflect.Value) error {
	unsigned := d.in.peek() == msgpcode.Uint64
	n, err := d.wire.DecodeInt64()
	if err != nil {
		return err
	}
	if !unsigned && n < 0 || v.OverflowUint(uint64(n)) {
		return errOutOfRange
	}
	v.SetUint(uint64(n))
	return nil
}

func decodeFloat(d *decoder, v reflect.Value) error {
	if d.in.peek() == msgpcode.Uint64 {
		n, err := d.wire.DecodeUint64()
		v.SetFloat(float64(n))
		return err
	}
	// Many languages write every fraction as a float64, so a float32 reads those too.
	f, err := d.wire.DecodeFloat64()
	if err != nil {
		return err
	}
	if v.OverflowFloat(f) {
		return errOutOfRange
	}
	v.SetFloat(f)
	return nil
}

func decodeString(d *decoder, v reflect.Value) error {
	s, err := d.string()
	v.SetString(s)
	return err
}

// string reads a string, binary data or nil, or a reference to an interned string.
func (d *decoder) string() (string, error) {
	// Most strings are short, and have their length in their code.
	code := d.in.peek()
	if msgpcode.IsFixedString(code) {
		d.in.at++
		text, err := d.in.take(int(code & msgpcode.FixedStrMask))
		return string(text), err
	}
	if isExt(code) {
		return d.wire.DecodeString()
	}
	text, err := d.text()
	return string(text), err
}

// text reads a string or binary data, and returns it as a part of the input. It
// returns nil for nil.
func (d *decoder) text() ([]byte, error) {
	n, err := d.wire.DecodeBytesLen()
	if err != nil || n == -1 {
		return nil, err
	}
	return d.in.take(n)
}

func encodeBytes(e *encoder, v reflect.Value) error { return e.wire.EncodeBytes(fields.BytesOf(v)) }

func decodeBytes(d *decoder, v reflect.Value) error {
	data, err := d.text()
	switch {
	case err != nil:
		return err
	case v.Kind() == reflect.Slice:
		v.SetBytes(bytes.Clone(data))
	case len(data) > v.Len():
		return errTooLong
	default:
		copy(v.Bytes(), data)
	}
	return nil
}

// zero reads a nil, or an empty array, and clears v.
func (d *decoder) zero(v reflect.Value) error {
	if err := d.budget.spendOnZero(v.Type()); err != nil {
		return err
	}
	v.SetZero()
	return d.wire.Skip()
}

package msgpack

import (
	"bytes"
	"encoding"
	"errors"
	"reflect"

	vmsgpack "github.com/vmihailenco/msgpack/v5"
	"github.com/vmihailenco/msgpack/v5/msgpcode"

	"github.com/typedcache/typedcache/internal/value/fields"
)

// encoderOf returns the function that writes a t in that form. byKind ignores the type's methods.
func encoderOf(t reflect.Type, form fields.Form, byKind encodeFunc) encodeFunc {
	byMethods := methodWriter{fields.WriterOf(t), writesNilAsNil(t)}
	switch {
	case fields.HasRegisteredEncoder(t):
		return encodeRegistered
	case form == fields.ByMethods:
		return byMethods.encode
	case form == fields.AsJSON:
		return jsonEncoder(t)
	case byMethods.family == fields.NoMethods:
		return byKind
	}
	// This is a struct that has a MarshalText, but is stored by its fields. In an any those would come
	// back as a map, so there it is stored as its text, like other types with that method.
	return func(e *encoder, v reflect.Value) error {
		if e.inAny {
			return byMethods.encode(e, v)
		}
		return byKind(e, v)
	}
}

// decoderOf returns the function that reads a t. It accepts more than the form that t is written in
// now, because earlier releases and other programs use the type's marshalers.
func decoderOf(t reflect.Type, form fields.Form, byKind decodeFunc) decodeFunc {
	family := fields.ReaderOf(t)
	// A string type that is written by kind is a string on the wire, but that is not its MarshalText.
	isPlainString := t.Kind() == reflect.String && fields.WriterOf(t) == fields.NoMethods
	byMethods := methodReader{family, fields.Has[encoding.TextUnmarshaler](t) && !isPlainString}
	switch {
	case fields.HasRegisteredDecoder(t):
		return decodeRegistered
	case family == fields.NoMethods:
		return byKind
	case family == fields.MsgpackMethods, form == fields.ByMethods, t.Kind() != reflect.Struct:
		return byMethods.decode
	}
	return func(d *decoder, v reflect.Value) error {
		if code := d.in.peek(); isMap(code) || isArray(code) {
			return byKind(d, v)
		}
		return byMethods.decode(d, v)
	}
}

// readsAnyMessagePack reports whether every input is meant for the program's own decoder of t, even
// an extension that looks like the one that contains JSON. That extension was never written for such
// a type, unless its marshalers are promoted or do not match.
func readsAnyMessagePack(t reflect.Type) bool {
	hasBoth := fields.ReaderOf(t) == fields.MsgpackMethods && fields.WriterOf(t) == fields.MsgpackMethods
	return fields.HasRegisteredDecoder(t) || hasBoth && !fields.EmbedsMarshaler(t)
}

// writesNilAsNil reports whether a nil t is written without calling its marshaler. The msgpack
// package does that for a slice or a map whose marshaler has a value receiver.
func writesNilAsNil(t reflect.Type) bool {
	if t.Kind() != reflect.Slice && t.Kind() != reflect.Map {
		return false
	}
	switch reflect.Zero(t).Interface().(type) {
	case vmsgpack.CustomEncoder, vmsgpack.Marshaler, encoding.BinaryMarshaler, encoding.TextMarshaler:
		return true
	}
	return false
}

func encodeRegistered(e *encoder, v reflect.Value) error {
	return e.wire.EncodeValue(fields.Addressable(v))
}

func decodeRegistered(d *decoder, v reflect.Value) error {
	return d.handOver(func() error { return d.wire.DecodeValue(v) })
}

var errMisread = errors.New("a type's own decoder did not read exactly one value")

// handOver lets the program's own code read the next value. That code must stop exactly at the
// value's end. Otherwise decoding would continue in bytes that scan has not checked, such as those
// inside a string.
func (d *decoder) handOver(read func() error) error {
	size, _, err := scan(d.in.rest())
	if err != nil {
		return err
	}
	end := d.in.at + size
	if err := read(); err != nil {
		return err
	}
	if d.in.at != end {
		return errMisread
	}
	return nil
}

// methodWriter writes a value with its own marshaler.
type methodWriter struct {
	family   fields.MethodFamily
	nilAsNil bool
}

func (w methodWriter) encode(e *encoder, v reflect.Value) error {
	if w.nilAsNil && v.IsNil() {
		return e.wire.EncodeNil()
	}
	receiver := fields.Addressable(v).Addr().Interface()
	// No unmarshaler is called for a value in an any, so binary data would come back as a []byte.
	if e.inAny && w.family != fields.MsgpackMethods {
		if marshaler, ok := receiver.(encoding.TextMarshaler); ok {
			text, err := marshaler.MarshalText()
			if err != nil {
				return err
			}
			return e.wire.EncodeString(string(text))
		}
	}
	var data []byte
	var err error
	switch w.family {
	case fields.BinaryMethods:
		data, err = receiver.(encoding.BinaryMarshaler).MarshalBinary()
	case fields.TextMethods:
		data, err = receiver.(encoding.TextMarshaler).MarshalText()
	default:
		if custom, ok := receiver.(vmsgpack.CustomEncoder); ok {
			return custom.EncodeMsgpack(e.wire)
		}
		data, err = receiver.(vmsgpack.Marshaler).MarshalMsgpack()
		e.out.Write(data)
		return err
	}
	if err != nil {
		return err
	}
	if data == nil && !fields.IsGuarded(v.Type()) && !v.IsZero() {
		data = []byte{} // A nil would be read as the zero value.
	}
	return e.wire.EncodeBytes(data)
}

// methodReader reads a value with its own unmarshaler.
type methodReader struct {
	family fields.MethodFamily
	// parsesText is set if a string goes to UnmarshalText. A marshaler's output is stored as
	// binary, so a string comes from another program, from an any or from another type.
	parsesText bool
}

func (r methodReader) decode(d *decoder, v reflect.Value) error {
	code := d.in.peek()
	if code == msgpcode.Nil {
		return d.zero(v)
	}
	receiver := v.Addr().Interface()
	if r.family == fields.MsgpackMethods {
		return d.handOver(func() error { return readMsgpack(d.wire, receiver) })
	}
	data, err := d.text()
	if err != nil {
		return err
	}
	// The input belongs to the caller, and not every unmarshaler copies what it keeps.
	data = bytes.Clone(data)
	if r.family == fields.TextMethods || r.parsesText && msgpcode.IsString(code) {
		return receiver.(encoding.TextUnmarshaler).UnmarshalText(data)
	}
	return receiver.(encoding.BinaryUnmarshaler).UnmarshalBinary(data)
}

func readMsgpack(wire *vmsgpack.Decoder, receiver any) error {
	if custom, ok := receiver.(vmsgpack.CustomDecoder); ok {
		return custom.DecodeMsgpack(wire)
	}
	data, err := wire.DecodeRaw()
	if err != nil {
		return err
	}
	return receiver.(vmsgpack.Unmarshaler).UnmarshalMsgpack(data)
}

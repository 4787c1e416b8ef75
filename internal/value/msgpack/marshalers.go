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

// ownFormat is how a type writes and reads itself. A nil function means that it
// does not, and goes by its kind in that direction.
type ownFormat struct {
	encode        encodeFunc
	decode        decodeFunc
	doubtful      bool // it may lose what encoding/json keeps
	promoted      bool // the methods may be those of an embedded field
	readsAnything bool // any MessagePack may be meant for decode, extensions too
}

func ownFormatOf(t reflect.Type) ownFormat {
	writer, reader := fields.WriterOf(t), fields.ReaderOf(t)
	own := ownFormat{promoted: embedsMarshaler(t), readsAnything: reader == fields.MsgpackMethods}
	if writer != fields.NoMethods {
		own.encode = methodWriter{writer, writesNilAsNil(t)}.encode
	}
	if reader != fields.NoMethods {
		// A string type that is written by kind is text on the wire, but not its MarshalText.
		isPlainString := t.Kind() == reflect.String && writer == fields.NoMethods
		own.decode = methodReader{reader, fields.Has[encoding.TextUnmarshaler](t) && !isPlainString}.decode
	}
	switch {
	case writer != reader:
		own.doubtful = true
	case isKnownToBeWhole(t):
	case writer == fields.MsgpackMethods:
		own.doubtful = own.promoted
	case writer == fields.BinaryMethods:
		own.doubtful = true // encoding/json never uses these, so it may keep more
	case writer == fields.TextMethods:
		own.doubtful = fields.HasJSONMethod(t)
	}
	if fields.HasRegisteredEncoder(t) {
		own.encode, own.doubtful = encodeRegistered, false
	}
	if fields.HasRegisteredDecoder(t) {
		own.decode, own.doubtful, own.readsAnything = decodeRegistered, false, true
	}
	return own
}

// isKnownToBeWhole spares common types their trials, which take longer than the
// encoding. An array of bytes with marshalers is an identifier, such as a UUID.
func isKnownToBeWhole(t reflect.Type) bool {
	switch t.PkgPath() + "." + t.Name() {
	case "math/big.Int", "net/netip.Addr", "net/netip.AddrPort", "github.com/shopspring/decimal.Decimal":
		return true
	}
	return t.Kind() == reflect.Array && fields.IsBytes(t)
}

func embedsMarshaler(t reflect.Type) bool {
	if t.Kind() != reflect.Struct {
		return false
	}
	for f := range t.Fields() {
		if f.Anonymous && (f.Type.Kind() == reflect.Interface || fields.HasMsgpackMethod(fields.Pointee(f.Type))) {
			return true
		}
	}
	return false
}

// writesNilAsNil reports whether a nil t is written without asking its marshaler,
// which the engine does for a slice or a map whose marshaler has a value receiver.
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

// handOver lets a program's code read the next value from the engine. If that
// stopped anywhere but at the value's end, we would go on in bytes that scan has
// not checked, such as those of a string.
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
	family   fields.Family
	nilAsNil bool
}

func (w methodWriter) encode(e *encoder, v reflect.Value) error {
	if w.nilAsNil && v.IsNil() {
		return e.wire.EncodeNil()
	}
	receiver := fields.Addressable(v).Addr().Interface()
	// No unmarshaler will be asked, so binary data would come back as a []byte.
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
		data = []byte{} // nil would be read as the zero value
	}
	return e.wire.EncodeBytes(data)
}

// methodReader reads a value with its own unmarshaler.
type methodReader struct {
	family fields.Family
	// parsesText is set if a string is for UnmarshalText. Marshalers' output is stored
	// as binary, so a string is another program's, or was stored in an any or as another type.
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
	// The input is not ours to give away, and not every unmarshaler copies what it keeps.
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

package msgpack

import (
	"bytes"
	"encoding/json"
	"reflect"

	"github.com/typedcache/typedcache/internal/value/compare"
	"github.com/typedcache/typedcache/internal/value/fields"
)

// A type whose form is [fields.AsJSON] is stored in an extension. The extension's data begins with
// a mark, because a program may have registered the same number for an extension of its own.
const (
	jsonExtension = 'J'
	jsonMark      = "JSON"
)

// jsonEncoder returns the function that writes a t as JSON.
func jsonEncoder(t reflect.Type) encodeFunc {
	// Many marshalers refuse or change a struct's zero value, whereas an empty map is read as exactly
	// that. A guarded struct cannot be tested for zero without a race.
	hasZeroForm := t.Kind() == reflect.Struct && !fields.IsGuarded(t)
	return func(e *encoder, v reflect.Value) error {
		if hasZeroForm && !e.inAny && v.IsZero() {
			return e.wire.EncodeMapLen(0)
		}
		text, err := MarshalJSON(fields.Addressable(v).Addr().Interface())
		if err != nil {
			return err
		}
		e.writeJSON(text)
		return nil
	}
}

func (e *encoder) writeJSON(text []byte) {
	_ = e.wire.EncodeExtHeader(jsonExtension, len(jsonMark)+len(text)) // A bytes.Buffer cannot fail.
	e.out.WriteString(jsonMark)
	e.out.Write(text)
}

// MarshalJSON is [json.Marshal] with one more check. Under json/v2, that function overflows the
// stack on a cycle that is made only of pointers and interfaces.
func MarshalJSON(v any) ([]byte, error) {
	if fields.IsJSONv2 && v != nil && compare.IsEndless(reflect.ValueOf(v)) {
		return nil, ErrTooDeep
	}
	return json.Marshal(v)
}

// FromJSON returns MessagePack that [Unmarshal] reads as encoding/json would read text.
func FromJSON(text []byte) []byte {
	e := newEncoder()
	e.writeJSON(text)
	return e.out.Bytes()
}

// ToJSON is the inverse of [FromJSON]. It returns false for any other MessagePack.
func ToJSON(data []byte) (text []byte, ok bool) {
	d := newDecoder(data)
	if !isExt(d.in.peek()) || !d.atJSON() {
		return nil, false
	}
	text, err := d.jsonText()
	return text, err == nil && len(d.in.rest()) == 0
}

// atJSON reports whether the extension that comes next is the one that contains JSON.
func (d *decoder) atJSON() bool {
	start := d.in.at
	id, size, err := d.wire.DecodeExtHeader()
	marked := bytes.HasPrefix(d.in.rest(), []byte(jsonMark))
	d.in.at = start
	return err == nil && id == jsonExtension && size > len(jsonMark) && marked
}

// jsonText reads the extension that atJSON has found, and returns a copy of its JSON. The input
// belongs to the caller, and not every unmarshaler copies what it keeps.
func (d *decoder) jsonText() ([]byte, error) {
	_, size, err := d.wire.DecodeExtHeader()
	if err != nil {
		return nil, err
	}
	data, err := d.in.take(size)
	if err != nil {
		return nil, err
	}
	return bytes.Clone(data[len(jsonMark):]), nil
}

// json decodes the extension that atJSON has found into v.
func (d *decoder) json(v reflect.Value) error {
	text, err := d.jsonText()
	if err != nil {
		return err
	}
	if d.exact {
		decoder := json.NewDecoder(bytes.NewReader(text))
		decoder.UseNumber()
		return decoder.Decode(v.Addr().Interface())
	}
	return json.Unmarshal(text, v.Addr().Interface())
}

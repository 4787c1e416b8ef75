package codec

import (
	"github.com/vmihailenco/msgpack/v5/msgpcode"

	"github.com/typedcache/typedcache/internal/errs"
	"github.com/typedcache/typedcache/internal/value/msgpack"
)

// Msgpack stores values as MessagePack, which is smaller than JSON and faster to decode. A field
// without a msgpack tag follows its json tag, and a time keeps its offset.
//
// A type that has an UnmarshalJSON method is stored as its JSON if its fields alone are not enough,
// for example because some are unexported.
type Msgpack struct {
	// ArrayStructs writes structs without their field names. Entries are smaller, but cannot be
	// read once a field is added, removed or moved.
	ArrayStructs bool
}

// Marshal returns the MessagePack of *v.
func (m Msgpack) Marshal(v any) ([]byte, error) {
	data, err := msgpack.Marshal(v, m.ArrayStructs)
	if isJSONDigit(data) {
		return []byte{msgpcode.Uint8, data[0]}, nil
	}
	return data, err
}

// Unmarshal decodes MessagePack into *v.
func (Msgpack) Unmarshal(data []byte, v any) error {
	if isJSONDigit(data) {
		return errs.Safef(nil, "the bytes are JSON, not MessagePack")
	}
	return msgpack.Unmarshal(data, v)
}

// isJSONDigit detects the only inputs that are valid in both formats: JSON's 0 to 9 are
// MessagePack's 48 to 57. Those ten numbers are written in the two-byte form, so that changing a
// cache's codec never yields a wrong value.
func isJSONDigit(data []byte) bool {
	return len(data) == 1 && '0' <= data[0] && data[0] <= '9'
}

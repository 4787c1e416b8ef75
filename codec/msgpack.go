package codec

import (
	"github.com/vmihailenco/msgpack/v5/msgpcode"

	"github.com/typedcache/typedcache/internal/errs"
	"github.com/typedcache/typedcache/internal/value/pack"
)

// Msgpack is MessagePack: smaller than JSON, and quicker to decode. A field
// without a msgpack tag follows its json tag.
//
// Whatever comes back whole through [JSON] comes back whole through Msgpack, but for
// the Go type of a number in an any. A time keeps its offset.
type Msgpack struct {
	// ArrayStructs writes structs without their field names. Entries shrink, but
	// cannot be read once a field is added, removed or moved.
	ArrayStructs bool
}

// Marshal returns the MessagePack of *v.
func (m Msgpack) Marshal(v any) ([]byte, error) {
	data, err := pack.Marshal(v, m.ArrayStructs)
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
	return pack.Unmarshal(data, v)
}

// isJSONDigit spots the only inputs that are valid in both formats: JSON's 0 to
// 9 are MessagePack's 48 to 57. Those ten numbers take the two-byte form here,
// so that changing a cache's codec never yields a wrong value.
func isJSONDigit(data []byte) bool {
	return len(data) == 1 && '0' <= data[0] && data[0] <= '9'
}

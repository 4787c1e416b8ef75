package codec

import (
	"reflect"
	"slices"

	"github.com/typedcache/typedcache/internal/errs"
)

// Fallback writes with write, and reads with the first of write and alsoRead that
// accepts the bytes, so that a cache can change its codec over live data. If none
// does, the error is that of write.
//
// Each codec must refuse the bytes of those after it. [JSON] and [Msgpack] refuse
// each other's, but [Raw] accepts everything, so it can only come last.
func Fallback(write Codec, alsoRead ...Codec) Codec {
	codecs := slices.Concat([]Codec{write}, alsoRead)
	if slices.Contains(codecs, nil) {
		return invalidCodec{errs.Safef(nil, "codec.Fallback was given a nil codec")}
	}
	return &fallbackCodec{codecs}
}

// fallback holds the codecs in the order in which they read. The first one writes.
type fallbackCodec struct{ codecs []Codec }

func (f *fallbackCodec) Marshal(v any) ([]byte, error) { return f.codecs[0].Marshal(v) }

func (f *fallbackCodec) Unmarshal(data []byte, v any) error {
	target := reflect.ValueOf(v)
	if target.Kind() != reflect.Pointer || target.IsNil() {
		return errs.Safef(nil, "codec.Fallback needs a pointer that is not nil, which this %T is not", v)
	}
	var first error
	for _, c := range f.codecs {
		err := tryUnmarshal(c, data, v)
		if err == nil {
			return nil
		}
		if first == nil {
			first = err
		}
		// A codec that failed may have filled in some fields, which the next would leave alone.
		target.Elem().SetZero()
	}
	return first
}

// tryUnmarshal takes a panic for a refusal: each codec is given the others' bytes.
func tryUnmarshal(c Codec, data []byte, v any) (err error) {
	defer errs.Recover(&err)
	return c.Unmarshal(data, v)
}

// WrappedCodecs shows internal/value the codecs within, the writer first.
func (f *fallbackCodec) WrappedCodecs() []Codec { return f.codecs }

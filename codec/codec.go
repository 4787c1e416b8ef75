// Package codec converts values to the bytes that a cache stores, and back.
//
// [JSON] is the default, and [Msgpack] is smaller and faster. Use [For] for a type with its own
// encoding, such as a protobuf message, and [Fallback] to change codecs without losing entries.
//
// [Wrap] passes a codec's bytes through your own functions. The packages compress and encrypt, which
// are under this one, do the same with ready-made ones.
//
// The codecs here return an error for malformed input, and their messages never quote a value.
// docs/codecs.md lists what each one cannot store.
package codec

import (
	"reflect"

	"github.com/typedcache/typedcache/internal/errs"
)

// Codec encodes and decodes values. In both methods v is a *T, where T is the
// cache's type, and both must be safe for concurrent use.
type Codec interface {
	// Marshal returns the encoding of *v.
	Marshal(v any) ([]byte, error)
	// Unmarshal decodes data into *v. It must not keep or change data.
	Unmarshal(data []byte, v any) error
}

// Funcs makes a [Codec] from a pair of functions, such as the Marshal and Unmarshal of a CBOR package.
// The cache does not know which fields they store, so it compares each value with its decoding, and
// cannot notice a changed struct. For another JSON package, use [JSONFuncs] instead.
//
// The functions are given a *T. For a cache of pointers, such as protobuf messages, use [For].
func Funcs(marshal func(any) ([]byte, error), unmarshal func([]byte, any) error) Codec {
	return &funcs{marshal, unmarshal}
}

type funcs struct {
	marshal   func(any) ([]byte, error)
	unmarshal func([]byte, any) error
}

func (f *funcs) Marshal(v any) ([]byte, error) {
	if f.marshal == nil {
		return nil, errs.Safef(nil, "codec.Funcs was given a nil marshal function")
	}
	return f.marshal(v)
}

func (f *funcs) Unmarshal(data []byte, v any) error {
	if f.unmarshal == nil {
		return errs.Safef(nil, "codec.Funcs was given a nil unmarshal function")
	}
	return f.unmarshal(data, v)
}

// Raw stores a string or a []byte unchanged. It also accepts types that are defined as either.
type Raw struct{}

// Marshal returns a copy of the bytes of *v.
func (Raw) Marshal(v any) ([]byte, error) {
	target, err := rawTarget(v)
	if err != nil {
		return nil, err
	}
	if target.Kind() == reflect.String {
		return []byte(target.String()), nil
	}
	return append([]byte{}, target.Bytes()...), nil
}

// Unmarshal sets *v to a copy of data.
func (Raw) Unmarshal(data []byte, v any) error {
	target, err := rawTarget(v)
	if err != nil {
		return err
	}
	if target.Kind() == reflect.String {
		target.SetString(string(data))
	} else {
		target.SetBytes(append([]byte{}, data...))
	}
	return nil
}

func rawTarget(v any) (reflect.Value, error) {
	if p := reflect.ValueOf(v); p.Kind() == reflect.Pointer {
		target := p.Elem()
		if target.Kind() == reflect.String || target.Kind() == reflect.Slice && target.Type().Elem().Kind() == reflect.Uint8 {
			return target, nil
		}
	}
	return reflect.Value{}, errs.Safef(nil, "codec.Raw needs a pointer to a string or a []byte, not a %T", v)
}

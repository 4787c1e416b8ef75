package codec

import "github.com/typedcache/typedcache/internal/value/wrappers"

// Wrap returns a codec that passes the bytes of inner through encode when it writes, and through
// decode when it reads. Use it for your own compression, signing or encryption. The cache still
// checks values, hidden fields and changed structs as it does for inner, which it cannot do for a
// type of your own that calls inner.
//
// Both functions must be safe for concurrent use. decode must not keep or change its input, but it
// may return a part of it. The cache decodes each value before it stores it, so a decode that does
// not undo encode makes the write fail.
func Wrap(inner Codec, encode, decode func([]byte) ([]byte, error)) Codec {
	switch {
	case inner == nil:
		return wrappers.Invalidf("codec.Wrap was given a nil inner codec")
	case encode == nil || decode == nil:
		return wrappers.Invalidf("codec.Wrap was given a nil function")
	}
	return &wrappers.Transform{Inner: inner, Encode: encode, Decode: decode}
}

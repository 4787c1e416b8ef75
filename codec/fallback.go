package codec

import "github.com/typedcache/typedcache/internal/value/wrappers"

// Fallback lets a cache change its codec without losing entries. It writes with write, and reads
// with the first of write and alsoRead that accepts the bytes. If none does, it returns the error of
// the first one that it tried.
//
// Each codec must refuse the bytes of those after it. [JSON] and [Msgpack] refuse each other's, but
// [Raw] accepts everything, so it must come last. Encrypted bytes are the exception: they are given
// only to the codecs that decrypt, wherever those are in the list.
func Fallback(write Codec, alsoRead ...Codec) Codec {
	var codecs []wrappers.Codec
	for _, c := range append([]Codec{write}, alsoRead...) {
		if c == nil {
			return wrappers.Invalidf("codec.Fallback was given a nil codec")
		}
		codecs = append(codecs, c)
	}
	return wrappers.NewFallback(codecs)
}

package codectest

import (
	"maps"
	"slices"
	"testing"

	"github.com/typedcache/typedcache/codec"
)

// Benchmark compares codecs on a value of your own. It runs the sub-benchmarks NAME/encode and
// NAME/decode for each codec. They report the time, the allocations and, as "bytes", the encoded
// size.
//
// A codec fails if it does not return value intact. The comparison is the same one that makes a
// cache report typedcache.ErrLossy, except that hidden fields may be lost, as if Unstored named them.
func Benchmark[T any](b *testing.B, value T, codecs map[string]codec.Codec) {
	b.Helper()
	for _, name := range slices.Sorted(maps.Keys(codecs)) {
		b.Run(name, func(b *testing.B) {
			c := codecs[name]
			var data []byte
			if err := guard(func() (err error) { data, _, err = roundTrip(c, &value); return err }); err != nil {
				b.Fatal(err)
			}
			measure := func(name string, op func() error) {
				b.Run(name, func(b *testing.B) {
					b.ReportAllocs()
					for b.Loop() {
						if err := op(); err != nil {
							b.Fatal(err)
						}
					}
					b.ReportMetric(float64(len(data)), "bytes")
				})
			}
			measure("encode", func() error { _, err := c.Marshal(&value); return err })
			measure("decode", func() error { return c.Unmarshal(data, new(T)) })
		})
	}
}

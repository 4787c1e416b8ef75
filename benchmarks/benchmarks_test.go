package main

import (
	"errors"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache/codec"
	"github.com/typedcache/typedcache/codec/codectest"
)

func benchmarkCodecs[T any](b *testing.B, value T) {
	byName := map[string]codec.Codec{}
	for _, c := range codecs {
		byName[c.name] = c.Codec
	}
	codectest.Benchmark(b, value, byName)
}

func BenchmarkCodecLogin(b *testing.B)    { benchmarkCodecs(b, newSource().login()) }
func BenchmarkCodecProduct(b *testing.B)  { benchmarkCodecs(b, newSource().product()) }
func BenchmarkCodecList(b *testing.B)     { benchmarkCodecs(b, newSource().list()) }
func BenchmarkCodecDocument(b *testing.B) { benchmarkCodecs(b, newSource().document()) }

func inLab(b *testing.B, fn func(*lab)) {
	if err := withLab("", fullScale, fn); errors.Is(err, errNoServer) {
		b.Skip(err)
	} else if err != nil {
		b.Fatal(err)
	}
}

func benchmark(b *testing.B, c contender, goroutines int) {
	if c.reset != nil {
		require.NoError(b, c.reset())
	}
	var started atomic.Int64
	b.ReportAllocs()
	b.ResetTimer()
	if goroutines == 1 {
		for i := range b.N {
			require.NoError(b, c.op(i))
		}
		return
	}
	b.SetParallelism(max(goroutines/runtime.GOMAXPROCS(0), 1))
	b.RunParallel(func(pb *testing.PB) {
		for i := int(started.Add(104_729)); pb.Next(); i += 7919 {
			if err := c.op(i); err != nil {
				b.Error(err)
			}
		}
	})
}

func BenchmarkCodecThroughRedis(b *testing.B) {
	inLab(b, func(l *lab) {
		for _, shape := range shapes() {
			for _, t := range shape.trials(l) {
				for _, c := range t.steps[2:] {
					b.Run(shape.name+"/"+c.name, func(b *testing.B) {
						benchmark(b, c, 1)
						b.ReportMetric(float64(t.memory), "bytes-in-redis")
					})
				}
			}
		}
	})
}

func BenchmarkSpeed(b *testing.B) {
	for _, e := range slices.Concat(servicePlan(), defaultsPlan(), requestPlan(), speedPlan(), batchPlan(fullScale)) {
		b.Run(e.name, func(b *testing.B) {
			inLab(b, func(l *lab) {
				for _, c := range e.setUp(l) {
					b.Run(c.name, func(b *testing.B) { benchmark(b, c, e.goroutines) })
				}
			})
		})
	}
}

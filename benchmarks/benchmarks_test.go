package main

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache/codec"
	"github.com/typedcache/typedcache/codec/codectest"
	"github.com/typedcache/typedcache/internal/redistest"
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
	if err := withLab("", fn); errors.Is(err, errNoServer) {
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
	inLab(b, func(l *lab) {
		for _, e := range speedPlan(l, smallBatch) {
			b.Run(e.name, func(b *testing.B) {
				var contenders []contender
				require.NoError(b, catch(func() { contenders = e.setUp() }))
				for _, c := range contenders {
					b.Run(c.name, func(b *testing.B) { benchmark(b, c, e.goroutines) })
				}
			})
		}
	})
}

func TestRunRewritesThePageAndLeavesOtherKeysAlone(t *testing.T) {
	server, dir := redistest.Start(t, redistest.Newest(t)), t.TempDir()
	if !server.FieldExpiry() {
		t.Skip("needs a server with field expiry")
	}
	server.Do("set", "bench:theirs", 1)
	page, err := os.ReadFile("../docs/benchmarks.md")
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "benchmarks.md"), page, 0o600))

	require.NoError(t, withLab(server.Addr, settings{docs: dir, rounds: 1, batch: 100, turn: 8 * time.Millisecond}.run))
	assert.Equal(t, []string{"bench:theirs"}, server.Admin.Keys(ctx, "*").Val())
	rewritten, err := os.ReadFile(filepath.Join(dir, "benchmarks.md"))
	require.NoError(t, err)
	assert.Contains(t, string(rewritten), "Rounds: 1, with turns of 8ms")
	assert.Equal(t, strings.Count(string(page), "\n"), strings.Count(string(rewritten), "\n"), "the page is not of this program's making")
	charts, err := filepath.Glob(filepath.Join(dir, "charts", "*.svg"))
	require.NoError(t, err)
	assert.Len(t, charts, 3)
}

package codectest_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache/codec"
	"github.com/typedcache/typedcache/codec/codectest"
)

var raw = codec.Raw{}

// broken lists codecs with one fault each, and the check that must find it.
var broken = map[string]struct {
	check string
	codec codec.Codec
}{
	"refuses all": {"RoundTrips", codec.Funcs(nil, nil)},
	"rounds numbers": {"RoundTrips", codec.Funcs(json.Marshal, func(data []byte, v any) error {
		return json.Unmarshal(bytes.ReplaceAll(data, []byte("9223372036854775806"), []byte("9223372036854775807")), v)
	})},
	"keeps its input": {"SharesNoMemory", codec.Funcs(raw.Marshal, func(data []byte, v any) error {
		if b, ok := v.(*[]byte); ok {
			*b = data
			return nil
		}
		return raw.Unmarshal(data, v)
	})},
	"changes its input": {"SharesNoMemory", codec.Funcs(json.Marshal, func(data []byte, v any) error {
		defer clear(data)
		return json.Unmarshal(data, v)
	})},
	"reuses its output":   {"SharesNoMemory", codec.Funcs(reusing(), json.Unmarshal)},
	"one call at a time":  {"ConcurrentUse", codec.Funcs(exclusive(), json.Unmarshal)},
	"swallows errors":     {"RefusesCutInput", codec.Funcs(json.Marshal, func(data []byte, v any) error { _ = json.Unmarshal(data, v); return nil })},
	"panics on cut input": {"RefusesCutInput", codec.Funcs(json.Marshal, func(data []byte, v any) error { _ = data[0]; return json.Unmarshal(data, v) })},
}

func reusing() func(any) ([]byte, error) {
	var mu sync.Mutex
	var buffer []byte
	return func(v any) ([]byte, error) {
		mu.Lock()
		defer mu.Unlock()
		data, err := json.Marshal(v)
		buffer = append(buffer[:0], data...)
		return buffer, err
	}
}

func exclusive() func(any) ([]byte, error) {
	var inside atomic.Int64
	return func(v any) ([]byte, error) {
		defer inside.Add(-1)
		if inside.Add(1) > 1 {
			return nil, errors.New("busy")
		}
		time.Sleep(time.Microsecond) // This lets another goroutine run.
		return json.Marshal(v)
	}
}

// A failure cannot be caught within its own test binary, so this one starts another.
func TestRun_FailsBrokenCodecs(t *testing.T) {
	const variable = "BROKEN_CODEC"
	if name := os.Getenv(variable); name != "" {
		codectest.Run(t, broken[name].codec)
		return
	}
	for name, b := range broken {
		cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run", t.Name()+"/"+b.check)
		cmd.Env = append(os.Environ(), variable+"="+name)
		out, err := cmd.CombinedOutput()
		require.Error(t, err, name)
		assert.Contains(t, string(out), "--- FAIL: "+t.Name()+"/"+b.check, name)
	}
}

func TestBenchmark_ChecksTheRoundTrip(t *testing.T) {
	type value struct {
		At     time.Time
		Any    any
		Empty  []int `json:",omitempty"`
		Secret int   `json:"-"`
		hidden int
	}
	require.NoError(t, flag.Set("test.benchtime", "3x"))
	calls := func(unmarshal func([]byte, any) error) (n int) {
		testing.Benchmark(func(b *testing.B) {
			counting := codec.Funcs(json.Marshal, func(data []byte, v any) error { n++; return unmarshal(data, v) })
			codectest.Benchmark(b, value{time.Now(), 7, []int{}, 1, 1}, map[string]codec.Codec{"c": counting})
		})
		return n
	}
	assert.Equal(t, 1+3, calls(json.Unmarshal))
	assert.Equal(t, 1, calls(func([]byte, any) error { return nil }), "a codec that loses the value is not timed")
}

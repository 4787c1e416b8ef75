package pack_test

import (
	"flag"
	"math/rand/v2"
	"os"
	"reflect"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vmihailenco/msgpack/v5"

	"github.com/typedcache/typedcache/codec"
	"github.com/typedcache/typedcache/internal/value/compare"
)

var seeds = flag.Uint64("seeds", 1500, "how many types each property is tried on")

func TestMain(m *testing.M) {
	msgpack.RegisterExt('J', (*Extension)(nil))
	os.Exit(m.Run())
}

// sample is a generated value, and the mode of Msgpack that it is tried with.
type sample struct {
	seed    uint64
	value   reflect.Value
	msgpack codec.Msgpack
}

// samplesOf returns four values of one type. The files in testdata refer to them, so
// what a seed gives must not change.
func samplesOf(seed uint64) (samples [4]sample) {
	r := rand.New(rand.NewPCG(seed, 12))
	typ := randomType(r, 1+r.IntN(3))
	for i := range samples {
		samples[i] = sample{seed, reflect.New(typ).Elem(), codec.Msgpack{ArrayStructs: i%2 == 1}}
		fill(r, samples[i].value, 0)
	}
	return samples
}

func (s sample) describe() []any {
	return []any{"seed %d, %+v, %v", s.seed, s.msgpack, s.value.Type()}
}

func (s sample) decode(c codec.Codec, data []byte) (reflect.Value, error) {
	target := reflect.New(s.value.Type())
	return target.Elem(), c.Unmarshal(data, target.Interface())
}

func (s sample) through(c codec.Codec) (got reflect.Value, err error) {
	data, err := c.Marshal(s.value.Addr().Interface())
	if err != nil {
		return got, err
	}
	return s.decode(c, data)
}

func (s sample) isKeptBy(c codec.Codec) bool {
	got, err := s.through(c)
	return err == nil && dump(got) == dump(s.value)
}

// forAll calls property on generated samples. It returns whether its premise held,
// which it must do often, or the test would prove little.
func forAll(t *testing.T, property func(sample) (applies bool)) {
	t.Helper()
	tried, applied := 0, 0
	for seed := range *seeds {
		for _, s := range samplesOf(seed) {
			tried++
			if property(s) {
				applied++
			}
		}
	}
	assert.Greater(t, applied, tried/2)
}

func TestWhatJSONKeepsMsgpackKeeps(t *testing.T) {
	forAll(t, func(s sample) bool {
		if !s.isKeptBy(codec.JSON{}) {
			return false
		}
		got, err := s.through(s.msgpack)
		require.NoError(t, err, s.describe()...)
		require.Equal(t, dump(s.value), dump(got), s.describe()...)
		return true
	})
}

func TestAValueThatIsKeptRaisesNoAlarm(t *testing.T) {
	forAll(t, func(s sample) bool {
		if !s.isKeptBy(s.msgpack) {
			return false
		}
		got, err := s.through(s.msgpack)
		require.NoError(t, err)
		require.Empty(t, compare.Losses(s.value, got), s.describe()...)
		return true
	})
}

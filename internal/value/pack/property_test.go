package pack_test

import (
	"flag"
	"io"
	"log"
	"math/rand/v2"
	"os"
	"reflect"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vmihailenco/msgpack/v5"

	"github.com/typedcache/typedcache/codec"
	"github.com/typedcache/typedcache/internal/value/compare"
	"github.com/typedcache/typedcache/internal/value/pack/released"
	"github.com/typedcache/typedcache/internal/value/typeinfo"
)

var seeds = flag.Uint64("seeds", 1500, "how many types each property is tried on")

func TestMain(m *testing.M) {
	msgpack.RegisterExt('J', (*Extension)(nil))
	log.SetOutput(io.Discard) // The released codec logs each clash of names.
	os.Exit(m.Run())
}

// sample is a generated value, with today's codec and the released one in one mode.
type sample struct {
	seed     uint64
	value    reflect.Value
	now, old codec.Codec
}

func (s sample) describe() []any {
	return []any{"seed %d, %+v, %v", s.seed, s.now, s.value.Type()}
}

// read returns what reader makes of what writer wrote.
func (s sample) read(writer, reader codec.Codec) (got reflect.Value, err error) {
	data, err := writer.Marshal(s.value.Addr().Interface())
	if err != nil {
		return got, err
	}
	target := reflect.New(s.value.Type())
	return target.Elem(), reader.Unmarshal(data, target.Interface())
}

func (s sample) isKeptBy(c codec.Codec) bool {
	got, err := s.read(c, c)
	return err == nil && dump(got) == dump(s.value)
}

// wasMisread reports whether the release decoded one field into another of a different
// type, or into an embedded struct, because the two have one name. What it made of
// that is not kept up.
func (s sample) wasMisread() bool {
	everyField := func(reflect.StructField) bool { return true }
	return typeinfo.Reaches(s.value.Type(), everyField, func(t reflect.Type) bool {
		if t.Kind() != reflect.Struct {
			return false
		}
		layout := typeinfo.LayoutOf(t, typeinfo.HasMsgpackMethod)
		for _, f := range layout.Fields {
			for _, other := range slices.Concat(layout.Fields, layout.AlsoRead) {
				if other.Name == f.Name && other.Type != f.Type && (other.Shadowed || len(other.Index) == 1) {
					return true
				}
			}
		}
		return false
	})
}

// forAll calls property on generated samples. It returns whether its premise held,
// which it must do often, or the test would prove little.
func forAll(t *testing.T, property func(sample) (applies bool)) {
	t.Helper()
	tried, applied := 0, 0
	for seed := range *seeds {
		r := rand.New(rand.NewPCG(seed, 12))
		typ := randomType(r, 1+r.IntN(3))
		for i := range 4 {
			arrays := i%2 == 1
			s := sample{seed, reflect.New(typ).Elem(), codec.Msgpack{ArrayStructs: arrays}, released.Msgpack{ArrayStructs: arrays}}
			fill(r, s.value, 0)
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
		got, err := s.read(s.now, s.now)
		require.NoError(t, err, s.describe()...)
		require.Equal(t, dump(s.value), dump(got), s.describe()...)
		return true
	})
}

func TestWhatTheReleaseKeptIsKeptAndIsReadableByIt(t *testing.T) {
	forAll(t, func(s sample) bool {
		if !s.isKeptBy(s.old) || s.wasMisread() {
			return false
		}
		for _, reader := range []codec.Codec{s.old, s.now} {
			got, err := s.read(s.now, reader)
			require.NoError(t, err, s.describe()...)
			require.Equal(t, dump(s.value), dump(got), s.describe()...)
		}
		return true
	})
}

func TestTheReleasesBytesReadAsTheyDid(t *testing.T) {
	forAll(t, func(s sample) bool {
		want, err := s.read(s.old, s.old)
		if err != nil || s.wasMisread() {
			return false
		}
		got, err := s.read(s.old, s.now)
		require.NoError(t, err, s.describe()...)
		require.Equal(t, dump(want), dump(got), s.describe()...)
		return true
	})
}

func TestAValueThatIsKeptRaisesNoAlarm(t *testing.T) {
	forAll(t, func(s sample) bool {
		if !s.isKeptBy(s.now) {
			return false
		}
		got, err := s.read(s.now, s.now)
		require.NoError(t, err)
		require.Empty(t, compare.Losses(s.value, got), s.describe()...)
		return true
	})
}

package msgpack_test

import (
	"encoding/json"
	"flag"
	"maps"
	"math/rand/v2"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	vmsgpack "github.com/vmihailenco/msgpack/v5"

	"github.com/typedcache/typedcache/codec"
	"github.com/typedcache/typedcache/internal/value/compare"
	"github.com/typedcache/typedcache/internal/value/fields"
)

var seeds = flag.Uint64("seeds", 1500, "how many types each property is tried on")

func TestMain(m *testing.M) {
	vmsgpack.RegisterExt('J', (*Extension)(nil))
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

// forAll calls property on generated samples. It returns whether its premise was true,
// which it must often be, or the test would prove little.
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

// Msgpack does not keep a field that is named "-", one whose name clashes in an embedded struct, or an
// embedded pointer whose fields are all left out. The loss check must then find it.
func TestMsgpack_KeepsWhatJSONKeepsOrTheLossIsFound(t *testing.T) {
	forAll(t, func(s sample) bool {
		if !s.isKeptBy(codec.JSON{}) {
			return false
		}
		got, err := s.through(s.msgpack)
		require.NoError(t, err, s.describe()...)
		if len(compare.Rules{}.Compare(s.value, got).Paths) == 0 {
			require.Equal(t, ignoringEmpty.Replace(dump(s.value)), ignoringEmpty.Replace(dump(got)), s.describe()...)
			return true
		}
		isIncomplete := func(t reflect.Type) bool { return t.Kind() == reflect.Struct && fields.LayoutOf(t).Incomplete }
		// Beside a lock, a hidden field cannot be read, so it counts as lost even if it is zero.
		assert.True(t, fields.Msgpack.Contains(s.value.Type(), isIncomplete) || fields.Msgpack.Contains(s.value.Type(), fields.IsGuarded), s.describe()...)
		return false
	})
}

// ignoringEmpty removes from a dump the difference between nil, empty and a RawMessage of null, which is
// not a loss.
var ignoringEmpty = strings.NewReplacer(
	"&map[string]interface {}{}", "nil", "map[string]interface {}{}", "nil", "&[]interface {}{}", "nil", "[]interface {}{}", "nil",
	"&nil", "nil", "&{}", "nil", "{}", "nil", "{0x6e 0x75 0x6c 0x6c}", "nil")

func TestLosses_FindsNoneInValueThatIsKept(t *testing.T) {
	forAll(t, func(s sample) bool {
		if !s.isKeptBy(s.msgpack) {
			return false
		}
		got, err := s.through(s.msgpack)
		require.NoError(t, err)
		require.Empty(t, compare.Rules{IgnoreHidden: true}.Compare(s.value, got).Paths, s.describe()...)
		return true
	})
}

// The tests below are about package fields, and are here for the generator.

func TestIsPlain_ImpliesValueIsKept(t *testing.T) {
	proven := 0
	for seed := range 4 * *seeds {
		for _, s := range samplesOf(seed) {
			for format, c := range map[fields.Format]codec.Codec{fields.JSON: codec.JSON{}, fields.Msgpack: s.msgpack} {
				typ := s.value.Type()
				hasHidden := format.Contains(typ, func(t reflect.Type) bool { return len(format.HiddenIn(t)) > 0 })
				if hasHidden || !format.IsPlain(typ) {
					continue
				}
				data, err := c.Marshal(s.value.Addr().Interface())
				if err != nil {
					continue
				}
				got, err := s.decode(c, data)
				require.NoError(t, err, s.describe()...)
				require.Empty(t, compare.Rules{IgnoreHidden: true}.Compare(s.value, got).Paths, s.describe()...)
				proven++
			}
		}
	}
	assert.Greater(t, proven, int(*seeds))
}

func TestStored_MatchesWhatJSONWrites(t *testing.T) {
	for seed := range *seeds {
		r := rand.New(rand.NewPCG(seed, 22))
		value := reflect.New(randomStruct(r, 3)).Elem()
		fill(r, value, 0)
		text, err := json.Marshal(value.Addr().Interface())
		if err != nil {
			continue
		}
		var written map[string]json.RawMessage
		require.NoError(t, json.Unmarshal(text, &written))
		for _, f := range fields.JSON.Stored(value.Type()) {
			_, present := f.In(value)
			mayBeLeftOut := !present || strings.Contains(string(value.Type().FieldByIndex(f.Index).Tag), "omit")
			require.True(t, written[f.Name] != nil || mayBeLeftOut, "%s of %v", f.Name, value.Type())
			delete(written, f.Name)
		}
		require.Empty(t, slices.Collect(maps.Keys(written)), "%v", value.Type())
	}
}

package value_test

import (
	"encoding/json"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache/codec"
	"github.com/typedcache/typedcache/codec/compress"
	"github.com/typedcache/typedcache/codec/encrypt"
	"github.com/typedcache/typedcache/internal/errs"
	"github.com/typedcache/typedcache/internal/value"
)

func listOf[T any](t *testing.T, c codec.Codec) string {
	t.Helper()
	coder, _ := newCoder[T](t, c, false)
	return coder.Fields()
}

// matchOf returns what a reader of R makes of an entry that was written from a W.
func matchOf[W, R any](t *testing.T, writer, reader codec.Codec) value.Match {
	t.Helper()
	coder, _ := newCoder[R](t, reader, false)
	match, err := coder.MatchFields(listOf[W](t, writer))
	assert.Equal(t, match == value.OtherFields, err != nil)
	return match
}

// namedCodecs store fields under their names, and have a list of fields.
var namedCodecs = []codec.Codec{
	codec.JSON{},
	&codec.Msgpack{},
	compress.S2(codec.Fallback(codec.Msgpack{}, codec.JSON{}), 0),
	codec.JSONFuncs(json.Marshal, json.Unmarshal),
	codec.Wrap(codec.JSON{}, reversed, reversed),
	encrypt.XChaCha20(compress.Zstd(codec.Msgpack{}, 0), make([]byte, 32)),
}

func reversed(data []byte) ([]byte, error) {
	data = slices.Clone(data)
	slices.Reverse(data)
	return data, nil
}

type (
	Item    struct{ ID, Cents int }
	Renamed struct{ ID, Price int }
	Grown   struct {
		ID, Cents int
		Banned    bool `json:",omitempty"`
	}
	Tree struct{ Children []*Tree }
)

func TestMatchFields_ComparesByName(t *testing.T) {
	type restyled struct {
		Amount int64 `json:"cents"`
		Id     int   //nolint:revive // Another spelling is the point.
	}
	type embeds struct{ Item }
	type twins struct{ ID, Id, Cents int } //nolint:revive // Likewise.
	type left struct{ A struct{ X, Y int } }
	type moved struct {
		A struct{ X int }
		Y int
	}
	for _, w := range namedCodecs {
		for _, r := range namedCodecs {
			assert.Equal(t, value.HasAllFields, matchOf[Item, *Item](t, w, r))
			assert.Equal(t, value.HasAllFields, matchOf[Grown, Item](t, w, r))
			assert.Equal(t, value.HasAllFields, matchOf[Item, restyled](t, w, r))
			assert.Equal(t, value.HasAllFields, matchOf[Item, embeds](t, w, r))
			assert.Equal(t, value.HasAllFields, matchOf[Tree, Tree](t, w, r))
			assert.Equal(t, value.LacksFields, matchOf[Item, Grown](t, w, r))
			assert.Equal(t, value.LacksFields, matchOf[Item, twins](t, w, r))
			assert.Equal(t, value.LacksFields, matchOf[map[string][]Box[*Item], map[string][]Box[*Grown]](t, w, r))
			assert.Equal(t, value.OtherFields, matchOf[Item, Renamed](t, w, r))
			assert.Equal(t, value.OtherFields, matchOf[Box[[]Renamed], Box[[]Item]](t, w, r))
			assert.Equal(t, value.OtherFields, matchOf[left, moved](t, w, r))
			assert.Equal(t, value.OtherFields, matchOf[Item, Tree](t, w, r))
		}
	}
}

func TestMatchFields_NoticesFieldThatAnotherPathAlreadyHas(t *testing.T) {
	type order[T any] struct {
		Billing  Box[T]
		Shipping Box[Grown]
	}
	for _, c := range namedCodecs {
		assert.Equal(t, value.LacksFields, matchOf[order[Item], order[Grown]](t, c, c))
		assert.Equal(t, value.OtherFields, matchOf[order[Item], order[Renamed]](t, c, c))
		assert.Equal(t, value.LacksFields, matchOf[Box[Box[[]order[Item]]], Box[Box[[]order[Grown]]]](t, c, c))
	}
}

func TestMatchFields_TreatsBytesAndDurationsAsOtherFields(t *testing.T) {
	type blob []byte
	for _, c := range append(namedCodecs, codec.Msgpack{ArrayStructs: true}) {
		assert.Equal(t, value.OtherFields, matchOf[Box[[]byte], Box[string]](t, c, c))
		assert.Equal(t, value.OtherFields, matchOf[Box[string], Box[blob]](t, c, c))
		assert.Equal(t, value.OtherFields, matchOf[Box[int], Box[time.Duration]](t, c, c))
		assert.Equal(t, value.OtherFields, matchOf[Box[*time.Duration], Box[float64]](t, c, c))
		assert.Equal(t, value.OtherFields, matchOf[Box[map[string][]int64], Box[map[string][]time.Duration]](t, c, c))
		assert.Equal(t, value.OtherFields, matchOf[[]Box[Box[[][]byte]], []Box[Box[[]string]]](t, c, c))
		assert.Equal(t, value.HasAllFields, matchOf[Box[int32], Box[*int64]](t, c, c))
		assert.Equal(t, value.HasAllFields, matchOf[Box[[]byte], Box[*blob]](t, c, c))
	}
}

// ForRedis has the MarshalBinary that go-redis asks for, and no way back.
type ForRedis Item

func (f ForRedis) MarshalBinary() ([]byte, error) { return json.Marshal(f) }

func TestMatchFields_TypeMatchesItselfAcrossCodecs(t *testing.T) {
	type row struct {
		Name    string `json:"name" msgpack:"n"`
		Binary  ForRedis
		Account Account
	}
	for _, w := range generalCodecs {
		for _, r := range generalCodecs {
			assert.Equal(t, value.HasAllFields, matchOf[row, row](t, w, codec.Fallback(r, w)))
		}
	}
}

func TestMatchFields_PositionsCountInAnArray(t *testing.T) {
	type swapped struct{ Cents, ID int }
	arrays := codec.Msgpack{ArrayStructs: true}
	assert.Equal(t, value.HasAllFields, matchOf[Item, swapped](t, codec.Msgpack{}, arrays))
	assert.Equal(t, value.OtherFields, matchOf[Item, swapped](t, arrays, arrays))
	assert.Equal(t, value.OtherFields, matchOf[Item, Grown](t, arrays, arrays))
	assert.Equal(t, value.OtherFields, matchOf[Grown, Item](t, arrays, codec.Msgpack{}))
}

func TestMatchFields_NamesTheOutermostMissingField(t *testing.T) {
	type Cart struct{ Article Item }
	for _, c := range generalCodecs {
		coder, _ := newCoder[Cart](t, c, false)
		_, err := coder.MatchFields(listOf[Box[Item]](t, c))
		require.ErrorIs(t, err, errs.ErrCorrupt)
		assert.ErrorContains(t, err, "without Cart.Article")
	}
}

func TestFields_AreEmptyForSomeTypesAndCodecs(t *testing.T) {
	assert.Empty(t, listOf[map[string][]any](t, codec.JSON{}))
	assert.Empty(t, listOf[time.Time](t, codec.Msgpack{}))
	assert.Empty(t, listOf[[]money](t, codec.JSON{}))
	assert.Empty(t, listOf[Item](t, codec.Funcs(json.Marshal, json.Unmarshal)))
	assert.Equal(t, value.HasAllFields, matchOf[int, Item](t, codec.JSON{}, codec.JSON{}))

	plain, err := value.New[Item](value.Config{Codec: codec.JSON{}, Plain: true})
	require.NoError(t, err)
	assert.Empty(t, plain.Fields())
	match, err := plain.MatchFields(listOf[Renamed](t, codec.JSON{}))
	require.NoError(t, err)
	assert.Equal(t, value.HasAllFields, match)
}

// Entries contain these, so no release may change them.
func TestFields_GoldenBytes(t *testing.T) {
	assert.Equal(t, "J\x03\x14\xe2\xb3\x59\x94\xa3\xf0\xee\x9b", listOf[Box[Item]](t, codec.JSON{}))
	assert.Equal(t, "M\x03\x14\xe2\xb3\x59\x94\xa3\xf0\xee\x9b", listOf[Box[Item]](t, codec.Msgpack{}))
	assert.Equal(t, "A\x03\x66\x57\x52\xbd\xf8\x72\xbf\xce\x19", listOf[Box[Item]](t, codec.Msgpack{ArrayStructs: true}))
	assert.Equal(t, "J\x01\x93\x54\x2c", listOf[Box[[]byte]](t, codec.JSON{}))
	assert.Equal(t, "J\x01\xaf\x87\xbc", listOf[Box[time.Duration]](t, codec.JSON{}))
	assert.Equal(t, "J\x01\x05\x85\xc6", listOf[Tree](t, codec.JSON{}))
}

// These are the lists of pairs that the previous release stored for a Box[Item].
func TestMatchFields_JudgesReleasedLists(t *testing.T) {
	const asJSON, asMsgpack, asArrays = "j\x14\xe2\xb3\xc8\xe2\x13\xca\xd7\xc8", "m\x14\xe2\xb3\xc8\xe2\x13\xca\xd7\xc8", "a\x05\xfa\x94\xbd\xf8\x72\xcc\xb9\x64"
	same, _ := newCoder[Box[Item]](t, codec.JSON{}, false)
	grown, _ := newCoder[Box[Grown]](t, codec.JSON{}, false)
	renamed, _ := newCoder[Box[Renamed]](t, codec.JSON{}, false)
	for list, want := range map[string][]value.Match{
		asJSON:    {value.HasAllFields, value.LacksFields, value.OtherFields},
		asMsgpack: {value.HasAllFields, value.LacksFields, value.OtherFields},
		asArrays:  {value.HasAllFields, value.OtherFields, value.OtherFields},
	} {
		for i, judge := range []func(string) (value.Match, error){same.MatchFields, grown.MatchFields, renamed.MatchFields} {
			match, _ := judge(list)
			assert.Equal(t, want[i], match, "%q, reader %d", list, i)
		}
	}
}

func FuzzMatchFields(f *testing.F) {
	for _, seed := range []string{"j", "jab", "jabc", "xabc", "m12345678", "J\x01abc", "J\x02abc", "J\x00abc", "M\x01abcdef", "M\xff12345678abc", "A\xff1", "a\xff\xff\xff\x00\x00\x00\x00\x00\x00"} {
		f.Add(seed)
	}
	coder, err := value.New[Box[Item]](value.Config{Codec: codec.JSON{}, MaxSize: 100})
	require.NoError(f, err)
	f.Fuzz(func(t *testing.T, stored string) {
		match, err := coder.MatchFields(stored)
		if match == value.OtherFields {
			require.ErrorIs(t, err, errs.ErrCorrupt)
		} else {
			require.NoError(t, err)
		}
		_, _, err = coder.EncodeUpdate(Box[Item]{}, `{"Item":{},"Other":1}`, stored)
		require.NoError(t, err)
	})
}

package value_test

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache/codec"
	"github.com/typedcache/typedcache/codec/compress"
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
	named := []codec.Codec{codec.JSON{}, &codec.Msgpack{}, compress.S2(codec.Fallback(codec.Msgpack{}, codec.JSON{}), 0)}
	for _, w := range named {
		for _, r := range named {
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

// docs/codecs.md states this limit.
func TestAFieldThatAnotherParentOfTheSameNameHasIsNotNoticed(t *testing.T) {
	type order[T any] struct {
		Billing  Box[T]
		Shipping Box[Grown]
	}
	assert.Equal(t, value.HasAllFields, matchOf[order[Item], order[Grown]](t, codec.JSON{}, codec.JSON{}))
}

// ForRedis is one field to Msgpack, and two to JSON.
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
	assert.Equal(t, "j\x14\xe2\xb3\xc8\xe2\x13\xca\xd7\xc8", listOf[Box[Item]](t, codec.JSON{}))
	assert.Equal(t, "m\x14\xe2\xb3\xc8\xe2\x13\xca\xd7\xc8", listOf[Box[Item]](t, codec.Msgpack{}))
	assert.Equal(t, "a\x05\xfa\x94\xbd\xf8\x72\xcc\xb9\x64", listOf[Box[Item]](t, codec.Msgpack{ArrayStructs: true}))
}

func FuzzMatchFields(f *testing.F) {
	for _, seed := range []string{"j", "jab", "jabc", "xabc", "m12345678", "a\xff\xff\xff\x00\x00\x00\x00\x00\x00"} {
		f.Add(seed)
	}
	coder, err := value.New[Box[Item]](value.Config{Codec: codec.JSON{}})
	require.NoError(f, err)
	f.Fuzz(func(t *testing.T, stored string) {
		match, err := coder.MatchFields(stored)
		if match == value.OtherFields {
			require.ErrorIs(t, err, errs.ErrCorrupt)
		} else {
			require.NoError(t, err)
		}
	})
}

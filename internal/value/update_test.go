package value_test

import (
	"strings"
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

// These are two versions of a cart.
type (
	oldCard struct{ Number string }
	oldCart struct {
		Counts map[string]int
		Card   *oldCard
		Seen   time.Time
		Note   string `json:",omitempty"`
	}
	newCard struct {
		Number   string
		Verified bool
	}
	newCart struct {
		Expires time.Time
		Counts  map[string]int
		Coupon  string `json:",omitempty"`
		Card    *newCard
		Seen    time.Time
		Note    string `json:",omitempty"`
	}
)

// No machine that runs these tests has either offset as its own.
var (
	west = time.Unix(1, 0).In(time.FixedZone("", -(5*3600 + 60)))
	east = time.Unix(2, 0).In(time.FixedZone("", 9*3600+60))
)

func fullCart() newCart {
	return newCart{Expires: west, Counts: map[string]int{"tea": 1, "cup": 2}, Coupon: "SALE", Card: &newCard{"4242", true}, Seen: east, Note: "gift"}
}

// storedEntry is what a cache stores for a value.
type storedEntry struct{ payload, list string }

func write[T any](t *testing.T, c codec.Codec, v T) storedEntry {
	t.Helper()
	coder, _ := newCoder[T](t, c, false)
	payload, err := coder.EncodeWrite(v)
	require.NoError(t, err)
	return storedEntry{payload, coder.Fields()}
}

func read[T any](t *testing.T, c codec.Codec, e storedEntry) T {
	t.Helper()
	coder, _ := newCoder[T](t, c, false)
	_, err := coder.MatchFields(e.list)
	require.NoError(t, err)
	v, err := coder.DecodeStored(e.payload)
	require.NoError(t, err)
	return v
}

func update[T any](t *testing.T, c codec.Codec, e storedEntry, change func(*T)) storedEntry {
	t.Helper()
	coder, _ := newCoder[T](t, c, false)
	v := read[T](t, c, e)
	change(&v)
	payload, list, err := coder.EncodeUpdate(v, e.payload, e.list)
	require.NoError(t, err)
	return storedEntry{payload, list}
}

func addTea(cart *oldCart) { cart.Counts["tea"]++ }

func TestEncodeUpdate_KeepsUnknownFields(t *testing.T) {
	for _, c := range namedCodecs {
		want := fullCart()
		e := write(t, c, want)

		e = update(t, c, update(t, c, e, addTea), addTea)
		want.Counts["tea"] += 2
		assert.Equal(t, want, read[newCart](t, c, e), "an unchanged field keeps its unknown fields too")

		e = update(t, c, e, func(cart **oldCart) { (*cart).Note, (*cart).Seen = "", west })
		want.Note, want.Seen = "", west
		assert.Equal(t, want, read[newCart](t, c, e), "a field that is now left out does not come back")

		e = update(t, c, e, func(cart *oldCart) { cart.Card.Number = "1111" })
		want.Card = &newCard{Number: "1111"}
		assert.Equal(t, want, read[newCart](t, c, e), "a changed field is not merged")

		e = update(t, c, e, func(*newCart) {})
		assert.Equal(t, write(t, c, want).list, e.list, "the type that knows every field carries none")
	}
}

func TestEncodeUpdate_KeepsUnknownFieldsWhileTheCodecChanges(t *testing.T) {
	asJSON, asMsgpack := codec.JSON{}, codec.Msgpack{}
	sealed := encrypt.XChaCha20(compress.S2(asMsgpack, 0), make([]byte, 32))
	for _, step := range []struct{ writer, updater, reader codec.Codec }{
		{asJSON, codec.Fallback(asMsgpack, asJSON), asMsgpack},
		{asMsgpack, codec.Fallback(asJSON, asMsgpack), asMsgpack},
		{asJSON, codec.Fallback(sealed, asJSON), sealed},
		{sealed, codec.Fallback(asMsgpack, sealed), asMsgpack},
		{asMsgpack, codec.Msgpack{ArrayStructs: true}, asMsgpack},
	} {
		want := fullCart()
		e := update(t, step.updater, update(t, step.updater, write(t, step.writer, want), addTea), addTea)
		want.Counts["tea"] += 2
		assert.Equal(t, want, read[newCart](t, step.reader, e))
	}
}

func TestEncodeUpdate_KeepsFieldsOfReleasedAndLongLists(t *testing.T) {
	// The first list is the one that the previous release stored for an Item.
	for _, list := range []string{"j\x6a\x14\x6c\x8d\x76\x13", "j12345678", "J\xff12345678"} {
		e := storedEntry{` { "id" : 1 , "Cents" : 2400 } `, list}
		for range 2 {
			e = update(t, codec.JSON{}, e, func(item *struct{ ID int }) { item.ID++ })
		}
		assert.JSONEq(t, `{"ID":3,"Cents":2400}`, e.payload)
		assert.Equal(t, Item{3, 2400}, read[Item](t, codec.JSON{}, e))
	}
}

func TestEncodeUpdate_FieldRemovedOnPurposeDoesNotBlockALaterAddition(t *testing.T) {
	type removed struct{ ID int }
	type added struct{ ID, Weight int }
	type reused struct {
		ID    int
		Cents time.Duration
	}
	for _, c := range namedCodecs {
		e := update(t, c, write(t, c, Item{1, 2400}), func(item *removed) { item.ID++ })
		e = update(t, c, e, func(item *added) { item.Weight = 5 })
		assert.Equal(t, added{2, 5}, read[added](t, c, e))

		coder, _ := newCoder[reused](t, c, false)
		_, err := coder.MatchFields(update(t, c, write(t, c, Item{1, 2400}), func(*removed) {}).list)
		assert.ErrorIs(t, err, errs.ErrCorrupt, "the carried number is not a duration")
	}
}

func TestEncodeUpdate_WritesTheValueAloneIfMergingFails(t *testing.T) {
	type renamed struct {
		ID    int
		Extra string
	}
	type interned struct {
		A, B string `msgpack:",intern"`
		ID   int
	}
	type known struct{ ID int }
	type aliased struct {
		ID int `msgpack:"ID,alias:Cents" json:",omitempty"`
	}
	c := codec.Msgpack{}
	assert.Equal(t, write(t, c, (*known)(nil)), update(t, c, write(t, c, Item{1, 2}), func(v **known) { *v = nil }))
	assert.Equal(t, write(t, c, known{2}), update(t, c, write(t, c, interned{"shared", "shared", 1}), func(v *known) { v.ID++ }))
	assert.Equal(t, write(t, c, known{1}), update(t, c, write(t, c, struct {
		ID     int
		Coupon string `json:",omitempty"`
	}{ID: 1}), func(*known) {}), "there is nothing to keep")

	full := write(t, c, renamed{1, strings.Repeat("x", 986)})
	require.Len(t, full.payload, 1000)
	assert.Equal(t, write(t, c, known{1 << 20}), update(t, c, full, func(v *known) { v.ID = 1 << 20 }), "the merged entry would be too large")

	e := update(t, c, write(t, c, Item{1, 2}), func(v *aliased) { v.ID = 7 })
	assert.Equal(t, aliased{7}, read[aliased](t, c, e))

	coder, _ := newCoder[Item](t, c, false)
	other := write(t, c, Renamed{1, 2})
	payload, list, err := coder.EncodeUpdate(Item{3, 4}, other.payload, other.list)
	require.NoError(t, err)
	assert.Equal(t, write(t, c, Item{3, 4}), storedEntry{payload, list}, "an entry with other fields is not merged")
}

func TestEncodeUpdate_DecodesNothingMoreWithoutUnknownFields(t *testing.T) {
	decodings := 0
	c := codec.Wrap(codec.JSON{}, reversed, func(data []byte) ([]byte, error) { decodings++; return reversed(data) })
	coder, err := value.New[Grown](value.Config{Codec: c, MaxSize: 100})
	require.NoError(t, err)
	for _, old := range []storedEntry{{}, write(t, c, Item{1, 2}), write(t, c, Grown{ID: 1})} {
		decodings = 0
		_, list, err := coder.EncodeUpdate(Grown{ID: 2}, old.payload, old.list)
		require.NoError(t, err)
		assert.Equal(t, coder.Fields(), list)
		assert.Equal(t, 1, decodings)
	}
}

func FuzzEncodeUpdate(f *testing.F) {
	for _, seed := range []string{
		`{"ID":1,"Other":[{}]}`, `{"id":1,"ID":2}`, "\x82\xa2ID\x01\xa1x\x91\xd4\x80\x00", "\x82\xa8,offsets\x92\x03\x3c\xa2At\xd6\xff\x00\x00\x00\x01",
		"\x82\xa8,offsets\x92\xd0\x80\x3c\xc0\x01", "\xc7\x0bJJSON{\"x\":1}", "\x80", "",
	} {
		f.Add(seed)
	}
	coder, err := value.New[Item](value.Config{Codec: codec.Fallback(codec.Msgpack{}, codec.JSON{}), MaxSize: 1 << 20})
	require.NoError(f, err)
	f.Fuzz(func(t *testing.T, old string) {
		payload, _, err := coder.EncodeUpdate(Item{7, 0}, old, "M\xff12345678")
		require.NoError(t, err)
		got, err := coder.Decode(payload)
		require.NoError(t, err)
		require.Equal(t, Item{7, 0}, got)
	})
}

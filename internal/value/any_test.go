package value_test

import (
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache/codec"
	"github.com/typedcache/typedcache/internal/errs"
)

// through returns what a cache gives back for a value that it has agreed to store.
func through[T any](t *testing.T, c codec.Codec, verify bool, given T) T {
	t.Helper()
	coder, _ := newCoder[T](t, c, verify)
	payload, err := coder.EncodeWrite(given)
	require.NoError(t, err)
	got, err := coder.Decode(payload)
	require.NoError(t, err)
	return got
}

func TestAny_ValueWithMarshalTextComesBackAsText(t *testing.T) {
	addr := netip.MustParseAddr("192.0.2.1") // It has a MarshalBinary too.
	for _, c := range []codec.Codec{codec.JSON{}, codec.Msgpack{}} {
		given := []any{addr, &addr, netip.Addr{}, Word(1), Color(1), []Color{1}, map[netip.Addr]Color{addr: 1}, Box[netip.Addr]{addr}}
		want := []any{
			"192.0.2.1", "192.0.2.1", "", "word", "red", []any{"red"},
			map[string]any{"192.0.2.1": "red"}, map[string]any{"Item": "192.0.2.1"},
		}
		assert.Equal(t, want, through(t, c, false, given))
		assert.Equal(t, want, through(t, c, false, Box[any]{given}).Item)

		verifier, _ := newCoder[any](t, c, true)
		_, err := verifier.EncodeWrite(addr)
		assert.ErrorIs(t, err, errs.ErrLossy)
	}
}

func TestAny_TimeKeepsItsOffsetInMsgpack(t *testing.T) {
	at := time.Date(2026, 3, 1, 0, 0, 0, 5, time.FixedZone("", -(5*3600+60)))
	given := map[string]any{"at": at, "list": []any{at, at.UTC()}, "text": at.Format(time.RFC3339)}
	for _, c := range msgpackCodecs {
		assert.Equal(t, given, through(t, c, true, given))
		assert.Equal(t, given, through(t, c, true, Box[any]{given}).Item)
		assert.Equal(t, at, through[any](t, c, true, at))
		assert.Equal(t, "1969-12-31T19:03:58-04:56:02", through[any](t, c, false, time.Unix(0, 0).In(oddZone)))
	}
	assert.Equal(t, map[string]any{"Item": at}, through[any](t, codec.Msgpack{}, false, Box[time.Time]{at}))
}

// A reader numbers the marshaler's text among the interned strings, and the writer does not.
func TestAny_InternedTextIsNeverReadAsAnotherString(t *testing.T) {
	type row struct {
		Any any `msgpack:",intern"`
	}
	assert.Equal(t, row{"red"}, through(t, codec.Msgpack{}, false, row{Color(1)}))
	coder, _ := newCoder[[]row](t, codec.Msgpack{}, false)
	_, err := coder.EncodeWrite([]row{{Color(1)}, {"shared"}, {"shared"}})
	assert.ErrorIs(t, err, errs.ErrLossy)
}

package codec_test

import (
	"encoding/json"
	"errors"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache/codec"
	"github.com/typedcache/typedcache/codec/codectest"
	"github.com/typedcache/typedcache/codec/compress"
)

func TestFallback_KeepsTheContract(t *testing.T) {
	codectest.Run(t, codec.Fallback(codec.Msgpack{}, codec.JSON{}))
}

func TestFallback_WritesWithOneCodecAndReadsAll(t *testing.T) {
	switching := codec.Fallback(codec.Msgpack{}, compress.Zstd(codec.JSON{}, 0))
	for _, n := range []int{7, 55, 1000} { // JSON's 7 is MessagePack's 55
		_, written := roundTrip(t, switching, n)
		_, asMsgpack := roundTrip(t, codec.Msgpack{}, n)
		assert.Equal(t, asMsgpack, written)

		var got int
		require.NoError(t, switching.Unmarshal([]byte(strconv.Itoa(n)), &got))
		assert.Equal(t, n, got)
	}
}

func TestFallback_LeavesNothingOfAFailedAttempt(t *testing.T) {
	type pair struct{ A, B int }
	errHalfway := errors.New("halfway")
	halfway := codec.Funcs(json.Marshal, func(_ []byte, v any) error { v.(*pair).A = 1; return errHalfway })
	panics := codec.Funcs(json.Marshal, func([]byte, any) error { panic("foreign bytes") })
	c := codec.Fallback(halfway, panics, codec.JSON{})

	var got pair
	require.NoError(t, c.Unmarshal([]byte(`{"B":2}`), &got))
	assert.Equal(t, pair{B: 2}, got)
	assert.ErrorIs(t, c.Unmarshal([]byte("{"), &got), errHalfway)
}

func TestFor_PassesTheValueItself(t *testing.T) {
	c := codec.For(
		func(n *int) ([]byte, error) { return []byte(strconv.Itoa(*n)), nil },
		func(data []byte) (*int, error) { n, err := strconv.Atoi(string(data)); return &n, err })
	got, data := roundTrip(t, c, new(42))
	assert.Equal(t, "42", string(data))
	assert.Equal(t, new(42), got)
	require.ErrorIs(t, c.Unmarshal([]byte("x"), &got), strconv.ErrSyntax)

	_, err := c.Marshal(new("42"))
	assert.ErrorContains(t, err, "needs a **int")
}

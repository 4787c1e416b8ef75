package value_test

import (
	"math"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache/codec"
	"github.com/typedcache/typedcache/internal/errs"
	"github.com/typedcache/typedcache/internal/value"
)

func TestReport_IsCalledForEachPath(t *testing.T) {
	coder, reported := newCoder[struct{ A, B, C string }](t, codec.JSON{}, false)
	for _, given := range []struct{ A, B, C string }{{A: "\xff", B: "\xff"}, {B: "\xff", C: "\xff"}} {
		_, err := coder.EncodeLoaded(t.Context(), given)
		require.NoError(t, err)
	}
	require.Len(t, *reported, 3)
	assert.ErrorContains(t, (*reported)[2], "struct.C")
}

func TestReport_PathsAreBounded(t *testing.T) {
	type node struct {
		Text        string
		Left, Right *node
	}
	coder, reported := newCoder[*node](t, codec.JSON{}, false)
	// One check finds 64 paths at most.
	for batch := range 16 {
		var full func(depth int) *node
		full = func(depth int) *node {
			if depth == 0 {
				return &node{Text: "\xff"}
			}
			return &node{Left: full(depth - 1), Right: full(depth - 1)}
		}
		tree := full(6)
		for range batch {
			tree = &node{Left: tree}
		}
		_, err := coder.EncodeLoaded(t.Context(), tree)
		require.NoError(t, err)
	}
	assert.Len(t, *reported, 1000)
}

func TestEncodeLoaded_DecodesOnce(t *testing.T) {
	count := 0
	coder, _ := newCoder[[]int](t, countingJSON(&count), true)
	given := []int{1}
	loaded, err := coder.EncodeLoaded(t.Context(), given)
	require.NoError(t, err)
	given[0] = 2
	assert.Equal(t, value.Loaded[[]int]{Payload: "[1]", Value: []int{1}}, loaded)
	assert.Equal(t, 1, count)
}

type panicking struct{ N int }

func (panicking) MarshalText() ([]byte, error) { panic("secret") }

func TestEncodeLoaded_ReturnsAndReportsValueThatCannotBeEncoded(t *testing.T) {
	type row struct {
		Score float64
		At    time.Time
		Own   *panicking
	}
	coder, reported := newCoder[row](t, codec.JSON{}, false)
	verifier, _ := newCoder[row](t, codec.JSON{}, true)
	given := []row{{Score: math.Inf(1)}, {At: time.Date(10000, 1, 1, 0, 0, 0, 0, time.UTC)}, {Own: &panicking{}}}
	for _, r := range slices.Repeat(given, 3) {
		loaded, err := coder.EncodeLoaded(t.Context(), r)
		require.NoError(t, err)
		assert.Equal(t, value.Loaded[row]{Value: r, Lossy: true}, loaded)
		_, err = verifier.EncodeLoaded(t.Context(), r)
		assert.ErrorIs(t, err, errs.ErrLossy)
	}
	require.Len(t, *reported, 3)
	for i, path := range []string{"row.Score", "row.At", "row.Own"} {
		require.ErrorIs(t, (*reported)[i], errs.ErrLossy)
		assert.ErrorContains(t, (*reported)[i], path)
		assert.NotContains(t, (*reported)[i].Error(), "secret")
	}
}

func TestDifference_NamesThePathAndNoValue(t *testing.T) {
	type product struct {
		At     time.Time
		Prices map[string]Item
		Extra  any
	}
	coder, _ := newCoder[*product](t, codec.JSON{}, false)
	now := time.Now()
	base := &product{now, map[string]Item{"secret": {1, 5}}, "text"}
	for want, other := range map[string]*product{
		"":                       {now.In(oddZone), base.Prices, "text"},
		"product":                nil,
		"product.Prices":         {now, map[string]Item{"other": {1, 5}}, "text"},
		"product.Prices[].Cents": {now, map[string]Item{"secret": {1, 6}}, 7},
		"product.Extra":          {now, base.Prices, 7},
	} {
		for _, pair := range [][2]*product{{base, other}, {other, base}} {
			path, differ := coder.Difference(pair[0], pair[1])
			assert.Equal(t, want, path)
			assert.Equal(t, want != "", differ)
		}
	}
}

package local

import (
	"encoding/json"
	"io"
	"math/big"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type record struct {
	leaf
	Meta   map[string]any
	Next   *record
	Raw    json.RawMessage
	Addr   netip.Prefix
	Zone   *time.Location
	Err    error
	Count  *big.Int
	Notify func()
	hidden []int
}

func newRecord() record {
	return record{
		leaf: leaf{Tags: []string{"a"}}, Meta: map[string]any{"list": []any{new(1), nil}}, Next: &record{Raw: []byte("1")},
		Addr: netip.MustParsePrefix("10.0.0.0/8"), Zone: time.Local, Err: io.EOF,
	}
}

func TestTryCopy_SharesNothingThatCanChange(t *testing.T) {
	original := newRecord()
	got, ok := TryCopy(original)
	require.True(t, ok)
	require.Equal(t, original, got)
	assert.Same(t, io.EOF, got.Err)
	assert.True(t, got.Addr.Addr().Is4())
	got.Tags[0], got.Next.Raw[0], *got.Meta["list"].([]any)[0].(*int), got.Meta["new"] = "changed", '2', 2, 2
	assert.Equal(t, newRecord(), original)
}

func TestTryCopy_RefusesWhatItCannotCopy(t *testing.T) {
	cycle := map[string]any{}
	cycle["left"], cycle["right"] = cycle, cycle
	for i, r := range []record{
		{Meta: cycle}, {Count: big.NewInt(1)}, {Notify: func() {}}, {hidden: []int{1}}, {Meta: map[string]any{"": map[*int]int{nil: 1}}},
	} {
		_, ok := TryCopy(r)
		assert.False(t, ok, i)
	}
}

func TestTryCopy_StopsAtItsDepth(t *testing.T) {
	for depth, want := range map[int]bool{maxCopyDepth - 1: true, maxCopyDepth: false} {
		var nested any
		for range depth {
			nested = []any{nested}
		}
		_, ok := TryCopy(nested)
		assert.Equal(t, want, ok)
	}
}

package clone_test

import (
	"encoding/json"
	"math/big"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache/internal/clone"
)

type (
	named *int
	leaf  struct {
		Tags []string
		N    named
	}
	tree struct {
		At       time.Time
		hidden   int
		Leaves   []leaf
		Pair     [2]*leaf
		ByName   map[string]leaf
		Empty    []int
		Nil      []int
		NilTable map[int]int
	}
)

func newTree() *tree {
	one := func() leaf { return leaf{[]string{"a"}, new(1)} }
	return &tree{
		At: time.Unix(1, 0), hidden: 1, Leaves: append(make([]leaf, 0, 9), one()), Pair: [2]*leaf{new(one())},
		ByName: map[string]leaf{"x": one(), "y": {}}, Empty: make([]int, 0, 9),
	}
}

func TestCopySharesNothing(t *testing.T) {
	original := newTree()
	var got *tree
	size := clone.For[*tree]().Copy(&got, &original)
	require.Equal(t, original, got)
	assert.Greater(t, size, 300)
	for _, l := range []leaf{got.Leaves[0], *got.Pair[0], got.ByName["x"]} {
		l.Tags[0], *l.N = "changed", 2
	}
	got.ByName["z"], got.Leaves[0], *got.Pair[0], got.hidden = leaf{}, leaf{}, leaf{}, 2
	_ = append(got.Empty, 7)
	assert.Equal(t, newTree(), original)
	assert.Zero(t, original.Empty[:1][0])
}

func TestOnlyPlainDataIsCopied(t *testing.T) {
	type list struct{ Next *list }
	assert.Nil(t, clone.For[list]())
	assert.Nil(t, clone.For[map[string]any]())
	assert.Nil(t, clone.For[map[*int]int]())
	assert.Nil(t, clone.For[struct{ leaf }]())
	assert.Nil(t, clone.For[[]big.Int]())
	assert.Nil(t, clone.For[json.RawMessage]())
	assert.Nil(t, clone.For[struct{ F func() }]())
	assert.True(t, clone.For[struct{ At [2]time.Time }]().Assigns())
}

package local

import (
	"encoding/json"
	"math/big"
	"strings"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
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

func TestCopier_SharesNothing(t *testing.T) {
	original := newTree()
	var got *tree
	CopierFor[*tree]().Copy(&got, &original)
	require.Equal(t, original, got)
	for _, l := range []leaf{got.Leaves[0], *got.Pair[0], got.ByName["x"]} {
		l.Tags[0], *l.N = "changed", 2
	}
	got.ByName["z"], got.Leaves[0], *got.Pair[0], got.hidden = leaf{}, leaf{}, leaf{}, 2
	_ = append(got.Empty, 7)
	assert.Equal(t, newTree(), original)
	assert.Zero(t, original.Empty[:1][0])
}

func TestCopier_HandlesOnlyPlainData(t *testing.T) {
	type list struct{ Next *list }
	assert.Nil(t, CopierFor[list]())
	assert.Nil(t, CopierFor[map[string]any]())
	assert.Nil(t, CopierFor[map[*int]int]())
	assert.Nil(t, CopierFor[struct{ leaf }]())
	assert.Nil(t, CopierFor[[]big.Int]())
	assert.Nil(t, CopierFor[json.RawMessage]())
	assert.Nil(t, CopierFor[struct{ F func() }]())
	assert.True(t, CopierFor[struct{ At [2]time.Time }]().Assigns())
}

func TestCopier_IsolatesStringsFromTheirBuffer(t *testing.T) {
	type row struct {
		Name   string
		Tags   []string
		hidden string
	}
	buffer := strings.Repeat("x", 1000)
	original := row{buffer[:3], []string{buffer[:4]}, "kept"}
	var got row
	CopierFor[row]().Isolate(&got, &original)
	assert.Equal(t, original, got)
	assert.NotSame(t, unsafe.StringData(buffer), unsafe.StringData(got.Name))
	assert.NotSame(t, unsafe.StringData(buffer), unsafe.StringData(got.Tags[0]))
}

func sizeOf[T any](decode func() T) int {
	return sizer[T]{plain: plainCopier[T](true) != nil}.size(new(decode()), func() *T { return new(decode()) })
}

func TestSizer_CountsOnlyTheValuesOwnMemory(t *testing.T) {
	const big = 100_000
	text := func() string { return strings.Repeat("x", big) }
	type node struct {
		next   *node
		set    map[string]bool
		shared *[big]byte
	}
	global := new([big]byte)
	for name, size := range map[string]int{
		"string":         sizeOf(text),
		"spare capacity": sizeOf(func() []int64 { return make([]int64, 1, big/8) }),
		"map key":        sizeOf(func() map[string]int { return map[string]int{text(): 1} }),
		"interface":      sizeOf(func() any { return map[string]any{"a": []any{text()}} }),
		"a private cycle beside a global": sizeOf(func() *node {
			n := &node{set: map[string]bool{text(): true}, shared: global}
			n.next = n
			return n
		}),
	} {
		assert.InDelta(t, big, size, 1000, name)
	}
}

func TestSizer_CountsATimesOwnZone(t *testing.T) {
	size := func(text string) int {
		parsed, err := time.Parse(time.RFC3339, text)
		require.NoError(t, err)
		return sizer[time.Time]{plain: plainCopier[time.Time](true) != nil}.size(&parsed, nil)
	}
	assert.Zero(t, size("2020-01-01T00:00:00Z"))
	assert.Zero(t, size("2020-01-01T00:00:00+02:00"))
	assert.Greater(t, size("2020-01-01T00:00:00+05:17"), 100)
}

package fields_test

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache/internal/value/fields"
)

func structOf(count int, of reflect.Type) reflect.Type {
	var all []reflect.StructField
	for i := range count {
		all = append(all, reflect.StructField{Name: fmt.Sprint("F", i), Type: of})
	}
	return reflect.StructOf(all)
}

func listOf(count int) fields.List { return fields.JSON.List(structOf(count, reflect.TypeFor[int]())) }

func TestList_BecomesAFingerprintWhenLong(t *testing.T) {
	assert.Len(t, listOf(250).Bytes, 2+3*250)
	assert.Equal(t, "J\xff\x56\xca\xc3\x98\xce\x6f\x02\x7b", listOf(251).Bytes, "entries contain this, so no release may change it")

	for _, counts := range [][2]int{{250, 251}, {251, 250}, {251, 252}, {252, 251}, {251, 251}} {
		difference, ok := listOf(counts[0]).Compare(listOf(counts[1]).Bytes)
		require.True(t, ok)
		differ := counts[0] != counts[1]
		assert.Equal(t, fields.Difference{Lacks: differ, HasUnknown: differ}, difference, counts)
	}
}

func TestList_FingerprintHandlesTrillionsOfPaths(t *testing.T) {
	ints := fields.JSON.List(reflect.TypeFor[wide4[wide4[wide4[int]]]]()).Bytes
	durations := fields.JSON.List(reflect.TypeFor[wide4[wide4[wide4[time.Duration]]]]()).Bytes
	assert.Len(t, ints, 10)
	assert.NotEqual(t, ints, durations)
}

type (
	wide[T any]  struct{ A, B, C, D, E, F, G, H, I, J *T }
	wide4[T any] = wide[wide[wide[wide[T]]]]
)

func TestPairList_GoldenFingerprint(t *testing.T) {
	assert.Len(t, fields.JSON.PairList(structOf(100, reflect.TypeFor[int]())).Bytes, 1+3*100)
	assert.Equal(t, "j\x39\x97\x93\xad\x8f\x14\x15\xed", fields.JSON.PairList(structOf(101, reflect.TypeFor[int]())).Bytes)
}

func TestCarrying_IsBounded(t *testing.T) {
	mine := listOf(1)
	list := mine.Carrying(listOf(250).Bytes + strings.Repeat("abcxyz", 1000) + "zzz")
	assert.Len(t, list, len(mine.Bytes)+3*250)
	difference, ok := mine.Compare(list)
	require.True(t, ok)
	assert.Equal(t, fields.Difference{HasUnknown: true}, difference)
}

// Entries contain these bytes, so no release may change them.
func TestCarrying_GoldenBytes(t *testing.T) {
	const own = "J\x01\xaa\x39\x67"
	assert.Equal(t, own+"\x01\x82\x33\x85\xd0\x38", listOf(1).Carrying(listOf(3).Bytes))
	assert.Equal(t, own+"\x00\x00\x00", listOf(1).Carrying(listOf(251).Bytes), "a fingerprint does not say which paths are carried")
}

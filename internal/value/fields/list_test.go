package fields_test

import (
	"fmt"
	"reflect"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache/internal/value/fields"
)

func listOf(count int) fields.List {
	var all []reflect.StructField
	for i := range count {
		all = append(all, reflect.StructField{Name: fmt.Sprint("F", i), Type: reflect.TypeFor[int]()})
	}
	return fields.JSON.List(reflect.StructOf(all))
}

func TestList_BecomesAFingerprintWhenLong(t *testing.T) {
	assert.Len(t, listOf(100).Bytes, 1+3*100)
	assert.Equal(t, "j\x39\x97\x93\xad\x8f\x14\x15\xed", listOf(101).Bytes, "entries contain this, so no release may change it")

	for _, counts := range [][2]int{{100, 101}, {101, 100}, {101, 102}, {102, 101}, {101, 101}} {
		difference, ok := listOf(counts[0]).Compare(listOf(counts[1]).Bytes)
		require.True(t, ok)
		assert.Equal(t, fields.Difference{Lacks: counts[0] != counts[1]}, difference, counts)
	}
}

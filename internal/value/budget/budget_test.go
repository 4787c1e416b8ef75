package budget_test

import (
	"math"
	"reflect"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache/internal/value/budget"
)

func TestTheLimitIsExact(t *testing.T) {
	b := budget.For(1000)
	require.NoError(t, b.Spend(128, 1<<20))
	require.NoError(t, b.Spend(4000, 1))
	assert.ErrorIs(t, b.Spend(1, 1), budget.ErrSpent)

	b = budget.For(0)
	assert.ErrorIs(t, b.Spend(2, math.MaxInt+1), budget.ErrSpent, "the product wraps to 0")
}

type (
	mebibyte struct{ Data [1 << 20]byte }
	Embedded struct{ Data [1 << 20]byte }
)

func list(item string, n int) string { return "[" + strings.Repeat(item+" , ", n-1) + item + "]" }

func TestJSONIsPricedByWhereEachValueGoes(t *testing.T) {
	type target struct {
		Wide     []mebibyte `json:"wide"`
		Pointers []*mebibyte
		Maps     []map[string]mebibyte
		Embeds   []struct{ *Embedded }
		Small    []int
		Skipped  []mebibyte `json:"-"`
	}
	check := func(key, item string, n int) error {
		return budget.CheckJSON([]byte(`{"x\"]":"\\", "`+key+`":`+list(item, n)+`}`), reflect.TypeFor[target]())
	}
	for key, item := range map[string]string{
		"wide": "{}", "WIDE": "null", `\u0077ide`: "0", "Pointers": "{}", "Maps": `{"k":{}}`, "Embeds": `{"Data":null,"data":[]}`,
	} {
		assert.NoError(t, check(key, item, 127), key)
		assert.ErrorIs(t, check(key, item, 129), budget.ErrSpent, key)
	}
	for _, key := range []string{"Small", "Skipped", "Unknown", "Pointers"} {
		assert.NoError(t, check(key, "null", 1000), key)
	}
}

func FuzzSpendOnJSON(f *testing.F) {
	f.Add(`{"A":[{"B":{"k":[1,"]\\",null]}} , 2e3 ],"\u0042":true}`)
	f.Add(`7`)
	type node struct {
		A []*node
		B map[string]any
	}
	f.Fuzz(func(t *testing.T, text string) {
		b := budget.For(math.MaxInt32)
		require.NoError(t, b.SpendOnJSON([]byte(text), reflect.TypeFor[node]()))
	})
}

package msgpack

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestBudget_IsExact(t *testing.T) {
	b := budgetFor(1000)
	require.NoError(t, b.spend(128, 1<<20))
	require.NoError(t, b.spend(4000, 1))
	assert.ErrorIs(t, b.spend(1, 1), errSpent)

	b = budgetFor(0)
	assert.ErrorIs(t, b.spend(2, math.MaxInt+1), errSpent, "the product wraps to 0")
}

package e2e_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache/internal/redistest"
)

// While a slot migrates, the client still takes the old node for its owner. That node reports no
// changes of the keys that have left it.
func TestLocalTier_KeepsNothingThatWasRedirected(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t)
	c, other := newTyped[string](t, cluster.Client(), withLocal(opts{})), cluster.Client()
	keys := slices.DeleteFunc(names(30), func(key string) bool { return cluster.Owner("p:"+key) != 0 })
	moved, marker := keys[0], keys[1]
	write := func(key, value string) { require.NoError(t, other.Set(ctx, "p:"+key, `"`+value+`"`, 0).Err()) }
	write(moved, "first")
	awaitLocal(t, c, moved, "first")

	defer cluster.BeginMove("p:" + moved)()
	host, port, _ := strings.Cut(cluster.Nodes[1].Addr, ":")
	cluster.Nodes[0].Do("migrate", host, port, "p:"+moved, 0, 10_000)
	// Invalidation messages come in order, so that of the migration has arrived after these.
	for _, value := range []string{"a", "b"} {
		write(marker, value)
		awaitLocal(t, c, marker, value)
	}

	localHits := c.Stats().LocalHits
	for _, value := range []string{"second", "third"} {
		write(moved, value)
		assert.Equal(t, ok(value), is(c.Get(ctx, moved)))
		write(moved, value+" in a batch")
		batch, err := c.GetMany(ctx, []string{moved, "absent"})
		require.NoError(t, err)
		assert.Equal(t, map[string]string{moved: value + " in a batch"}, batch)
	}
	assert.Equal(t, localHits, c.Stats().LocalHits)
}

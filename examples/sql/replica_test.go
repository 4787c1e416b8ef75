package shop_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The lag is longer than any machine takes over the test. To end it, the test lets the
// replica catch up, and moves Redis's clock.
const replicaLag = 10 * time.Minute

func TestNothingLoadedFromALaggingReplicaIsStored(t *testing.T) {
	t.Parallel()
	worlds := []*world{newWorld(t, "pgx"), newWorld(t, "sql")}
	unguarded := newWorld(t, "pgx")
	replica := unguarded.postgres.replica(t, replicaLag)

	var finishes []func()
	for _, w := range worlds {
		w.Replica, w.Lag = w.url(replica), replicaLag
		p := w.open(t)
		p.caches(t, oldPrice)
		require.NoError(t, p.SetPrice(t.Context(), "teapot", newPrice))
		w.redis.Advance(replicaLag / 2) // A hold without SourceLag would have ended long before.
		p.reads(t.Context(), t, oldPrice)
		assert.Empty(t, p.stored(t))
		finishes = append(finishes, w.beginSlowLoads(t))
	}
	unguarded.Replica = unguarded.url(replica)
	withoutLag := unguarded.open(t)
	require.NoError(t, withoutLag.SetPrice(t.Context(), "teapot", newPrice))
	withoutLag.caches(t, oldPrice)

	unguarded.postgres.setDelay(t, replica, 0)
	awaitTrue(t, connect(t, unguarded.Replica), "SELECT cents = $1 FROM products", newPrice) // This waits for the last commit.

	// This is what SourceLag prevents.
	withoutLag.caches(t, oldPrice)

	for i, w := range worlds {
		w.redis.Advance(replicaLag/2 + time.Second)
		finishes[i]()
		w.open(t).caches(t, newPrice)
	}
}

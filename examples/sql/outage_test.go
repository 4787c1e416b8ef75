package shop_test

import (
	"context"
	"errors"
	"os"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache"
	shop "github.com/typedcache/typedcache/examples/sql"
	"github.com/typedcache/typedcache/internal/redistest"
)

func TestReadmeTransaction_CommitsWhileRedisHangs(t *testing.T) {
	t.Parallel()
	const writers = 19
	w := newWorld(t, "pgx")
	db := openPgx(t, w.Primary)
	execute(t, w.admin, `
		CREATE TABLE commits (cents int);
		CREATE RULE record AS ON UPDATE TO products DO ALSO INSERT INTO commits VALUES (NEW.cents)`)
	var failed, waited atomic.Int64 // These count the Deletes inside the transactions.
	prices := openCache[int](t, w.redis.Client(), typedcache.Options{
		OnError: func(_ context.Context, err error) {
			if e, ok := errors.AsType[*typedcache.OpError](err); ok && e.Op == "Delete" {
				failed.Add(1)
				if errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, context.DeadlineExceeded) {
					waited.Add(1)
				}
			}
		},
	})
	require.NoError(t, prices.Set(t.Context(), "teapot", oldPrice))
	// The writers want the same row, and there are more of them than connections.
	writeAtOnce := func() {
		var all sync.WaitGroup
		for range writers {
			all.Go(func() { assert.NoError(t, shop.SetPrice(t.Context(), db, prices, "teapot", newPrice)) })
		}
		all.Wait()
		assert.Zero(t, db.Stat().AcquiredConns())
		execute(t, w.admin, "SELECT FROM products FOR UPDATE NOWAIT")
	}

	thaw := sync.OnceFunc(w.redis.Freeze())
	defer thaw()
	writeAtOnce()
	require.Positive(t, waited.Swap(0), "the first Delete finds out that Redis hangs")
	redistest.Eventually(t, "the breaker is open", func() bool { return prices.Stats().Unavailable })
	writeAtOnce()
	assert.Zero(t, waited.Load(), "no transaction waits for Redis once the breaker is open")
	assert.EqualValues(t, 2*writers, failed.Load())
	var commits int
	require.NoError(t, w.admin.QueryRow(t.Context(), "SELECT count(*) FROM commits").Scan(&commits))
	assert.Equal(t, 2*writers, commits)

	thaw()
	redistest.Eventually(t, "the removal has been retried", func() bool { return prices.Stats().PendingRemovals == 0 })
	_, err := openCache[int](t, w.redis.Client(), typedcache.Options{}).Get(t.Context(), "teapot")
	assert.ErrorIs(t, err, typedcache.ErrMiss, "another process no longer gets the old price")
}

func TestInTx_CommitsWhileRedisIsDown(t *testing.T) {
	eachDriver(t, func(t *testing.T, w *world) {
		proxy, client := w.redis.Proxy()
		p := w.openOn(t, client)
		p.caches(t, oldPrice)
		proxy.Silence(true)
		require.NoError(t, p.SetPrice(t.Context(), "teapot", newPrice))
		p.reads(t.Context(), t, newPrice)
		proxy.Silence(false)
		proxy.Cut()
		other := w.open(t)
		redistest.Eventually(t, "the removals have been retried", func() bool {
			return len(other.stored(t)) == 0
		})
		other.reads(t.Context(), t, newPrice)
	})
}

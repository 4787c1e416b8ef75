package shop_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/internal/redistest"
)

func TestACommitIsSeenBeforeItsChangeReturns(t *testing.T) {
	eachDriver(t, func(t *testing.T, w *world) {
		writer, reader := w.open(t), w.open(t)
		reader.caches(t, oldPrice)
		require.NoError(t, typedcache.Change(t.Context(), func(ctx context.Context) error {
			err := writer.InTx(ctx, func(ctx context.Context) error {
				err := writer.SetPrice(ctx, "teapot", newPrice)
				reader.reads(t.Context(), t, oldPrice)
				return err
			})
			reader.reads(t.Context(), t, newPrice)
			return err
		}))
		reader.caches(t, newPrice)
	})
}

func TestAMissingRowIsNotFound(t *testing.T) {
	eachDriver(t, func(t *testing.T, w *world) {
		_, err := w.open(t).Price(t.Context(), "unicorn")
		assert.ErrorIs(t, err, typedcache.ErrNotFound)
	})
}

func TestARollbackLeavesNothing(t *testing.T) {
	eachDriver(t, func(t *testing.T, w *world) {
		p := w.open(t)
		errRefused := errors.New("refused")
		changeThen := func(fail func() error) error {
			return p.InTx(t.Context(), func(ctx context.Context) error {
				require.NoError(t, p.SetPrice(ctx, "teapot", newPrice))
				p.reads(ctx, t, newPrice)
				p.reads(t.Context(), t, oldPrice)
				return fail()
			})
		}
		require.ErrorIs(t, changeThen(func() error { return errRefused }), errRefused)
		assert.Empty(t, p.stored(t))
		p.caches(t, oldPrice) // This shows that no hold is left.

		require.PanicsWithValue(t, errRefused, func() { _ = changeThen(func() error { panic(errRefused) }) })
		assert.Empty(t, p.stored(t))
		p.caches(t, oldPrice)
	})
}

// These entries have no hold, since the transaction removes nothing.
func TestWhatIsLoadedInATransactionIsNotStored(t *testing.T) {
	eachDriver(t, func(t *testing.T, w *world) {
		p := w.open(t)
		require.NoError(t, p.InTx(t.Context(), func(ctx context.Context) error {
			p.reads(ctx, t, oldPrice)
			return nil
		}))
		assert.Empty(t, w.redis.Admin.Keys(t.Context(), "*").Val())
	})
}

func TestTransactionsOnEveryConnectionMissOneKeyAndNoneWaits(t *testing.T) {
	eachDriver(t, func(t *testing.T, w *world) {
		p := w.open(t)
		var begun, loaded, all sync.WaitGroup
		begun.Add(poolSize)
		loaded.Add(poolSize)
		leased := make(chan struct{})
		for range poolSize {
			all.Go(func() {
				assert.NoError(t, p.InTx(t.Context(), func(ctx context.Context) error {
					begun.Done()
					<-leased
					ctx, cancel := context.WithTimeout(ctx, 20*time.Second)
					defer cancel()
					p.reads(ctx, t, oldPrice)
					loaded.Done()
					loaded.Wait() // No connection is freed before all callers have their answers.
					return nil
				}))
			})
		}
		// A caller outside takes the lease, and its loader waits for a connection.
		begun.Wait()
		all.Go(func() { p.reads(t.Context(), t, oldPrice) })
		assert.Eventually(t, func() bool {
			return w.redis.Admin.Exists(t.Context(), "price:teapot").Val() == 1
		}, time.Minute, time.Millisecond)
		close(leased)
		all.Wait()
		assert.EqualValues(t, poolSize+1, p.Prices.Stats().Loads)
	})
}

func TestReadersBesideWritersGetNothingStale(t *testing.T) {
	eachDriver(t, func(t *testing.T, w *world) {
		const products, writesEach = 3, 60
		processes := []*process{w.open(t), w.open(t)}
		execute(t, w.admin, "INSERT INTO products SELECT i::text, i::text, 0 FROM generate_series(0, $1::int - 1) i", products)
		var committed [products]atomic.Int64
		var reads, stale atomic.Int64
		var writers, readers sync.WaitGroup
		writing, stop := context.WithCancel(t.Context())

		// A read that begins after a commit must not give a lower price.
		check := func(i int, read func(context.Context, string) (int, error)) {
			least := committed[i].Load()
			cents, err := read(t.Context(), fmt.Sprint(i))
			assert.NoError(t, err)
			reads.Add(1)
			if int64(cents) < least {
				stale.Add(1)
			}
		}
		for i := range products {
			for _, p := range processes {
				readers.Go(func() {
					for writing.Err() == nil {
						check(i, p.Price)
						check(i, p.Total)
					}
				})
			}
			writers.Go(func() {
				for n := 1; n <= writesEach; n++ {
					writer, other := processes[n%2], processes[1-n%2]
					// The outer Change puts off the release, so that there are reads between it and the commit.
					assert.NoError(t, typedcache.Change(t.Context(), func(ctx context.Context) error {
						if err := writer.SetPrice(ctx, fmt.Sprint(i), n); err != nil {
							return err
						}
						committed[i].Store(int64(n))
						check(i, other.Price)
						check(i, other.Total)
						return nil
					}))
					check(i, other.Price)
					check(i, other.Total)
				}
			})
		}
		writers.Wait()
		stop()
		readers.Wait()
		assert.Zero(t, stale.Load(), "of %d reads", reads.Load())
		t.Logf("%d reads, %d hits", reads.Load(), processes[0].hits()+processes[1].hits())
	})
}

func (p *process) hits() uint64 { return p.Prices.Stats().Hits + p.Totals.Stats().Hits }

// blockCommits makes each commit of an update wait inside the server, until unblock.
func (w *world) blockCommits(t *testing.T) (awaitCommit, unblock func()) {
	execute(t, w.admin, `
		CREATE FUNCTION wait() RETURNS trigger LANGUAGE plpgsql AS $$
		BEGIN
			PERFORM pg_advisory_xact_lock(hashtext(current_schema));
			RETURN NULL;
		EXCEPTION WHEN query_canceled THEN -- as when the request to cancel comes too late
			PERFORM pg_advisory_xact_lock(hashtext(current_schema));
			RETURN NULL;
		END $$;
		CREATE CONSTRAINT TRIGGER wait AFTER UPDATE ON products INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION wait();
		SELECT pg_advisory_lock(hashtext(current_schema))`)
	awaitCommit = func() {
		awaitTrue(t, w.admin, "SELECT count(*) > 0 FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY(pg_blocking_pids(pid))")
	}
	unblock = func() {
		execute(t, w.admin, "SELECT pg_advisory_unlock_all()")
		awaitTrue(t, w.admin, "SELECT cents = $1 FROM products", newPrice)
	}
	return awaitCommit, unblock
}

func TestACommitThatOutlivesItsCallerIsSeen(t *testing.T) {
	eachDriver(t, func(t *testing.T, w *world) {
		p := w.open(t)
		awaitCommit, unblock := w.blockCommits(t)
		ctx, hangUp := context.WithCancel(t.Context())
		result := make(chan error, 1)
		go func() { result <- p.SetPrice(ctx, "teapot", newPrice) }()
		awaitCommit()
		hangUp()
		require.Error(t, <-result)

		p.reads(t.Context(), t, oldPrice)
		unblock()
		p.reads(t.Context(), t, newPrice)
	})
}

func TestACommitThatOutlivesItsConnectionIsSeen(t *testing.T) {
	eachDriver(t, func(t *testing.T, w *world) {
		reader := w.open(t)
		proxy, err := redistest.NewProxy(w.postgres.addr)
		require.NoError(t, err)
		defer proxy.Close()
		w.Primary = w.url(proxy.Addr)
		writer := w.open(t)
		awaitCommit, unblock := w.blockCommits(t)
		result := make(chan error, 1)
		go func() { result <- writer.SetPrice(t.Context(), "teapot", newPrice) }()
		awaitCommit()
		proxy.Cut()
		require.Error(t, <-result)

		reader.reads(t.Context(), t, oldPrice)
		unblock()
		reader.reads(t.Context(), t, newPrice)
	})
}

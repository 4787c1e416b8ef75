package e2e_test

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/internal/redistest"
)

// oneTimeout is the longest that a simulated call takes if it waits once, with a Timeout of a second.
const oneTimeout = 1100 * time.Millisecond

func inOutage(t *testing.T) opts {
	return opts{Timeout: time.Second, OnError: expect(t, typedcache.ErrUnavailable)}
}

func TestBestEffort_ReportsAFailedRemovalAndRetriesIt(t *testing.T) {
	t.Parallel()
	simulateEachKind(t, func(t *testing.T, sim *simulation, open func(opts, ...redistest.Hook) guarded) {
		reader := open(opts{})
		for name, remove := range map[string]func(g guarded) error{
			"lone": func(g guarded) error { return g.remove(typedcache.BestEffort(ctx), "k") },
			"around a Change": func(g guarded) error {
				return typedcache.Change(typedcache.BestEffort(ctx), func(ctx context.Context) error { return g.remove(ctx, "k") })
			},
			"inside a Change": func(g guarded) error {
				return typedcache.Change(ctx, func(ctx context.Context) error { return g.remove(typedcache.BestEffort(ctx), "k") })
			},
		} {
			var reported reports
			writer := open(opts{OnError: reported.add})
			require.True(t, reader.stores(t, "k", 1), name)
			sim.down.Store(true)
			require.NoError(t, remove(writer), name)
			require.ErrorIs(t, reported.all(), typedcache.ErrUnavailable, name)
			assert.Regexp(t, "Delete|Invalidate", reported.all().Error(), name)
			time.Sleep(time.Second)
			sim.down.Store(false)
			time.Sleep(time.Second)
			assert.Equal(t, missed, is(reader.Get(ctx, "k")), name)
		}
	})
}

func TestBestEffort_AppliesToDeleteKeyButToNothingThatIsNotRetried(t *testing.T) {
	t.Parallel()
	simulate(t, func(t *testing.T, sim *simulation) {
		var reported reports
		client, lenient := sim.client(), typedcache.BestEffort(ctx)
		h := newHash[int](t, client, typedcache.HashFallback, "", opts{Prefix: "h:", OnError: reported.add})
		c := newTyped[int](t, client, opts{})
		require.NoError(t, h.Set(ctx, "k", "f", 1))
		require.NoError(t, client.Set(ctx, "h:text", "text", 0).Err())
		require.ErrorContains(t, h.Delete(lenient, "text", "f"), errWrongType.Error())
		require.NoError(t, reported.all())

		sim.down.Store(true)
		require.NoError(t, h.DeleteKey(lenient, "k"))
		require.ErrorIs(t, reported.all(), typedcache.ErrUnavailable)
		assert.Equal(t, 1, reported.count())
		for _, err := range []error{c.Clear(lenient), c.ClearPrefix(lenient, "k"), c.Set(lenient, "k", 1), errOf(c.GetDel(lenient, "k"))} {
			require.ErrorIs(t, err, typedcache.ErrUnavailable)
		}
		sim.down.Store(false)
		time.Sleep(time.Second)
		assert.Zero(t, client.Exists(ctx, "h:k").Val())

		require.NoError(t, c.Close())
		require.ErrorIs(t, c.Delete(lenient, "k"), typedcache.ErrClosed)
	})
}

// shopCaches are the caches of one program, on one client.
type shopCaches struct {
	products *tagged[int]
	pages    *typedcache.Typed[int]
	carts    *typedcache.HashField[int]
}

func openShopCaches(t *testing.T, client redis.UniversalClient) shopCaches {
	pages, carts := inOutage(t), inOutage(t)
	pages.Prefix, carts.Prefix = "page:", "cart:"
	return shopCaches{openTagged[int](t, client, inOutage(t)), newTyped[int](t, client, pages), newHash[int](t, client, typedcache.HashFallback, "", carts)}
}

// change runs a Change with many removals of each kind and a load, and calls commit at its end.
func (s shopCaches) change(t *testing.T, commit func()) {
	require.NoError(t, typedcache.Change(typedcache.BestEffort(ctx), func(ctx context.Context) error {
		defer commit()
		for _, key := range names(5) {
			require.NoError(t, errors.Join(s.products.tags.Invalidate(ctx, key), s.products.Delete(ctx, key),
				s.carts.Delete(ctx, key, "f"), s.carts.DeleteKey(ctx, "whole "+key)))
			assert.Equal(t, ok(2), is(s.products.GetOrLoad(ctx, key, returning(2))))
		}
		if err := s.pages.Clear(ctx); err != nil {
			require.ErrorIs(t, err, typedcache.ErrUnavailable)
		}
		return nil
	}))
}

func TestChange_WaitsForAHungServerOnlyOnce(t *testing.T) {
	t.Parallel()
	for name, hangsAtCommit := range map[string]bool{"from the start": false, "from the commit": true} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, sim *simulation) {
				writer, reader := openShopCaches(t, sim.client()), openShopCaches(t, sim.client())
				require.NoError(t, errors.Join(reader.products.Set(ctx, "k4", 1), reader.products.Set(ctx, "tagged", 1, withTags("k4")),
					reader.carts.Set(ctx, "k4", "f", 1), reader.carts.Set(ctx, "whole k4", "f", 1)))
				sim.hung.Store(!hangsAtCommit)
				assert.Less(t, timeOf(func() { writer.change(t, func() { sim.hung.Store(true) }) }), oneTimeout)

				sim.hung.Store(false)
				time.Sleep(5 * time.Second)
				for _, err := range []error{
					errOf(reader.products.Get(ctx, "k4")), errOf(reader.products.Get(ctx, "tagged")),
					errOf(reader.carts.Get(ctx, "k4", "f")), errOf(reader.carts.Get(ctx, "whole k4", "f")),
				} {
					assert.Same(t, miss, err)
				}
			})
		})
	}
}

func TestChange_WaitsForNothingOnceTheBreakerIsOpen(t *testing.T) {
	t.Parallel()
	simulate(t, func(t *testing.T, sim *simulation) {
		caches := openShopCaches(t, sim.client())
		sim.hung.Store(true)
		for range 3 {
			require.ErrorIs(t, errOf(caches.pages.Get(ctx, "k")), typedcache.ErrUnavailable)
		}
		for range 20 {
			assert.Zero(t, timeOf(func() { caches.change(t, func() {}) }))
			time.Sleep(300 * time.Millisecond)
		}
	})
}

func TestChange_HoldOutlastsARenewalThatTimedOut(t *testing.T) {
	t.Parallel()
	simulateEachKind(t, func(t *testing.T, sim *simulation, open func(opts, ...redistest.Hook) guarded) {
		writer, reader := open(inOutage(t)), open(opts{})
		commit := beginChange(t, writer, "k")
		sim.hung.Store(true)
		time.Sleep(3500 * time.Millisecond)
		assert.ErrorIs(t, errOf(writer.Get(ctx, "other")), typedcache.ErrUnavailable)
		sim.hung.Store(false)
		for range 30 {
			time.Sleep(time.Second)
			assert.False(t, reader.stores(t, "k", 1))
		}
		commit(nil)
		synctest.Wait()
		assert.True(t, reader.stores(t, "k", 2), "the hold is released although the Change no longer waits for that")
	})
}

func TestChange_HoldOutlastsARenewalThatTakesLongerThanItsTTL(t *testing.T) {
	t.Parallel()
	simulateEachKind(t, func(t *testing.T, _ *simulation, open func(opts, ...redistest.Hook) guarded) {
		for _, changeTakes := range []time.Duration{15 * time.Second, 40 * time.Second} {
			var delayNext atomic.Bool
			writer := open(opts{Timeout: time.Minute}, func(_ context.Context, cmds []redis.Cmder, send func() error) error {
				if cmds[0].Name() != "ping" && delayNext.CompareAndSwap(true, false) {
					time.Sleep(25 * time.Second)
				}
				return send()
			})
			reader, key := open(opts{}), changeTakes.String()
			commit := beginChange(t, writer, key)
			delayNext.Store(true)
			for range changeTakes / time.Second {
				time.Sleep(time.Second)
				assert.False(t, reader.stores(t, key, 1))
			}
			commit(nil)
			assert.True(t, reader.stores(t, key, 2))
			time.Sleep(15 * time.Second)
			assert.Equal(t, ok(2), is(reader.Get(ctx, key)), "the slow renewal does not arrive after the release")
		}
	})
}

func TestChange_PlacesAHoldThatItsRemovalCouldNot(t *testing.T) {
	t.Parallel()
	simulateEachKind(t, func(t *testing.T, sim *simulation, open func(opts, ...redistest.Hook) guarded) {
		writer, reader := open(inOutage(t)), open(opts{})
		require.NoError(t, typedcache.Change(typedcache.BestEffort(ctx), func(ctx context.Context) error {
			sim.hung.Store(true)
			require.NoError(t, writer.remove(ctx, "first"))
			sim.hung.Store(false)
			require.NoError(t, writer.remove(ctx, "second"))
			time.Sleep(1500 * time.Millisecond)
			assert.True(t, reader.isHeld("first") && reader.isHeld("second"))
			return nil
		}))
	})
}

func TestSet_OfKeysWithQueuedRemovalsWaitsInParallel(t *testing.T) {
	t.Parallel()
	simulateEachKind(t, func(t *testing.T, sim *simulation, open func(opts, ...redistest.Hook) guarded) {
		for _, distinct := range []int{1, 12} {
			g, keys := open(inOutage(t)), names(distinct)
			sim.hung.Store(true)
			require.ErrorIs(t, g.remove(ctx, keys...), typedcache.ErrUnavailable)
			assert.Less(t, timeOf(func() {
				together(12, func(i int) { assert.ErrorIs(t, g.set(keys[i%distinct], 1), typedcache.ErrUnavailable) })
			}), oneTimeout)
		}
	})
}

// delayRemovals returns a hook that keeps a removal from the server for a moment, if it is sent while slow is set.
func delayRemovals() (hook redistest.Hook, slow *atomic.Bool) {
	slow = new(atomic.Bool)
	return func(_ context.Context, cmds []redis.Cmder, send func() error) error {
		if slow.Load() && slices.ContainsFunc(cmds, isRemoval) {
			time.Sleep(500 * time.Millisecond)
		}
		return send()
	}, slow
}

func TestSet_IsNotUndoneByASlowRetry(t *testing.T) {
	t.Parallel()
	simulateEachKind(t, func(t *testing.T, sim *simulation, open func(opts, ...redistest.Hook) guarded) {
		hook, slow := delayRemovals()
		g := open(opts{}, hook)
		sim.down.Store(true)
		require.Error(t, g.remove(ctx, "k"))
		sim.down.Store(false)
		slow.Store(true)
		time.Sleep(100 * time.Millisecond) // The retry is on its way.
		slow.Store(false)
		require.NoError(t, g.remove(ctx, "k"))
		require.NoError(t, g.set("k", 2))
		time.Sleep(time.Second)
		assert.Equal(t, ok(2), is(g.Get(ctx, "k")))
	})
}

func TestSet_IsNotUndoneByTheLateReleaseOfAChange(t *testing.T) {
	t.Parallel()
	simulateEachKind(t, func(t *testing.T, sim *simulation, open func(opts, ...redistest.Hook) guarded) {
		hook, slow := delayRemovals()
		g := open(inOutage(t), hook)
		require.NoError(t, typedcache.Change(typedcache.BestEffort(ctx), func(ctx context.Context) error {
			sim.hung.Store(true)
			require.NoError(t, g.remove(ctx, "k"))
			sim.hung.Store(false)
			time.Sleep(1500 * time.Millisecond)
			slow.Store(true)
			return nil
		}))
		synctest.Wait() // The release is on its way.
		slow.Store(false)
		require.NoError(t, g.set("k", 2))
		time.Sleep(time.Second)
		assert.Equal(t, ok(2), is(g.Get(ctx, "k")))
	})
}

func TestSet_IsNotUndoneWhileALongQueueDrains(t *testing.T) {
	t.Parallel()
	sim := newSimulation(redistest.Start(t, redistest.Newest(t)))
	sim.run(t, func(t *testing.T) {
		hook, slow := delayRemovals()
		c, keys := newTyped[int](t, sim.client(hook), opts{}), names(5000)
		sim.down.Store(true)
		require.Error(t, c.Delete(ctx, keys...))
		sim.down.Store(false)
		slow.Store(true)
		time.Sleep(200 * time.Millisecond) // The first part of the queue is on its way.
		slow.Store(false)
		together(500, func(i int) { assert.NoError(t, c.Set(ctx, keys[10*i], i)) })
		time.Sleep(time.Minute)
		assert.Len(t, is(c.GetMany(ctx, keys)).value, 500)
	})
}

func TestChange_ThatMayStillCommitRemovesAgainIfRedisWasDown(t *testing.T) {
	t.Parallel()
	simulateEachKind(t, func(t *testing.T, sim *simulation, open func(opts, ...redistest.Hook) guarded) {
		reader, writer := open(opts{}), open(inOutage(t))
		sim.down.Store(true)
		require.ErrorIs(t, typedcache.Change(typedcache.BestEffort(ctx), func(ctx context.Context) error {
			require.NoError(t, writer.remove(ctx, "k"))
			return context.DeadlineExceeded // The commit is still on its way.
		}), context.DeadlineExceeded)
		time.Sleep(time.Second)
		sim.down.Store(false)
		time.Sleep(time.Second)
		require.True(t, reader.stores(t, "k", 1), "the retry has left no hold")
		time.Sleep(9 * time.Second)
		assert.Equal(t, missed, is(reader.Get(ctx, "k")))
	})
}

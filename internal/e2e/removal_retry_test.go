package e2e_test

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/internal/redistest"
)

// isRemoval knows the scripts by their arguments: delete.lua has none, and hold.lua three numbers in a row.
func isRemoval(cmd redis.Cmder) bool {
	args := cmd.Args()
	isNumber := func(i int) bool {
		_, ok := args[i].(int64)
		return ok
	}
	isScript := strings.HasPrefix(cmd.Name(), "eval")
	return cmd.Name() == "del" || isScript && (len(args) == 4 || len(args) >= 10 && isNumber(6) && isNumber(7) && isNumber(8))
}

// withoutRemovals returns a client whose removals fail for as long as cut is set.
func withoutRemovals(s *redistest.Server) (client *redis.Client, cut *atomic.Bool) {
	client, cut = s.Client(), new(atomic.Bool)
	cut.Store(true)
	cutWhile(client, func(cmd redis.Cmder) bool { return cut.Load() && isRemoval(cmd) })
	return client, cut
}

// whenAdmitted repeats a read that the breaker skips, as it may for a moment after failed removals.
func whenAdmitted[T any](t *testing.T, read func() (T, error)) (got answer[T]) {
	redistest.Eventually(t, "a read is admitted", func() bool {
		got = is(read())
		return got.err == nil || got.err == miss //nolint:errorlint // ErrMiss is never wrapped.
	})
	return got
}

func awaitGone(t *testing.T, p backend, key string) {
	t.Helper()
	redistest.Eventually(t, key+" is removed", func() bool { return p.raw(key) == "" })
}

func endedContexts() map[string]context.Context {
	cancelled, cancel := context.WithCancel(ctx)
	cancel()
	expired, stop := context.WithDeadline(ctx, time.Now().Add(-time.Second))
	defer stop()
	return map[string]context.Context{"cancelled": cancelled, "expired": expired}
}

func TestDelete_QueuedEntryIsAMissUntilTheRetrySucceeds(t *testing.T) {
	t.Parallel()
	everywhere(t, func(t *testing.T, p backend) {
		client, cut := withoutRemovals(p.Server)
		c := openOn[int](t, p, client, opts{OnError: expect(t, typedcache.ErrUnavailable)})
		require.NoError(t, c.Set(ctx, "k", 1))
		require.NoError(t, c.Set(ctx, "other", 1))
		finish := startLoad(t, c, "loading")
		require.ErrorIs(t, c.Delete(ctx, "k", "loading"), typedcache.ErrUnavailable)

		for _, err := range []error{
			errOf(c.Get(ctx, "k")), errOf(c.TTL(ctx, "k")), errOf(c.GetEx(ctx, "k", patient)), errOf(c.GetDel(ctx, "k")),
			c.Expire(ctx, "k", patient), c.Persist(ctx, "k"),
		} {
			assert.Same(t, miss, err)
		}
		for _, read := range batchReadsOf(c, "k", "other") {
			assert.Equal(t, ok(map[string]int{"other": 1}), whenAdmitted(t, read))
		}
		assert.Equal(t, ok(2), is(c.GetOrLoad(ctx, "k", returning(2))))
		assert.Equal(t, ok(2), is(c.GetOrLoad(ctx, "loading", returning(2))))
		assert.Equal(t, ok(1), finish(1, nil))
		assert.Same(t, miss, errOf(open[int](t, p, opts{}).Get(ctx, "loading")))
		for _, err := range []error{
			c.Set(ctx, "k", 3), errOf(c.SetNX(ctx, "k", 3)), errOf(c.Update(ctx, "k", add(1))), c.Set(ctx, "k", 3, typedcache.IfExists()),
		} {
			require.ErrorIs(t, err, typedcache.ErrUnavailable, "the retry would undo a write")
		}
		assert.NotEmpty(t, p.raw("k"))

		cut.Store(false)
		awaitGone(t, p, "k")
		awaitHits(t, c, "k")
	})
}

func batchReadsOf(c cache[int], keys ...string) []func() (map[string]int, error) {
	if h, hashed := c.(inHash[int]); hashed {
		return []func() (map[string]int, error){
			func() (map[string]int, error) { return h.GetMany(ctx, "h", keys) },
			func() (map[string]int, error) { return h.GetAll(ctx, "h") },
		}
	}
	return []func() (map[string]int, error){func() (map[string]int, error) { return c.(*typedcache.Typed[int]).GetMany(ctx, keys) }}
}

func TestDeleteKey_QueuedHashIsAMissUntilTheRetrySucceeds(t *testing.T) {
	t.Parallel()
	inEachMode(t, func(t *testing.T, p backend) {
		client, cut := withoutRemovals(p.Server)
		h := newHash[int](t, client, p.mode, "", opts{OnError: expect(t, typedcache.ErrUnavailable)})
		require.NoError(t, h.Set(ctx, "h", "k", 1))
		require.ErrorIs(t, h.DeleteKey(ctx, "h"), typedcache.ErrUnavailable)
		assert.Same(t, miss, errOf(h.Get(ctx, "h", "k")))
		for _, read := range batchReadsOf(inHash[int]{h}, "k") {
			assert.Equal(t, ok(map[string]int{}), whenAdmitted(t, read))
		}
		assert.Same(t, miss, errOf(h.GetOrLoad(ctx, "h", "k", returning(2), typedcache.IfKeyExists())))
		cut.Store(false)
		awaitGone(t, p, "k")
	})
}

// Redis 6.2 lets scripts write, whatever min-replicas-to-write says.
func refusesScriptsForLackOfReplicas(s *redistest.Server) bool {
	s.Do("config", "set", "min-replicas-to-write", 1)
	defer s.Do("config", "set", "min-replicas-to-write", 0)
	return s.Admin.Eval(ctx, "return redis.call('DEL', KEYS[1])", []string{"probe"}).Err() != nil
}

func TestDelete_CallersShareOneLoadWhileItIsRefused(t *testing.T) {
	t.Parallel()
	redistest.EachReal(t, func(t *testing.T, s *redistest.Server) {
		c := newTyped[int](t, s.Client(), opts{OnError: expect(t, typedcache.ErrUnavailable)})
		if !refusesScriptsForLackOfReplicas(s) {
			return
		}
		s.Do("config", "set", "min-replicas-to-write", 1)
		defer s.Do("config", "set", "min-replicas-to-write", 0)
		require.ErrorIs(t, c.Delete(ctx, "k"), typedcache.ErrUnavailable)
		finish := startLoad(t, c, "k")
		joined := join(ctx, t, c, "k", forbidden[int](t))
		assert.Equal(t, ok(1), finish(1, nil))
		assert.Equal(t, ok(1), <-joined)
	})
}

func TestDelete_RetryUndoesNoLaterWrite(t *testing.T) {
	t.Parallel()
	everywhere(t, func(t *testing.T, p backend) {
		client, cut := withoutRemovals(p.Server)
		c := openOn[int](t, p, client, opts{})
		require.NoError(t, c.Set(ctx, "updated", 1))
		require.Error(t, c.Delete(ctx, "set", "updated"))
		cut.Store(false)
		require.NoError(t, c.Set(ctx, "set", 2))
		assert.Equal(t, ok(5), is(c.Update(ctx, "updated", add(5))))
		require.NoError(t, c.Close())
		other := open[int](t, p, opts{})
		assert.Equal(t, ok(2), is(other.Get(ctx, "set")))
		assert.Equal(t, ok(5), is(other.Get(ctx, "updated")))
	})
}

func TestDelete_IsSentAfterItsContextHasEnded(t *testing.T) {
	t.Parallel()
	everywhere(t, func(t *testing.T, p backend) {
		c := open[int](t, p, opts{})
		for name, ended := range endedContexts() {
			require.NoError(t, c.Set(ctx, "k", 1))
			require.NoError(t, c.Delete(ended, "k"), name)
			assert.Empty(t, p.raw("k"), name)
			if h, hashed := c.(inHash[int]); hashed {
				require.NoError(t, c.Set(ctx, "k", 1))
				require.NoError(t, h.DeleteKey(ended, "h"), name)
				assert.Empty(t, p.raw("k"), name)
			}
		}
	})
}

func TestSet_RemovesOldValueAfterFailureOnlyIfThereIsALoader(t *testing.T) {
	t.Parallel()
	everywhereReal(t, func(t *testing.T, p backend) {
		failures := map[string]func(c cache[int]){
			"full": func(c cache[int]) {
				p.Do("config", "set", "maxmemory", 1)
				defer p.Do("config", "set", "maxmemory", 0)
				require.ErrorIs(t, c.Set(ctx, "k", 2), typedcache.ErrOutOfMemory)
			},
			"refusing": func(c cache[int]) {
				p.Do("config", "set", "min-replicas-to-write", 1)
				defer p.Do("config", "set", "min-replicas-to-write", 0)
				require.ErrorIs(t, c.Set(ctx, "k", 2), typedcache.ErrUnavailable)
			},
			"hung up": func(c cache[int]) { require.Equal(t, context.Canceled, c.Set(endedContexts()["cancelled"], "k", 2)) },
		}
		if !refusesScriptsForLackOfReplicas(p.Server) {
			delete(failures, "refusing")
		}
		for name, fail := range failures {
			c := open[int](t, p, opts{})
			require.NoError(t, c.Set(ctx, "k", 1))
			fail(c)
			assert.Equal(t, ok(1), is(c.GetOrLoad(ctx, "k", forbidden[int](t))), "%s: it was the only copy", name)
			fail(c)
			assert.Same(t, miss, errOf(c.Get(ctx, "k")), name)
			awaitGone(t, p, "k")
			require.NoError(t, c.Close())
		}
	})
}

func TestSet_OfARefusedValueRemovesTheOldOneOnlyIfThereIsALoader(t *testing.T) {
	t.Parallel()
	s := redistest.Start(t, "")
	for refusal, set := range map[error]func(c *typedcache.Typed[string]) error{
		typedcache.ErrTooLarge: func(c *typedcache.Typed[string]) error { return c.Set(ctx, "k", "far too long a value") },
		typedcache.ErrLossy:    func(c *typedcache.Typed[string]) error { return c.SetMany(ctx, texts{"k": "\xff"}) },
	} {
		c := newTyped[string](t, s.Client(), opts{MaxValueSize: 10})
		require.NoError(t, c.Set(ctx, "k", "old"))
		require.ErrorIs(t, set(c), refusal)
		assert.Equal(t, ok("old"), is(c.GetOrLoad(ctx, "k", forbidden[string](t))), "it was the only copy")
		require.ErrorIs(t, set(c), refusal)
		assert.Same(t, miss, errOf(c.Get(ctx, "k")))
	}
}

func TestDelete_FromAKeyOfAnotherTypeIsNotRetried(t *testing.T) {
	t.Parallel()
	inEachMode(t, func(t *testing.T, p backend) {
		c := open[int](t, p, opts{})
		p.Do("set", "p:h", "text")
		require.ErrorContains(t, c.Delete(ctx, "k"), "WRONGTYPE")
		require.NoError(t, c.Close())
	})
}

func TestClose_FailsIfItGivesUpRemovals(t *testing.T) {
	t.Parallel()
	var reported reports
	client, _ := withoutRemovals(redistest.Start(t, ""))
	c := newTyped[int](t, client, opts{OnError: reported.add})
	require.Error(t, c.Delete(ctx, names(100_000)...))
	require.NoError(t, reported.all())
	require.ErrorContains(t, c.Delete(ctx, "one more"), "full")
	require.ErrorContains(t, reported.all(), "full")
	require.ErrorContains(t, c.Delete(typedcache.BestEffort(ctx), "one more"), "full", "nothing will retry it")
	err := c.Close()
	require.ErrorIs(t, err, typedcache.ErrUnavailable)
	assert.ErrorContains(t, err, "gave up on the pending removals (100000 left)")
}

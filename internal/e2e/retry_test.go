package e2e_test

import (
	"context"
	"sync/atomic"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/internal/redistest"
)

// withoutDeletes returns a cache with RetryDeletes whose DELs fail for as long as cut is set.
func withoutDeletes(t *testing.T, s *redistest.Server, o opts) (c *typedcache.Typed[int], cut *atomic.Bool) {
	client, cut := s.Client(), new(atomic.Bool)
	cut.Store(true)
	cutWhile(client, func(cmd redis.Cmder) bool { return cut.Load() && cmd.Name() == "del" })
	o.RetryDeletes = true
	return newTyped[int](t, client, o), cut
}

// whenAdmitted repeats a read that the breaker skips, as it may for a moment after failed DELs.
func whenAdmitted[T any](t *testing.T, read func() (T, error)) (got answer[T]) {
	redistest.Eventually(t, "a read is admitted", func() bool {
		got = is(read())
		return got.err == nil || got.err == miss //nolint:errorlint // ErrMiss is never wrapped.
	})
	return got
}

func TestAQueuedKeyIsAbsentUntilItsDeleteGetsThrough(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		c, cut := withoutDeletes(t, s, opts{OnError: expect(t, typedcache.ErrUnavailable)})
		p := place{Server: s}
		require.NoError(t, c.SetMany(ctx, map[string]int{"k": 1, "other": 1}))
		finish := hold(t, c, "loading")
		require.ErrorIs(t, c.Delete(ctx, "k", "loading"), typedcache.ErrUnavailable)

		for _, err := range []error{
			errOf(c.Get(ctx, "k")), errOf(c.TTL(ctx, "k")), errOf(c.GetEx(ctx, "k", patient)), errOf(c.GetDel(ctx, "k")),
			c.Expire(ctx, "k", patient), c.Persist(ctx, "k"),
		} {
			assert.Same(t, miss, err)
		}
		assert.Equal(t, ok(map[string]int{"other": 1}), whenAdmitted(t, func() (map[string]int, error) { return c.GetMany(ctx, []string{"k", "other"}) }))
		assert.Equal(t, ok(2), is(c.GetOrLoad(ctx, "k", returning(2))))
		assert.Equal(t, ok(2), is(c.GetOrLoad(ctx, "loading", returning(2))))
		assert.Equal(t, ok(1), finish(1, nil))
		assert.NotEqual(t, "1", p.raw("loading"))
		for _, err := range []error{
			errOf(c.SetNX(ctx, "k", 3)), errOf(c.Update(ctx, "k", add(1))),
			c.Set(ctx, "k", 3, typedcache.KeepTTL()), c.Set(ctx, "k", 3, typedcache.IfExists()),
		} {
			require.ErrorIs(t, err, typedcache.ErrUnavailable)
		}
		assert.Equal(t, "1", p.raw("k"))

		cut.Store(false)
		redistest.Eventually(t, "it is deleted", func() bool { return p.raw("k") == "" })
		awaitHits(t, c, "k")
	})
}

func TestCallersOfAKeyWhoseDeleteIsRefusedShareOneLoad(t *testing.T) {
	t.Parallel()
	redistest.EachReal(t, func(t *testing.T, s *redistest.Server) {
		c := newTyped[int](t, s.Client(), opts{RetryDeletes: true, OnError: expect(t, typedcache.ErrUnavailable)})
		s.Do("config", "set", "min-replicas-to-write", 1)
		require.ErrorIs(t, c.Delete(ctx, "k"), typedcache.ErrUnavailable)
		finish := hold(t, c, "k")
		joined := join(ctx, t, c, "k", forbidden[int](t))
		assert.Equal(t, ok(1), finish(1, nil))
		assert.Equal(t, ok(1), <-joined)
	})
}

func TestWritesToAQueuedKey(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		c, cut := withoutDeletes(t, s, opts{})
		require.NoError(t, c.SetMany(ctx, map[string]int{"set": 1, "updated": 1}))
		require.Error(t, c.Delete(ctx, "set", "updated"))
		require.NoError(t, c.Set(ctx, "set", 2))
		assert.Equal(t, ok(2), whenAdmitted(t, func() (int, error) { return c.Get(ctx, "set") }), "a Set takes it off the queue")
		cut.Store(false)
		assert.Equal(t, ok(5), is(c.Update(ctx, "updated", add(5))))
		require.NoError(t, c.Close())
		assert.Equal(t, "5", place{Server: s}.raw("updated"))
	})
}

func TestADeleteWithAnEndedContextStillHappens(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		c := newTyped[int](t, s.Client(), withLocal(opts{RetryDeletes: true, OnError: expect(t, errNoTracking)}))
		require.NoError(t, c.Set(ctx, "k", 1))
		assert.Equal(t, ok(1), is(c.Get(ctx, "k")))
		ended, cancel := context.WithCancel(ctx)
		cancel()
		assert.Equal(t, context.Canceled, c.Delete(ended, "k"))
		assert.Same(t, miss, errOf(c.Get(ctx, "k")))
		require.NoError(t, c.Close())
		assert.Zero(t, s.Admin.DBSize(ctx).Val())
	})
}

func TestDeletesThatAreGivenUpAreReported(t *testing.T) {
	t.Parallel()
	var told reports
	c, _ := withoutDeletes(t, redistest.Start(t, ""), opts{OnError: told.add})
	ended, cancel := context.WithCancel(ctx)
	cancel()
	require.Error(t, c.Delete(ended, names(100_000)...))
	require.NoError(t, told.all())
	require.Error(t, c.Delete(ended, "one more"))
	require.ErrorContains(t, told.all(), "full")
	require.NoError(t, c.Close())
	assert.ErrorContains(t, told.all(), "gave up 100000")
}

package e2e_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/internal/redistest"
)

// staleCache returns a cache in which each of keys holds "old", a minute past its TTL.
func staleCache(t *testing.T, s *redistest.Server, o opts, keys ...string) *typedcache.Typed[string] {
	t.Helper()
	c := newTyped[string](t, s.Client(), o)
	for _, key := range keys {
		require.NoError(t, c.Set(ctx, key, "old"))
	}
	s.Advance(61 * time.Minute)
	return c
}

func awaitValue(t *testing.T, c cache[string], key, want string) {
	t.Helper()
	redistest.Eventually(t, key+" is "+want, func() bool { return is(c.Get(ctx, key)) == ok(want) })
}

func TestStaleWhileRevalidate_ServesWhileOneRefreshRuns(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		o, g := opts{StaleWhileRevalidate: 10 * time.Minute, StaleIfError: 30 * time.Minute}, newGate[string]()
		caches := []cache[string]{staleCache(t, s, o, "k"), newTyped[string](t, s.Client(), o)}
		together(40, func(i int) { assert.Equal(t, ok("old"), is(caches[i%2].GetOrLoad(ctx, "k", g.load))) })
		<-g.entered
		assert.InDelta(t, 29*time.Minute, s.Admin.PTTL(ctx, "p:k").Val(), slack, "the refresh leaves the TTL alone")
		assert.Equal(t, uint64(20), caches[0].Stats().StaleHits)

		g.results <- ok("new")
		awaitValue(t, caches[0], "k", "new")
		assert.EqualValues(t, 1, g.calls.Load())
		assertTTL(t, caches[0], "k", time.Hour)
		assert.InDelta(t, 90*time.Minute, s.Admin.PTTL(ctx, "p:k").Val(), slack)

		s.Advance(71 * time.Minute)
		assert.Equal(t, ok("newer"), is(caches[0].GetOrLoad(ctx, "k", returning("newer"))), "past the window, callers wait")
	})
}

func TestRefresh_PausesForASecondAfterAFailure(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		s.HoldClock()
		var reported reports
		c := staleCache(t, s, opts{StaleWhileRevalidate: time.Hour, OnError: reported.add}, "k")
		assert.Equal(t, ok("old"), is(c.GetOrLoad(ctx, "k", failing[string](errSource))))
		redistest.Eventually(t, "the failure is reported", func() bool { return reported.count() > 0 })
		require.ErrorIs(t, reported.all(), errSource)
		s.Advance(999 * time.Millisecond)
		for range 20 {
			assert.Equal(t, ok("old"), is(c.GetOrLoad(ctx, "k", forbidden[string](t))))
		}
		s.Advance(time.Millisecond)
		redistest.Eventually(t, "an ErrNotFound removes the value", func() bool {
			return errOf(c.GetOrLoad(ctx, "k", failing[string](typedcache.ErrNotFound))) != nil
		})
	})
}

func TestStaleIfError(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		var reported reports
		c := staleCache(t, s, opts{StaleIfError: time.Hour, OnError: reported.add}, "fails", "works", "gone", "deleted", "a", "b")
		assert.Equal(t, ok("old"), is(c.GetOrLoad(ctx, "fails", failing[string](errSource))))
		require.ErrorIs(t, reported.all(), errSource)
		assert.Equal(t, ok("new"), is(c.GetOrLoad(ctx, "works", returning("new"))))
		assert.Same(t, typedcache.ErrNotFound, errOf(c.GetOrLoad(ctx, "gone", failing[string](typedcache.ErrNotFound))))
		assert.Same(t, errSource, errOf(c.GetOrLoad(ctx, "gone", failing[string](errSource))))

		finish := startLoad(t, c, "deleted")
		s.Do("del", "p:deleted")
		assert.Same(t, errSource, finish("", errSource).err)

		broken := func(context.Context, []string) (texts, error) { return nil, errSource }
		assert.Equal(t, ok(texts{"a": "old", "works": "new"}), is(c.GetManyOrLoad(ctx, []string{"a", "works"}, broken)))
		assert.Same(t, errSource, errOf(c.GetManyOrLoad(ctx, []string{"b", "never cached"}, broken)))

		s.Advance(time.Hour)
		assert.Same(t, errSource, errOf(c.GetOrLoad(ctx, "fails", failing[string](errSource))))
	})
}

func TestDelete_WinsOverARefresh(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		o, g := opts{StaleWhileRevalidate: time.Hour, StaleIfError: time.Hour}, newGate[string]()
		c := staleCache(t, s, o, "k")
		assert.Equal(t, ok("old"), is(c.GetOrLoad(ctx, "k", g.load)))
		<-g.entered
		require.NoError(t, newTyped[string](t, s.Client(), o).Delete(ctx, "k"))
		assert.Same(t, errSource, errOf(c.GetOrLoad(ctx, "k", failing[string](errSource))))
		before := c.Stats().LoadTime
		g.results <- ok("refreshed too early")
		redistest.Eventually(t, "the refresh ends", func() bool { return c.Stats().LoadTime > before })
		require.NoError(t, c.Close())
		assert.Zero(t, s.Admin.DBSize(ctx).Val())
	})
}

func TestRefresh_IsBounded(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		keys, g := names(50), newGate[string]()
		c := staleCache(t, s, opts{StaleWhileRevalidate: time.Hour}, keys...)
		for _, key := range keys {
			assert.Equal(t, ok("old"), is(c.GetOrLoad(ctx, key, g.load)))
		}
		for range 16 {
			<-g.entered
		}
		require.NoError(t, c.Close())
		assert.EqualValues(t, 16, g.calls.Load())
	})
}

func TestGetManyOrLoad_RefreshesItsStaleKeysTogether(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		c := staleCache(t, s, opts{StaleWhileRevalidate: time.Hour}, "a", "b")
		assert.Equal(t, ok(texts{"a": "old", "b": "old"}), is(c.GetManyOrLoad(ctx, []string{"a", "b"}, echo)))
		awaitValue(t, c, "a", "a")
		awaitValue(t, c, "b", "b")
		assert.EqualValues(t, 1, c.Stats().Loads)
	})
}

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

func TestWithTags_EntryThatLacksATagIsAMiss(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		c := openTagged[int](t, s.Client(), opts{NotFoundTTL: time.Hour, StaleWhileRevalidate: time.Hour, StaleIfError: time.Hour})
		require.NoError(t, c.Set(ctx, "stale", 1, typedcache.WithTTL(time.Minute)))
		s.Advance(2 * time.Minute)
		require.NoError(t, c.SetMany(ctx, map[string]int{"fresh": 1, "batch": 1}))
		require.ErrorIs(t, errOf(c.GetOrLoad(ctx, "not found", failing[int](typedcache.ErrNotFound))), typedcache.ErrNotFound)
		c.invalidate(t, "shop:7")
		for _, key := range []string{"fresh", "stale", "not found"} {
			assert.Equal(t, ok(2), is(c.GetOrLoad(ctx, key, returning(2), withTags("shop:7"))), key)
			assert.Equal(t, ok(2), is(c.GetOrLoad(ctx, key, forbidden[int](t), withTags("shop:7"))), key)
		}
		assert.Equal(t, ok(map[string]int{"fresh": 2, "batch": 3}), is(c.GetManyOrLoad(ctx, []string{"fresh", "batch"},
			func(context.Context, []string) (map[string]int, error) { return map[string]int{"batch": 3}, nil }, withTags("shop:7"))))
	})
}

func TestWithTags_CallersWithDifferentTagsDoNotReplaceEachOther(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		c := openTagged[int](t, s.Client(), opts{})
		for range 3 {
			for _, tag := range []string{"a", "b"} {
				assert.Equal(t, ok(1), is(c.GetOrLoad(ctx, "k", returning(1), withTags(tag))))
			}
		}
		assert.EqualValues(t, 2, c.Stats().Loads)
		c.invalidate(t, "a")
		assert.Same(t, miss, errOf(c.Get(ctx, "k")))

		require.NoError(t, c.Set(ctx, "full", 1, withTags(names(1000)...)))
		assert.Equal(t, ok(2), is(c.GetOrLoad(ctx, "full", returning(2), withTags("one more"))))
		c.invalidate(t, "k0")
		assert.Equal(t, ok(2), is(c.Get(ctx, "full")), "it has the caller's tag alone")
	})
}

func TestWithTags_WaiterTakesNoEarlierLoadThatLacksItsTag(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		c := openTagged[int](t, s.Client(), opts{})
		finish := startLoad[int](t, c, "k")
		c.invalidate(t, "x")
		joiner := join[int](ctx, t, c, "k", returning(2), withTags("x"))
		assert.Equal(t, ok(1), finish(1, nil))
		assert.Equal(t, ok(2), <-joiner)
	})
}

func TestWithTags_LocalEntryThatLacksATagIsAMiss(t *testing.T) {
	t.Parallel()
	redistest.EachReal(t, func(t *testing.T, s *redistest.Server) {
		c := openTagged[int](t, s.Client(), withLocal(opts{}))
		require.NoError(t, c.Set(ctx, "k", 1, withTags("a")))
		awaitLocal(t, c.Typed, "k", 1)
		assert.Equal(t, ok(1), is(c.GetOrLoad(ctx, "k", forbidden[int](t), withTags("a"))))
		assert.Equal(t, ok(2), is(c.GetOrLoad(ctx, "k", returning(2), withTags("a", "b"))))
	})
}

package e2e_test

import (
	"context"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/internal/redistest"
)

type texts = map[string]string

// echo loads each key as its own name.
func echo(_ context.Context, keys []string) (texts, error) {
	values := texts{}
	for _, key := range keys {
		values[key] = key
	}
	return values, nil
}

func echoed(keys ...string) answer[texts] { return is(echo(ctx, keys)) }

// startBatchLoad is startLoad for GetManyOrLoad. It also returns the keys that the loader got.
func startBatchLoad(ctx context.Context, c *typedcache.Typed[string], keys ...string) (missing []string, finish func(texts, error) answer[texts]) {
	asked, results := make(chan []string, 1), make(chan answer[texts], 1)
	done := async(func() (texts, error) {
		return c.GetManyOrLoad(ctx, keys, func(_ context.Context, missing []string) (texts, error) {
			asked <- missing
			r := <-results
			return r.value, r.err
		})
	})
	return <-asked, func(values texts, err error) answer[texts] {
		results <- is(values, err)
		return <-done
	}
}

func TestGetMany_ReadsWhatSetManyWrote(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		var reported reports
		c := newTyped[string](t, s.Client(), opts{OnError: reported.add, Jitter: 0.5, MaxValueSize: 10})
		keys := names(2500)
		require.NoError(t, c.SetMany(ctx, echoed(keys...).value))
		assert.Equal(t, echoed(keys...), is(c.GetMany(ctx, keys)))
		minutes := map[time.Duration]bool{}
		for _, key := range keys[:100] {
			minutes[s.Admin.PTTL(ctx, "p:"+key).Val().Truncate(time.Minute)] = true
		}
		assert.Greater(t, len(minutes), 10, "each has its own jitter")

		s.Do("set", "p:bad", "{")
		s.Do("rpush", "p:list", "x")
		assert.Equal(t, echoed("k1"), is(c.GetMany(ctx, []string{"k1", "bad", "list", "none", "k1"})))
		require.ErrorIs(t, reported.all(), typedcache.ErrCorrupt)
		assert.Equal(t, echoed(), is(c.GetMany(ctx, []string{"list"})))

		require.ErrorIs(t, c.SetMany(ctx, texts{"k1": "new", "k2": "far too long"}), typedcache.ErrTooLarge)
		assert.Same(t, miss, c.SetMany(ctx, texts{"k2": "new", "none": "new"}, typedcache.IfExists()))
		assert.Equal(t, ok(texts{"k1": "k1", "k2": "new"}), is(c.GetMany(ctx, []string{"k1", "k2", "none"})))

		require.NoError(t, c.SetMany(ctx, nil))
		require.NoError(t, c.Delete(ctx))
		assert.Equal(t, echoed(), is(c.GetMany(ctx, nil)))
		assert.Equal(t, echoed(), is(c.GetManyOrLoad(ctx, nil, echo)))
		assert.Zero(t, c.Stats().Loads)
	})
}

func TestGetManyOrLoad_LoadsWhatIsMissing(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		c := newTyped[string](t, s.Client(), opts{NotFoundTTL: time.Minute, OnError: expect(t, typedcache.ErrCorrupt)})
		require.NoError(t, c.Set(ctx, "warm", "warm"))
		s.Do("set", "p:bad", "{")
		missing, finish := startBatchLoad(ctx, c, "a", "warm", "gone", "a", "bad")
		assert.Equal(t, []string{"a", "gone", "bad"}, missing)
		assert.Equal(t, echoed("a", "warm", "bad"), finish(texts{"a": "a", "bad": "bad"}, nil))
		assert.Equal(t, echoed("a", "warm", "bad"), is(c.GetMany(ctx, []string{"a", "warm", "bad"})))
		assert.Same(t, typedcache.ErrNotFound, errOf(c.Get(ctx, "gone")))
		assert.Equal(t, echoed("a"), is(c.GetManyOrLoad(ctx, []string{"a", "gone"}, echo)))
		assert.EqualValues(t, 1, c.Stats().Loads)
	})
}

func TestGetManyOrLoad_OverlappingBatchesLoadEachKeyOnce(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		caches := []*typedcache.Typed[string]{newTyped[string](t, s.Client(), opts{}), newTyped[string](t, s.Client(), opts{})}
		var mu sync.Mutex
		loads := map[string]int{}
		load := func(ctx context.Context, keys []string) (texts, error) {
			mu.Lock()
			defer mu.Unlock()
			for _, key := range keys {
				loads[key]++
			}
			return echo(ctx, keys)
		}
		together(20, func(i int) {
			keys := names(60)
			rand.New(rand.NewPCG(6, uint64(i))).Shuffle(len(keys), func(a, b int) { keys[a], keys[b] = keys[b], keys[a] })
			if i < 10 {
				assert.Equal(t, echoed(keys[:40]...), is(caches[i%2].GetManyOrLoad(ctx, keys[:40], load)))
				return
			}
			assert.Equal(t, ok(keys[0]), is(caches[i%2].GetOrLoad(ctx, keys[0], func(ctx context.Context) (string, error) {
				return keys[0], errOf(load(ctx, keys[:1]))
			})))
		})
		assert.Equal(t, 1, slices.Max(slices.Collect(maps.Values(loads))))
	})
}

func TestGetManyOrLoad_LoadsItsOwnKeysBeforeItWaits(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		c, other := newTyped[string](t, s.Client(), opts{}), newTyped[string](t, s.Client(), opts{})
		finishHere, finishThere := startLoad(t, c, "here"), startLoad(t, other, "there")
		missing, finish := startBatchLoad(ctx, c, "here", "own", "deleted", "there")
		assert.Equal(t, []string{"own", "deleted"}, missing)

		require.NoError(t, other.Delete(ctx, "deleted"))
		assert.Equal(t, ok(texts{"deleted": "deleted"}), is(c.GetManyOrLoad(ctx, []string{"deleted"}, echo)))
		finishHere("here", nil)
		finishThere("there", nil)
		assert.Equal(t, ok(texts{"here": "here", "there": "there", "own": "own", "deleted": "old"}), finish(texts{"own": "own", "deleted": "old"}, nil))
		assert.Equal(t, echoed("own", "deleted"), is(c.GetMany(ctx, []string{"own", "deleted"})))
	})
}

func TestGetManyOrLoad_FailsOrIsCancelledAsAWhole(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		c := newTyped[string](t, s.Client(), opts{})
		_, finish := startBatchLoad(ctx, c, "a", "b")
		waiter := join(ctx, t, c, "b", forbidden[string](t))
		assert.Equal(t, is[texts](nil, errSource), finish(texts{"a": "partial"}, errSource))
		assert.Same(t, errSource, (<-waiter).err)
		assert.Zero(t, s.Admin.DBSize(ctx).Val())

		require.NoError(t, c.Set(ctx, "warm", "warm"))
		cancelled, cancel := context.WithCancel(ctx)
		_, finish = startBatchLoad(cancelled, c, "warm", "a")
		waiter = join(ctx, t, c, "a", forbidden[string](t))
		cancel()
		assert.Equal(t, is[texts](nil, context.Canceled), finish(texts{"a": "a"}, nil))
		assert.Equal(t, ok("a"), <-waiter)
		assert.Equal(t, is[texts](nil, context.Canceled), is(c.GetMany(cancelled, []string{"warm"})))
	})
}

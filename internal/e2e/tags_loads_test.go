package e2e_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/internal/redistest"
)

func TestInvalidate_WinsOverRunningLoads(t *testing.T) {
	t.Parallel()
	onEachSite(t, map[string]func(*testing.T, site){
		"an Invalidate before each step of a load": invalidateWithinALoad,
		"a load's end within an Invalidate":        loadWithinAnInvalidate,
		"callers who join":                         joiners,
		"nobody waits through more than two loads": twoLoadsAtMost,
		"nor does a batch":                         twoLoadsAtMostForABatch,
		"no stale read while keys are evicted":     noStaleRead,
	})
}

func invalidateWithinALoad(t *testing.T, s site) {
	c, other := openTagged[int](t, s.Client(), opts{}), openTagged[int](t, s.Client(), opts{})
	require.NoError(t, errOf(c.GetOrLoad(ctx, "sends the scripts", returning(1), withTags("x"))))
	// The three trips after the loader are for the tokens, the log and the store.
	for trip := range int64(3) {
		for name, then := range map[string]func(){
			"": func() {},
			"the log is evicted and made anew": func() {
				other.client.Del(ctx, logKey)
				assert.NoError(t, errOf(other.GetOrLoad(ctx, fmt.Sprint("another", trip), returning(1))))
			},
			"the tag gets a new token": func() { assert.NoError(t, other.Set(ctx, "another", 1, withTags("x"))) },
		} {
			key := fmt.Sprint(name, trip)
			finish := startTaggingLoad[int](c, key, "x")
			trips := c.beforeTrip(trip+1, func() {
				other.invalidate(t, "x")
				then()
			})
			assert.Equal(t, ok(1), finish(1, nil))
			require.Greater(t, trips.Load(), trip)
			assert.Same(t, miss, errOf(other.Get(ctx, key)), key)
		}
	}
}

func loadWithinAnInvalidate(t *testing.T, s site) {
	c, other := openTagged[int](t, s.Client(), opts{}), openTagged[int](t, s.Client(), opts{})
	other.invalidate(t, "sends the script")
	for trip := range int64(2) {
		finish := startTaggingLoad[int](c, fmt.Sprint(trip), "x")
		other.beforeTrip(trip+1, func() { finish(1, nil) })
		other.invalidate(t, "x")
		assert.Same(t, miss, errOf(c.Get(ctx, fmt.Sprint(trip))))
	}
}

func joiners(t *testing.T, s site) {
	c, other := openTagged[string](t, s.Client(), opts{}), openTagged[string](t, s.Client(), opts{})
	finish := startTaggingLoad[string](c, "valid", "x")
	other.invalidate(t, "another")
	joiner := join(ctx, t, c, "valid", forbidden[string](t))
	assert.Equal(t, ok("v"), finish("v", nil))
	assert.Equal(t, ok("v"), <-joiner)

	// Without NotFoundTTL, an ErrNotFound is shared, though it is not stored.
	for key, old := range map[string]answer[string]{"value": ok("old"), "not found": is("", typedcache.ErrNotFound)} {
		finish = startTaggingLoad[string](c, key, "x")
		other.invalidate(t, "x")
		here, there := join(ctx, t, c, key, returning("new")), join(ctx, t, other, key, returning("new"))
		assert.Equal(t, old, finish(old.value, old.err))
		assert.Equal(t, ok("new"), <-here)
		assert.Equal(t, ok("new"), <-there)
	}

	finish = startTaggingLoad[string](c, "after the check", "x")
	c.beforeTrip(3, func() {
		other.invalidate(t, "x")
		joiner = join(ctx, t, c, "after the check", returning("new"))
	})
	assert.Equal(t, ok("old"), finish("old", nil))
	assert.Equal(t, ok("new"), <-joiner)
}

func twoLoadsAtMost(t *testing.T, s site) {
	other, g := openTagged[int](t, s.Client(), opts{}), newGate[int]()
	first := openTagged[int](t, s.Client(), opts{})
	finish := startTaggingLoad[int](first, "k", "x")
	processes := []cache[int]{first, openTagged[int](t, s.Client(), opts{}), openTagged[int](t, s.Client(), opts{})}
	var calls []<-chan answer[int]
	for _, c := range processes {
		calls = append(calls, join(ctx, t, c, "k", tagging(g.load, "x")))
	}
	other.invalidate(t, "x")
	finish(1, nil)
	for range processes {
		<-g.entered // They load side by side, so none waits for a second load that cannot be stored.
	}
	other.invalidate(t, "x")
	for range processes {
		g.results <- ok(2)
	}
	for _, done := range calls {
		assert.Equal(t, ok(2), <-done)
	}
}

func twoLoadsAtMostForABatch(t *testing.T, s site) {
	c, other := openTagged[string](t, s.Client(), opts{}), openTagged[string](t, s.Client(), opts{})
	keys, g := []string{"a", "b"}, newGate[texts]()
	doomed := async(func() (texts, error) {
		return c.GetManyOrLoad(ctx, keys, func(ctx context.Context, _ []string) (texts, error) { return g.load(ctx) }, withTags("x"))
	})
	<-g.entered
	other.invalidate(t, "x")
	var own atomic.Int64
	joiner := joinWith(ctx, t, func(ctx context.Context) (texts, error) {
		return c.GetManyOrLoad(ctx, keys, func(ctx context.Context, missing []string) (texts, error) {
			own.Add(1)
			return echo(ctx, missing)
		}, withTags("x"))
	})
	require.NoError(t, other.Delete(ctx, "b"))
	defer startLoad[string](t, other, "b")("b", nil)
	g.results <- ok(texts{})
	<-doomed
	assert.Equal(t, echoed(keys...), <-joiner)
	assert.EqualValues(t, 1, own.Load())
}

func noStaleRead(t *testing.T, s site) {
	caches := []*tagged[int64]{openTagged[int64](t, s.Client(), opts{}), openTagged[int64](t, s.Client(), opts{})}
	var source, invalidated [2]atomic.Int64
	var writers atomic.Int64
	writers.Store(2)
	together(8, func(i int) {
		random, k := rand.New(rand.NewPCG(9, uint64(i))), i%2
		tag := fmt.Sprint("tag", k)
		for n := 0; i < 2 && n < 40; n++ {
			source[k].Add(1)
			caches[random.IntN(2)].invalidate(t, tag)
			invalidated[k].Add(1)
			caches[0].client.Del(ctx, []string{logKey, tagKey(tag), "nothing", "nothing"}[random.IntN(4)])
		}
		if i < 2 {
			writers.Add(-1)
		}
		for writers.Load() > 0 {
			c, atLeast := caches[random.IntN(2)], invalidated[k].Load()
			load := func(ctx context.Context) (int64, error) {
				version := source[k].Load()
				return version, c.client.Exists(ctx, "the source takes a round trip too").Err()
			}
			var got answer[int64]
			if key := fmt.Sprint(k, random.IntN(2)); random.IntN(2) == 0 {
				got = is(c.GetOrLoad(ctx, key, load, withTags(tag)))
			} else {
				got = is(c.GetOrLoad(ctx, key, tagging(load, tag)))
			}
			assert.NoError(t, got.err)
			assert.GreaterOrEqual(t, got.value, atLeast)
		}
	})
}

func TestInvalidate_LogIsBoundedAndOtherTagsStopNoLoad(t *testing.T) {
	t.Parallel()
	const kept = 50_000
	s := redistest.Start(t, redistest.Newest(t))
	c := openTagged[int](t, s.Client(), opts{})
	others := names(kept + 1000)
	finish := startTaggingLoad[int](c, "stored", "x")
	c.invalidate(t, others[:kept-1]...)
	finish(1, nil)
	assert.Equal(t, ok(1), is(c.Get(ctx, "stored")))

	finish = startTaggingLoad[int](c, "trimmed", "x")
	c.invalidate(t, "x")
	c.invalidate(t, others...)
	finish(1, nil)
	assert.Same(t, miss, errOf(c.Get(ctx, "trimmed")))
	assert.EqualValues(t, kept+1, s.Admin.ZCard(ctx, logKey).Val())

	finish = startTaggingLoad[int](c, "stored", "x")
	c.invalidate(t, others[:1000]...)
	finish(1, nil)
	assert.Equal(t, ok(1), is(c.Get(ctx, "stored")), "a full log still tells of what it holds")
}

package e2e_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/cachetest"
	"github.com/typedcache/typedcache/internal/redistest"
)

func readsIn(s typedcache.Stats) typedcache.Outcome {
	return typedcache.Outcome{
		Hits: int(s.Hits), LocalHits: int(s.LocalHits), StaleHits: int(s.StaleHits),
		Misses: int(s.Misses), Bypassed: int(s.Bypassed), Joined: int(s.Joined),
	}
}

func loadOnes(_ context.Context, keys []string) (map[string]int, error) {
	values := map[string]int{}
	for _, key := range keys {
		values[key] = 1
	}
	return values, nil
}

func TestStats_EachKeyOfABatchCountsOnce(t *testing.T) {
	t.Parallel()
	keys := []string{"fresh", "fresh", "not found", "stale", "absent", "corrupt", "wrong type"}
	failAll := func(context.Context, []string) (map[string]int, error) { return nil, errSource }
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		for name, test := range map[string]struct {
			opts      typedcache.Options
			load      func(context.Context, []string) (map[string]int, error) // It is nil for GetMany.
			staleHits int
		}{
			"GetMany":            {typedcache.Options{StaleIfError: 9 * time.Hour}, nil, 0},
			"loaded":             {typedcache.Options{StaleIfError: 9 * time.Hour}, loadOnes, 0},
			"failed":             {typedcache.Options{StaleIfError: 9 * time.Hour}, failAll, 0},
			"while revalidating": {typedcache.Options{StaleWhileRevalidate: 9 * time.Hour}, loadOnes, 1},
		} {
			var j journal
			test.opts.Prefix, test.opts.NotFoundTTL = name+":", time.Hour
			writer := newTyped[int](t, s.Client(), test.opts)
			require.NoError(t, writer.Set(ctx, "stale", 1))
			s.Advance(2 * time.Hour)
			require.NoError(t, writer.Set(ctx, "fresh", 1))
			require.ErrorIs(t, errOf(writer.GetOrLoad(ctx, "not found", failing[int](typedcache.ErrNotFound))), typedcache.ErrNotFound)
			s.Do("set", name+":corrupt", "{")
			s.Do("lpush", name+":wrong type", "x")

			test.opts.Observer = j.observe
			test.opts.OnError = expect(t, typedcache.ErrCorrupt, errWrongType)
			c := newTyped[int](t, s.Client(), test.opts)
			if test.load == nil {
				_, _ = c.GetMany(ctx, keys)
			} else {
				_, _ = c.GetManyOrLoad(ctx, keys, test.load)
			}
			calls, _ := j.take(t)
			got := calls[0].ends[0]
			got.Err = nil
			assert.Equal(t, got, readsIn(c.Stats()), name)
			assert.Equal(t, 2, got.Hits, name)
			assert.Equal(t, test.staleHits, got.StaleHits, name)
			// MGET takes a key of another type for absent, where GET fails.
			assert.Equal(t, 4-test.staleHits, got.Misses+got.Bypassed, name)
			assert.Zero(t, got.Joined, name)
		}
	})
}

func TestStats_ValueServedAfterAFailedLoadIsOnlyAStaleHit(t *testing.T) {
	t.Parallel()
	server := cachetest.New(t)
	c := newTyped[int](t, server.Client(), typedcache.Options{StaleIfError: time.Hour, OnError: expect(t, errSource)})
	require.NoError(t, c.Set(ctx, "k", 1))
	server.Advance(90 * time.Minute)
	require.Equal(t, ok(1), is(c.GetOrLoad(ctx, "k", failing[int](errSource))))
	assert.Equal(t, typedcache.Outcome{StaleHits: 1}, readsIn(c.Stats()))
}

func TestStats_MissThatAnotherLoadAnswersIsJoined(t *testing.T) {
	t.Parallel()
	everywhere(t, func(t *testing.T, p backend) {
		here, elsewhere := open[int](t, p, typedcache.Options{}), open[int](t, p, typedcache.Options{})
		finish := startLoad(t, here, "k")
		near, far := join(ctx, t, here, "k", forbidden[int](t)), join(ctx, t, elsewhere, "k", forbidden[int](t))
		require.Equal(t, []answer[int]{ok(1), ok(1), ok(1)}, []answer[int]{finish(1, nil), <-near, <-far})
		assert.Equal(t, typedcache.Outcome{Misses: 2, Joined: 1}, readsIn(here.Stats()))
		assert.Equal(t, typedcache.Outcome{Misses: 1, Joined: 1}, readsIn(elsewhere.Stats()))
	})
}

func TestStats_ReadsDuringAnOutageAreOnlyBypassed(t *testing.T) {
	t.Parallel()
	server := cachetest.New(t)
	c := newTyped[int](t, server.Client(), typedcache.Options{OnError: expect(t, typedcache.ErrUnavailable)})
	server.Down()
	require.Error(t, errOf(c.GetMany(ctx, names(5))))
	require.NoError(t, errOf(c.GetManyOrLoad(ctx, names(5), loadOnes)))
	finish := startLoad(t, c, "k")
	joined := join(ctx, t, c, "k", returning(1))
	require.Equal(t, []answer[int]{ok(1), ok(1)}, []answer[int]{finish(1, nil), <-joined})
	assert.Equal(t, typedcache.Outcome{Bypassed: 12}, readsIn(c.Stats()))
}

func TestWithOutcome_SaysHowTheCallWasAnswered(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		c := newTyped[string](t, s.Client(), opts{StaleWhileRevalidate: time.Hour})
		var outcome typedcache.Outcome
		outcomeOf := func(ctx context.Context, key string, load func(context.Context) (string, error)) typedcache.Outcome {
			_, _ = c.GetOrLoad(ctx, key, load, typedcache.WithOutcome(&outcome))
			return outcome
		}
		assert.Equal(t, typedcache.Outcome{Misses: 1}, outcomeOf(ctx, "k", returning("v")))
		assert.Equal(t, typedcache.Outcome{Hits: 1}, outcomeOf(ctx, "k", returning("v")))
		assert.Equal(t, typedcache.Outcome{Bypassed: 1}, outcomeOf(typedcache.Bypass(ctx), "k", returning("v")))
		assert.Equal(t, typedcache.Outcome{Misses: 1, Err: errSource}, outcomeOf(ctx, "other", failing[string](errSource)))
		require.NoError(t, errOf(c.GetManyOrLoad(ctx, []string{"k", "a", "b"}, echo, typedcache.WithOutcome(&outcome))))
		assert.Equal(t, typedcache.Outcome{Hits: 1, Misses: 2}, outcome)
		s.Advance(61 * time.Minute)
		assert.Equal(t, typedcache.Outcome{StaleHits: 1}, outcomeOf(ctx, "k", returning("v")))
	})
}

package conn

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache/internal/errs"
)

func TestQueue_KeepsCallsForAsLongAsTheServerAnswers(t *testing.T) {
	withFake(t, 100*time.Millisecond, func(t *testing.T, f *fakeServer) {
		f.latency = 70 * time.Millisecond
		start := time.Now()
		together(1000, func(int) { assert.NoError(t, f.Do(ctx, set("k", 20<<10)).Err) })
		assert.Greater(t, time.Since(start), 5*f.Timeout())
	})
}

func TestQueue_KeepsNoCallLongOnAFrozenServer(t *testing.T) {
	withFake(t, time.Second, func(t *testing.T, f *fakeServer) {
		f.frozen = true
		together(1500, func(i int) {
			time.Sleep(time.Duration(i) * time.Millisecond)
			start := time.Now()
			assert.ErrorIs(t, f.Do(ctx, set("k", 1+i%2*largeRequest)).Err, errs.ErrUnavailable)
			assert.LessOrEqual(t, time.Since(start), f.Timeout()*9/8)
		})
	})
}

// The call gets its connection from a pipeline of another queue that has just timed out.
func TestQueue_GivesNoSecondTimeoutBehindAnotherKindOfCall(t *testing.T) {
	solo := func(cmd Cmd) Cmd {
		cmd.Args = []any{strings.Repeat("x", largeRequest)}
		return cmd
	}
	kinds := map[string]Cmd{"read": get("k"), "write": set("k", 1), "large read": solo(get("k")), "large write": solo(set("k", 1))}
	for firstName, first := range kinds {
		for nextName, next := range kinds {
			for _, poolSize := range []int{1, 2, 20} {
				withFakeClient(t, redis.Options{PoolSize: poolSize}, time.Second, func(t *testing.T, f *fakeServer) {
					f.frozen = true
					for range poolSize {
						go f.Do(ctx, first)
						time.Sleep(2 * stallInterval)
					}
					time.Sleep(f.Timeout() / 10)
					start := time.Now()
					assert.ErrorIs(t, f.Do(ctx, next).Err, errs.ErrUnavailable)
					assert.LessOrEqual(t, time.Since(start), f.Timeout()*9/8, "a %s behind a %s, with a pool of %d", nextName, firstName, poolSize)
				})
			}
		}
	}
}

func TestQueue_GivesAWriteNoSecondTimeoutInAPauseWhileReadsAreAnswered(t *testing.T) {
	withFakeClient(t, redis.Options{PoolSize: 2}, time.Second, func(t *testing.T, f *fakeServer) {
		f.paused = true
		end := time.Now().Add(2 * f.Timeout())
		together(3, func(i int) {
			if i == 2 {
				for time.Now().Before(end) {
					assert.NoError(t, f.Do(ctx, get("k")).Err)
				}
				return
			}
			time.Sleep(time.Duration(i) * f.Timeout() / 10)
			start := time.Now()
			assert.ErrorIs(t, f.Do(ctx, set("k", 1+i*largeRequest)).Err, errs.ErrUnavailable)
			assert.LessOrEqual(t, time.Since(start), f.Timeout()*9/8)
		})
	})
}

func TestQueue_BoundsTheWait(t *testing.T) {
	withFake(t, 10*time.Second, func(t *testing.T, f *fakeServer) {
		f.latency = 2 * time.Second
		start, cmd, failures := time.Now(), set("k", largeRequest), make([]error, 1000)
		together(1000, func(i int) { failures[i] = f.Do(ctx, cmd).Err })
		assert.Contains(t, failures, nil)
		assert.ErrorContains(t, errors.Join(failures...), "waiting behind others")
		assert.LessOrEqual(t, time.Since(start), maxQueueTime+f.Timeout()+f.latency)
	})
}

func TestQueue_TimeCountsForUsersOtherThanCaches(t *testing.T) {
	withFake(t, time.Second, func(t *testing.T, f *fakeServer) {
		f.latency = 50 * time.Millisecond
		limiter := f.user(t, New, 100*time.Millisecond)
		together(2001, func(i int) {
			if i > 0 {
				assert.NoError(t, f.Do(ctx, set("k", 20<<10)).Err)
				return
			}
			time.Sleep(time.Millisecond)
			start := time.Now()
			assert.ErrorIs(t, limiter.Do(ctx, set("count", 1)).Err, errs.ErrUnavailable)
			assert.Equal(t, limiter.Timeout(), time.Since(start))
		})
		assert.NotContains(t, slices.Concat(f.takeTrips()...), "set count")
		assert.NoError(t, limiter.Do(ctx, get("k")).Err)
	})
}

func TestPipeline_LeavesEachUserItsOwnTimeout(t *testing.T) {
	withFake(t, time.Second, func(t *testing.T, f *fakeServer) {
		f.latency = 300 * time.Millisecond
		brief := f.user(t, NewForCache, 100*time.Millisecond)
		together(40, func(i int) {
			for range 5 {
				if i%2 == 0 {
					assert.NoError(t, f.Do(ctx, get("k")).Err)
					continue
				}
				start := time.Now()
				assert.ErrorIs(t, brief.Do(ctx, set("k", 1)).Err, errs.ErrUnavailable)
				assert.LessOrEqual(t, time.Since(start), 2*brief.Timeout())
			}
		})
	})
}

func TestDoMany_GivesUpOnAServerThatHasPausedItsWrites(t *testing.T) {
	withFake(t, time.Second, func(t *testing.T, f *fakeServer) {
		f.paused = true
		start := time.Now()
		for _, reply := range f.DoMany(ctx, slices.Repeat([]Cmd{set("k", 1)}, 20*maxBatchCmds)) {
			require.ErrorIs(t, reply.Err, errs.ErrUnavailable)
		}
		assert.Less(t, time.Since(start), 3*f.Timeout())
	})
}

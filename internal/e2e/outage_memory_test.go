package e2e_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/codec"
	"github.com/typedcache/typedcache/internal/redistest"
)

// errRefused is a reply that the library takes for an outage. It opens no breaker, so the outage can end at once.
const errRefused = refusal("MISCONF the server is down")

// outageSwitch makes a client's round trips fail while it is true.
type outageSwitch struct {
	atomic.Bool
	only atomic.Pointer[func(redis.Cmder) bool] // If it is set, only the round trips with such a command fail.
}

func switchable(client redis.UniversalClient) *outageSwitch {
	down := new(outageSwitch)
	redistest.AddHook(client, func(_ context.Context, cmds []redis.Cmder, send func() error) error {
		if only := down.only.Load(); !down.Load() || only != nil && !slices.ContainsFunc(cmds, *only) {
			return send()
		}
		for _, cmd := range cmds {
			cmd.SetErr(errRefused)
		}
		return errRefused
	})
	return down
}

// countingLoader returns a loader whose result is the number of times that it has been called.
func countingLoader() func(context.Context) (int, error) {
	var calls atomic.Int64
	return func(context.Context) (int, error) { return int(calls.Add(1)), nil }
}

// duringOutage runs test with a cache that has OutageTTL, and whose server is down.
func duringOutage[T any](t *testing.T, o opts, test func(t *testing.T, c *tagged[T], down *outageSwitch)) {
	t.Helper()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		o := o
		o.OutageTTL, o.OnError = cmp.Or(o.OutageTTL, time.Hour), expect(t, typedcache.ErrUnavailable, errNoTracking)
		c := openTagged[T](t, s.Client(), o)
		down := switchable(c.client)
		down.Store(true)
		test(t, c, down)
	})
}

func TestOutageTTL_LoadsEachKeyOnceWhileTheServerHangs(t *testing.T) {
	t.Parallel()
	redistest.EachReal(t, func(t *testing.T, s *redistest.Server) {
		c := newTyped[[]int](t, s.Client(), opts{
			OutageTTL: time.Hour, Timeout: outageTimeout, StaleWhileRevalidate: time.Hour, MaxLoads: 2, OnError: expect(t, typedcache.ErrUnavailable),
		})
		var loads atomic.Int64
		load := func(context.Context) ([]int, error) { return []int{int(loads.Add(1))}, nil }
		thaw := s.Freeze()
		together(500, func(int) {
			for range 5 {
				got := is(c.GetOrLoad(ctx, "k", load))
				if assert.Equal(t, ok([]int{1}), got) {
					got.value[0] = -1 // No other caller may see this.
				}
			}
		})
		assert.True(t, c.Stats().Unavailable)
		require.ErrorIs(t, errOf(c.Get(ctx, "k")), typedcache.ErrUnavailable, "only loading calls use the memory")

		thaw()
		redistest.Eventually(t, "the memory is no longer used", func() bool { return is(c.GetOrLoad(ctx, "k", load)).value[0] > 1 })
		redistest.Eventually(t, "the breaker closes", func() bool { return !c.Stats().Unavailable })
	})
}

func TestOutageTTL_KeepsBatchesAndErrNotFound(t *testing.T) {
	t.Parallel()
	duringOutage(t, opts{NotFoundTTL: time.Hour}, func(t *testing.T, c *tagged[int], _ *outageSwitch) {
		var asked [][]string
		load := func(_ context.Context, keys []string) (map[string]int, error) {
			asked = append(asked, keys)
			return map[string]int{keys[0]: len(asked)}, nil
		}
		assert.Equal(t, ok(fields{"a": 1}), is(c.GetManyOrLoad(ctx, []string{"a", "none"}, load)))
		assert.Equal(t, ok(fields{"a": 1, "b": 2}), is(c.GetManyOrLoad(ctx, []string{"a", "none", "b"}, load)))
		assert.Equal(t, [][]string{{"a", "none"}, {"b"}}, asked)
		require.ErrorIs(t, errOf(c.GetOrLoad(ctx, "none", forbidden[int](t))), typedcache.ErrNotFound)

		require.ErrorIs(t, errOf(c.GetOrLoad(ctx, "failed", failing[int](errSource))), errSource)
		assert.Equal(t, ok(1), is(c.GetOrLoad(ctx, "failed", returning(1))), "a failure is not kept")
	})
}

func TestOutageTTL_NeverServesWhatThisProcessHasRemoved(t *testing.T) {
	t.Parallel()
	for name, remove := range map[string]func(context.Context, *tagged[int]) error{
		"Delete":     func(ctx context.Context, c *tagged[int]) error { return c.Delete(ctx, "k") },
		"Invalidate": func(ctx context.Context, c *tagged[int]) error { return c.tags.Invalidate(ctx, "t") },
		"Clear":      func(ctx context.Context, c *tagged[int]) error { return c.Clear(ctx) },
		"Set":        func(ctx context.Context, c *tagged[int]) error { return c.Set(ctx, "k", -1) },
		"Update":     func(ctx context.Context, c *tagged[int]) error { return errOf(c.Update(ctx, "k", add(1))) },
		"GetDel":     func(ctx context.Context, c *tagged[int]) error { return errOf(c.GetDel(ctx, "k")) },
	} {
		t.Run(name+" after the load", func(t *testing.T) {
			duringOutage(t, opts{}, func(t *testing.T, c *tagged[int], _ *outageSwitch) {
				load := tagging(countingLoader(), "t")
				for range 2 {
					assert.Equal(t, ok(1), is(c.GetOrLoad(ctx, "k", load)))
				}
				require.ErrorIs(t, remove(ctx, c), typedcache.ErrUnavailable)
				assert.Equal(t, ok(2), is(c.GetOrLoad(ctx, "k", load)))
			})
		})
		t.Run(name+" during the load", func(t *testing.T) {
			duringOutage(t, opts{}, func(t *testing.T, c *tagged[int], _ *outageSwitch) {
				finish := startTaggingLoad(c, "k", "t")
				require.ErrorIs(t, remove(ctx, c), typedcache.ErrUnavailable)
				assert.Equal(t, ok(1), finish(1, nil))
				assert.Equal(t, ok(2), is(c.GetOrLoad(ctx, "k", returning(2))))
			})
		})
	}
}

func TestOutageTTL_KeepsNothingThatARunningChangeHasRemoved(t *testing.T) {
	t.Parallel()
	duringOutage(t, opts{}, func(t *testing.T, c *tagged[int], down *outageSwitch) {
		down.Store(false)
		require.NoError(t, typedcache.Change(ctx, func(inChange context.Context) error {
			require.NoError(t, errors.Join(c.Delete(inChange, "deleted"), c.tags.Invalidate(inChange, "t")))
			down.Store(true)
			for source := range 2 { // The commit comes in between.
				assert.Equal(t, ok(source), is(c.GetOrLoad(ctx, "deleted", returning(source))))
				assert.Equal(t, ok(source), is(c.GetOrLoad(ctx, "tagged", tagging(returning(source), "t"))))
			}

			assert.Equal(t, ok(1), is(c.GetOrLoad(ctx, "other", returning(1))))
			assert.Equal(t, ok(2), is(c.GetOrLoad(inChange, "other", returning(2))), "a Change never reads the memory")
			down.Store(false)
			return nil
		}))

		down.Store(true)
		load := tagging(countingLoader(), "t")
		for range 2 {
			assert.Equal(t, ok(1), is(c.GetOrLoad(ctx, "deleted", load)), "the Change has ended")
		}
	})
}

func TestOutageTTL_EndsWithTheOutage(t *testing.T) {
	t.Parallel()
	duringOutage(t, opts{}, func(t *testing.T, c *tagged[int], down *outageSwitch) {
		load := countingLoader()
		assert.Equal(t, ok(1), is(c.GetOrLoad(ctx, "k", load)))
		finish := startLoad(t, c, "slow")

		down.Store(false)
		require.ErrorIs(t, errOf(c.Get(ctx, "k")), typedcache.ErrMiss)
		down.Store(true)
		assert.Equal(t, ok(1), finish(1, nil))
		assert.Equal(t, ok(2), is(c.GetOrLoad(ctx, "k", load)), "this is the next outage")
		assert.Equal(t, ok(2), is(c.GetOrLoad(ctx, "slow", returning(2))))

		down.Store(false)
		assert.Equal(t, ok(3), is(c.GetOrLoad(ctx, "k", load)))
	})
}

func TestOutageTTL_IsNotReadByLoaders(t *testing.T) {
	t.Parallel()
	duringOutage(t, opts{}, func(t *testing.T, c *tagged[int], _ *outageSwitch) {
		load := countingLoader()
		assert.Equal(t, ok(1), is(c.GetOrLoad(ctx, "row", load)))
		for range 2 {
			assert.Equal(t, ok(2), is(c.GetOrLoad(ctx, "page", func(ctx context.Context) (int, error) { return c.GetOrLoad(ctx, "row", load) })))
		}
	})
}

func TestOutageTTL_EndsWithTheShorterTTL(t *testing.T) {
	t.Parallel()
	for _, o := range []opts{{OutageTTL: 20 * time.Millisecond}, {TTL: 20 * time.Millisecond}} {
		t.Run(fmt.Sprint(o.TTL), func(t *testing.T) {
			duringOutage(t, o, func(t *testing.T, c *tagged[int], _ *outageSwitch) {
				load := countingLoader()
				redistest.Eventually(t, "the key is loaded again", func() bool { return is(c.GetOrLoad(ctx, "k", load)).value > 1 })
			})
		})
	}
}

func TestOutageTTL_StaysWithinItsMemory(t *testing.T) {
	t.Parallel()
	const valueSize = 256 << 10
	for maxBytes, limit := range map[int64]int{0: 32 << 20, 2 << 20: 2 << 20} {
		client := redistest.Start(t, "").Client()
		switchable(client).Store(true)
		c := newTyped[string](t, client, opts{
			OutageTTL: time.Hour, Codec: codec.Raw{}, Local: typedcache.LocalOptions{MaxBytes: maxBytes},
			OnError: expect(t, typedcache.ErrUnavailable, errNoTracking),
		})
		keys := names(2 * limit / valueSize)
		for _, key := range keys {
			require.NoError(t, errOf(c.GetOrLoad(ctx, key, returning(strings.Repeat("x", valueSize)))))
		}
		redistest.Eventually(t, "most of the limit is in use, and no more", func() bool {
			kept := 0
			for _, key := range keys {
				kept += len(is(c.GetOrLoad(ctx, key, failing[string](errSource))).value)
			}
			return kept > limit/2 && kept <= limit
		})
	}
}

func TestOutageTTL_AppliesOnlyToTheFailedNodeOfACluster(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t)
	c := openTagged[int](t, cluster.Client(), opts{OutageTTL: time.Hour, Timeout: time.Second, OnError: expect(t, typedcache.ErrUnavailable)})
	failed := (cluster.Owner(logKey) + 1) % len(cluster.Nodes)
	find := func(onFailed bool, redisKey func(string) string) string {
		candidates := names(100)
		return candidates[slices.IndexFunc(candidates, func(name string) bool { return cluster.Owner(redisKey(name)) == failed == onFailed })]
	}
	entryKey := func(name string) string { return "p:" + name }
	lost, healthy, lostTag := find(true, entryKey), find(false, entryKey), find(true, tagKey)
	require.NoError(t, c.Set(ctx, healthy, 1))
	cluster.Fail(failed)
	redistest.Eventually(t, "the breaker opens", func() bool { return errOf(c.Get(ctx, lost)) != nil && c.Stats().Unavailable })

	load, loadTagged := countingLoader(), tagging(countingLoader(), lostTag)
	withLostTag := "{" + entryKey(healthy) + "}"
	for range 10 {
		assert.Equal(t, ok(1), is(c.GetOrLoad(ctx, lost, load)))
		assert.Equal(t, ok(1), is(c.GetOrLoad(ctx, withLostTag, loadTagged)))
		assert.Equal(t, ok(1), is(c.GetOrLoad(ctx, healthy, forbidden[int](t))))
	}
	cluster.Recover(failed)
	redistest.Eventually(t, "the memory is no longer used", func() bool {
		return is(c.GetOrLoad(ctx, withLostTag, loadTagged)).value > 1 && is(c.GetOrLoad(ctx, lost, load)).value > 1
	})
}

func TestStats_CountsPendingRemovals(t *testing.T) {
	t.Parallel()
	duringOutage(t, opts{}, func(t *testing.T, c *tagged[int], down *outageSwitch) {
		require.Error(t, c.Delete(ctx, "a", "b"))
		require.Error(t, c.tags.Invalidate(ctx, "t"))
		assert.Equal(t, 3, c.Stats().PendingRemovals)
		down.Store(false)
		redistest.Eventually(t, "the retries succeed", func() bool { return c.Stats().PendingRemovals == 0 })
	})
}

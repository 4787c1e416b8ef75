package e2e_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/internal/redistest"
)

// row is a version of what the source has under a key.
type row struct {
	Key     string
	Version int64
}

// rising is a number that only grows.
type rising struct{ atomic.Int64 }

func (r *rising) raise(to int64) {
	for old := r.Load(); old < to && !r.CompareAndSwap(old, to); {
		old = r.Load()
	}
}

// chaos is a source, and the changes to it that its caches are sure to know about.
type chaos struct {
	*testing.T
	caches [3]cache[row] // These are a plain cache, one with the local tier on the same keys, and a hash.
	source [4]atomic.Int64
	// deleted has, for each cache and key, the latest version that a Delete followed.
	deleted [3][4]rising
}

func (c *chaos) load(k int) row { return row{fmt.Sprint(k), c.source[k].Load()} }

func (c *chaos) checkFresh(got row, k int, atLeast int64) {
	assert.Equal(c, fmt.Sprint(k), got.Key)
	assert.GreaterOrEqual(c, got.Version, atLeast, "a stale read")
}

// step makes one random call. During an outage a cache is sure to know only about its own deletes.
func (c *chaos) step(random *rand.Rand) error {
	i, k := random.IntN(len(c.caches)), random.IntN(len(c.source))
	cache, key, atLeast := c.caches[i], fmt.Sprint(k), c.deleted[i][k].Load()
	switch op := random.IntN(8); {
	case op == 0: // A write that timed out may still run at any time, so these have keys of their own.
		return cache.Set(ctx, "written"+key, row{}, typedcache.KeepTTL())
	case op == 1:
		return errOf(cache.Update(ctx, "written"+key, func(old row, _ bool) (row, error) { return old, nil }))
	case op == 2:
		version := c.source[k].Add(1)
		defer c.deleted[i][k].raise(version)
		return cache.Delete(ctx, key)
	case op == 3:
		got, err := cache.Get(ctx, key)
		if err == nil {
			c.checkFresh(got, k, atLeast)
		}
		return err
	case op == 4 && i < 2:
		got, err := cache.(*typedcache.Typed[row]).GetManyOrLoad(ctx, []string{key, "other"}, func(_ context.Context, missing []string) (map[string]row, error) {
			if !slices.Contains(missing, key) {
				return nil, nil
			}
			return map[string]row{key: c.load(k)}, nil
		})
		assert.NoError(c, err)
		c.checkFresh(got[key], k, atLeast)
	default:
		got, err := cache.GetOrLoad(ctx, key, func(context.Context) (row, error) {
			defer time.Sleep(time.Millisecond) // The source is slow to answer with what it has read.
			return c.load(k), nil
		})
		assert.NoError(c, err)
		c.checkFresh(got, k, atLeast)
	}
	return nil
}

// TestMain then checks that no goroutine is left.
func TestChaos_ServesNoOldValue(t *testing.T) {
	t.Parallel()
	redistest.EachReal(t, func(t *testing.T, s *redistest.Server) {
		proxy, client := s.Proxy()
		o := opts{Timeout: 100 * time.Millisecond, NotFoundTTL: time.Minute, StaleWhileRevalidate: time.Minute, MaxLoads: 4}
		o.OnError = expect(t, typedcache.ErrUnavailable, typedcache.ErrOutOfMemory, errTrackingLost)
		hashed := o
		hashed.Prefix = "hash:"
		c := &chaos{T: t, caches: [...]cache[row]{
			newTyped[row](t, client, o), newTyped[row](t, client, withLocal(o)),
			inHash[row]{newHash[row](t, client, typedcache.HashFallback, "", hashed)},
		}}
		var calls atomic.Int64
		var stop atomic.Bool
		together(7, func(i int) {
			random := rand.New(rand.NewPCG(7, uint64(i)))
			if i == 0 {
				defer stop.Store(true)
				injectFaults(t, s, proxy, random, &calls)
			}
			for i > 0 && !stop.Load() {
				calls.Add(1)
				err := c.step(random)
				if err != nil && !errors.Is(err, miss) && !errors.Is(err, typedcache.ErrOutOfMemory) {
					assert.ErrorIs(t, err, typedcache.ErrUnavailable)
				}
			}
		})
		for _, cache := range c.caches {
			redistest.Eventually(t, "every failed removal is retried", func() bool { return cache.Stats().PendingRemovals == 0 })
			if err := cache.Close(); err != nil {
				require.ErrorIs(t, err, typedcache.ErrUnavailable) // On a busy machine, its last tries can take longer than Timeout.
			}
		}
		for _, key := range s.Admin.Keys(ctx, "*").Val() {
			assert.NotEqualValues(t, -1, s.Admin.PTTL(ctx, key).Val(), key)
		}
	})
}

func injectFaults(t *testing.T, s *redistest.Server, proxy *redistest.Proxy, random *rand.Rand, calls *atomic.Int64) {
	progress := func() {
		target := calls.Load() + 20
		redistest.Eventually(t, "calls go on", func() bool {
			s.Advance(100 * time.Millisecond) // A lease whose release was lost would block callers for 3 s.
			return calls.Load() > target
		})
	}
	s.Do("config", "set", "maxmemory-policy", "allkeys-random")
	for range 3 {
		for _, fault := range random.Perm(5) {
			switch fault {
			case 0:
				proxy.Cut()
			case 1:
				proxy.LoseReplies(3, "eval")
			case 2:
				s.Do("script", "flush")
			case 3:
				s.Do("client", "pause", 150)
			default:
				s.Do("config", "set", "maxmemory", 1)
				s.Admin.Set(ctx, "evicts", 1, time.Minute)
				s.Do("config", "set", "maxmemory", 0)
			}
			progress()
		}
	}
}

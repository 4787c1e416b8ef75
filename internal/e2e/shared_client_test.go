package e2e_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"runtime"
	"slices"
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

// The test is serial, because its goroutines would make other tests miss their deadlines.
func TestSharedClient_BurstOverManyCachesOfADistantServerAllHits(t *testing.T) {
	const caches, hits = 200, 10_000
	s := redistest.Start(t, redistest.Newest(t))
	proxy, client := s.Proxy()
	proxy.Delay(5 * time.Millisecond)
	var all []*typedcache.Typed[int]
	for i := range caches {
		all = append(all, newTyped[int](t, client, opts{Prefix: fmt.Sprint(i, ":")}))
		require.NoError(t, newTyped[int](t, s.Admin, opts{Prefix: fmt.Sprint(i, ":")}).SetMany(ctx, numbered(hits/caches)))
	}
	tap := redistest.NewTap(client)
	together(hits, func(i int) {
		assert.Equal(t, ok(i/caches), is(all[i%caches].Get(ctx, fmt.Sprint("k", i/caches))))
	})
	assert.Less(t, len(tap.Take()), hits/4, "the caches share their round trips")
}

func numbered(n int) map[string]int {
	values := map[string]int{}
	for i, key := range names(n) {
		values[key] = i
	}
	return values
}

func TestPipeline_CarriesNobodysContextValues(t *testing.T) {
	t.Parallel()
	type caller struct{}
	client := redistest.Start(t, "").Client()
	c := newTyped[int](t, client, opts{})
	var pipelines atomic.Int64
	redistest.AddHook(client, func(ctx context.Context, cmds []redis.Cmder, send func() error) error {
		if len(cmds) > 1 {
			pipelines.Add(1)
			assert.Nil(t, ctx.Value(caller{}))
		}
		return send()
	})
	jammed(t, client, c, 20, func(ctx context.Context, i int) {
		assert.NoError(t, c.Set(context.WithValue(ctx, caller{}, i), fmt.Sprint(i), i))
	}, func() {})
	assert.NotZero(t, pipelines.Load())
}

func TestCluster_ReadsGoToMastersWhateverTheClientPrefers(t *testing.T) {
	t.Parallel()
	redistest.EachReal(t, func(t *testing.T, master *redistest.Server) {
		// A server that replicates nothing is a replica that lags for ever.
		replica := redistest.Start(t, "")
		slots := func(context.Context) ([]redis.ClusterSlot, error) {
			return []redis.ClusterSlot{{Start: 0, End: 16383, Nodes: []redis.ClusterNode{{Addr: master.Addr}, {Addr: replica.Addr}}}}, nil
		}
		for _, options := range []redis.ClusterOptions{{ReadOnly: true}, {RouteRandomly: true}, {RouteByLatency: true}} {
			options.ClusterSlots = slots
			client := redis.NewClusterClient(&options)
			defer client.Close()
			tap := redistest.NewTap(client)
			c, stale := openTagged[int](t, client, opts{}), newTyped[int](t, client, opts{Prefix: "stale:", StaleIfError: time.Hour})
			h, sessions := newHash[int](t, client, typedcache.HashAuto, "", opts{}), newSessions(t, client)
			loggedIn(t, sessions, "")
			for n := range 10 {
				require.NoError(t, errors.Join(c.Set(ctx, "k", n, withTags("a")), stale.Set(ctx, "k", n), h.Set(ctx, "h", "f", n)))
				assert.Equal(t, ok(n), is(c.Get(ctx, "k")))
				assert.Equal(t, ok(fields{"k": n}), is(stale.GetMany(ctx, []string{"k", "none"})))
				assert.Equal(t, ok(n), is(h.Get(ctx, "h", "f")))
				assert.NotEmpty(t, is(sessions.List(ctx, "ann")).value)
			}
			assert.NotContains(t, slices.Concat(tap.Take()...), "get")
		}
	})
}

func trackingConnsTo(s *redistest.Server) int {
	return strings.Count(s.Admin.ClientList(ctx).Val(), " sub=1 ")
}

// The test is serial, because it counts goroutines.
func TestTracking_AllTiersOfAClientShareOneConnection(t *testing.T) {
	s := redistest.Start(t, redistest.Newest(t))
	client, before := s.Client(), runtime.NumGoroutine()
	tags, err := typedcache.NewTags(client, typedcache.TagOptions{Prefix: "tag:", OnError: expect(t)})
	require.NoError(t, err)
	defer tags.Close()
	var all []*typedcache.Typed[int]
	for i := range 200 {
		c := newTyped[int](t, client, withLocal(opts{Prefix: fmt.Sprint("p", i), Tags: tags}))
		require.NoError(t, c.Set(ctx, ":k", i, withTags("a")))
		all = append(all, c)
	}
	for i, c := range all {
		awaitLocal(t, c, ":k", i)
	}
	redistest.Eventually(t, "one tracking connection is left", func() bool { return trackingConnsTo(s) == 1 })
	assert.Less(t, runtime.NumGoroutine(), before+20)

	require.NoError(t, all[1].Close()) // Its prefix included "p10" and "p100".
	for _, i := range []int{10, 100} {
		awaitLocal(t, all[i], ":k", i)
		s.Do("del", fmt.Sprint("p", i, ":k"))
		awaitMiss(t, all[i], ":k")
	}
	for _, c := range all {
		require.NoError(t, c.Close())
	}
	redistest.Eventually(t, "no tracking connection is left", func() bool { return trackingConnsTo(s) == 0 })
}

func TestTracking_EndsWhenItsCacheIsDropped(t *testing.T) {
	t.Parallel()
	s := redistest.Start(t, redistest.Newest(t))
	s.Do("set", "p:k", 1)
	c, err := typedcache.New[int](s.Client(), withLocal(opts{Prefix: "p:", TTL: time.Hour}))
	require.NoError(t, err)
	awaitLocal(t, c, "k", 1)
	redistest.Eventually(t, "no tracking connection is left", func() bool {
		runtime.GC()
		return trackingConnsTo(s) == 0
	})
}

func TestTracking_BehindSentinelDialsLessThanOnceASecond(t *testing.T) {
	t.Parallel()
	set := redistest.StartSentinel(t)
	dials := make(chan time.Time, 1000)
	var idle atomic.Bool
	client := set.ClientWith(redis.FailoverOptions{Dialer: func(ctx context.Context, network, addr string) (net.Conn, error) {
		if idle.Load() && addr == set.Master.Addr {
			dials <- time.Now()
		}
		return new(net.Dialer).DialContext(ctx, network, addr)
	}})
	set.Master.Do("set", "p:k", 1)
	for range 20 {
		awaitLocal(t, newTyped[int](t, client, withLocal(opts{})), "k", 1)
	}
	idle.Store(true)
	first := <-dials
	assert.Greater(t, (<-dials).Sub(first), time.Second)
}

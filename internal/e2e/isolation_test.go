package e2e_test

// These tests check that a fault of some keys or commands does not spread to the others.

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/internal/conn"
	"github.com/typedcache/typedcache/internal/redistest"
	"github.com/typedcache/typedcache/ratelimit"
)

// The pause lasts until the test ends it, so a hit that waited for a write would never return.
func TestPausedWrites_DelayNoHit(t *testing.T) {
	t.Parallel()
	redistest.EachTopology(t, func(t *testing.T, top redistest.Topology) {
		client, keys := top.Client(), names(30)
		c := newTyped[string](t, client, opts{StaleIfError: time.Hour})
		h := newHash[int](t, client, typedcache.HashFallback, "", opts{Prefix: "h:"})
		require.NoError(t, c.SetMany(ctx, echoed(keys...).value))
		require.NoError(t, h.Set(ctx, "h", "f", 1))
		readSession := func() {}
		if !conn.IsRing(client) { // Sessions refuse a Ring.
			sessions := newSessions(t, client)
			token := loggedIn(t, sessions, "").Token()
			readSession = func() { assert.Equal(t, ok("ann"), is(sessions.Open(token).User(ctx))) }
		}
		for _, s := range top.Servers {
			s.Do("client", "pause", redistest.Patience.Milliseconds(), "write")
		}

		var paused sync.WaitGroup
		for i := range 100 {
			key := fmt.Sprint("new", i)
			paused.Go(func() { assert.NoError(t, c.Set(ctx, key, strings.Repeat("x", i%2*100_000))) })
			paused.Go(func() { assert.Equal(t, ok("x"), is(c.GetOrLoad(ctx, "missing"+key, returning("x")))) })
			paused.Go(func() { assert.Equal(t, ok(fields{"f": 1}), is(h.GetAll(ctx, "h"))) })
			paused.Go(readSession)
		}
		awaitQueued(t, client, 50)
		together(len(keys), func(i int) { assert.Equal(t, ok(keys[i]), is(c.GetOrLoad(ctx, keys[i], forbidden[string](t)))) })
		assert.Equal(t, echoed(keys...), is(c.GetMany(ctx, keys)))
		assert.NoError(t, client.Get(ctx, "p:k0").Err(), "the program's own reads find a connection too")

		for _, s := range top.Servers {
			s.Do("client", "unpause")
		}
		paused.Wait()
	})
}

func TestMigratingSlot_DelaysNoOtherReadOfItsPipeline(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t)
	client := cluster.Client()
	c := newTyped[string](t, client, opts{StaleIfError: time.Hour})
	keys := slices.DeleteFunc(names(30), func(key string) bool { return cluster.Owner("p:"+key) != 0 })
	require.NoError(t, c.SetMany(ctx, echoed(keys...).value))
	require.Equal(t, echoed(keys...), is(c.GetMany(ctx, keys)))
	moved := keys[0]
	defer cluster.BeginMove("p:" + moved)()
	host, port, _ := strings.Cut(cluster.Nodes[1].Addr, ":")
	cluster.Nodes[0].Do("migrate", host, port, "p:"+moved, 0, 10_000)

	// The node that the moved key is redirected to answers only when all the other reads are done.
	thaw := cluster.Nodes[1].Freeze()
	var waiting atomic.Int64
	waiting.Store(int64(len(keys) - 1))
	var reads []func()
	for _, key := range keys {
		reads = append(reads, func() {
			assert.Equal(t, ok(key), is(c.Get(ctx, key)))
			if key != moved && waiting.Add(-1) == 0 {
				thaw()
			}
		})
	}
	inOnePipeline(t, client, "p:"+keys[1], reads...)
}

func TestFailedMaster_AffectsOnlyItsOwnKeys(t *testing.T) {
	t.Parallel()
	for _, version := range []string{"redis-8.8", "valkey-9.1"} {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			cluster := redistest.StartClusterOf(t, redistest.Binary(t, version))
			client := cluster.Client()
			c := newTyped[string](t, client, opts{Timeout: 5 * time.Second, OnError: expect(t, typedcache.ErrUnavailable)})
			state, err := conn.New(client, 5*time.Second)
			require.NoError(t, err)
			defer state.Close()
			require.NoError(t, c.SetMany(ctx, echoed(names(60)...).value))
			lost := slices.DeleteFunc(names(60), func(key string) bool { return cluster.Owner("p:"+key) != 0 })
			healthy := slices.DeleteFunc(names(60), func(key string) bool { return slices.Contains(lost, key) })
			failed, err := client.MasterForKey(ctx, "p:"+lost[0])
			require.NoError(t, err)

			cluster.Fail(0)
			redistest.Eventually(t, "the client knows that the master has failed", func() bool {
				client.ReloadState(ctx)
				master, _ := client.MasterForKey(ctx, "p:"+lost[0])
				return master != failed
			})
			together(100, func(i int) {
				if key := healthy[i%len(healthy)]; i%2 == 0 {
					assert.Equal(t, ok(key), is(c.GetOrLoad(ctx, key, forbidden[string](t))))
					return
				}
				assert.ErrorIs(t, errOf(c.Get(ctx, lost[i%len(lost)])), typedcache.ErrUnavailable)
			})
			redistest.Eventually(t, "the breaker is open", func() bool {
				assert.ErrorIs(t, errOf(c.Get(ctx, lost[0])), typedcache.ErrUnavailable)
				return state.BreakerOpen()
			})
			for _, key := range lost {
				assert.True(t, state.Skips(ctx, "p:"+key), key)
			}
			for _, key := range healthy {
				assert.False(t, state.Skips(ctx, "p:"+key), key)
			}
			assert.Equal(t, echoed(names(60)...), is(c.GetManyOrLoad(ctx, names(60), func(ctx context.Context, missing []string) (texts, error) {
				assert.ElementsMatch(t, lost, missing)
				return echo(ctx, missing)
			})))
			assert.ErrorIs(t, c.Delete(ctx, lost[0]), typedcache.ErrUnavailable)
			assert.ErrorIs(t, c.Delete(conn.IgnoringBreaker(ctx), lost[1]), typedcache.ErrUnavailable)

			cluster.Recover(0)
			redistest.Eventually(t, "the lost keys work again", func() bool {
				return c.Set(ctx, lost[2], "new") == nil && is(c.Get(ctx, lost[2])) == ok("new") && !state.BreakerOpen()
			})
		})
	}
}

func TestSmallPool_FailsNoSlowRead(t *testing.T) {
	t.Parallel()
	s := redistest.Start(t, "")
	proxy, _ := s.Proxy()
	// A pipeline that had to wait for a connection would fail at once.
	client := s.ClientWith(redis.Options{Addr: proxy.Addr, PoolSize: 2, PipelinePoolSize: -1, PoolTimeout: time.Nanosecond})
	keys := names(32)
	require.NoError(t, newTyped[string](t, s.Client(), opts{}).SetMany(ctx, echoed(keys...).value))
	proxy.Delay(20 * time.Millisecond)
	for _, client := range []redis.UniversalClient{client, &counting{UniversalClient: client}} {
		c := newTyped[string](t, client, opts{})
		together(len(keys), func(i int) { assert.Equal(t, ok(keys[i]), is(c.Get(ctx, keys[i]))) })
	}
}

// The test waits in real time, since no clock that it could move decides when a pool is idle.
func TestIdleClient_SurvivesDroppedConnections(t *testing.T) {
	t.Parallel()
	s := redistest.Start(t, "")
	var firstCalls []func()
	for _, reset := range []bool{false, true} {
		for call := range 4 {
			proxy, client := s.Proxy()
			key := fmt.Sprint(reset, call)
			c, sessions := newTyped[int](t, client, opts{}), newSessions(t, client)
			limiter, err := ratelimit.New(client, ratelimit.Options{Prefix: "l:", Timeout: redistest.Patience, Limits: []ratelimit.Limit{ratelimit.PerHour(10)}})
			require.NoError(t, err)
			token := loggedIn(t, sessions, "").Token()
			proxy.Forget(reset)
			firstCalls = append(firstCalls, []func(){
				func() { assert.Equal(t, ok(true), is(c.SetNX(ctx, key, 1))) },
				func() { loggedIn(t, sessions, "") },
				func() { assert.Equal(t, ok("ann"), is(sessions.Open(token).User(ctx))) },
				func() {
					result, err := limiter.Allow(ctx, key)
					assert.NoError(t, err)
					assert.EqualValues(t, 9, result.Remaining)
				},
			}[call])
		}
	}
	time.Sleep(10 * time.Second)
	together(len(firstCalls), func(i int) { firstCalls[i]() })
}

func TestHook_ThatPanicsFailsOnlyItsCalls(t *testing.T) {
	t.Parallel()
	redistest.EachTopology(t, func(t *testing.T, top redistest.Topology) {
		client := top.Client()
		var panics atomic.Bool
		redistest.AddHook(client, func(_ context.Context, _ []redis.Cmder, send func() error) error {
			if panics.Load() {
				panic("secret")
			}
			return send()
		})
		c, keys := newTyped[string](t, client, opts{}), names(30)
		require.NoError(t, c.SetMany(ctx, echoed(keys...).value))
		panics.Store(true)
		together(200, func(i int) {
			for _, err := range []error{errOf(c.Get(ctx, keys[i%len(keys)])), errOf(c.GetMany(ctx, keys))} {
				if assert.ErrorContains(t, err, "panicked with a string") {
					assert.NotContains(t, err.Error(), "secret")
				}
			}
		})
		panics.Store(false)
		assert.Equal(t, echoed(keys...), is(c.GetMany(ctx, keys)))
	})
}

func TestHook_ThatPanicsInASharedPipelineOrTheProbeEndsNoProcess(t *testing.T) {
	t.Parallel()
	client := redistest.Start(t, "").Client()
	c, probed := newTyped[int](t, client, opts{}), make(chan struct{}, 1)
	redistest.AddHook(client, func(_ context.Context, cmds []redis.Cmder, send func() error) error {
		switch {
		case len(cmds) > 1:
			panic("shared")
		case cmds[0].Name() == "exists":
			probed <- struct{}{}
			panic("probe")
		case cmds[0].Args()[1] == "p:broken":
			return errSource
		}
		return send()
	})
	jammed(t, client, c, 20, func(ctx context.Context, i int) {
		assert.ErrorContains(t, errOf(c.Get(ctx, fmt.Sprint(i))), "panicked")
	}, func() {})
	require.ErrorIs(t, errOf(c.Get(ctx, "broken")), typedcache.ErrUnavailable)
	<-probed
	assert.NoError(t, c.Set(ctx, "k", 1))
}

func TestClosedTags_LetTheirCachesRecoverFromAnOutage(t *testing.T) {
	t.Parallel()
	s := redistest.Start(t, "")
	proxy, tagsClient := s.Proxy()
	onError := expect(t, typedcache.ErrUnavailable)
	tags, err := typedcache.NewTags(tagsClient, typedcache.TagOptions{Prefix: "tag:", Timeout: 50 * time.Millisecond, OnError: onError})
	require.NoError(t, err)
	c := newTyped[int](t, s.Client(), opts{Tags: tags, OnError: onError})
	redistest.Eventually(t, "the entry is stored", func() bool { return c.Set(ctx, "k", 1, withTags("a")) == nil })
	require.NoError(t, tags.Close())

	proxy.Silence(true)
	redistest.Eventually(t, "the breaker is open", func() bool { return strings.Contains(fmt.Sprint(errOf(c.Get(ctx, "k"))), "skipped") })
	proxy.Silence(false)
	redistest.Eventually(t, "hits resume", func() bool { return is(c.Get(ctx, "k")) == ok(1) })
}

func TestPausedWrites_DoNotMakeMissesQueueForMaxLoads(t *testing.T) {
	t.Parallel()
	simulateEachKind(t, func(t *testing.T, _ *simulation, open func(opts, ...redistest.Hook) guarded) {
		var paused atomic.Bool
		o := inOutage(t)
		o.MaxLoads = 4
		c := open(o, func(ctx context.Context, cmds []redis.Cmder, send func() error) error {
			if paused.Load() && slices.ContainsFunc(cmds, func(cmd redis.Cmder) bool {
				return !slices.Contains([]string{"get", "mget", "hget", "exists"}, cmd.Name())
			}) {
				<-ctx.Done()
				return os.ErrDeadlineExceeded
			}
			return send()
		})
		require.True(t, c.stores(t, "before", 1))
		paused.Store(true)
		assert.Less(t, timeOf(func() {
			together(500, func(i int) { assert.Equal(t, ok(i), is(c.GetOrLoad(ctx, fmt.Sprint(i), returning(i)))) })
		}), oneTimeout)
		paused.Store(false)
		time.Sleep(oneTimeout)
		assert.True(t, c.stores(t, "after", 1))
	})
}

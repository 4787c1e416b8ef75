package e2e_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/internal/redistest"
)

func keysOn(top redistest.Topology) (keys []string) {
	for _, s := range top.Servers {
		keys = append(keys, s.Admin.Keys(ctx, "*").Val()...)
	}
	return keys
}

func TestTopology_EverythingWorksOnEach(t *testing.T) {
	t.Parallel()
	redistest.EachTopology(t, func(t *testing.T, top redistest.Topology) {
		var reported reports
		client, keys := top.Client(), names(50)
		c := newTyped[string](t, client, opts{Prefix: "a[1]*:", OnError: reported.add})
		together(len(keys), func(i int) {
			key := keys[i]
			assert.Equal(t, ok("x"), is(c.GetOrLoad(ctx, key, returning("x"))))
			assert.Equal(t, ok(key), is(c.Update(ctx, key, func(string, bool) (string, error) { return key, nil })))
			assert.Equal(t, ok(key), is(c.GetEx(ctx, key, time.Hour)))
			assert.Equal(t, ok(key), is(c.Get(ctx, key)))
		})
		for _, s := range top.Servers {
			assert.NotZero(t, s.Admin.DBSize(ctx).Val())
			s.Do("script", "flush")
		}
		require.NoError(t, c.Delete(ctx, keys[10:]...))
		assert.Equal(t, echoed(keys[:10]...), is(c.GetMany(ctx, keys)))
		assert.Equal(t, echoed(keys...), is(c.GetManyOrLoad(ctx, keys, echo)))
		require.NoError(t, c.SetMany(ctx, echoed(names(3000)...).value))
		assert.Len(t, keysOn(top), 3000)

		others := []string{"a1:k", "a1x:k", "a[1]x:k", "a[1]*", "ba[1]*:k"}
		for _, key := range others {
			require.NoError(t, client.Set(ctx, key, 1, 0).Err())
		}
		h := newHash[int](t, top.Client(), typedcache.HashAuto, "", opts{Prefix: "a[1]*:"})
		together(len(keys), func(i int) {
			key := "hash" + keys[i]
			assert.NoError(t, h.SetMany(ctx, key, fields{"a": i}))
			assert.Equal(t, ok(1), is(h.GetOrLoad(ctx, key, "b", returning(1), typedcache.IfKeyExists())))
			assert.Equal(t, ok(fields{"a": i, "b": 1}), is(h.GetAll(ctx, key)))
			assert.Equal(t, ok(i), is(h.Get(ctx, key, "a")))
		})
		require.NoError(t, errOf(h.Mode(ctx)))
		require.NoError(t, c.Clear(ctx))
		assert.ElementsMatch(t, others, keysOn(top))
		require.NoError(t, reported.all())

		top.Servers[len(top.Servers)-1].Do("config", "set", "maxmemory", 1<<30)
		info, err := typedcache.Inspect(ctx, client)
		require.NoError(t, err)
		assert.EqualValues(t, 1<<30, info.MaxMemory)
		assert.Equal(t, top.Servers[0].FieldExpiry(), info.FieldExpiry)
	})
}

func TestTopology_BatchRoundTripsForEachNode(t *testing.T) {
	t.Parallel()
	redistest.EachTopology(t, func(t *testing.T, top redistest.Topology) {
		client := top.Client()
		tap := redistest.NewTap(client)
		c, keys := newTyped[string](t, client, opts{}), names(50)
		require.NoError(t, c.Delete(ctx, keys...)) // This makes a Cluster client learn the slots.
		tap.Take()
		assert.Equal(t, echoed(keys...), is(c.GetManyOrLoad(ctx, keys, echo)))
		assert.LessOrEqual(t, len(tap.Take()), 3*len(top.Servers))
		assert.Equal(t, echoed(keys...), is(c.GetManyOrLoad(ctx, keys, echo)))
		assert.LessOrEqual(t, len(tap.Take()), len(top.Servers))
		assert.EqualValues(t, 1, c.Stats().Loads)
	})
}

// One node of a Cluster stands for a proxy that looks like a single server.
func TestTopology_ServerThatRefusesMGETAcrossSlots(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t)
	keys := slices.DeleteFunc(names(20), func(key string) bool { return cluster.Owner("p:"+key) != 0 })
	client := cluster.Nodes[0].Client()
	c, tap := newTyped[string](t, client, opts{}), redistest.NewTap(client)
	require.NoError(t, c.SetMany(ctx, echoed(keys...).value))
	for _, trips := range []int{2, 1} {
		tap.Take()
		assert.Equal(t, echoed(keys...), is(c.GetMany(ctx, keys)))
		assert.Len(t, tap.Take(), trips)
	}
}

func TestCluster_FrozenNodeSparesTheOthers(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t)
	c, keys := newTyped[string](t, cluster.Client(), opts{Timeout: time.Second, OnError: expect(t, typedcache.ErrUnavailable)}), names(30)
	require.NoError(t, c.SetMany(ctx, echoed(keys...).value))
	var frozen, healthy []string
	for _, key := range keys {
		if cluster.Owner("p:"+key) == 0 {
			frozen = append(frozen, key)
		} else {
			healthy = append(healthy, key)
		}
	}
	thaw := cluster.Nodes[0].Freeze()
	stuck := async(func() (int, error) {
		together(200, func(i int) {
			assert.Equal(t, ok("loaded"), is(c.GetOrLoad(ctx, frozen[i%len(frozen)], returning("loaded"))))
		})
		return 0, nil
	})
	rounds := 0
	for ; len(stuck) == 0; rounds++ {
		for _, key := range healthy {
			require.Equal(t, ok(key), is(c.GetOrLoad(ctx, key, forbidden[string](t))))
		}
	}
	assert.Greater(t, rounds, 2, "reads of other nodes queued behind the frozen one")
	assert.Equal(t, echoed(keys...), is(c.GetManyOrLoad(ctx, keys, func(ctx context.Context, missing []string) (texts, error) {
		assert.ElementsMatch(t, frozen, missing)
		return echo(ctx, missing)
	})))
	thaw()
	awaitValue(t, c, frozen[0], frozen[0])
}

// underLoad keeps GetOrLoad and Delete busy on keys while change runs.
func underLoad(t *testing.T, c *typedcache.Typed[string], keys []string, change func()) {
	var stop atomic.Bool
	var wg sync.WaitGroup
	defer wg.Wait()
	defer stop.Store(true)
	for g := range 4 {
		wg.Go(func() {
			for i := g; !stop.Load(); i++ {
				key := keys[i%len(keys)]
				assert.Equal(t, ok(key), is(c.GetOrLoad(ctx, key, returning(key))))
				if i%7 == 0 {
					_ = c.Delete(ctx, key) // It may fail while the change is under way.
					assert.Equal(t, echoed(keys...), is(c.GetManyOrLoad(ctx, keys, echo)))
				}
			}
		})
	}
	change()
}

func TestCluster_SlotsMoveUnderLoad(t *testing.T) {
	t.Parallel()
	cluster, keys := redistest.StartCluster(t), names(10)
	c := newTyped[string](t, cluster.Client(), opts{Timeout: time.Second, OnError: expect(t, typedcache.ErrUnavailable)})
	local := newTyped[string](t, cluster.Client(), withLocal(opts{Timeout: time.Second, OnError: expect(t, typedcache.ErrUnavailable)}))
	underLoad(t, c, keys, func() {
		underLoad(t, local, keys, func() {
			for i := range 30 {
				cluster.Move("p:" + keys[i%len(keys)])
			}
		})
	})
	for _, key := range keys {
		require.NoError(t, c.Set(ctx, key, "before"))
		awaitLocal(t, local, key, "before")
		cluster.Move("p:" + key)
		require.NoError(t, c.Set(ctx, key, "after"))
		awaitValue(t, local, key, "after")
	}
}

func TestSentinel_FailsOverUnderLoad(t *testing.T) {
	t.Parallel()
	set := redistest.StartSentinel(t)
	c := newTyped[string](t, set.Client(), opts{Timeout: time.Second, OnError: expect(t, typedcache.ErrUnavailable)})
	local := newTyped[string](t, set.Client(), withLocal(opts{OnError: expect(t, errTrackingLost)}))
	require.NoError(t, c.Set(ctx, "watched", "before"))
	awaitLocal(t, local, "watched", "before")
	underLoad(t, c, names(10), func() {
		set.Failover()
		redistest.Eventually(t, "writes reach the new master", func() bool {
			return c.Set(ctx, "probe", "x") == nil && set.Master.Admin.Exists(ctx, "p:probe").Val() == 1
		})
	})
	set.Master.Do("set", "p:watched", `"after"`)
	awaitLocal(t, local, "watched", "after")
}

// counting overrides Process, as a user's wrapper might.
type counting struct {
	redis.UniversalClient
	calls atomic.Int64
}

func (c *counting) Process(ctx context.Context, cmd redis.Cmder) error {
	c.calls.Add(1)
	return c.UniversalClient.Process(ctx, cmd)
}

func TestClient_WrapperSeesEachCallAndKeepsTheTimeLimit(t *testing.T) {
	t.Parallel()
	proxy, client := redistest.Start(t, "").Proxy()
	wrapper := &counting{UniversalClient: client}
	c := newTyped[int](t, wrapper, opts{})
	together(50, func(i int) { assert.NoError(t, c.Set(ctx, fmt.Sprint(i), i)) })
	assert.EqualValues(t, 50, wrapper.calls.Load())

	proxy.Silence(true)
	o := opts{Timeout: 20 * time.Millisecond, OnError: expect(t, typedcache.ErrUnavailable)}
	answersThroughOutage(t, newTyped[int](t, wrapper, o), redistest.NewTap(client), o.Timeout)
}

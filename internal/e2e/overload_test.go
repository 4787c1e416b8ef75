package e2e_test

import (
	"context"
	"fmt"
	"slices"
	"strconv"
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

func infoNumber(t *testing.T, s *redistest.Server, section, name string) int {
	t.Helper()
	n, err := strconv.Atoi(s.Admin.InfoMap(ctx, strings.ToLower(section)).Item(section, name))
	require.NoError(t, err)
	return n
}

// Up to Redis 7.4, replies that wait to be sent count towards maxmemory.
func TestOverload_BurstOfLargeReadsEvictsNothing(t *testing.T) {
	// The test is serial, because its goroutines would keep other tests from their deadlines.
	const callers, keys = 1000, 80
	s := redistest.Start(t, redistest.Binary(t, "redis-7.4"), "maxmemory 100mb", "maxmemory-policy allkeys-lru")
	large := strings.Repeat("x", 512<<10)
	plain := s.ClientWith(redis.Options{PoolSize: 20})
	typed := func(o opts) func() func(string) (string, error) {
		return func() func(string) (string, error) {
			o.Codec = codec.Raw{}
			c := newTyped[string](t, s.ClientWith(redis.Options{PoolSize: 20}), o)
			return func(key string) (string, error) { return c.Get(ctx, key) }
		}
	}
	hashed := func(read func(h *typedcache.HashField[string], key string) (string, error)) func() func(string) (string, error) {
		return func() func(string) (string, error) {
			h := newHash[string](t, s.ClientWith(redis.Options{PoolSize: 20}), typedcache.HashAuto, "", opts{Codec: codec.Raw{}})
			return func(key string) (string, error) { return read(h, key) }
		}
	}
	for _, load := range []struct {
		name   string
		store  []any
		reader func() func(key string) (string, error)
	}{
		{"plain go-redis", []any{"set"}, func() func(string) (string, error) {
			return func(key string) (string, error) { return plain.Get(ctx, "p:"+key).Result() }
		}},
		{"Get", []any{"set"}, typed(opts{})},
		{"Get with a stale window", []any{"set"}, typed(opts{StaleIfError: time.Hour})},
		{"a field", []any{"hset", "f"}, hashed(func(h *typedcache.HashField[string], key string) (string, error) { return h.Get(ctx, key, "f") })},
		{"GetAll", []any{"hset", "f"}, hashed(func(h *typedcache.HashField[string], key string) (string, error) {
			all, err := h.GetAll(ctx, key)
			return all["f"], err
		})},
	} {
		s.Do("flushall")
		for i := range keys {
			s.Do(slices.Concat([]any{load.store[0], fmt.Sprint("p:large", i)}, load.store[1:], []any{large})...)
		}
		burst := func(read func(string) (string, error), prefix string, distinct, size int) {
			together(callers, func(i int) {
				value, err := read(fmt.Sprint(prefix, i%distinct))
				assert.NoError(t, err, load.name)
				assert.Equal(t, size, len(value), load.name)
			})
		}
		burst(load.reader(), "large", 1, len(large))
		burst(load.reader(), "large", keys, len(large))
		require.Zero(t, infoNumber(t, s, "Stats", "evicted_keys"), load.name)
	}
}

func TestOverload_ManyCallersOfACachedKeyLoadNothing(t *testing.T) {
	// The test is serial, because its goroutines would keep other tests from their deadlines.
	callers := 50_000
	if redistest.Race {
		callers = 5000 // Each goroutine costs the detector far more than its stack.
	}
	s := redistest.Start(t, redistest.Newest(t))
	s.Do("set", "p:k", 1)
	plain := s.Client()
	together(callers, func(int) { assert.NoError(t, plain.Get(ctx, "p:k").Err()) })

	c, load := newTyped[int](t, s.Client(), opts{}), forbidden[int](t)
	s.Do("config", "resetstat")
	thaw := s.Freeze() // This makes all of them wait at once.
	var started atomic.Int64
	done := async(func() (int, error) {
		together(callers, func(int) {
			started.Add(1)
			assert.Equal(t, ok(1), is(c.GetOrLoad(ctx, "k", load)))
		})
		return 0, nil
	})
	redistest.Eventually(t, "all have started", func() bool { return started.Load() == int64(callers) })
	thaw()
	<-done
	assert.Less(t, infoNumber(t, s, "Stats", "keyspace_hits"), callers/10, "they share their reads")
}

func TestOverload_ValueThatTheServerHangsUpOnFailsAlone(t *testing.T) {
	t.Parallel()
	redistest.EachReal(t, func(t *testing.T, s *redistest.Server) {
		s.Do("config", "set", "proto-max-bulk-len", "1mb")
		c, huge := newTyped[string](t, s.Client(), opts{Codec: codec.Raw{}}), strings.Repeat("x", 2<<20)
		together(200, func(i int) {
			if i%50 == 0 {
				assert.Error(t, c.Set(ctx, "huge", huge))
				return
			}
			key := fmt.Sprint(i)
			for range 5 {
				assert.Equal(t, ok(true), is(c.SetNX(ctx, key, key)))
				assert.Equal(t, ok(key), is(c.GetDel(ctx, key)))
			}
		})
	})
}

func TestKey_OverOneMiBIsRefusedAtOnce(t *testing.T) {
	t.Parallel()
	client := redistest.Start(t, "").Client()
	c, h := newTyped[string](t, client, opts{}), newHash[string](t, client, typedcache.HashAuto, "", opts{})
	longest := strings.Repeat("k", 1<<20)
	require.NoError(t, c.Set(ctx, longest, "x"))
	require.NoError(t, h.Set(ctx, "h", longest, "x"))

	tap, long, keep := redistest.NewTap(client), longest+"k", func(old string, _ bool) (string, error) { return old, nil }
	failures := []error{
		errOf(c.GetMany(ctx, []string{"k", long})), errOf(c.GetManyOrLoad(ctx, []string{long}, echo)), c.SetMany(ctx, texts{long: "x"}),
		errOf(h.Get(ctx, long, "f")), errOf(h.GetAll(ctx, long)), errOf(h.GetMany(ctx, "h", []string{long})), h.DeleteKey(ctx, long),
		h.SetMany(ctx, "h", texts{long: "x"}), h.SetMany(ctx, long, texts{"f": "x"}),
	}
	for _, c := range []cache[string]{c, inHash[string]{h}} {
		failures = append(failures,
			errOf(c.Get(ctx, long)), errOf(c.GetEx(ctx, long, time.Hour)), errOf(c.GetDel(ctx, long)), errOf(c.TTL(ctx, long)),
			c.Set(ctx, long, "x"), errOf(c.SetNX(ctx, long, "x")), errOf(c.Update(ctx, long, keep)), c.Delete(ctx, "k", long),
			c.Expire(ctx, long, time.Hour), c.Persist(ctx, long), errOf(c.GetOrLoad(ctx, long, forbidden[string](t))))
	}
	for i, err := range failures {
		require.ErrorIs(t, err, typedcache.ErrTooLarge, i)
		assert.Less(t, len(err.Error()), 200)
	}
	assert.Empty(t, tap.Take())
}

func TestOverload_ShortDeadlinesDoNotHarmOtherCallers(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		proxy, client := s.Proxy()
		c := newTyped[int](t, client, opts{})
		require.NoError(t, c.Set(ctx, "k", 1))
		proxy.Delay(70 * time.Millisecond)
		for range 3 {
			together(8, func(int) {
				for range 8 {
					hurried, cancel := context.WithTimeout(ctx, 10*time.Millisecond)
					_, _ = c.Get(hurried, "k")
					cancel()
				}
			})
			assert.NoError(t, client.Get(ctx, "p:k").Err())
			assert.Equal(t, ok(1), is(c.Get(ctx, "k")))
		}
	})
}

func TestClient_OwnCacheIsBypassed(t *testing.T) {
	t.Parallel()
	s := redistest.Start(t, redistest.Newest(t))
	client := s.ClientWith(redis.Options{ClientSideCacheConfig: &redis.ClientSideCacheConfig{}})
	for _, client := range []redis.UniversalClient{client, &counting{UniversalClient: client}} {
		c, h := newTyped[int](t, client, opts{}), newHash[int](t, client, typedcache.HashAuto, "", opts{})
		for n := range 200 {
			require.NoError(t, c.Set(ctx, "k", n))
			require.NoError(t, h.Set(ctx, "h", "f", n))
			require.Equal(t, ok(n), is(c.Get(ctx, "k")))
			require.Equal(t, ok(fields{"k": n}), is(c.GetMany(ctx, []string{"k", "none"})))
			require.Equal(t, ok(n), is(h.Get(ctx, "h", "f")))
			require.NoError(t, c.Delete(ctx, "k"))
			require.Same(t, miss, errOf(c.Get(ctx, "k")))
			require.NoError(t, h.DeleteKey(ctx, "h"))
			require.Same(t, miss, errOf(h.Get(ctx, "h", "f")))
		}
	}
	local := newTyped[int](t, client, withLocal(opts{}))
	for n := range 2 {
		s.Do("set", "p:k", n)
		awaitLocal(t, local, "k", n)
	}
}

func TestClient_TunnelThatRefusesDeadlines(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		o := withLocal(opts{})
		if !s.Real() {
			o.OnError = expect(t, errNoTracking)
		}
		c := newTyped[int](t, s.ClientWith(redis.Options{ReadTimeout: -2, Dialer: redistest.DialTunnel}), o)
		together(20, func(int) { assert.Equal(t, ok(1), is(c.GetOrLoad(ctx, "k", returning(1)))) })
		assert.Zero(t, c.Stats().RedisErrors)
		if s.Real() {
			awaitLocal(t, c, "k", 1)
			s.Do("del", "p:k")
			awaitMiss(t, c, "k")
		}
	})
}

func TestClient_ThatHidesItsServersFailsClearAndInspect(t *testing.T) {
	t.Parallel()
	cluster, single := redistest.StartCluster(t), redistest.Start(t, redistest.Newest(t))
	multi := func(config redis.MultiDBClientConfig) redis.UniversalClient {
		client, err := redis.NewMultiDBClient(ctx, &redis.MultiDBOptions{Clients: []redis.MultiDBClientConfig{config}})
		require.NoError(t, err)
		t.Cleanup(func() { _ = client.Close() })
		return client
	}
	auto, err := cluster.Client().AutoPipeline()
	require.NoError(t, err)
	autoSingle, err := single.Client().AutoPipeline()
	require.NoError(t, err)
	single.Do("config", "set", "maxmemory", 1<<30)

	for _, client := range []redis.UniversalClient{autoSingle, multi(redis.MultiDBClientConfig{Options: &redis.Options{Addr: single.Addr}})} {
		c := newTyped[string](t, client, opts{})
		require.NoError(t, c.SetMany(ctx, echoed(names(100)...).value))
		require.NoError(t, c.Clear(ctx))
		assert.Equal(t, echoed(), is(c.GetMany(ctx, names(100))))
		info, err := typedcache.Inspect(ctx, client)
		require.NoError(t, err)
		assert.EqualValues(t, 1<<30, info.MaxMemory)
	}
	hiding := multi(redis.MultiDBClientConfig{ClusterOptions: &redis.ClusterOptions{Addrs: []string{cluster.Nodes[0].Addr}}})
	for _, client := range []redis.UniversalClient{hiding, auto} {
		assert.ErrorContains(t, newTyped[string](t, client, opts{}).Clear(ctx), "hides the 3 masters")
		assert.ErrorContains(t, errOf(typedcache.Inspect(ctx, client)), "hides the 3 masters")
	}
}

func TestOutage_ServerThatRefusesWritesIsUnavailableToThem(t *testing.T) {
	t.Parallel()
	everywhereReal(t, func(t *testing.T, p backend) {
		c := open[int](t, p, opts{OnError: expect(t, typedcache.ErrUnavailable)})
		require.NoError(t, c.Set(ctx, "BUSY x", 1))
		p.Do("config", "set", "min-replicas-to-write", 1)
		defer p.Do("config", "set", "min-replicas-to-write", 0)
		if p.hashed() && p.Name == "redis-6.2" {
			return // There, min-replicas-to-write does not apply to scripts.
		}
		for range 4 {
			require.ErrorIs(t, c.Set(ctx, "k", 1), typedcache.ErrUnavailable)
		}
		assert.Equal(t, ok(2), is(c.GetOrLoad(ctx, "k", returning(2))))
		assert.Equal(t, ok(1), is(c.Get(ctx, "BUSY x")))
	})
}

func TestIfKeyExists_WalksPastExpiredFieldsOnce(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		h, expired := hashIn(t, backend{s, typedcache.HashFallback}, opts{TTL: time.Minute, NotFoundTTL: time.Hour}), fields{}
		for _, name := range names(1200) {
			expired[name] = 1
		}
		// The cached ErrNotFound keeps the key in Redis, but does not count for IfKeyExists.
		require.Error(t, errOf(h.GetOrLoad(ctx, "h", "gone", failing[int](typedcache.ErrNotFound))))
		require.NoError(t, h.SetMany(ctx, "h", expired))
		s.Advance(time.Minute)
		assert.Same(t, miss, h.Set(ctx, "h", "f", 1, typedcache.IfKeyExists()))
		assert.Equal(t, []string{"gone"}, s.Admin.HKeys(ctx, "p:h").Val())

		require.NoError(t, h.Set(ctx, "h", "user", 1, typedcache.WithTTL(time.Hour)))
		require.NoError(t, h.SetMany(ctx, "h", expired))
		s.Advance(time.Minute)
		require.NoError(t, h.Set(ctx, "h", "f", 1, typedcache.IfKeyExists()))
		assert.Equal(t, ok(fields{"user": 1, "f": 1}), is(h.GetAll(ctx, "h")))
	})
}

func TestHashField_FewFieldsOfALargeHashSharePipelines(t *testing.T) {
	t.Parallel()
	s := redistest.Start(t, redistest.Newest(t))
	client, values := s.Client(), map[string]int{}
	for i, field := range names(5000) {
		values[field] = i
	}
	h, tap := newHash[int](t, client, typedcache.HashAuto, "", opts{}), redistest.NewTap(client)
	require.NoError(t, h.SetMany(ctx, "h", values))
	jammed(t, client, inHash[int]{h}, 200, func(ctx context.Context, i int) {
		field := fmt.Sprint("k", i)
		assert.Equal(t, ok(map[string]int{field: i}), is(h.GetMany(ctx, "h", []string{field, "none"})))
	}, func() { tap.Take() })
	assert.Less(t, len(tap.Take()), 150)
}

package e2e_test

import (
	"context"
	"errors"
	"net"
	"regexp"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/codec"
	"github.com/typedcache/typedcache/codec/compress"
	"github.com/typedcache/typedcache/internal/redistest"
)

// errTrackingLost has the words of the report that a tracking connection is down.
var errTrackingLost = errors.New("until the tracking connection is restored")

// withLocal keeps entries for longer than a test waits, so only an invalidation removes them.
func withLocal(o opts) opts {
	o.Local.MaxBytes, o.Local.TTL = max(o.Local.MaxBytes, 1<<20), time.Hour
	return o
}

// awaitLocal returns once the local tier answers for key, with want.
func awaitLocal[T any](t *testing.T, c *typedcache.Typed[T], key string, want T) T {
	t.Helper()
	var got T
	redistest.Eventually(t, key+" is a local hit", func() bool {
		before := c.Stats().LocalHits
		got, _ = c.Get(ctx, key)
		return c.Stats().LocalHits > before && assert.ObjectsAreEqual(want, got)
	})
	return got
}

func awaitMiss[T any](t *testing.T, c *typedcache.Typed[T], key string) {
	t.Helper()
	redistest.Eventually(t, key+" is a miss", func() bool { return errOf(c.Get(ctx, key)) == miss }) //nolint:errorlint // It is never wrapped.
}

func TestLocalTier_SeesAnyClientsWrites(t *testing.T) {
	t.Parallel()
	redistest.EachReal(t, func(t *testing.T, s *redistest.Server) {
		for db, prefix := range map[int]string{0: "p:", 3: ""} {
			var reported reports
			o := withTestDefaults(t, withLocal(opts{OnError: reported.add}))
			o.Prefix = prefix
			client, other := s.ClientWith(redis.Options{DB: db}), s.ClientWith(redis.Options{DB: db})
			c, err := typedcache.New[int](client, o)
			require.NoError(t, err)
			for i, remove := range [][]any{{"del", prefix + "k"}, {"flushall"}, {"flushdb"}, {"pexpire", prefix + "k", 1}} {
				for _, n := range []int{i, i + 10} {
					require.NoError(t, other.Set(ctx, prefix+"k", n, 0).Err())
					awaitLocal(t, c, "k", n)
				}
				require.NoError(t, other.Do(ctx, remove...).Err())
				awaitMiss(t, c, "k")
			}
			require.NoError(t, c.Close())
			require.NoError(t, reported.all())
		}
	})
}

func TestLocalTier_OnEachTopology(t *testing.T) {
	t.Parallel()
	redistest.EachTopology(t, func(t *testing.T, top redistest.Topology) {
		var reported reports
		c, other := newTyped[string](t, top.Client(), withLocal(opts{OnError: reported.add})), top.Client()
		keys := append(names(9), "", strings.Repeat("k", 40), strings.Repeat("k", 41))
		require.NoError(t, c.SetMany(ctx, echoed(keys...).value))
		if top.Wrapped {
			assert.Equal(t, echoed(keys...), is(c.GetMany(ctx, keys)))
			assert.Equal(t, 1, reported.count())
			assert.ErrorContains(t, reported.all(), "not a wrapper")
			return
		}
		for _, key := range keys {
			awaitLocal(t, c, key, key)
			require.NoError(t, other.Set(ctx, "p:"+key, `"changed"`, 0).Err())
			awaitLocal(t, c, key, "changed")
		}
		require.NoError(t, c.Clear(ctx))
		assert.Equal(t, echoed(), is(c.GetMany(ctx, keys)))
		assert.Equal(t, echoed(keys...), is(c.GetManyOrLoad(ctx, keys, echo)))
		redistest.Eventually(t, "a batch is all local hits", func() bool {
			before := c.Stats().LocalHits
			return assert.Equal(t, echoed(keys...), is(c.GetMany(ctx, keys))) && c.Stats().LocalHits == before+12
		})
		assert.NoError(t, reported.all())
	})
}

// lagging returns a cache whose tracking connection, and nothing else, goes through a proxy.
func lagging(t *testing.T, s *redistest.Server, o opts) (*typedcache.Typed[int], *redistest.Proxy, *redis.Client) {
	t.Helper()
	proxy, _ := s.Proxy()
	var viaProxy atomic.Bool
	dial, dialled := redis.NewDialer(&redis.Options{}), make(chan struct{})
	client := s.ClientWith(redis.Options{Dialer: func(ctx context.Context, network, addr string) (net.Conn, error) {
		if viaProxy.CompareAndSwap(true, false) {
			defer close(dialled)
			addr = proxy.Addr
		}
		return dial(ctx, network, addr)
	}})
	viaProxy.Store(true)
	c := newTyped[int](t, client, withLocal(o))
	<-dialled
	require.NoError(t, c.Set(ctx, "k", 0))
	// Invalidation messages come in order, so none is on its way after this one.
	for n := range 2 {
		s.Do("set", "p:marker", n)
		awaitLocal(t, c, "marker", n)
	}
	awaitLocal(t, c, "k", 0)
	return c, proxy, client
}

func TestLocalTier_ReadsItsOwnWritesWithoutTracking(t *testing.T) {
	t.Parallel()
	redistest.EachReal(t, func(t *testing.T, s *redistest.Server) {
		c, proxy, _ := lagging(t, s, opts{})
		proxy.Silence(true)
		var stop atomic.Bool
		together(4, func(i int) {
			for i > 0 && !stop.Load() {
				_, _ = c.Get(ctx, "k")
				runtime.Gosched()
			}
			for n := 1; i == 0 && n < 50; n++ {
				assert.NoError(t, c.Set(ctx, "k", n))
				assert.Equal(t, ok(n), is(c.Get(ctx, "k")))
				assert.Equal(t, ok(-n), is(c.Update(ctx, "k", add(-2*n))))
				assert.Equal(t, ok(-n), is(c.Get(ctx, "k")))
				assert.NoError(t, []func() error{
					func() error { return c.Delete(ctx, "k") }, func() error { return errOf(c.GetDel(ctx, "k")) }, func() error { return c.Clear(ctx) },
				}[n%3]())
				assert.Same(t, miss, errOf(c.Get(ctx, "k")))
			}
			stop.Store(true)
		})
	})
}

func TestLocalTier_DropsAFillThatRacesAnInvalidation(t *testing.T) {
	t.Parallel()
	redistest.EachReal(t, func(t *testing.T, s *redistest.Server) {
		c, _, client := lagging(t, s, opts{})
		type slow struct{}
		read, resume := make(chan struct{}), make(chan struct{})
		redistest.AddHook(client, func(ctx context.Context, _ []redis.Cmder, send func() error) error {
			err := send()
			if ctx.Value(slow{}) != nil {
				read <- struct{}{}
				<-resume
			}
			return err
		})
		s.Do("set", "p:raced", 1)
		done := async(func() (int, error) { return c.Get(context.WithValue(ctx, slow{}, true), "raced") })
		<-read
		s.Do("set", "p:raced", 2)
		s.Do("set", "p:marker", 2)
		awaitLocal(t, c, "marker", 2)
		close(resume)
		assert.Equal(t, ok(1), <-done)
		assert.Equal(t, ok(2), is(c.Get(ctx, "raced")))
	})
}

func TestLocalTier_ServesNothingOldAfterTrackingBreaks(t *testing.T) {
	t.Parallel()
	redistest.EachReal(t, func(t *testing.T, s *redistest.Server) {
		for _, cut := range []bool{true, false} {
			var reported reports
			c, proxy, _ := lagging(t, s, opts{OnError: reported.add})
			proxy.Silence(true)
			s.Do("set", "p:k", 1)
			if cut {
				proxy.Cut()
			}
			// A ping goes out within a second, and has another for its answer.
			redistest.Within(t, 2*time.Second, func() {
				redistest.Eventually(t, "the loss is reported", func() bool { return reported.count() > 0 })
			})
			assert.Equal(t, ok(1), is(c.Get(ctx, "k")))
			awaitLocal(t, c, "k", 1)
			assert.Equal(t, 1, reported.count())
		}
	})
}

func TestLocalTier_EntryEndsWithItsTTL(t *testing.T) {
	t.Parallel()
	redistest.EachReal(t, func(t *testing.T, s *redistest.Server) {
		c, proxy, _ := lagging(t, s, opts{})
		proxy.Silence(true)
		require.NoError(t, c.Set(ctx, "k", 1, typedcache.WithTTL(300*time.Millisecond)))
		redistest.Eventually(t, "it has expired in Redis", func() bool {
			_, _ = c.Get(ctx, "k")
			return s.Admin.Exists(ctx, "p:k").Val() == 0
		})
		assert.Same(t, miss, errOf(c.Get(ctx, "k")))
	})
}

func TestLocalTier_IsOffWithoutTracking(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		var login redis.Options
		if s.Real() {
			s.Do("acl", "setuser", "app", "on", ">pw", "~*", "+@all", "-client")
			login = app
		}
		var reported reports
		c := newTyped[int](t, s.ClientWith(login), withLocal(opts{OnError: reported.add}))
		redistest.Eventually(t, "it says so", func() bool { return reported.count() > 0 })
		for n := range 20 {
			s.Do("set", "p:k", n)
			assert.Equal(t, ok(n), is(c.Get(ctx, "k")))
		}
		assert.Zero(t, c.Stats().LocalHits)
		assert.Equal(t, 1, reported.count())
		assert.ErrorContains(t, reported.all(), "CLIENT TRACKING")
	})
}

func TestLocalTier_SharesValuesOnlyOnRequest(t *testing.T) {
	// The test is serial, because it counts the process's allocations.
	s := redistest.Start(t, redistest.Newest(t))
	s.Do("set", "p:k", `{"n":1}`)
	own := newTyped[fields](t, s.Client(), withLocal(opts{NotFoundTTL: time.Hour}))
	awaitLocal(t, own, "k", fields{"n": 1})["n"] = 2
	assert.Equal(t, ok(fields{"n": 1}), is(own.Get(ctx, "k")))
	require.Error(t, errOf(own.GetOrLoad(ctx, "gone", failing[fields](typedcache.ErrNotFound))))
	awaitLocal(t, own, "gone", nil)
	assert.Same(t, typedcache.ErrNotFound, errOf(own.GetOrLoad(ctx, "gone", forbidden[fields](t))))

	shared := newTyped[*fields](t, s.Client(), withLocal(opts{Local: typedcache.LocalOptions{Shared: true}}))
	first, load := awaitLocal(t, shared, "k", &fields{"n": 1}), forbidden[*fields](t)
	var again *fields
	assert.Zero(t, testing.AllocsPerRun(1000, func() { again, _ = shared.GetOrLoad(ctx, "k", load) }))
	assert.Same(t, first, again)
}

func TestLocalTier_StaysNearMaxBytes(t *testing.T) {
	// The test is serial, because it measures the process's heap.
	const maxBytes = 4 << 20
	s := redistest.Start(t, redistest.Newest(t))
	keys, value := names(4*maxBytes/4096), strings.Repeat("x", 4096)
	for _, key := range keys {
		s.Do("set", "p:"+key, value)
	}
	c := newTyped[[]byte](t, s.Client(), withLocal(opts{Codec: codec.Raw{}, Local: typedcache.LocalOptions{MaxBytes: maxBytes}}))
	awaitLocal(t, c, keys[0], []byte(value))
	for _, key := range keys {
		require.NoError(t, errOf(c.Get(ctx, key)))
	}
	// What Close frees is the tier's, whatever earlier tests have left to be collected.
	full := heapSize()
	require.NoError(t, c.Close())
	assert.InDelta(t, maxBytes, full-heapSize(), maxBytes/2)
}

// A compressed value takes far more memory than its bytes in Redis.
func TestLocalTier_WeighsDecodedValues(t *testing.T) {
	// The test is serial, because it measures the process's heap.
	const maxBytes = 1 << 20
	s, text := redistest.Start(t, redistest.Newest(t)), strings.Repeat("x", 100<<10)
	for _, shared := range []bool{false, true} {
		o := withLocal(opts{Codec: compress.Zstd(codec.JSON{}, 0), Local: typedcache.LocalOptions{MaxBytes: maxBytes, Shared: shared}})
		for name, size := range map[string]int64{
			"string":    localBytes(t, s, o, text),
			"slice":     localBytes(t, s, o, []string{text}),
			"interface": localBytes(t, s, o, map[string]any{"text": text}),
		} {
			assert.Less(t, size, int64(2*maxBytes), "%s, Shared %v", name, shared)
		}
	}
}

func localBytes[T any](t *testing.T, s *redistest.Server, o opts, value T) int64 {
	c := newTyped[T](t, s.Client(), o)
	require.NoError(t, c.Set(ctx, "first", value))
	awaitLocal(t, c, "first", value)
	for _, key := range names(40) {
		require.NoError(t, s.Admin.Copy(ctx, "p:first", "p:"+key, 0, true).Err())
	}
	s.Do("del", "p:first")
	awaitMiss(t, c, "first") // The messages about the copies have arrived by then.
	require.NoError(t, errOf(c.GetMany(ctx, names(40))))
	full := heapSize()
	require.NoError(t, c.Close())
	return full - heapSize()
}

func TestLocalTier_InvalidationThatPausesIsNotLost(t *testing.T) {
	t.Parallel()
	redistest.EachReal(t, func(t *testing.T, s *redistest.Server) {
		c, proxy, _ := lagging(t, s, opts{})
		proxy.PauseBefore("$3\r\np:k", 1300*time.Millisecond)
		s.Do("del", "p:k")
		awaitMiss(t, c, "k")
	})
}

func TestLocalTier_ManyTiersSeeLargeWrites(t *testing.T) {
	t.Parallel()
	s, keys := redistest.Start(t, redistest.Newest(t)), names(5000)
	write := func(n int) {
		args := []any{"mset"}
		for _, key := range keys {
			args = append(args, "p:"+key, n)
		}
		s.Do(args...)
	}
	var caches []*typedcache.Typed[int]
	for range 30 {
		caches = append(caches, newTyped[int](t, s.Client(), withLocal(opts{})))
	}
	for n := range 4 {
		write(n)
		together(len(caches), func(i int) {
			for j := i; j < len(keys); j += 500 {
				awaitLocal(t, caches[i], keys[j], n)
			}
		})
	}
}

func TestLocalTier_ReadingFromReplicasIsNoFailover(t *testing.T) {
	t.Parallel()
	set := redistest.StartSentinel(t)
	set.Master.Do("set", "p:k", 1)
	// The second address stands for another replica, which a dial may pick just as well.
	other, _ := set.Replica.Proxy()
	var dials atomic.Int64
	client := set.ClientWith(redis.FailoverOptions{ReplicaOnly: true, Dialer: func(ctx context.Context, network, addr string) (net.Conn, error) {
		if addr == set.Replica.Addr && dials.Add(1) > 1 {
			addr = other.Addr
		}
		return new(net.Dialer).DialContext(ctx, network, addr)
	}})
	var reported reports
	c := newTyped[int](t, client, withLocal(opts{OnError: reported.add}))
	awaitLocal(t, c, "k", 1)
	oldConn := regexp.MustCompile(`age=([3-9]|\d\d+) idle=\d+ flags=Pt`)
	redistest.Eventually(t, "the tracking connection has outlived two heartbeats", func() bool {
		return reported.count() > 0 || oldConn.MatchString(set.Replica.Admin.ClientList(ctx).Val())
	})
	assert.NoError(t, reported.all())
}

package e2e_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/internal/redistest"
)

func openMany[T any](t testing.TB, p backend, n int, o opts) []cache[T] {
	caches := make([]cache[T], n)
	for i := range caches {
		caches[i] = open[T](t, p, o)
	}
	return caches
}

func TestGetOrLoad_LoadsOnceForAllProcesses(t *testing.T) {
	t.Parallel()
	everywhere(t, func(t *testing.T, p backend) {
		caches, g := openMany[int](t, p, 8, opts{}), newGate[int]()
		done := async(func() (int, error) {
			together(8*64, func(i int) { assert.Equal(t, ok(7), is(caches[i%8].GetOrLoad(ctx, "k", g.load))) })
			return 0, nil
		})
		for _, c := range caches {
			awaitMisses(t, c, 64)
		}
		for range 8 * 64 {
			g.results <- ok(7)
		}
		<-done
		assert.EqualValues(t, 1, g.calls.Load())
	})
}

func TestGetOrLoad_TakesOverTheLeaseOfADeadProcess(t *testing.T) {
	t.Parallel()
	everywhere(t, func(t *testing.T, p backend) {
		proxy, client := p.Proxy()
		finish := startLoad(t, openOn[int](t, p, client, opts{OnError: expect(t, typedcache.ErrUnavailable)}), "k")
		proxy.HangUp()
		c := open[int](t, p, opts{})
		waiter := join(ctx, t, c, "k", returning(2))
		assert.Zero(t, c.Stats().Loads)
		p.Advance(3 * time.Second)
		assert.Equal(t, ok(2), <-waiter)
		assert.Equal(t, ok(1), finish(1, nil))
		assert.Equal(t, ok(2), is(c.Get(ctx, "k")))
	})
}

func TestDelete_WinsOverARunningLoad(t *testing.T) {
	t.Parallel()
	everywhere(t, func(t *testing.T, p backend) {
		c, other := open[string](t, p, opts{}), open[string](t, p, opts{})
		for key, invalidate := range map[string]func(key string){
			"own Delete":   func(key string) { require.NoError(t, c.Delete(ctx, key)) },
			"other Delete": func(key string) { require.NoError(t, other.Delete(ctx, key)) },
			"own Set":      func(key string) { require.NoError(t, c.Set(ctx, key, "v2")) },
			"other Set":    func(key string) { require.NoError(t, other.Set(ctx, key, "v2")) },
			"plain DEL":    p.remove,
			"plain SET":    func(key string) { p.plant(key, `"v2"`) },
		} {
			finish := startLoad(t, c, key)
			invalidate(key)
			assert.Equal(t, ok("v2"), is(c.GetOrLoad(ctx, key, returning("v2"))), "a later caller does not wait")
			assert.Equal(t, ok("v1"), finish("v1", nil))
			assert.Equal(t, ok("v2"), is(c.Get(ctx, key)), key)
		}

		finishFirst := startLoad(t, c, "k")
		p.remove("k")
		finishSecond := startLoad(t, c, "k")
		finishFirst("v1", nil)
		assert.Same(t, miss, errOf(c.Get(ctx, "k")), "v1 was stored under the second lease")
		finishSecond("v2", nil)
		assert.Equal(t, ok("v2"), is(c.Get(ctx, "k")))
	})
}

func TestGetOrLoad_NoStaleReadUnderRandomInvalidation(t *testing.T) {
	t.Parallel()
	everywhere(t, func(t *testing.T, p backend) {
		caches := openMany[int64](t, p, 3, opts{})
		var source, invalidated [2]atomic.Int64
		var writers atomic.Int64
		writers.Store(2)
		together(10, func(i int) {
			random, k := rand.New(rand.NewPCG(5, uint64(i))), i%2
			key := fmt.Sprint(k)
			read := func() {
				atLeast := invalidated[k].Load()
				got, err := caches[random.IntN(3)].GetOrLoad(ctx, key, func(ctx context.Context) (int64, error) {
					version := source[k].Load()
					return version, p.Admin.Ping(ctx).Err() // The source takes a round trip too.
				})
				assert.NoError(t, err)
				assert.GreaterOrEqual(t, got, atLeast)
			}
			for i >= 2 && writers.Load() > 0 {
				read()
			}
			for n := 0; i < 2 && n < 30; n++ {
				switch version, c := source[k].Add(1), caches[random.IntN(3)]; random.IntN(4) {
				case 0:
					assert.NoError(t, c.Set(ctx, key, version))
				case 1:
					p.remove(key)
				default:
					assert.NoError(t, c.Delete(ctx, key))
				}
				if invalidated[k].Add(1); random.IntN(2) == 0 {
					read()
				}
			}
			if i < 2 {
				writers.Add(-1)
			}
		})
	})
}

func TestGetOrLoad_CallersLeaveWithoutHarmingOthers(t *testing.T) {
	t.Parallel()
	type name struct{}
	everywhere(t, func(t *testing.T, p backend) {
		c, g := open[map[string]int](t, p, opts{OnError: expect(t, context.DeadlineExceeded)}), newGate[map[string]int]()
		first, cancel := context.WithCancel(context.WithValue(ctx, name{}, "first"))
		firstDone := join(first, t, c, "k", g.load)
		loaderCtx := <-g.entered
		second, third := join(ctx, t, c, "k", g.load), join(ctx, t, c, "k", g.load)

		cancel()
		assert.Equal(t, context.Canceled, (<-firstDone).err)
		require.NoError(t, loaderCtx.Err())
		assert.Equal(t, "first", loaderCtx.Value(name{}))
		for _, waiter := range []cache[map[string]int]{c, open[map[string]int](t, p, opts{OnError: expect(t, context.DeadlineExceeded)})} {
			hasty, stop := context.WithTimeout(ctx, 30*time.Millisecond)
			// On a slow machine its read may time out, after which it loads alone.
			redistest.Within(t, 30*time.Millisecond, func() {
				require.ErrorIs(t, errOf(waiter.GetOrLoad(hasty, "k", newGate[map[string]int]().load)), context.DeadlineExceeded)
			})
			stop()
		}

		loaded := map[string]int{"n": 1}
		g.results <- ok(loaded)
		a, b := <-second, <-third
		require.NoError(t, a.err)
		a.value["n"], loaded["n"] = 2, 3
		assert.Equal(t, ok(map[string]int{"n": 1}), b)
		assert.EqualValues(t, 1, g.calls.Load())
	})
}

func TestGetOrLoad_EveryWayOutOfALoaderFreesTheKey(t *testing.T) {
	t.Parallel()
	everywhere(t, func(t *testing.T, p backend) {
		c := open[int](t, p, opts{})
		for value, exit := range map[any]func(){"boom": func() { panic("boom") }, nil: runtime.Goexit} {
			release := make(chan struct{})
			load := func(context.Context) (int, error) { <-release; exit(); return 0, nil }
			callers := []<-chan answer[int]{join(ctx, t, c, "k", load), join(ctx, t, c, "k", load)}
			close(release)
			for _, caller := range callers {
				var panicked *typedcache.PanicError
				require.ErrorAs(t, (<-caller).err, &panicked)
				assert.Equal(t, value, panicked.Value)
				assert.Regexp(t, "panicked: boom|Goexit", panicked.Error())
				assert.Contains(t, string(panicked.Stack), "load_test.go")
			}
			assert.Empty(t, p.raw("k"))
		}
		assert.Same(t, errSource, errOf(c.GetOrLoad(ctx, "k", failing[int](errSource))))
		assert.Empty(t, p.raw("k"))

		deaf := make(chan struct{})
		defer close(deaf)
		_, err := open[int](t, p, opts{LoadTimeout: time.Millisecond}).GetOrLoad(ctx, "k", func(context.Context) (int, error) { <-deaf; return 1, nil })
		require.ErrorIs(t, err, context.DeadlineExceeded)
		assert.Empty(t, p.raw("k"))

		assert.Equal(t, ok(2), is(c.GetOrLoad(ctx, "k", returning(2))))
		assert.Equal(t, c.Stats().Loads-1, c.Stats().LoadErrors)
	})
}

func TestGetOrLoad_RefusesALoaderThatAsksForItsOwnKey(t *testing.T) {
	t.Parallel()
	everywhere(t, func(t *testing.T, p backend) {
		c, other := open[int](t, p, opts{}), open[int](t, p, opts{})
		via := func(c cache[int], key string, load func(context.Context) (int, error)) func(context.Context) (int, error) {
			return func(ctx context.Context) (int, error) { return c.GetOrLoad(ctx, key, load) }
		}
		for _, load := range []func(context.Context) (int, error){via(c, "a", returning(1)), via(other, "a", returning(1)), via(c, "b", via(c, "a", returning(1)))} {
			require.ErrorContains(t, errOf(c.GetOrLoad(ctx, "a", load)), "the key that it is loading")
		}
		assert.Equal(t, ok(1), is(c.GetOrLoad(ctx, "a", via(c, "b", returning(1)))))
	})
}

func TestGetOrLoad_CachesErrNotFound(t *testing.T) {
	t.Parallel()
	everywhere(t, func(t *testing.T, p backend) {
		gone := fmt.Errorf("no row: %w", typedcache.ErrNotFound)
		forgetful, c := open[int](t, p, opts{}), open[int](t, p, opts{NotFoundTTL: time.Minute})
		assert.Same(t, gone, errOf(forgetful.GetOrLoad(ctx, "k", failing[int](gone))))
		assert.Same(t, miss, errOf(c.Get(ctx, "k")))

		assert.Same(t, gone, errOf(c.GetOrLoad(ctx, "k", failing[int](gone), typedcache.WithTTL(time.Hour))))
		require.ErrorIs(t, errOf(c.GetOrLoad(ctx, "k", forbidden[int](t))), typedcache.ErrNotFound)
		p.Advance(time.Minute)
		assert.Equal(t, ok(1), is(c.GetOrLoad(ctx, "k", returning(1))))
		assert.Zero(t, c.Stats().LoadErrors)
	})
}

func TestOverrideTTL_SetsTheTTL(t *testing.T) {
	t.Parallel()
	everywhere(t, func(t *testing.T, p backend) {
		c := open[int](t, p, opts{})
		for _, ttl := range []time.Duration{5 * time.Hour, typedcache.NoExpiry, 0, -time.Second} {
			assert.Equal(t, ok(1), is(c.GetOrLoad(ctx, ttl.String(), func(ctx context.Context) (int, error) {
				typedcache.OverrideTTL(ctx, ttl)
				return 1, nil
			}, typedcache.WithTTL(time.Minute))))
			if ttl > 0 {
				assertTTL(t, c, ttl.String(), ttl)
			} else {
				assert.Empty(t, p.raw(ttl.String()))
			}
		}
		typedcache.OverrideTTL(ctx, time.Second)
		assert.Equal(t, ok(1), is(c.GetOrLoad(ctx, "k", returning(1), typedcache.WithTTL(3*time.Hour))))
		assertTTL(t, c, "k", 3*time.Hour)
	})
}

func TestClose_ReleasesEverything(t *testing.T) {
	// The test is serial, because it looks at all goroutines of the process.
	for _, binary := range append(redistest.Binaries(), "") {
		s := redistest.Start(t, binary)
		p, client := backend{Server: s}, s.Client()
		finishOther := startLoad(t, open[int](t, p, opts{}), "theirs")
		require.NoError(t, client.Ping(ctx).Err())
		// miniredis serves each connection on a goroutine of this process.
		ignore := []goleak.Option{goleak.IgnoreCurrent(), goleak.IgnoreAnyFunction("github.com/alicebob/miniredis/v2/server.(*Server).servePeer"),
			goleak.IgnoreAnyFunction("github.com/alicebob/miniredis/v2/server.(*Server).servePeer.func2")}

		o := opts{Local: typedcache.LocalOptions{MaxBytes: 1 << 20}, OnError: expect(t, errNoTracking)}
		c, g := newTyped[int](t, client, o), newGate[int]()
		loader, poller := join(ctx, t, c, "ours", g.load), join(ctx, t, c, "theirs", g.load)
		<-g.entered
		require.NoError(t, c.Close())
		assert.Empty(t, p.raw("ours"))
		for _, err := range []error{(<-loader).err, (<-poller).err, errOf(c.Get(ctx, "k")), c.Set(ctx, "k", 1), c.Delete(ctx, "k"), c.Clear(ctx)} {
			require.ErrorIs(t, err, typedcache.ErrClosed)
		}
		goleak.VerifyNone(t, ignore...)
		require.NoError(t, client.Ping(ctx).Err())
		finishOther(1, nil)
	}
}

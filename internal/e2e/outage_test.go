package e2e_test

import (
	"bytes"
	"context"
	"log/slog"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/internal/redistest"
)

// outageTimeout is the Timeout of the tests that wait for it.
const outageTimeout = 250 * time.Millisecond

// answersThroughOutage makes 1,000 calls, of which only the first few may try Redis. Each must
// end by the timeout of c, since go-redis alone would wait for redistest.Patience.
func answersThroughOutage(t *testing.T, c cache[int], tap *redistest.Tap, timeout time.Duration) {
	t.Helper()
	tap.Take()
	for i := range 1000 {
		redistest.Within(t, timeout, func() { require.Equal(t, ok(i), is(c.GetOrLoad(ctx, "k", returning(i)))) })
	}
	tries := 0
	for _, trip := range tap.Take() {
		if trip[0] != "exists" { // That is the probe.
			tries++
		}
	}
	assert.LessOrEqual(t, tries, 6, "three calls, each of which tries again if this process stalls")
	require.ErrorIs(t, errOf(c.Get(ctx, "k")), typedcache.ErrUnavailable)
	redistest.Within(t, timeout, func() { require.ErrorIs(t, c.Set(ctx, "other", 1), typedcache.ErrUnavailable) })
	redistest.Within(t, timeout, func() { require.ErrorIs(t, c.Delete(ctx, "other"), typedcache.ErrUnavailable) })
}

func awaitHits(t *testing.T, c cache[int], key string) {
	t.Helper()
	hits := c.Stats().Hits
	redistest.Eventually(t, "hits resume", func() bool { return errOf(c.GetOrLoad(ctx, key, returning(-1))) == nil && c.Stats().Hits > hits })
}

func TestOutage_FrozenServer(t *testing.T) {
	t.Parallel()
	everywhereReal(t, func(t *testing.T, p backend) {
		client := p.Client()
		c, tap := openOn[int](t, p, client, opts{Timeout: outageTimeout, OnError: expect(t, typedcache.ErrUnavailable)}), redistest.NewTap(client)
		require.NoError(t, open[int](t, p, opts{}).Set(ctx, "k", -1))
		thaw := p.Freeze()
		answersThroughOutage(t, c, tap, outageTimeout)
		thaw()
		awaitHits(t, c, "k")
		assert.Equal(t, ok(-1), is(open[int](t, p, opts{}).Get(ctx, "k")), "loads without a lease store nothing")
	})
}

func TestOutage_RefusingServer(t *testing.T) {
	t.Parallel()
	binary := redistest.Newest(t)
	s := redistest.Start(t, binary)
	client := s.Client()
	c, tap := newTyped[int](t, client, opts{Timeout: time.Second, OnError: expect(t, typedcache.ErrUnavailable)}), redistest.NewTap(client)
	s.Stop()
	answersThroughOutage(t, c, tap, time.Second)
	s.Restart(binary)
	awaitHits(t, c, "k")
}

func TestOutage_ReplicaAndRefusedLogin(t *testing.T) {
	t.Parallel()
	everywhereReal(t, func(t *testing.T, p backend) {
		c := open[int](t, p, opts{OnError: expect(t, typedcache.ErrUnavailable)})
		require.NoError(t, c.Set(ctx, "k", 1))
		master, _ := p.Proxy()
		master.HangUp()
		host, port, _ := strings.Cut(master.Addr, ":")
		p.Do("replicaof", host, port)
		defer p.Do("replicaof", "no", "one")
		assert.Equal(t, ok(1), is(c.Get(ctx, "k")))
		assert.Equal(t, ok(2), is(c.GetOrLoad(ctx, "new", returning(2))))
		require.ErrorIs(t, c.Set(ctx, "k", 2), typedcache.ErrUnavailable)
		require.ErrorIs(t, c.Delete(ctx, "k"), typedcache.ErrUnavailable)

		stranger := openOn[int](t, p, p.ClientWith(app), opts{OnError: expect(t, errWrongPass)})
		assert.Equal(t, ok(3), is(stranger.GetOrLoad(ctx, "k", returning(3))))
		assert.ErrorContains(t, errOf(stranger.Get(ctx, "k")), "WRONGPASS")
	})
}

func TestOutage_DeadlinesAreKeptOnASilentServer(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		proxy, client := s.Proxy()
		c, tap := newTyped[int](t, client, opts{OnError: expect(t, typedcache.ErrUnavailable)}), redistest.NewTap(client)
		require.NoError(t, c.Set(ctx, "k", 0))
		proxy.Silence(true)
		within := func(d time.Duration, call func(context.Context) error) (err error) {
			limited, cancel := context.WithTimeout(ctx, d)
			defer cancel()
			redistest.Within(t, d, func() { err = call(limited) })
			return err
		}
		for i := range 10 {
			require.NoError(t, within(time.Second, func(ctx context.Context) error { return errOf(c.GetOrLoad(ctx, "k", returning(i))) }))
		}
		assert.LessOrEqual(t, len(tap.Take()), 5, "deadlines shorter than Timeout open the breaker too")
		err := within(20*time.Millisecond, func(ctx context.Context) error { return c.Set(ctx, "k", 1) })
		require.ErrorIs(t, err, typedcache.ErrUnavailable)
		proxy.Silence(false)
		awaitHits(t, c, "k")
	})
}

func TestBreaker_IsNotOpenedByCancelledCalls(t *testing.T) {
	t.Parallel()
	client := redistest.Start(t, "").Client()
	type canceller struct{}
	redistest.AddHook(client, func(ctx context.Context, _ []redis.Cmder, send func() error) error {
		if cancel, ok := ctx.Value(canceller{}).(context.CancelFunc); ok {
			cancel()
			return ctx.Err()
		}
		return send()
	})
	c := newTyped[int](t, client, opts{})
	for range 10 {
		cancelled, cancel := context.WithCancel(ctx)
		assert.Equal(t, context.Canceled, errOf(c.Get(context.WithValue(cancelled, canceller{}, cancel), "k")))
	}
	assert.Same(t, miss, errOf(c.Get(ctx, "k")))
	assert.Zero(t, c.Stats().RedisErrors)
}

func TestOutage_OneLoadInEachProcess(t *testing.T) {
	t.Parallel()
	everywhere(t, func(t *testing.T, p backend) {
		proxy, client := p.Proxy()
		proxy.HangUp()
		c := openOn[int](t, p, client, opts{Timeout: 20 * time.Millisecond, OnError: expect(t, typedcache.ErrUnavailable)})
		// Until Redis is known to be unavailable, only callers that began before a load may join it.
		redistest.Eventually(t, "the breaker is open", func() bool { return strings.Contains(errOf(c.Get(ctx, "k")).Error(), "skipped") })
		time.Sleep(20 * time.Millisecond) // After this, the probe has been silent for Timeout.
		for _, write := range []func() error{func() error { return c.Delete(ctx, "k") }, func() error { return c.Set(ctx, "k", 2) }} {
			finish := startLoad(t, c, "k")
			waiter, cancel := context.WithTimeout(ctx, 100*time.Millisecond)
			require.ErrorIs(t, errOf(c.GetOrLoad(waiter, "k", forbidden[int](t))), context.DeadlineExceeded)
			cancel()

			require.ErrorIs(t, write(), typedcache.ErrUnavailable)
			assert.Equal(t, ok(2), is(c.GetOrLoad(ctx, "k", returning(2))), "even a failed write keeps later callers out of the old load")
			assert.Equal(t, ok(1), finish(1, nil))
		}
	})
}

func TestOutage_StaysBoundedAndQuiet(t *testing.T) {
	// The test is serial, because it replaces slog's default, and measures the process's heap and goroutines.
	var log bytes.Buffer
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(slog.New(slog.NewTextHandler(&log, nil)))

	proxy, client := redistest.Start(t, "").Proxy()
	proxy.Silence(true)
	c, err := typedcache.New[int](client, opts{TTL: time.Hour, Timeout: 20 * time.Millisecond})
	require.NoError(t, err)
	round := func() (goroutines int, heap int64) {
		together(50, func(i int) {
			for _, key := range names(200) {
				assert.Equal(t, ok(i), is(c.GetOrLoad(ctx, strings.Repeat(key, i+1)+string(rune(i)), returning(i))))
			}
			assert.Error(t, c.Set(ctx, "k", 1))
		})
		return runtime.NumGoroutine(), heapSize()
	}
	goroutines, heap := round()
	for range 3 {
		nowGoroutines, nowHeap := round()
		assert.Less(t, nowGoroutines, goroutines+250)
		assert.Less(t, nowHeap, heap+8<<20)
	}
	require.ErrorIs(t, c.Close(), typedcache.ErrUnavailable)
	assert.LessOrEqual(t, strings.Count(log.String(), "\n"), 3, log.String())
	assert.Contains(t, log.String(), "unavailable")
}

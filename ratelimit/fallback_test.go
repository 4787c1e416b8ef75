package ratelimit_test

import (
	"context"
	"io"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache/cachetest"
	"github.com/typedcache/typedcache/internal/redistest"
	"github.com/typedcache/typedcache/ratelimit"
)

// grants counts the calls that pass before the first denial. All must be Degraded.
func grants(t *testing.T, l *ratelimit.Limiter, key string) int {
	t.Helper()
	for n := range 1000 {
		r := allowN(t, l, key, 1)
		require.True(t, r.Degraded)
		if !r.Allowed {
			return n
		}
	}
	return 1000
}

func TestFallback_DecidesUntilRedisReturns(t *testing.T) {
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		proxy, client := s.Proxy()
		var limiters []*ratelimit.Limiter
		for _, algorithm := range algorithms {
			limits := []ratelimit.Limit{{Rate: 20, Period: 30 * day}}
			l, err := ratelimit.New(client, ratelimit.Options{Prefix: "rl:", Algorithm: algorithm, Limits: limits, Timeout: 100 * time.Millisecond, FallbackShare: 0.25})
			require.NoError(t, err)
			limiters = append(limiters, l)
		}
		thaw := func() { proxy.Silence(false) }
		if s.Real() {
			thaw = s.Freeze()
		} else {
			proxy.Silence(true)
		}
		var wg sync.WaitGroup
		for _, l := range limiters {
			wg.Go(func() {
				assert.Equal(t, 5, grants(t, l, "k"))
				assert.Equal(t, ratelimit.Stats{Allowed: 5, Denied: 1, Degraded: 6}, l.Stats())
			})
		}
		// Three calls of each wait for Timeout, and then its breaker is open.
		redistest.Within(t, 3*100*time.Millisecond, wg.Wait)

		// This process would make it wait for six days.
		waited := make(chan error)
		go func() { waited <- limiters[0].Wait(ctx, "k") }()
		thaw()
		for _, l := range limiters {
			redistest.Eventually(t, "Redis decides", func() bool { return !peek(t, l, "k").Degraded })
		}
		assert.NoError(t, <-waited)
	})
}

func TestFallback_DecidesWhileRedisRefuses(t *testing.T) {
	redistest.EachReal(t, func(t *testing.T, s *redistest.Server) {
		// The test uses a proxy, so that no other test's server can take the port.
		proxy, client := s.Proxy()
		check := func(refusal string) {
			t.Run(refusal, func(t *testing.T) {
				for _, algorithm := range algorithms {
					l := withFallback(t, client, algorithm, 0.5, ratelimit.Limit{Rate: 10, Period: day})
					assert.EqualValues(t, 5, checkedPasswords(t, l))
					assert.Equal(t, ratelimit.Stats{Allowed: 11, Denied: 25, Degraded: 36}, l.Stats())
				}
			})
		}

		s.Do("config", "set", "maxmemory", 1)
		check("full")
		s.Do("config", "set", "maxmemory", 0)

		if s.Name != "redis-6.2" { // That version lets scripts write without replicas.
			s.Do("config", "set", "min-replicas-to-write", 1)
			check("no replicas")
			s.Do("config", "set", "min-replicas-to-write", 0)
		}

		s.Do("acl", "setuser", "default", "-time")
		check("a command of the script is forbidden")
		s.Do("acl", "setuser", "default", "-@scripting")
		check("scripts are forbidden")

		s.Stop()
		proxy.HangUp()
		check("stopped")
	})
}

func TestFallback_DecidesWhateverTheRefusalSays(t *testing.T) {
	for _, reply := range []string{"ERR max requests limit exceeded", "ERR unknown command 'evalsha'", "DENIED Redis is running in protected mode", "NOAUTH Authentication required."} {
		server := miniredis.RunT(t)
		client := redis.NewClient(&redis.Options{Addr: server.Addr()})
		require.NoError(t, client.Ping(ctx).Err())
		server.SetError(reply)
		assert.Equal(t, 2, grants(t, withFallback(t, client, ratelimit.TokenBucket, 0.5, ratelimit.PerHour(4)), "k"), reply)
		require.NoError(t, client.Close())
	}
}

func TestFallback_GrantsItsShareAndAtLeastOne(t *testing.T) {
	for _, c := range []struct {
		share float64
		limit ratelimit.Limit
		first int
		retry time.Duration
	}{
		{1, ratelimit.PerHour(4), 4, 15 * time.Minute},
		{0.29, ratelimit.PerHour(100), 29, time.Hour / 29},
		{0.25, ratelimit.PerHour(10), 2, 24 * time.Minute},
		{1e-9, ratelimit.PerHour(10), 1, time.Hour},
		{0.5, ratelimit.Limit{Rate: 10, Period: time.Hour, Burst: 50}, 25, 12 * time.Minute},
	} {
		synctest.Test(t, func(t *testing.T) {
			l := withFallback(t, closedClient(t), ratelimit.TokenBucket, c.share, c.limit)
			assert.Equal(t, ratelimit.Result{Allowed: true, Limit: c.limit, Remaining: c.first, Degraded: true}, peek(t, l, "k"))
			assert.Equal(t, c.first, grants(t, l, "k"), c)
			retry := peek(t, l, "k").RetryAfter
			assert.InDelta(t, c.retry, retry, float64(time.Microsecond), c)
			time.Sleep(retry)
			assert.Equal(t, 1, grants(t, l, "k"), c)
			assert.Equal(t, c.first, grants(t, l, "other"), c)
		})
	}
}

func TestFallback_KeepsWhatIsUsedAcrossPlans(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		free := withFallback(t, closedClient(t), ratelimit.FixedWindow, 0.5, ratelimit.PerHour(4))
		paid := withLimits(t, free, ratelimit.PerHour(20))
		assert.Equal(t, 2, grants(t, free, "k"))
		assert.Equal(t, 3, grants(t, withLimits(t, free, ratelimit.PerMinute(6)), "k"))
		assert.Equal(t, 8, grants(t, paid, "k"))
		assert.Zero(t, grants(t, free, "k"))
		assert.Zero(t, grants(t, paid, "k"), "the smaller plan's denial changed nothing")

		require.ErrorIs(t, free.Reset(ctx, "k"), ratelimit.ErrUnavailable)
		r := allowN(t, paid, "k", 11)
		assert.Equal(t, ratelimit.Result{Limit: ratelimit.PerHour(20), Remaining: 10, RetryAfter: time.Second, Degraded: true}, r, "more than the share")
	})
}

func TestFallback_HidesNoMistake(t *testing.T) {
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		l := withFallback(t, s.Client(), ratelimit.TokenBucket, 1, ratelimit.PerHour(1))
		s.Do("set", "rl:tb:text", "hello")
		s.Do("hset", "rl:tb:hash", "a", "b")
		_, err := l.Allow(ctx, "text")
		require.ErrorContains(t, err, "BADSTATE")
		_, err = l.Allow(ctx, "hash")
		require.ErrorContains(t, err, "WRONGTYPE")
		cancelled, cancel := context.WithCancel(ctx)
		cancel()
		_, err = l.Allow(cancelled, "k")
		require.ErrorIs(t, err, context.Canceled)
		assert.Equal(t, ratelimit.Stats{Errors: 3}, l.Stats())
	})
}

// switchable returns a client that fails at once while down is set.
func switchable(t *testing.T) (client *redis.Client, down *atomic.Bool) {
	client, down = cachetest.New(t).Client(), new(atomic.Bool)
	// The breaker's probe ends when it sees that the client is closed, which the hook would hide.
	t.Cleanup(func() { down.Store(false) })
	client.AddHook(redistest.Hook(func(_ context.Context, cmds []redis.Cmder, send func() error) error {
		if !down.Load() {
			return send()
		}
		for _, cmd := range cmds {
			cmd.SetErr(io.EOF)
		}
		return io.EOF
	}))
	return client, down
}

func TestFallback_IsNotRefilledByRepeatedOutages(t *testing.T) {
	client, down := switchable(t)
	l := withFallback(t, client, ratelimit.TokenBucket, 0.5, ratelimit.Limit{Rate: 4, Period: day})
	for _, want := range []int{2, 0} {
		down.Store(true)
		assert.Equal(t, want, grants(t, l, "k"))
		down.Store(false)
		redistest.Eventually(t, "Redis decides", func() bool { return !peek(t, l, "k").Degraded })
	}
}

func heapBytes() int64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestFallback_FreesItsMemoryAfterAnOutage(t *testing.T) {
	client, down := switchable(t)
	l := withFallback(t, client, ratelimit.TokenBucket, 1, ratelimit.PerSecond(1000), ratelimit.PerMinute(1e5), ratelimit.PerHour(1e7))
	down.Store(true)
	for i := range 8000 {
		allowN(t, l, strconv.Itoa(i), 1)
	}
	during := heapBytes()
	down.Store(false)
	redistest.Eventually(t, "the buckets are freed", func() bool {
		return !peek(t, l, "k").Degraded && heapBytes() < during-2<<20
	})
	runtime.KeepAlive(l)
}

func TestFallback_MemoryIsBounded(t *testing.T) {
	// The bound counts buckets, so twenty for each subject reach the bound with few calls.
	const subjects = 10_500 // They fill more than two generations.
	var limits []ratelimit.Limit
	for days := range 10 {
		limits = append(limits, ratelimit.Limit{Rate: 1, Period: time.Duration(days+1) * day})
	}
	l := withFallback(t, closedClient(t), ratelimit.TokenBucket, 1, limits...)
	before := heapBytes()
	allowN(t, l, "idle", 1)
	allowN(t, l, "insistent", 1)
	for i := range subjects {
		if i%1000 == 0 {
			require.False(t, allowN(t, l, "insistent", 1).Allowed)
		}
		_, _ = l.Allow(ctx, strconv.Itoa(i)) // Stats tells the outcome
	}
	assert.Less(t, heapBytes()-before, int64(20<<20))
	assert.EqualValues(t, subjects+2, l.Stats().Allowed)
	assert.False(t, peek(t, l, strconv.Itoa(subjects-4999)).Allowed, "recent subjects are kept")
	assert.True(t, peek(t, l, "idle").Allowed, "the others start afresh")
}

func TestFallback_KeepsNoLongSubjectInMemory(t *testing.T) {
	l := withFallback(t, closedClient(t), ratelimit.TokenBucket, 1, ratelimit.PerHour(1))
	before := heapBytes()
	for i := range 8 {
		require.True(t, allowN(t, l, strings.Repeat("x", 500_000)+strconv.Itoa(i), 1).Allowed)
	}
	assert.Less(t, heapBytes()-before, int64(2<<20))
	runtime.KeepAlive(l)
}

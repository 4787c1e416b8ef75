package ratelimit_test

import (
	"context"
	"log/slog"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/typedcache/typedcache/internal/redistest"
	"github.com/typedcache/typedcache/ratelimit"
)

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler)) // A fallback logs each outage, but the tests look at Degraded.
	goleak.VerifyTestMain(redistest.Sharing{M: m})
}

const day = 24 * time.Hour

var (
	ctx        = context.Background()
	algorithms = map[string]ratelimit.Algorithm{"tb": ratelimit.TokenBucket, "fw": ratelimit.FixedWindow, "sw": ratelimit.SlidingWindow}
)

func newLimiter(t testing.TB, client redis.UniversalClient, algorithm ratelimit.Algorithm, limits ...ratelimit.Limit) *ratelimit.Limiter {
	t.Helper()
	l, err := ratelimit.New(client, ratelimit.Options{Prefix: "rl:", Algorithm: algorithm, Limits: limits, Timeout: time.Minute})
	require.NoError(t, err)
	return l
}

// eachAlgorithm runs test on every server, whose clock moves only by Advance.
func eachAlgorithm(t *testing.T, test func(t *testing.T, s *redistest.Server, algorithm ratelimit.Algorithm)) {
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		s.HoldClock()
		for name, algorithm := range algorithms {
			s.Do("flushall")
			t.Run(name, func(t *testing.T) { test(t, s, algorithm) })
		}
	})
}

func allowN(t testing.TB, l *ratelimit.Limiter, key string, n int) ratelimit.Result {
	t.Helper()
	r, err := l.AllowN(ctx, key, n)
	require.NoError(t, err)
	return r
}

func peek(t testing.TB, l *ratelimit.Limiter, key string) ratelimit.Result {
	t.Helper()
	r, err := l.Peek(ctx, key)
	require.NoError(t, err)
	return r
}

func refund(t testing.TB, l *ratelimit.Limiter, key string, n int) {
	t.Helper()
	require.NoError(t, l.Refund(ctx, key, n))
}

func withLimits(t testing.TB, l *ratelimit.Limiter, limits ...ratelimit.Limit) *ratelimit.Limiter {
	t.Helper()
	plan, err := l.WithLimits(limits...)
	require.NoError(t, err)
	return plan
}

// withFallback returns a limiter that decides at share while client fails.
func withFallback(t testing.TB, client redis.UniversalClient, algorithm ratelimit.Algorithm, share float64, limits ...ratelimit.Limit) *ratelimit.Limiter {
	t.Helper()
	l, err := ratelimit.New(client, ratelimit.Options{Prefix: "rl:", Algorithm: algorithm, Limits: limits, Timeout: time.Minute, FallbackShare: share})
	require.NoError(t, err)
	return l
}

// closedClient fails every command at once, and needs no network.
func closedClient(t testing.TB) *redis.Client {
	t.Helper()
	client := redis.NewClient(&redis.Options{Addr: "127.0.0.1:0"})
	require.NoError(t, client.Close())
	return client
}

package ratelimit_test

import (
	"context"
	"errors"
	"math"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache/cachetest"
	"github.com/typedcache/typedcache/internal/redistest"
	"github.com/typedcache/typedcache/ratelimit"
)

func TestAllow_PassesExactlyRateCallsAcrossClients(t *testing.T) {
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		for name, algorithm := range algorithms {
			var passed atomic.Int64
			var wg sync.WaitGroup
			for range 4 {
				l := newLimiter(t, s.Client(), algorithm, ratelimit.Limit{Rate: 50, Period: 30 * day})
				for range 32 {
					wg.Go(func() {
						if r, err := l.Allow(ctx, "k"); assert.NoError(t, err) && r.Allowed {
							passed.Add(1)
						}
					})
				}
			}
			wg.Wait()
			assert.EqualValues(t, 50, passed.Load(), name)
			assert.InDelta(t, 30*day, s.Admin.PTTL(ctx, "rl:"+name+":k").Val(), float64(time.Minute), name)
		}
	})
}

func TestAllow_SpendsNothingWhenDenied(t *testing.T) {
	eachAlgorithm(t, func(t *testing.T, s *redistest.Server, algorithm ratelimit.Algorithm) {
		daily, hourly := ratelimit.Limit{Rate: 5, Period: 100 * day}, ratelimit.PerHour(2)
		l := newLimiter(t, s.Client(), algorithm, daily, hourly)
		assert.Equal(t, hourly, allowN(t, l, "k", 2).Limit, "the fewest Remaining")
		for range 10 {
			require.False(t, allowN(t, l, "k", 1).Allowed)
		}
		s.Advance(time.Hour)
		assert.True(t, allowN(t, l, "k", 2).Allowed)
		r := allowN(t, l, "k", 2)
		assert.Equal(t, daily, r.Limit, "the longest RetryAfter")
		assert.Equal(t, 1, r.Remaining)
		assert.EqualValues(t, 1, s.Admin.DBSize(ctx).Val())
	})
}

func TestPeek_WritesNothing(t *testing.T) {
	eachAlgorithm(t, func(t *testing.T, s *redistest.Server, algorithm ratelimit.Algorithm) {
		l := newLimiter(t, s.Client(), algorithm, ratelimit.PerHour(2))
		assert.Equal(t, ratelimit.Result{Allowed: true, Limit: ratelimit.PerHour(2), Remaining: 2}, peek(t, l, "k"))
		assert.Zero(t, s.Admin.DBSize(ctx).Val())
		assert.Equal(t, allowN(t, l, "k", 1), peek(t, l, "k"))
		assert.True(t, allowN(t, l, "k", 1).Allowed)
		assert.Equal(t, allowN(t, l, "k", 1), peek(t, l, "k"))

		require.NoError(t, l.Reset(ctx, "k"))
		assert.Equal(t, 2, peek(t, l, "k").Remaining)
	})
}

func TestAllow_ChargesOnceIfReplyIsLost(t *testing.T) {
	eachAlgorithm(t, func(t *testing.T, s *redistest.Server, algorithm ratelimit.Algorithm) {
		proxy, client := s.Proxy()
		l := newLimiter(t, client, algorithm, ratelimit.PerHour(10))
		proxy.LoseReplies(1, "subject")
		_, err := l.Allow(ctx, "subject")
		require.ErrorIs(t, err, ratelimit.ErrUnavailable)
		assert.Equal(t, 9, peek(t, l, "subject").Remaining)
	})
}

func TestAllow_FailsOnFullServer(t *testing.T) {
	redistest.EachReal(t, func(t *testing.T, s *redistest.Server) {
		s.Do("config", "set", "maxmemory", 1)
		_, err := newLimiter(t, s.Client(), ratelimit.TokenBucket, ratelimit.PerHour(1)).Allow(ctx, "k")
		assert.ErrorContains(t, err, "maxmemory-policy")
	})
}

func TestAllow_TakesAnyKeyOnEachTopology(t *testing.T) {
	redistest.EachTopology(t, func(t *testing.T, top redistest.Topology) {
		for _, algorithm := range algorithms {
			l := newLimiter(t, top.Client(), algorithm, ratelimit.PerHour(2), ratelimit.Limit{Rate: 9, Period: day})
			var wg sync.WaitGroup
			for _, key := range []string{"", "{a}", "{}b", "a}{b", "a:b:c", "日本語", "\xff\x00", "') return 1 --", strings.Repeat("k", 2000)} {
				wg.Go(func() {
					for _, want := range []bool{true, true, false} {
						r, err := l.Allow(ctx, key)
						assert.NoError(t, err)
						assert.Equal(t, want, r.Allowed, key)
					}
					assert.NoError(t, l.Refund(ctx, key, 1))
					assert.Equal(t, 1, peek(t, l, key).Remaining, key)
					assert.NoError(t, l.Reset(ctx, key))
					assert.NoError(t, l.Wait(ctx, key))
				})
			}
			wg.Wait()
		}
	})
}

func TestBadInput_NamesItsCause(t *testing.T) {
	client := cachetest.New(t).Client()
	limits := func(l ...ratelimit.Limit) ratelimit.Options { return ratelimit.Options{Prefix: "p", Limits: l} }
	one := []ratelimit.Limit{ratelimit.PerSecond(1)}
	for cause, opts := range map[string]ratelimit.Options{
		"Prefix is empty":       {Limits: one},
		"Limits is empty":       limits(),
		"Algorithm is 7":        {Prefix: "p", Limits: one, Algorithm: 7},
		"Timeout is negative":   {Prefix: "p", Limits: one, Timeout: -1},
		"only TokenBucket":      {Prefix: "p", Limits: []ratelimit.Limit{{Rate: 1, Period: day, Burst: 2}}, Algorithm: ratelimit.FixedWindow},
		"FallbackShare is -0.1": {Prefix: "p", Limits: one, FallbackShare: -0.1},
		"FallbackShare is 25":   {Prefix: "p", Limits: one, FallbackShare: 25},
		"FallbackShare is NaN":  {Prefix: "p", Limits: one, FallbackShare: math.NaN()},
		"Rate is 0":             limits(ratelimit.PerSecond(0)),
		"Rate is -1":            limits(ratelimit.PerSecond(-1)),
		"Period is 0s":          limits(ratelimit.Limit{Rate: 1}),
		"Period is -1s":         limits(ratelimit.Limit{Rate: 1, Period: -time.Second}),
		"whole microseconds":    limits(ratelimit.Limit{Rate: 1, Period: time.Second + 1500}),
		"Burst is -1":           limits(ratelimit.Limit{Rate: 1, Period: day, Burst: -1}),
		"100 years to refill":   limits(ratelimit.Limit{Rate: 1, Period: day, Burst: 1e6}),
		"Period 1s twice":       limits(ratelimit.PerSecond(1), ratelimit.PerSecond(2)),
	} {
		_, err := ratelimit.New(client, opts)
		assert.ErrorContains(t, err, cause)
	}
	_, err := ratelimit.New(nil, limits(one...))
	require.ErrorContains(t, err, "client is nil")

	l := newLimiter(t, client, ratelimit.TokenBucket, ratelimit.Limit{Rate: 10, Period: day, Burst: 3}, ratelimit.PerHour(5))
	_, err = l.AllowN(ctx, "k", 4)
	require.ErrorIs(t, err, ratelimit.ErrExceedsLimit)
	_, err = l.AllowN(ctx, "k", 0)
	require.ErrorContains(t, err, "n is 0")
	require.ErrorContains(t, l.Refund(ctx, "k", -1), "n is -1")
	_, err = l.WithLimits()
	require.ErrorContains(t, err, "limits is empty")
	_, err = l.WithLimits(ratelimit.PerHour(1), ratelimit.PerSecond(0))
	require.ErrorContains(t, err, "limits[1]: its Rate is 0")
	assert.Equal(t, 3, peek(t, l, "k").Remaining)
}

func TestWithLimits_SendsNothingAndSharesTheCount(t *testing.T) {
	eachAlgorithm(t, func(t *testing.T, s *redistest.Server, algorithm ratelimit.Algorithm) {
		client := s.Client()
		free, tap := newLimiter(t, client, algorithm, ratelimit.PerHour(7)), redistest.NewTap(client)
		limits := []ratelimit.Limit{ratelimit.PerHour(23)}
		paid := withLimits(t, free, limits...)
		limits[0].Rate = 0 // Changing the caller's slice must have no effect.
		assert.Empty(t, tap.Take())

		assert.Equal(t, 6, allowN(t, free, "k", 1).Remaining)
		assert.Equal(t, 21, allowN(t, paid, "k", 1).Remaining)
		assert.Equal(t, 11, allowN(t, paid, "k", 10).Remaining)
		assert.False(t, allowN(t, free, "k", 1).Allowed)
		assert.Equal(t, 11, peek(t, paid, "k").Remaining)
		assert.Equal(t, ratelimit.Stats{Allowed: 3, Denied: 1}, free.Stats())
		assert.Equal(t, free.Stats(), paid.Stats())
	})
}

func TestWithLimits_SharesTheBreaker(t *testing.T) {
	proxy, client := redistest.Start(t, "").Proxy()
	proxy.HangUp()
	l := newLimiter(t, client, ratelimit.TokenBucket, ratelimit.PerHour(1))
	redistest.Eventually(t, "a new plan's first call is skipped", func() bool {
		_, err := withLimits(t, l, ratelimit.PerHour(2)).Allow(ctx, "k")
		return strings.Contains(err.Error(), "skipped")
	})
}

func TestStats_CountsEachCallOnce(t *testing.T) {
	eachAlgorithm(t, func(t *testing.T, s *redistest.Server, algorithm ratelimit.Algorithm) {
		l := newLimiter(t, s.Client(), algorithm, ratelimit.PerHour(3))
		withDeadline, stop := context.WithTimeout(ctx, 10*time.Minute)
		defer stop()
		require.NoError(t, l.Wait(ctx, "k"))
		allowN(t, l, "k", 2)
		_, err := l.Allow(ctx, "k")
		require.NoError(t, err)
		require.Error(t, l.Wait(withDeadline, "k"))
		_, err = l.AllowN(ctx, "k", 4)
		require.Error(t, err)
		stop()
		_, err = l.Allow(withDeadline, "k")
		require.Error(t, err)

		peek(t, l, "k")
		refund(t, l, "k", 1)
		require.NoError(t, l.Reset(ctx, "k"))
		assert.Equal(t, ratelimit.Stats{Allowed: 2, Denied: 2, Errors: 2}, l.Stats())
	})
}

func BenchmarkWithLimits(b *testing.B) {
	l := newLimiter(b, closedClient(b), ratelimit.TokenBucket, ratelimit.PerHour(1))
	plan := []ratelimit.Limit{ratelimit.PerSecond(100), ratelimit.PerMinute(1000), ratelimit.PerHour(10_000)}
	b.ReportAllocs()
	for b.Loop() {
		if _, err := l.WithLimits(plan...); err != nil {
			b.Fatal(err)
		}
	}
}

func TestDuration_WithoutUnitIsRefused(t *testing.T) {
	client, bare := closedClient(t), ratelimit.Limit{Rate: 100, Period: 60000}
	l := newLimiter(t, client, ratelimit.TokenBucket, ratelimit.Limit{Rate: 1, Period: time.Millisecond})

	_, err := ratelimit.New(client, ratelimit.Options{Prefix: "p", Limits: []ratelimit.Limit{bare}})
	assert.Regexp(t, `^ratelimit: New: option Limits\[0\]: its Period .* 60000 \* time.Second`, err)
	_, err = ratelimit.New(client, ratelimit.Options{Prefix: "p", Limits: []ratelimit.Limit{ratelimit.PerHour(1)}, Timeout: 5})
	assert.Regexp(t, `^ratelimit: New: option Timeout .* 5 \* time.Second`, err)
	_, err = l.WithLimits(ratelimit.PerHour(1), ratelimit.Limit{Rate: 1, Period: 60})
	assert.Regexp(t, `^ratelimit: WithLimits .*limits\[1\]: its Period .* 60 \* time.Second`, err)

	opts := mwOpts{Limits: limitedTo(bare), OnError: func(_ *http.Request, reported error) { err = reported }}
	assert.Equal(t, http.StatusInternalServerError, serve(ctx, t, l, opts).Code)
	assert.Regexp(t, `^ratelimit: Middleware .*option Limits\[0\]: its Period .* 60000 \* time.Second`, err)
}

func TestBreaker_StopsEveryCallToHangingServer(t *testing.T) {
	proxy, client := redistest.Start(t, "").Proxy()
	l, err := ratelimit.New(client, ratelimit.Options{Prefix: "rl:", Limits: []ratelimit.Limit{ratelimit.PerHour(1)}, Timeout: 100 * time.Millisecond})
	require.NoError(t, err)
	proxy.Silence(true)
	skipped := func(err error) bool {
		return errors.Is(err, ratelimit.ErrUnavailable) && strings.Contains(err.Error(), "skipped")
	}
	redistest.Eventually(t, "the breaker is open", func() bool {
		_, err := l.Allow(ctx, "k")
		return skipped(err)
	})
	_, err = l.Peek(ctx, "k")
	for _, err := range []error{err, l.Wait(ctx, "k"), l.Refund(ctx, "k", 1), l.Reset(ctx, "k")} {
		assert.True(t, skipped(err), err)
	}
}

package ratelimit_test

import (
	"context"
	"crypto/sha256"
	"fmt"
	"math/big"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/typedcache/typedcache/cachetest"
	"github.com/typedcache/typedcache/internal/redistest"
	"github.com/typedcache/typedcache/ratelimit"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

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

func TestExactlyRateCallsPassAcrossClients(t *testing.T) {
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		for name, algorithm := range algorithms {
			var passed atomic.Int64
			var wg sync.WaitGroup
			for range 4 {
				l := newLimiter(t, s.Client(), algorithm, ratelimit.Limit{Rate: 100, Period: 30 * day})
				for range 64 {
					wg.Go(func() {
						if r, err := l.Allow(ctx, "k"); assert.NoError(t, err) && r.Allowed {
							passed.Add(1)
						}
					})
				}
			}
			wg.Wait()
			assert.EqualValues(t, 100, passed.Load(), name)
			assert.InDelta(t, 30*day, s.Admin.PTTL(ctx, "rl:"+name+":k").Val(), float64(time.Minute), name)
		}
	})
}

func TestFirstCallLeavesRateLessOne(t *testing.T) {
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		client := s.Client()
		for name, algorithm := range algorithms {
			for rate := 1; rate <= 1000; rate++ {
				if algorithm != ratelimit.TokenBucket && rate > 20 && rate < 990 {
					continue // only the bucket divides
				}
				r, err := newLimiter(t, client, algorithm, ratelimit.PerSecond(rate)).Allow(ctx, fmt.Sprint(rate))
				require.NoError(t, err)
				require.Equal(t, ratelimit.Result{Allowed: true, Limit: ratelimit.PerSecond(rate), Remaining: rate - 1, ResetAfter: r.ResetAfter}, r, name)
			}
		}
	})
}

func TestStepsOfEachAlgorithm(t *testing.T) {
	type step struct {
		advance      time.Duration
		n, remaining int
		retry, reset time.Duration
	}
	const m = time.Minute
	steps := map[ratelimit.Algorithm][]step{
		ratelimit.TokenBucket:   {{0, 3, 1, 0, 45 * m}, {10 * m, 2, 1, 5 * m, 35 * m}, {5 * m, 2, 0, 0, 60 * m}, {5 * time.Hour, 1, 3, 0, 15 * m}},
		ratelimit.FixedWindow:   {{0, 1, 3, 0, 60 * m}, {40 * m, 3, 0, 0, 20 * m}, {10 * m, 1, 0, 10 * m, 10 * m}, {10 * m, 4, 0, 0, 60 * m}},
		ratelimit.SlidingWindow: {{0, 1, 3, 0, 60 * m}, {40 * m, 3, 0, 0, 60 * m}, {10 * m, 1, 0, 10 * m, 50 * m}, {10 * m, 2, 1, 40 * m, 40 * m}, {0, 1, 0, 0, 60 * m}},
	}
	eachAlgorithm(t, func(t *testing.T, s *redistest.Server, algorithm ratelimit.Algorithm) {
		limit := ratelimit.PerHour(4)
		l := newLimiter(t, s.Client(), algorithm, limit)
		for i, st := range steps[algorithm] {
			s.Advance(st.advance)
			want := ratelimit.Result{Allowed: st.retry == 0, Limit: limit, Remaining: st.remaining, RetryAfter: st.retry, ResetAfter: st.reset}
			require.Equal(t, want, allowN(t, l, "k", st.n), "step %d", i)
		}
		s.Advance(time.Hour + time.Second)
		assert.Zero(t, s.Admin.DBSize(ctx).Val(), "the key expires by itself")
	})
}

// The model counts tokens as exact fractions, so any drift shows.
func TestBucketAgreesWithExactArithmetic(t *testing.T) {
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		s.HoldClock()
		for i, limit := range []ratelimit.Limit{
			{Rate: 7, Period: time.Hour, Burst: 3},
			{Rate: 1, Period: 30 * day, Burst: 2},
			{Rate: 999_983, Period: 29*day + time.Microsecond, Burst: 500_000},
			{Rate: 1<<31 - 1, Period: 365 * day, Burst: 1<<31 - 1},
		} {
			l, random := newLimiter(t, s.Client(), ratelimit.TokenBucket, limit), rand.New(rand.NewPCG(1, uint64(i)))
			perMicro, full := big.NewRat(int64(limit.Rate), limit.Period.Microseconds()), big.NewRat(int64(limit.Burst), 1)
			tokens, last := new(big.Rat).Set(full), ratelimit.Result{}
			for range 60 {
				// Short of a full bucket, whose key a real server would expire in real time.
				d := (time.Duration(random.Int64N(int64(last.ResetAfter)+1)) / 2).Truncate(time.Microsecond)
				s.Advance(d)
				tokens.Add(tokens, new(big.Rat).Mul(perMicro, big.NewRat(d.Microseconds(), 1)))
				n := limit.Burst/10 + 1 + random.IntN(limit.Burst/2)
				enough := tokens.Cmp(big.NewRat(int64(n), 1)) >= 0
				if enough {
					tokens.Sub(tokens, big.NewRat(int64(n), 1))
				}
				last = allowN(t, l, fmt.Sprint(i), n)
				require.Equal(t, enough, last.Allowed, limit)
				require.EqualValues(t, new(big.Int).Quo(tokens.Num(), tokens.Denom()).Int64(), last.Remaining, limit)
			}
		}
	})
}

func TestBucketOfAMillionASecond(t *testing.T) {
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		s.HoldClock()
		l := newLimiter(t, s.Client(), ratelimit.TokenBucket, ratelimit.Limit{Rate: 1e6, Period: time.Second, Burst: 60e6})
		require.True(t, allowN(t, l, "k", 60e6).Allowed)
		assert.Equal(t, time.Microsecond, allowN(t, l, "k", 1).RetryAfter)
		s.Advance(1234 * time.Microsecond)
		assert.Equal(t, 1233, allowN(t, l, "k", 1).Remaining)
	})
}

func TestDeniedCallSpendsNothingInAnyLimit(t *testing.T) {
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

func TestWaitingRetryAfterIsEnoughAndNeeded(t *testing.T) {
	eachAlgorithm(t, func(t *testing.T, s *redistest.Server, algorithm ratelimit.Algorithm) {
		l := newLimiter(t, s.Client(), algorithm, ratelimit.PerHour(7), ratelimit.Limit{Rate: 17, Period: 5*time.Hour + time.Microsecond})
		random := rand.New(rand.NewPCG(2, 3))
		for range 40 {
			n := 1 + random.IntN(5)
			if r := allowN(t, l, "k", n); !r.Allowed {
				if r.RetryAfter > 2*time.Minute {
					s.Advance(r.RetryAfter - time.Minute)
					require.Equal(t, time.Minute, allowN(t, l, "k", n).RetryAfter)
					r.RetryAfter = time.Minute
				}
				s.Advance(r.RetryAfter)
				require.True(t, allowN(t, l, "k", n).Allowed)
			}
			s.Advance(time.Duration(random.IntN(600)) * time.Second)
		}
	})
}

func TestSlidingWindowNeverAdmitsMoreThanRate(t *testing.T) {
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		s.HoldClock()
		for _, rate := range []int{9, 1000} {
			l, random := newLimiter(t, s.Client(), ratelimit.SlidingWindow, ratelimit.PerHour(rate)), rand.New(rand.NewPCG(4, uint64(rate)))
			key, now, admitted := fmt.Sprint(rate), time.Duration(0), 0
			grants := map[time.Duration]int{}
			usedSince := func(start time.Duration) (used int) {
				for at, n := range grants {
					if at > start {
						used += n
					}
				}
				return used
			}
			for range 150 + rate {
				d := time.Duration(random.IntN(4)) * time.Hour / time.Duration(rate)
				s.Advance(d)
				now += d
				n := 1 + random.IntN(4)
				switch {
				case allowN(t, l, key, n).Allowed:
					grants[now] += n
					admitted += n
					require.LessOrEqual(t, usedSince(now-time.Hour), rate)
				case rate <= 128:
					require.Greater(t, usedSince(now-time.Hour)+n, rate, "a short log is exact")
				default:
					require.Greater(t, usedSince(now-time.Hour-time.Hour/128)+n, rate, "a long log errs by one slot at most")
				}
				require.Less(t, s.Admin.StrLen(ctx, "rl:sw:"+key).Val(), int64(257*22+100))
			}
			assert.Greater(t, admitted, rate)
		}
	})
}

func TestSlidingWindowKeepsOneGrantForAnyN(t *testing.T) {
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		l := newLimiter(t, s.Client(), ratelimit.SlidingWindow, ratelimit.PerHour(2e9))
		assert.Equal(t, int(1e9), allowN(t, l, "k", 1e9).Remaining)
		assert.Less(t, s.Admin.StrLen(ctx, "rl:sw:k").Val(), int64(100))
	})
}

func TestPeekWritesNothing(t *testing.T) {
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

func TestLostReplyChargesOnce(t *testing.T) {
	eachAlgorithm(t, func(t *testing.T, s *redistest.Server, algorithm ratelimit.Algorithm) {
		proxy, client := s.Proxy()
		l := newLimiter(t, client, algorithm, ratelimit.PerHour(10))
		proxy.LoseReplies(1, "subject")
		_, err := l.Allow(ctx, "subject")
		require.ErrorIs(t, err, ratelimit.ErrUnavailable)
		assert.Equal(t, 9, peek(t, l, "subject").Remaining)
	})
}

func TestClockThatStepsBackGrantsNothing(t *testing.T) {
	eachAlgorithm(t, func(t *testing.T, s *redistest.Server, algorithm ratelimit.Algorithm) {
		l := newLimiter(t, s.Client(), algorithm, ratelimit.PerHour(4))
		allowN(t, l, "k", 3)
		s.Advance(-3 * time.Hour)
		assert.Equal(t, 0, allowN(t, l, "k", 1).Remaining)
		r := allowN(t, l, "k", 1)
		require.False(t, r.Allowed)
		s.Advance(3 * time.Hour)
		require.False(t, allowN(t, l, "k", 1).Allowed, "nor does its return")
		s.Advance(r.RetryAfter - 3*time.Hour)
		assert.True(t, allowN(t, l, "k", 1).Allowed)
	})
}

func TestStateIsKeptByPeriod(t *testing.T) {
	eachAlgorithm(t, func(t *testing.T, s *redistest.Server, algorithm ratelimit.Algorithm) {
		with := func(limit ratelimit.Limit) *ratelimit.Limiter { return newLimiter(t, s.Client(), algorithm, limit) }
		allowN(t, with(ratelimit.PerHour(7)), "k", 5)
		assert.Equal(t, 2, allowN(t, with(ratelimit.PerMinute(3)), "k", 1).Remaining)
		assert.Equal(t, 17, allowN(t, with(ratelimit.PerHour(23)), "k", 1).Remaining)

		lower := with(ratelimit.PerHour(2))
		r := allowN(t, lower, "k", 1)
		require.False(t, r.Allowed)
		assert.Zero(t, r.Remaining)
		s.Advance(r.RetryAfter)
		assert.True(t, allowN(t, lower, "k", 1).Allowed)
	})
}

// These bytes are format version 1. Every later release must read them.
func TestGoldenState(t *testing.T) {
	golden := map[string]string{
		"tb": "1|3600000000,%[2]d,%[1]d,%[6]s|86400000000,%[3]d,%[1]d,0,100",
		"fw": "1|3600000000,%[4]d,%[1]d,3,|86400000000,%[5]d,%[1]d,3,",
		"sw": "1|3600000000,%[7]d,%[1]d,3,2,2,%[8]d,1|86400000000,%[9]d,%[1]d,3,2,2,%[8]d,1",
	}
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		s.HoldClock()
		for name, algorithm := range algorithms {
			l := newLimiter(t, s.Client(), algorithm, ratelimit.PerHour(7), ratelimit.Limit{Rate: 100, Period: day})
			start, err := s.Client().Eval(ctx, "local t = redis.call('TIME') return t[1] * 1000000 + t[2]", nil).Int64()
			require.NoError(t, err)
			allowN(t, l, "k", 1)
			s.Advance(time.Second)
			allowN(t, l, "k", 2)
			now := start + 1e6
			want := fmt.Sprintf(golden[name], now, start+1542857143, start+2592e6, start+3600e6, start+86400e6, "1,7", now+3600e6, start, now+86400e6)
			assert.Equal(t, want, s.Admin.Get(ctx, "rl:"+name+":k").Val())
			s.Do("set", "rl:"+name+":old", want)
			assert.Equal(t, 4, peek(t, l, "old").Remaining)
		}
	})
}

func TestForeignKeyIsAnErrorAndIsKept(t *testing.T) {
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		for name, algorithm := range algorithms {
			l := newLimiter(t, s.Client(), algorithm, ratelimit.PerHour(1))
			for _, stored := range []string{"", "1", "hello", "2|3600000000,1,1,1", "1|3600000000,x", "1|3600000000,9000000000000000,1,x"} {
				s.Do("set", "rl:"+name+":k", stored)
				_, err := l.Allow(ctx, "k")
				require.ErrorContains(t, err, "other than the state of a rate limiter", "%s %q", name, stored)
				assert.Equal(t, stored, s.Admin.Get(ctx, "rl:"+name+":k").Val())
			}
		}
	})
}

func TestFullServerIsAnError(t *testing.T) {
	redistest.EachReal(t, func(t *testing.T, s *redistest.Server) {
		s.Do("config", "set", "maxmemory", 1)
		_, err := newLimiter(t, s.Client(), ratelimit.TokenBucket, ratelimit.PerHour(1)).Allow(ctx, "k")
		assert.ErrorContains(t, err, "maxmemory-policy")
	})
}

func TestAnyKeyWorksOnEachTopology(t *testing.T) {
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
					assert.NoError(t, l.Reset(ctx, key))
					assert.NoError(t, l.Wait(ctx, key))
				})
			}
			wg.Wait()
		}
	})
}

func TestBadInputNamesItsCause(t *testing.T) {
	client := cachetest.New(t).Client()
	limits := func(l ...ratelimit.Limit) ratelimit.Options { return ratelimit.Options{Prefix: "p", Limits: l} }
	one := []ratelimit.Limit{ratelimit.PerSecond(1)}
	for cause, opts := range map[string]ratelimit.Options{
		"Prefix is empty":     {Limits: one},
		"Limits is empty":     limits(),
		"Algorithm is 7":      {Prefix: "p", Limits: one, Algorithm: 7},
		"Timeout is negative": {Prefix: "p", Limits: one, Timeout: -1},
		"only TokenBucket":    {Prefix: "p", Limits: []ratelimit.Limit{{Rate: 1, Period: day, Burst: 2}}, Algorithm: ratelimit.FixedWindow},
		"Rate is 0":           limits(ratelimit.PerSecond(0)),
		"Rate is -1":          limits(ratelimit.PerSecond(-1)),
		"Period is 0s":        limits(ratelimit.Limit{Rate: 1}),
		"Period is -1s":       limits(ratelimit.Limit{Rate: 1, Period: -time.Second}),
		"Period is 1.5µs":     limits(ratelimit.Limit{Rate: 1, Period: 1500}),
		"Burst is -1":         limits(ratelimit.Limit{Rate: 1, Period: day, Burst: -1}),
		"100 years to refill": limits(ratelimit.Limit{Rate: 1, Period: day, Burst: 1e6}),
		"Period 1s twice":     limits(ratelimit.PerSecond(1), ratelimit.PerSecond(2)),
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
	assert.Equal(t, 3, peek(t, l, "k").Remaining)
}

func TestWaitGivesUpAtOnceBeforeADeadline(t *testing.T) {
	eachAlgorithm(t, func(t *testing.T, s *redistest.Server, algorithm ratelimit.Algorithm) {
		client := s.Client()
		l, tap := newLimiter(t, client, algorithm, ratelimit.Limit{Rate: 1, Period: day}), redistest.NewTap(client)
		require.NoError(t, l.Wait(ctx, "k"))
		tap.Take()

		patient, cancel := context.WithCancel(ctx)
		waited := make(chan error)
		go func() { waited <- l.Wait(patient, "k") }()
		redistest.Eventually(t, "the first waiter has asked", func() bool { return len(tap.Take()) > 0 })

		hasty, stop := context.WithTimeout(ctx, time.Hour)
		defer stop()
		require.ErrorIs(t, l.Wait(hasty, "k"), context.DeadlineExceeded)
		cancel()
		assert.ErrorIs(t, <-waited, context.Canceled)
	})
}

func TestWaitersDoNotSpin(t *testing.T) {
	redistest.EachReal(t, func(t *testing.T, s *redistest.Server) {
		client := s.Client()
		l, tap := newLimiter(t, client, ratelimit.TokenBucket, ratelimit.Limit{Rate: 100, Period: time.Second, Burst: 1}), redistest.NewTap(client)
		const waiters = 40
		var wg sync.WaitGroup
		for range waiters {
			wg.Go(func() { assert.NoError(t, l.Wait(ctx, "k")) })
		}
		wg.Wait()
		decisions := 0
		for _, trip := range tap.Take() {
			decisions += len(trip)
		}
		assert.LessOrEqual(t, decisions, 5*waiters)
	})
}

func TestALongSubjectNeitherFailsNorEscapes(t *testing.T) {
	eachAlgorithm(t, func(t *testing.T, s *redistest.Server, algorithm ratelimit.Algorithm) {
		l, longest := newLimiter(t, s.Client(), algorithm, ratelimit.PerHour(1)), strings.Repeat("x", 16<<10)
		for _, subject := range []string{longest, longest + "a", longest + "b", strings.Repeat("x", 900_000)} {
			assert.True(t, allowN(t, l, subject, 1).Allowed)
			assert.False(t, allowN(t, l, subject, 1).Allowed)
			require.NoError(t, l.Reset(ctx, subject))
			assert.True(t, allowN(t, l, subject, 1).Allowed)
		}
		assert.Len(t, s.Admin.Keys(ctx, "rl:??:x*").Val(), 1)
		assert.Len(t, s.Admin.Keys(ctx, "rl:??#*").Val(), 3)
		assert.Len(t, s.Admin.Keys(ctx, fmt.Sprintf("rl:??#%x", sha256.Sum256([]byte(longest+"a")))).Val(), 1)
	})
}

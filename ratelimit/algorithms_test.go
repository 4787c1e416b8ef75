package ratelimit_test

import (
	"fmt"
	"math/big"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache/internal/redistest"
	"github.com/typedcache/typedcache/ratelimit"
)

func TestAllow_FirstCallLeavesRateMinusOne(t *testing.T) {
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		client := s.Client()
		for name, algorithm := range algorithms {
			l := newLimiter(t, client, algorithm, ratelimit.PerSecond(1))
			for rate := 1; rate <= 1000; rate++ {
				// Only the bucket divides, and miniredis is slow to run a script.
				manyRates := algorithm == ratelimit.TokenBucket && s.Real()
				if rate > 12 && rate < 997 && (!manyRates || rate%7 != 0) {
					continue
				}
				r := allowN(t, withLimits(t, l, ratelimit.PerSecond(rate)), fmt.Sprint(rate), 1)
				require.Equal(t, ratelimit.Result{Allowed: true, Limit: ratelimit.PerSecond(rate), Remaining: rate - 1, ResetAfter: r.ResetAfter}, r, name)
			}
		}
	})
}

func TestAlgorithm_FollowsItsSteps(t *testing.T) {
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
func TestTokenBucket_AgreesWithExactArithmetic(t *testing.T) {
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
			for range 30 {
				// Stop short of a full bucket, whose key a real server would expire in real time.
				d := (time.Duration(random.Int64N(int64(last.ResetAfter)+1)) / 2).Truncate(time.Microsecond)
				s.Advance(d)
				tokens.Add(tokens, new(big.Rat).Mul(perMicro, big.NewRat(d.Microseconds(), 1)))
				if back := random.IntN(limit.Burst); random.IntN(3) == 0 {
					refund(t, l, fmt.Sprint(i), back)
					tokens.Add(tokens, big.NewRat(int64(back), 1))
				}
				if tokens.Cmp(full) > 0 {
					tokens.Set(full)
				}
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

func TestTokenBucket_HandlesAMillionPerSecond(t *testing.T) {
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		s.HoldClock()
		l := newLimiter(t, s.Client(), ratelimit.TokenBucket, ratelimit.Limit{Rate: 1e6, Period: time.Second, Burst: 60e6})
		require.True(t, allowN(t, l, "k", 60e6).Allowed)
		assert.Equal(t, time.Microsecond, allowN(t, l, "k", 1).RetryAfter)
		s.Advance(1234 * time.Microsecond)
		assert.Equal(t, 1233, allowN(t, l, "k", 1).Remaining)
	})
}

func TestRetryAfter_IsEnoughAndNeeded(t *testing.T) {
	eachAlgorithm(t, func(t *testing.T, s *redistest.Server, algorithm ratelimit.Algorithm) {
		l := newLimiter(t, s.Client(), algorithm, ratelimit.PerHour(7), ratelimit.Limit{Rate: 17, Period: 5*time.Hour + time.Microsecond})
		random := rand.New(rand.NewPCG(2, 3))
		for range 20 {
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

func TestSlidingWindow_NeverAdmitsMoreThanRate(t *testing.T) {
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		s.HoldClock()
		for _, rate := range []int{9, 400} {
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
			for range 50 + rate*3/4 {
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
			}
			assert.Greater(t, admitted, rate)
		}
	})
}

// A real server's clock gives each grant a time of its own.
func TestSlidingWindow_MergesTheGrantsOfALongLog(t *testing.T) {
	redistest.EachReal(t, func(t *testing.T, s *redistest.Server) {
		l := newLimiter(t, s.Client(), ratelimit.SlidingWindow, ratelimit.Limit{Rate: 1000, Period: 30 * day})
		for range 200 {
			allowN(t, l, "k", 1)
		}
		assert.Equal(t, 800, peek(t, l, "k").Remaining)
		assert.Less(t, s.Admin.StrLen(ctx, "rl:sw:k").Val(), int64(2*(129*20+100)), "a log for each of two counts")
	})
}

func TestSlidingWindow_KeepsOneGrantForAnyN(t *testing.T) {
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		l := newLimiter(t, s.Client(), ratelimit.SlidingWindow, ratelimit.PerHour(2e9))
		assert.Equal(t, int(1e9), allowN(t, l, "k", 1e9).Remaining)
		assert.Less(t, s.Admin.StrLen(ctx, "rl:sw:k").Val(), int64(200))
	})
}

func TestAllow_GrantsNothingWhenClockStepsBack(t *testing.T) {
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

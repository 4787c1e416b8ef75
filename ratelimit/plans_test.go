package ratelimit_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache/internal/redistest"
	"github.com/typedcache/typedcache/ratelimit"
)

// eachBucket runs test on the token bucket of every server, and on that of the fallback.
func eachBucket(t *testing.T, test func(t *testing.T, l *ratelimit.Limiter, advance func(time.Duration))) {
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		s.HoldClock()
		test(t, newLimiter(t, s.Client(), ratelimit.TokenBucket, ratelimit.PerHour(1)), s.Advance)
	})
	t.Run("fallback", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			test(t, withFallback(t, closedClient(t), ratelimit.TokenBucket, 1, ratelimit.PerHour(1)), time.Sleep)
		})
	})
}

func TestRetryAfter_IsRightAfterChangeOfPlan(t *testing.T) {
	eachBucket(t, func(t *testing.T, l *ratelimit.Limiter, advance func(time.Duration)) {
		next := withLimits(t, l, ratelimit.PerHour(10))
		for key, earlier := range map[string]ratelimit.Limit{
			"larger": {Rate: 100, Period: time.Hour, Burst: 100},
			"slower": {Rate: 1, Period: time.Hour, Burst: 10},
		} {
			allowN(t, withLimits(t, l, earlier), key, earlier.Burst)
			r := allowN(t, next, key, 1)
			require.InDelta(t, 6*time.Minute, r.RetryAfter, float64(time.Microsecond), key)
			advance(r.RetryAfter)
			assert.True(t, allowN(t, next, key, 1).Allowed, key)
		}
	})
}

func TestPlans_SmallerOneRevivesNoExpiredUse(t *testing.T) {
	eachBucket(t, func(t *testing.T, l *ratelimit.Limiter, advance func(time.Duration)) {
		// The daily limit keeps the key, and with it the hourly record, after that has ended.
		paid := withLimits(t, l, ratelimit.PerHour(1000), ratelimit.Limit{Rate: 100, Period: day})
		allowN(t, paid, "k", 10)
		advance(time.Minute)
		assert.Equal(t, 10, peek(t, withLimits(t, l, ratelimit.PerHour(10)), "k").Remaining)
	})
}

func TestPlans_LargerOneRefillsAtItsOwnRate(t *testing.T) {
	eachBucket(t, func(t *testing.T, l *ratelimit.Limiter, advance func(time.Duration)) {
		allowN(t, withLimits(t, l, ratelimit.PerHour(10)), "k", 10)
		refund(t, l, "k", 2)
		paid := withLimits(t, l, ratelimit.PerHour(60))
		assert.Equal(t, 52, peek(t, paid, "k").Remaining)
		advance(3 * time.Minute)
		assert.Equal(t, 55, peek(t, paid, "k").Remaining)
	})
}

func TestPlans_KeepBoundedNumberOfOtherPeriods(t *testing.T) {
	eachBucket(t, func(t *testing.T, l *ratelimit.Limiter, _ func(time.Duration)) {
		var limits []ratelimit.Limit
		for days := 1; days <= 65; days++ {
			limits = append(limits, ratelimit.Limit{Rate: 1, Period: time.Duration(days) * day})
		}
		allowN(t, withLimits(t, l, limits[64]), "k", 1)
		allowN(t, withLimits(t, l, limits[:64]...), "k", 1)
		assert.False(t, peek(t, withLimits(t, l, limits[64]), "k").Allowed)

		allowN(t, l, "k", 1)
		assert.False(t, peek(t, withLimits(t, l, limits[63]), "k").Allowed)
		assert.True(t, peek(t, withLimits(t, l, limits[64]), "k").Allowed, "the one that was used longest ago is dropped")
	})
}

func TestPlans_LooseOneDoesNotRefillStrictOne(t *testing.T) {
	eachBucket(t, func(t *testing.T, l *ratelimit.Limiter, advance func(time.Duration)) {
		login, api := withLimits(t, l, ratelimit.PerHour(5)), withLimits(t, l, ratelimit.PerHour(100))
		logins := 0
		for range 20 {
			for allowN(t, login, "k", 1).Allowed {
				logins++
			}
			require.True(t, allowN(t, api, "k", 1).Allowed)
			advance(90 * time.Second)
			require.True(t, allowN(t, api, "k", 1).Allowed)
			advance(90 * time.Second)
		}
		assert.Equal(t, 9, logins, "its Burst, and the refill of 57 minutes")
	})
}

func TestPlans_KeepBoundedNumberOfOtherRates(t *testing.T) {
	eachBucket(t, func(t *testing.T, l *ratelimit.Limiter, _ func(time.Duration)) {
		daily := ratelimit.Limit{Rate: 1, Period: day}
		allowN(t, withLimits(t, l, daily), "k", 1)
		allowN(t, l, "k", 1)
		// Each leaves an own count, and nothing in the shared one.
		browse := func(rate int) {
			allowN(t, withLimits(t, l, ratelimit.PerHour(rate)), "k", 1)
			refund(t, withLimits(t, l, ratelimit.PerHour(2)), "k", 2)
		}
		for i := range 64 {
			browse(10 + i)
		}
		assert.False(t, peek(t, l, "k").Allowed)
		browse(100)
		assert.True(t, peek(t, l, "k").Allowed, "the own count that was used longest ago is dropped")
		assert.False(t, peek(t, withLimits(t, l, daily), "k").Allowed, "but no shared one")
	})
}

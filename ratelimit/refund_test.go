package ratelimit_test

import (
	"math"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache/internal/redistest"
	"github.com/typedcache/typedcache/ratelimit"
)

func TestRefund_OfAnUnknownSubjectWritesNothing(t *testing.T) {
	eachAlgorithm(t, func(t *testing.T, s *redistest.Server, algorithm ratelimit.Algorithm) {
		l := newLimiter(t, s.Client(), algorithm, ratelimit.PerHour(3))
		refund(t, l, "k", 2)
		assert.Zero(t, s.Admin.DBSize(ctx).Val())
		assert.Equal(t, 2, allowN(t, l, "k", 1).Remaining)
		refund(t, l, "k", 0)
		assert.Equal(t, 2, peek(t, l, "k").Remaining)
	})
}

func TestRefund_NeverLeavesMoreThanTheCapacity(t *testing.T) {
	eachAlgorithm(t, func(t *testing.T, s *redistest.Server, algorithm ratelimit.Algorithm) {
		l := newLimiter(t, s.Client(), algorithm, ratelimit.PerHour(7), ratelimit.Limit{Rate: 9, Period: 100 * 365 * day})
		for _, n := range []int{3, 4, 1000, math.MaxInt} {
			allowN(t, l, "k", 3)
			refund(t, l, "k", n)
			assert.Equal(t, ratelimit.Result{Allowed: true, Limit: ratelimit.PerHour(7), Remaining: 7}, peek(t, l, "k"))
			assert.Zero(t, s.Admin.DBSize(ctx).Val())
		}
	})
}

func TestRefund_ThroughAnotherPlanTakesBackOnlyN(t *testing.T) {
	eachAlgorithm(t, func(t *testing.T, s *redistest.Server, algorithm ratelimit.Algorithm) {
		daily := ratelimit.Limit{Rate: 1000, Period: day}
		paid := newLimiter(t, s.Client(), algorithm, ratelimit.PerHour(97), daily)
		allowN(t, paid, "k", 50)
		refund(t, withLimits(t, paid, ratelimit.PerHour(3)), "k", 10)
		assert.Equal(t, 160, peek(t, withLimits(t, paid, ratelimit.PerHour(200)), "k").Remaining, "the shared count")
		assert.Equal(t, 47, peek(t, paid, "k").Remaining, "a limit's own count is refunded only through that limit")
		assert.Equal(t, 950, peek(t, withLimits(t, paid, daily), "k").Remaining, "the other plan has no daily limit")

		key := s.Admin.Keys(ctx, "*").Val()[0]
		assert.InDelta(t, peek(t, withLimits(t, paid, daily), "k").ResetAfter, s.Admin.PTTL(ctx, key).Val(), float64(time.Minute))
	})
}

func TestRefund_ShortensALongSlidingLog(t *testing.T) {
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		s.HoldClock()
		l := newLimiter(t, s.Client(), ratelimit.SlidingWindow, ratelimit.PerHour(1000))
		for range 140 {
			allowN(t, l, "k", 2)
			s.Advance(10 * time.Second)
		}
		refund(t, l, "k", 277)
		want := ratelimit.Result{Allowed: true, Limit: ratelimit.PerHour(1000), Remaining: 997, ResetAfter: time.Hour - 1390*time.Second}
		assert.Equal(t, want, peek(t, l, "k"))
	})
}

func TestRefund_WorksWhileClockIsBehind(t *testing.T) {
	eachAlgorithm(t, func(t *testing.T, s *redistest.Server, algorithm ratelimit.Algorithm) {
		l := newLimiter(t, s.Client(), algorithm, ratelimit.PerHour(4))
		allowN(t, l, "k", 3)
		s.Advance(-3 * time.Hour)
		refund(t, l, "k", 1)
		assert.Equal(t, 2, peek(t, l, "k").Remaining)
		s.Advance(3 * time.Hour)
		assert.Equal(t, 2, peek(t, l, "k").Remaining)
	})
}

func TestRefund_RunsOnceIfReplyIsLost(t *testing.T) {
	eachAlgorithm(t, func(t *testing.T, s *redistest.Server, algorithm ratelimit.Algorithm) {
		proxy, client := s.Proxy()
		l := newLimiter(t, client, algorithm, ratelimit.PerHour(10))
		allowN(t, l, "subject", 5)
		proxy.LoseReplies(1, "subject")
		require.ErrorIs(t, l.Refund(ctx, "subject", 1), ratelimit.ErrUnavailable)
		assert.Equal(t, 6, peek(t, l, "subject").Remaining)
	})
}

// checkedPasswords lets logins succeed, then tries 30 wrong passwords at once.
func checkedPasswords(t *testing.T, l *ratelimit.Limiter) int64 {
	for range 6 {
		require.True(t, allowN(t, l, "ann", 1).Allowed)
		refund(t, l, "ann", 1)
	}
	var checked atomic.Int64
	var wg sync.WaitGroup
	for range 30 {
		wg.Go(func() {
			r, err := l.Allow(ctx, "ann")
			if assert.NoError(t, err) && r.Allowed {
				checked.Add(1)
			}
		})
	}
	wg.Wait()
	return checked.Load()
}

func TestLockout_ChecksExactlyItsLimitOfWrongPasswords(t *testing.T) {
	eachAlgorithm(t, func(t *testing.T, s *redistest.Server, algorithm ratelimit.Algorithm) {
		assert.EqualValues(t, 5, checkedPasswords(t, newLimiter(t, s.Client(), algorithm, ratelimit.PerHour(5))))
	})
}

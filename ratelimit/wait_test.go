package ratelimit_test

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache/internal/redistest"
	"github.com/typedcache/typedcache/ratelimit"
)

func TestWait_GivesUpAtOnceBeforeADeadline(t *testing.T) {
	eachAlgorithm(t, func(t *testing.T, s *redistest.Server, algorithm ratelimit.Algorithm) {
		client := s.Client()
		l, tap := newLimiter(t, client, algorithm, ratelimit.Limit{Rate: 1, Period: day}), redistest.NewTap(client)
		require.NoError(t, l.Wait(ctx, "k"))
		tap.Take()

		noDeadline, cancel := context.WithCancel(ctx)
		waited := make(chan error)
		go func() { waited <- l.Wait(noDeadline, "k") }()
		redistest.Eventually(t, "the first waiter has asked", func() bool { return len(tap.Take()) > 0 })

		withDeadline, stop := context.WithTimeout(ctx, time.Hour)
		defer stop()
		require.ErrorIs(t, l.Wait(withDeadline, "k"), context.DeadlineExceeded)
		cancel()
		assert.ErrorIs(t, <-waited, context.Canceled)
	})
}

func TestWait_DoesNotSpin(t *testing.T) {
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
		assert.Equal(t, ratelimit.Stats{Allowed: waiters}, l.Stats())
	})
}

func TestWait_OnSlowPlanDelaysNoOtherPlan(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slow := withFallback(t, closedClient(t), ratelimit.TokenBucket, 1, ratelimit.PerHour(1))
		fast := withLimits(t, slow, ratelimit.PerSecond(1))
		allowN(t, slow, "k", 1)
		allowN(t, fast, "k", 1)
		start := time.Now()
		var wg sync.WaitGroup
		wg.Go(func() { assert.NoError(t, slow.Wait(ctx, "k")) })
		synctest.Wait()

		require.NoError(t, fast.Wait(ctx, "k"))
		assert.Equal(t, time.Second, time.Since(start))
		wg.Wait()
		assert.InDelta(t, time.Hour, time.Since(start), float64(time.Millisecond))
		assert.Equal(t, ratelimit.Stats{Allowed: 4, Degraded: 4}, slow.Stats())
	})
}

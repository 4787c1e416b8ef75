package ratelimit_test

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache/internal/redistest"
	"github.com/typedcache/typedcache/ratelimit"
)

// model counts one limit in the plainest way.
type model struct {
	limit ratelimit.Limit
	// owed is a bucket's use in tokens times seconds of the Period, which is a whole number.
	owed int
	// calls has the time of each call that a window counts, oldest first.
	calls []time.Duration
}

func (m *model) seconds() int { return int(m.limit.Period / time.Second) }

// advance moves on by d, to now.
func (m *model) advance(algorithm ratelimit.Algorithm, d, now time.Duration) {
	m.owed = max(m.owed-int(d/time.Second)*m.limit.Rate, 0)
	for len(m.calls) > 0 && m.calls[0]+m.limit.Period <= now {
		m.calls = m.calls[1:]
		if algorithm == ratelimit.FixedWindow {
			m.calls = nil
		}
	}
}

func (m *model) spend(n int, now time.Duration) {
	m.owed += n * m.seconds()
	m.calls = append(m.calls, slices.Repeat([]time.Duration{now}, n)...)
}

func (m *model) refund(n int) {
	m.owed = max(m.owed-n*m.seconds(), 0)
	m.calls = m.calls[:max(len(m.calls)-n, 0)]
}

func (m *model) remaining(algorithm ratelimit.Algorithm) int {
	if algorithm == ratelimit.TokenBucket {
		return (cmp.Or(m.limit.Burst, m.limit.Rate)*m.seconds() - m.owed) / m.seconds()
	}
	return m.limit.Rate - len(m.calls)
}

// followModel makes seeded calls and refunds, and compares each limit with its model.
func followModel(t *testing.T, l *ratelimit.Limiter, algorithm ratelimit.Algorithm, steps int, advance func(time.Duration)) {
	models := []*model{{limit: ratelimit.Limit{Rate: 7, Period: day}}, {limit: ratelimit.Limit{Rate: 13, Period: 4 * day}}}
	l = withLimits(t, l, models[0].limit, models[1].limit)
	random := rand.New(rand.NewPCG(5, uint64(algorithm)))
	var now time.Duration
	for step := range steps {
		n := 1 + random.IntN(5)
		switch random.IntN(7) {
		case 0, 1:
			d := time.Duration(1+random.IntN(16)) * time.Hour
			advance(d)
			now += d
			for _, m := range models {
				m.advance(algorithm, d, now)
			}
		case 2, 3:
			// Without Redis, a refund of nothing reports the outage.
			if err := l.Refund(ctx, "k", n); err != nil {
				require.Zero(t, models[0].owed+models[1].owed, "step %d: %v", step, err)
				require.ErrorIs(t, err, redis.ErrClosed)
			}
			for _, m := range models {
				m.refund(n)
			}
		default:
			fits := n <= min(models[0].remaining(algorithm), models[1].remaining(algorithm))
			require.Equal(t, fits, allowN(t, l, "k", n).Allowed, "step %d", step)
			if fits {
				models[0].spend(n, now)
				models[1].spend(n, now)
			}
		}
		for _, m := range models {
			require.Equal(t, m.remaining(algorithm), peek(t, withLimits(t, l, m.limit), "k").Remaining, "step %d, %v", step, m.limit)
		}
	}
}

func TestLimiter_AgreesWithModel(t *testing.T) {
	eachAlgorithm(t, func(t *testing.T, s *redistest.Server, algorithm ratelimit.Algorithm) {
		followModel(t, newLimiter(t, s.Client(), algorithm, ratelimit.PerHour(1)), algorithm, 80, s.Advance)
	})
}

func TestFallback_AgreesWithTheModelOfABucket(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := withFallback(t, closedClient(t), ratelimit.TokenBucket, 1, ratelimit.PerHour(1))
		followModel(t, l, ratelimit.TokenBucket, 1000, time.Sleep)
	})
}

// mixPlans makes seeded calls and refunds on one key, through plans of one Period. Each
// model sees only the calls of its own limit, and must have room for all that the limit admits.
func mixPlans(t *testing.T, l *ratelimit.Limiter, algorithm ratelimit.Algorithm, steps int, advance func(time.Duration)) {
	models := []*model{{limit: ratelimit.Limit{Rate: 4, Period: day}}, {limit: ratelimit.Limit{Rate: 9, Period: day}}, {limit: ratelimit.Limit{Rate: 200, Period: day}}}
	if algorithm == ratelimit.TokenBucket {
		models = append(models, &model{limit: ratelimit.Limit{Rate: 200, Period: day, Burst: 3}})
	}
	random := rand.New(rand.NewPCG(6, uint64(algorithm)))
	granted := map[*model]int{}
	var now time.Duration
	for step := range steps {
		m := models[random.IntN(len(models))]
		plan, n := withLimits(t, l, m.limit), 1+random.IntN(3)
		switch random.IntN(6) {
		case 0:
			d := time.Duration(1+random.IntN(8)) * time.Hour
			advance(d)
			now += d
			for _, m := range models {
				m.advance(algorithm, d, now)
			}
		case 1:
			// Refund more than this plan has spent, to try to take back another plan's use.
			m = models[2]
			if err := withLimits(t, l, m.limit).Refund(ctx, "k", 5*n); err != nil {
				require.ErrorIs(t, err, redis.ErrClosed)
			}
			m.refund(5 * n)
		default:
			if allowN(t, plan, "k", n).Allowed {
				require.LessOrEqual(t, n, m.remaining(algorithm), "step %d, %v", step, m.limit)
				m.spend(n, now)
				granted[m]++
			}
		}
	}
	require.Len(t, granted, len(models), "no plan is shut out")
}

func TestPlans_NeverAllowMoreThanOneLimitAlone(t *testing.T) {
	eachAlgorithm(t, func(t *testing.T, s *redistest.Server, algorithm ratelimit.Algorithm) {
		mixPlans(t, newLimiter(t, s.Client(), algorithm, ratelimit.PerHour(1)), algorithm, 150, s.Advance)
	})
	t.Run("fallback", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			l := withFallback(t, closedClient(t), ratelimit.TokenBucket, 1, ratelimit.PerHour(1))
			mixPlans(t, l, ratelimit.TokenBucket, 2000, time.Sleep)
		})
	})
}

package ratelimit

import (
	"math"
	"time"

	"golang.org/x/time/rate"
)

// slack is the part of a token that floating point may lose without costing a call.
const slack = 1e-6

// bucket is this process's share of one count, for one subject.
type bucket struct {
	count  count
	tokens *rate.Limiter
	last   time.Time // of the last grant
}

// shareOf returns the rate and the size of a bucket that holds a share of limit.
func shareOf(limit Limit, share float64) (rate.Limit, int) {
	perPeriod := max(float64(limit.Rate)*share, 1)
	size := max(int(float64(limit.capacity())*share+slack), 1)
	return rate.Limit(perPeriod / limit.Period.Seconds()), size
}

// newBucket returns a bucket that lacks used tokens at last, or is empty if it has no more.
func newBucket(of count, refill rate.Limit, size int, used float64, last time.Time) bucket {
	b := bucket{count: of, tokens: rate.NewLimiter(refill, size), last: last}
	used = min(max(used, 0), float64(size))
	// Only whole tokens can be taken, so take them early enough for the excess to be back.
	whole := math.Ceil(used)
	b.tokens.ReserveN(last.Add(-b.timeFor(whole-used)), int(whole))
	return b
}

func (b bucket) used(now time.Time) float64 {
	return float64(b.tokens.Burst()) - b.tokens.TokensAt(now)
}

// timeFor is how long so many tokens take to come back, rounded up.
func (b bucket) timeFor(tokens float64) time.Duration {
	return time.Duration(math.Ceil(tokens / float64(b.tokens.Limit()) * float64(time.Second)))
}

// wait is how long it takes until the bucket has n tokens.
func (b bucket) wait(n int, now time.Time) time.Duration {
	if n > b.tokens.Burst() {
		return askRedisAgain // only Redis can grant so much
	}
	missing := float64(n) - b.tokens.TokensAt(now)
	if missing <= slack {
		return 0
	}
	return b.timeFor(missing)
}

func (b bucket) remaining(now time.Time) int { return max(int(b.tokens.TokensAt(now)+slack), 0) }

package ratelimit

import (
	"math"
	"time"

	"golang.org/x/time/rate"
)

// roundingSlack is the fraction of a token that may be missing without a call being denied. It
// makes up for floating-point rounding.
const roundingSlack = 1e-6

// bucket is a token bucket for this process's share of one count of one subject.
type bucket struct {
	count  count
	tokens *rate.Limiter
	// last is the time of the last allowed call.
	last time.Time
}

// shareOf returns the refill rate and the size of a bucket for a share of limit.
func shareOf(limit Limit, share float64) (rate.Limit, int) {
	perPeriod := max(float64(limit.Rate)*share, 1)
	size := max(int(float64(limit.capacity())*share+roundingSlack), 1)
	return rate.Limit(perPeriod / limit.Period.Seconds()), size
}

// newBucket returns a bucket from which used tokens were missing at the time last. If used is more
// than size, the bucket was empty then.
func newBucket(of count, refill rate.Limit, size int, used float64, last time.Time) bucket {
	b := bucket{count: of, tokens: rate.NewLimiter(refill, size), last: last}
	used = min(max(used, 0), float64(size))
	// A rate.Limiter gives out only whole tokens. So round up, and take them so much earlier that
	// the extra fraction has been refilled by the time last.
	whole := math.Ceil(used)
	b.tokens.ReserveN(last.Add(-b.timeFor(whole-used)), int(whole))
	return b
}

func (b bucket) used(now time.Time) float64 {
	return float64(b.tokens.Burst()) - b.tokens.TokensAt(now)
}

// timeFor returns how long the bucket takes to refill that many tokens, rounded up.
func (b bucket) timeFor(tokens float64) time.Duration {
	return time.Duration(math.Ceil(tokens / float64(b.tokens.Limit()) * float64(time.Second)))
}

// wait returns how long it takes until the bucket has n tokens.
func (b bucket) wait(n int, now time.Time) time.Duration {
	if n > b.tokens.Burst() {
		// This is more than the process's share, so only Redis can grant it.
		return askRedisAgain
	}
	missing := float64(n) - b.tokens.TokensAt(now)
	if missing <= roundingSlack {
		return 0
	}
	return b.timeFor(missing)
}

func (b bucket) remaining(now time.Time) int {
	return max(int(b.tokens.TokensAt(now)+roundingSlack), 0)
}

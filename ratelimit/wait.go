package ratelimit

import (
	"context"
	"fmt"
	"time"

	"github.com/typedcache/typedcache/internal/work"
)

// waiterKey names the callers of Wait who wait for the same thing. It includes the limits,
// because otherwise a waiter on a slow plan would delay the waiters on a fast one.
type waiterKey struct{ limits, subject string }

// Wait blocks until [Limiter.Allow] succeeds for key, or until ctx ends. Use it to pace your own
// calls to another service.
//
// If the next call would be allowed only after the deadline of ctx, Wait spends nothing and
// returns at once, with an error that matches [context.DeadlineExceeded]. Wait reserves nothing
// while it sleeps, so other callers can overtake it.
func (l *Limiter) Wait(ctx context.Context, key string) (err error) {
	ctx, op := l.begin(ctx, "Wait", key)
	defer op.End(&err)
	var last Result
	var failure error
	// A Wait counts once in Stats, by its last decision, however many it needs.
	defer func() { l.stats.add(op, last, failure) }()

	for locked := false; ; locked = true {
		last, failure = l.decide(ctx, op, l.spendRequest(1))
		if failure != nil || last.Allowed {
			return failure
		}
		retryAt := time.Now().Add(last.RetryAfter)
		if deadline, ok := ctx.Deadline(); ok && deadline.Before(retryAt) {
			return op.wrap(fmt.Errorf("the next call is allowed in %v, past the deadline: %w", last.RetryAfter, context.DeadlineExceeded))
		}
		if last.Degraded {
			retryAt = time.Now().Add(min(last.RetryAfter, askRedisAgain))
		}
		if !locked {
			// Only the waiter that has the lock asks again. Otherwise all of them would wake
			// for every token, and n waiters would cost n² decisions.
			unlock, err := l.waiters.Lock(ctx, waiterKey{limits: fmt.Sprint(l.limits), subject: key})
			if err != nil {
				return err
			}
			defer unlock()
		}
		if err := work.Sleep(ctx, time.Until(retryAt)); err != nil {
			return err
		}
	}
}

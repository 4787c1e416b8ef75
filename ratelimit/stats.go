package ratelimit

import "sync/atomic"

// Stats counts a [Limiter]'s decisions. Each call of Allow, AllowN or Wait, and each request that
// the middleware does not skip, counts in exactly one of Allowed, Denied and Errors.
//
// Peek, Refund and Reset are not counted. Nor is a request that an outer middleware has already
// charged in full.
type Stats struct {
	// Allowed counts the calls that were allowed.
	Allowed uint64
	// Denied counts the calls that were denied.
	Denied uint64
	// Degraded counts the Allowed and Denied calls that this process decided without Redis.
	Degraded uint64
	// Errors counts the calls that failed without a decision.
	Errors uint64
}

// Stats returns the counts since [New]. They include the calls of every Limiter that was derived by
// [Limiter.WithLimits].
func (l *Limiter) Stats() Stats {
	s := &l.stats
	// Degraded is incremented last and read first, so it never exceeds Allowed + Denied.
	degraded := s.degraded.Load()
	return Stats{Allowed: s.allowed.Load(), Denied: s.denied.Load(), Degraded: degraded, Errors: s.errors.Load()}
}

type decisionCounters struct{ allowed, denied, degraded, errors atomic.Uint64 }

// add counts the result of op, both for Stats and for the Observer.
func (s *decisionCounters) add(op subjectCall, result Result, err error) {
	if err != nil {
		s.errors.Add(1)
		return
	}
	op.CountDecision(result.Allowed, result.Degraded)
	if result.Allowed {
		s.allowed.Add(1)
	} else {
		s.denied.Add(1)
	}
	if result.Degraded {
		s.degraded.Add(1)
	}
}

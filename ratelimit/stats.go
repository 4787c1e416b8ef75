package ratelimit

import "sync/atomic"

// Stats counts decisions. Each call of Allow, AllowN or Wait, and each request that
// the middleware does not skip, counts in exactly one of Allowed, Denied and Errors.
// Peek, Refund and Reset do not count, nor does a request whose charges a middleware
// further out has all made.
type Stats struct {
	Allowed  uint64
	Denied   uint64
	Degraded uint64 // those of Allowed and Denied that this process decided
	Errors   uint64 // no decision was made, even if the middleware then let the request pass
}

// Stats returns the counts since New, which include those of every Limiter that
// came from it by WithLimits.
func (l *Limiter) Stats() Stats {
	s := &l.stats
	// Degraded is raised last and read first, so it never exceeds Allowed + Denied.
	degraded := s.degraded.Load()
	return Stats{Allowed: s.allowed.Load(), Denied: s.denied.Load(), Degraded: degraded, Errors: s.errors.Load()}
}

type stats struct{ allowed, denied, degraded, errors atomic.Uint64 }

// add counts the end of op, here and for the Observer.
func (s *stats) add(op operation, result Result, err error) {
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

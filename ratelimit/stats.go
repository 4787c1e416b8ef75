package ratelimit

import "sync/atomic"

// Stats counts decisions. Each call of Allow, AllowN or Wait, and each request that
// the middleware does not skip, counts in exactly one of Allowed, Denied and Errors.
// Peek, Refund and Reset do not count.
type Stats struct {
	Allowed  uint64
	Denied   uint64
	Degraded uint64 // those of Allowed and Denied that this process decided
	Errors   uint64 // no decision was made, even if the middleware then let the request pass
}

// Stats returns the counts since New, which include those of every Limiter that
// came from it by WithLimits.
func (l *Limiter) Stats() Stats {
	c := &l.counts
	// Degraded is raised last and read first, so it never exceeds Allowed + Denied.
	degraded := c.degraded.Load()
	return Stats{Allowed: c.allowed.Load(), Denied: c.denied.Load(), Degraded: degraded, Errors: c.errors.Load()}
}

type counts struct{ allowed, denied, degraded, errors atomic.Uint64 }

func (c *counts) add(result Result, err error) {
	switch {
	case err != nil:
		c.errors.Add(1)
	case result.Allowed:
		c.allowed.Add(1)
	default:
		c.denied.Add(1)
	}
	if result.Degraded {
		c.degraded.Add(1)
	}
}

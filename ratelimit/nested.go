package ratelimit

import (
	"context"
	"slices"
	"sync/atomic"
)

// requestState is what one middleware knows about one request. It is stored in the request's
// context, where inner middlewares and [ByClient] find it. Once the next handler has been called,
// only claimed changes.
type requestState struct {
	middleware *middleware
	// receipts list what this middleware and the outer ones have charged.
	receipts []receipt
	// claimed is set once an inner middleware has taken over the receipts.
	claimed atomic.Bool
	// hookQuota is the smallest quota that a Headers hook has been given, or nil. It is kept here
	// because a hook's headers cannot be parsed.
	hookQuota *quota
}

type requestStateKey struct{}

// receipt records what a middleware has charged for a request.
type receipt struct {
	limiter *Limiter
	subject string
	charges []charge
	result  Result
}

// requestStateOf returns the state of the innermost middleware, or nil if there is none.
func requestStateOf(ctx context.Context) *requestState {
	state, _ := ctx.Value(requestStateKey{}).(*requestState)
	return state
}

func (m *middleware) newRequestState(ctx context.Context) *requestState {
	state := &requestState{middleware: m}
	outer := requestStateOf(ctx)
	if outer == nil {
		return state
	}
	state.hookQuota = outer.hookQuota
	// A batch endpoint serves many requests with one context, but has paid for only one of them.
	if outer.claimed.CompareAndSwap(false, true) {
		state.receipts = slices.Clone(outer.receipts)
	}
	return state
}

// unpaid returns the part of c that no outer middleware has charged. If some of c has been charged,
// it also returns the result of that decision.
func (state *requestState) unpaid(subject string, c decisionRequest) (rest decisionRequest, earlier Result) {
	var receipts []receipt
	for _, r := range state.receipts {
		if r.subject == subject && state.middleware.accepts(r) {
			receipts = append(receipts, r)
		}
	}
	if len(receipts) == 0 {
		return c, Result{}
	}
	var charges []charge
	for _, charge := range c.charges {
		paid := 0
		for _, r := range receipts {
			if n := chargeTo(charge.count, r.charges); n > paid {
				paid, earlier = n, r.result
			}
		}
		charge.n -= paid
		if charge.n > 0 {
			charges = append(charges, charge)
		}
	}
	return state.middleware.limiter.newRequest(charges, true), earlier
}

// accepts reports whether r was charged to the same counts that m would charge.
func (m *middleware) accepts(r receipt) bool {
	own, other := m.limiter, r.limiter
	if r.result.Degraded {
		// Each call of New creates its own fallback, and FailClosed accepts no fallback's decision.
		return own.limiterState == other.limiterState && !m.opts.FailClosed
	}
	return own.prefix == other.prefix && own.conn.SameClient(other.conn)
}

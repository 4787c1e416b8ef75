package ratelimit

import (
	"context"
	"slices"
	"sync/atomic"
)

// visit is a request's way through one middleware. It is in the request's context, for
// the middlewares further in and for ByClient, and does not change once it is passed on.
type visit struct {
	middleware *middleware
	// receipts are of this middleware and those further out.
	receipts []receipt
	// claimed is set once a middleware further in has taken the receipts.
	claimed atomic.Bool
	// announced is the least room that a Headers hook has told of, if any has. Nobody
	// can read a hook's headers back.
	announced *room
}

type visitKey struct{}

// receipt is what a middleware has charged a request.
type receipt struct {
	limiter *Limiter
	subject string
	charges []charge
	result  Result
}

// visitOf returns the innermost visit, or nil.
func visitOf(ctx context.Context) *visit {
	v, _ := ctx.Value(visitKey{}).(*visit)
	return v
}

func (m *middleware) newVisit(ctx context.Context) *visit {
	v := &visit{middleware: m}
	outer := visitOf(ctx)
	if outer == nil {
		return v
	}
	v.announced = outer.announced
	// A batch endpoint serves many requests under one context, and has paid for only one.
	if outer.claimed.CompareAndSwap(false, true) {
		v.receipts = slices.Clone(outer.receipts)
	}
	return v
}

// unpaid returns the part of c that no middleware further out has charged, and the
// result of one that has charged the rest.
func (v *visit) unpaid(subject string, c call) (rest call, earlier Result) {
	var receipts []receipt
	for _, r := range v.receipts {
		if r.subject == subject && v.middleware.accepts(r) {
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
	return v.middleware.limiter.newCall(charges, true), earlier
}

// accepts reports whether r was charged to the counts that m would charge.
func (m *middleware) accepts(r receipt) bool {
	own, other := m.limiter, r.limiter
	if r.result.Degraded {
		// Each New has a fallback of its own, and FailClosed trusts none.
		return own.shared == other.shared && !m.opts.FailClosed
	}
	return own.prefix == other.prefix && own.conn.SameClient(other.conn)
}

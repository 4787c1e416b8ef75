package ratelimit

import (
	"context"
	"fmt"
	"net/http"

	"github.com/typedcache/typedcache/internal/request"
)

// middlewareOp is the name of the middleware's operation in an Op and in an OpError.
const middlewareOp = "Middleware"

// MiddlewareOptions configure [Limiter.Middleware]. The zero value limits each peer's IP address,
// and decides in this process while Redis is unavailable.
type MiddlewareOptions struct {
	// Key returns the subject of a request, such as the ID of its user. If it returns "", the
	// request is not limited. The default is [ByIP] with no trusted proxies. Behind a proxy or load
	// balancer, use [ByIP] or [ByClient] with its addresses, or all clients will share one limit.
	Key func(*http.Request) string
	// FailClosed answers with status 503 when Redis fails, instead of deciding in this process. Set
	// it where exceeding the limit is worse than being unavailable.
	FailClosed bool
	// OnDenied writes the status and body for a denied request. The rate limit headers have been
	// set before it is called. The default answers with status 429.
	OnDenied http.Handler
	// OnError is called when Redis fails, when a request is answered with status 500, and when a
	// proxy seems to be missing from the trusted ones. The default is [Options.OnError].
	OnError func(*http.Request, error)
	// Limits returns the limits for a request, which are applied as by [Limiter.WithLimits]. If it
	// is nil or returns none, the Limiter's own limits apply. If it returns invalid limits, the
	// request is answered with status 500.
	Limits func(*http.Request) []Limit
	// Cost returns how many calls a request spends. The default is 1. A request that costs 0 is not
	// limited. One that costs more than a limit can ever grant is denied, without Retry-After. A
	// negative cost is answered with status 500.
	Cost func(*http.Request) int
	// Headers sets your own response headers instead of the X-RateLimit ones. A denial still has
	// Retry-After.
	Headers func(http.Header, Result)
}

// Middleware returns HTTP middleware that spends one call, or [MiddlewareOptions.Cost], for each
// request, and answers with status 429 if there is no room.
//
// It sets the headers X-RateLimit-Limit, X-RateLimit-Remaining and X-RateLimit-Reset, which is a
// Unix time in seconds. A denial also has Retry-After.
//
// While Redis is unavailable, the middleware decides in this process. It grants
// [Options.FallbackShare] of each limit, or the whole limit if that option is not set.
//
// Middlewares can be nested, as on a router and again on a group of routes. Every limit is then
// checked, but each count is charged only once for a request, at the highest Cost. The response has
// the headers of the tightest limit.
func (l *Limiter) Middleware(opts MiddlewareOptions) func(http.Handler) http.Handler {
	if opts.Key == nil {
		opts.Key = ByIP()
	}
	if opts.OnDenied == nil {
		opts.OnDenied = statusHandler(http.StatusTooManyRequests)
	}
	if opts.Limits == nil {
		opts.Limits = func(*http.Request) []Limit { return nil }
	}
	if opts.Cost == nil {
		opts.Cost = func(*http.Request) int { return 1 }
	}
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc((&middleware{limiter: l, opts: opts, next: next}).serve)
	}
}

type middleware struct {
	limiter *Limiter
	opts    MiddlewareOptions
	next    http.Handler
}

func (m *middleware) serve(w http.ResponseWriter, outer *http.Request) {
	state := m.newRequestState(outer.Context())
	r := request.WithValue(outer, requestStateKey{}, state)
	defer request.CarryBack(outer, r)
	m.handlerFor(w.Header(), r, state).ServeHTTP(w, r)
}

// handlerFor decides on a request and sets the response's headers. It returns the handler that is
// to answer.
func (m *middleware) handlerFor(h http.Header, r *http.Request, state *requestState) http.Handler {
	subject := m.opts.Key(r)
	if subject == "" {
		return m.next
	}
	cost := m.opts.Cost(r)
	if cost == 0 {
		return m.next
	}
	l, err := m.limiterFor(r, cost)
	if err != nil {
		op := m.limiter.unobserved(middlewareOp, subject)
		m.limiter.stats.add(op, Result{}, err)
		m.report(r, op, err)
		return statusHandler(http.StatusInternalServerError)
	}
	if l.checkCost(cost) != nil {
		// The request is denied even if Redis fails, since Redis only supplies the figures for the
		// headers.
		result, err := m.decide(r, l, subject, l.peekRequest())
		if err == nil {
			setDeniedHeaders(h, result, m.opts.Headers)
		}
		return m.opts.OnDenied
	}

	whole := l.spendRequest(cost)
	unpaid, result := state.unpaid(subject, whole)
	if len(unpaid.charges) > 0 {
		result, err = m.decide(r, l, subject, unpaid)
	}
	switch {
	case err != nil:
		return statusHandler(http.StatusServiceUnavailable)
	case !result.Allowed:
		setDeniedHeaders(h, result, m.opts.Headers)
		return m.opts.OnDenied
	}
	state.receipts = append(state.receipts, receipt{limiter: l, subject: subject, charges: whole.charges, result: result})
	setAllowedHeaders(h, state, result, m.opts.Headers)
	return m.next
}

// limiterFor returns the Limiter for a request. It fails if Cost or Limits returned something
// invalid.
func (m *middleware) limiterFor(r *http.Request, cost int) (*Limiter, error) {
	if cost < 0 {
		return nil, fmt.Errorf("option Cost returned %d: want at least 0", cost)
	}
	limits := m.opts.Limits(r)
	if len(limits) == 0 {
		return m.limiter, nil
	}
	if err := checkLimits(limits, m.limiter.algorithm, "the result of option Limits"); err != nil {
		return nil, err
	}
	return m.limiter.withLimits(limits), nil
}

// decide makes one decision and counts it. It fails only with FailClosed. Otherwise the fallback
// decides after any error, and not only after an outage, so that no request passes without a limit.
//
// If c spends nothing, the request costs more than a limit can ever grant, and counts as denied.
func (m *middleware) decide(r *http.Request, l *Limiter, subject string, c decisionRequest) (result Result, err error) {
	// Ignore cancellation, or a client could keep its request from being counted by hanging up.
	ctx, op := l.begin(context.WithoutCancel(r.Context()), middlewareOp, subject)
	defer op.End(&err)
	result, err = l.askRedis(ctx, subject, c)
	if err != nil {
		m.report(r, op, err)
	}
	if err != nil && !m.opts.FailClosed {
		result, err = l.fallback.decide(subject, c), nil
	}
	if c.spend {
		l.stats.add(op, result, err)
	} else {
		result.Allowed, result.RetryAfter = false, 0
		l.stats.add(op, result, nil)
	}
	return result, op.wrap(err)
}

func (m *middleware) report(r *http.Request, op subjectCall, err error) {
	if m.opts.OnError == nil {
		op.report(r.Context(), err)
		return
	}
	m.opts.OnError(r, op.wrap(err))
}

// statusHandler answers every request with its status code.
type statusHandler int

func (s statusHandler) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	http.Error(w, http.StatusText(int(s)), int(s))
}

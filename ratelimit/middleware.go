package ratelimit

import (
	"context"
	"fmt"
	"net/http"

	"github.com/typedcache/typedcache/internal/request"
)

// middlewareOp is the middleware's name to an Observer, and in an OpError.
const middlewareOp = "Middleware"

// MiddlewareOptions configure Limiter.Middleware. The zero value limits each
// peer address, and decides in this process while Redis fails.
type MiddlewareOptions struct {
	// Key names a request's subject; "" skips the limit. nil means ByIP().
	Key func(*http.Request) string
	// FailClosed answers 503 when Redis fails, instead of deciding in this process.
	FailClosed bool
	// OnDenied writes the status and body of a denial, whose headers are set
	// already; nil answers 429.
	OnDenied http.Handler
	// OnError is told when Redis fails, why a request is answered with 500, and of a
	// proxy that is not listed; nil means the Limiter's OnError.
	OnError func(*http.Request, error)
	// Limits returns the limits of a request, as for WithLimits. nil, or an empty
	// result, means the Limiter's. Invalid ones answer 500.
	Limits func(*http.Request) []Limit
	// Cost is how many calls a request spends; nil means 1, and 0 skips the limit.
	// More than a limit can ever grant is denied, without Retry-After. A negative
	// cost answers 500.
	Cost func(*http.Request) int
	// Headers sets a response's headers in place of the X-RateLimit ones.
	// Retry-After is still sent.
	Headers func(http.Header, Result)
}

// Middleware spends one call, or its Cost, for each request. It sends
// X-RateLimit-Limit, X-RateLimit-Remaining and X-RateLimit-Reset (Unix seconds), and
// with a denial Retry-After. While Redis fails it decides in this process, at the
// FallbackShare or else at the whole limit.
//
// Where middlewares are nested, every limit is checked, a request is charged to each
// count once, at its highest Cost, and the headers of the tightest limit stay.
func (l *Limiter) Middleware(opts MiddlewareOptions) func(http.Handler) http.Handler {
	if opts.Key == nil {
		opts.Key = ByIP()
	}
	if opts.OnDenied == nil {
		opts.OnDenied = status(http.StatusTooManyRequests)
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
	v := m.newVisit(outer.Context())
	r := request.WithValue(outer, visitKey{}, v)
	defer request.CarryBack(outer, r)
	m.handlerFor(w.Header(), r, v).ServeHTTP(w, r)
}

// handlerFor decides on a request, sets its response's headers, and returns who answers it.
func (m *middleware) handlerFor(h http.Header, r *http.Request, v *visit) http.Handler {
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
		return status(http.StatusInternalServerError)
	}
	if l.checkCost(cost) != nil {
		// Redis is asked only for the figures of the headers, so its failure lets nothing pass.
		result, err := m.decide(r, l, subject, l.looking())
		if err == nil {
			announceDenial(h, result, m.opts.Headers)
		}
		return m.opts.OnDenied
	}

	whole := l.spending(cost)
	unpaid, result := v.unpaid(subject, whole)
	if len(unpaid.charges) > 0 {
		result, err = m.decide(r, l, subject, unpaid)
	}
	switch {
	case err != nil:
		return status(http.StatusServiceUnavailable)
	case !result.Allowed:
		announceDenial(h, result, m.opts.Headers)
		return m.opts.OnDenied
	}
	v.receipts = append(v.receipts, receipt{limiter: l, subject: subject, charges: whole.charges, result: result})
	announceGrant(h, v, result, m.opts.Headers)
	return m.next
}

// limiterFor returns the Limiter of a request, or the mistake of a hook.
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

// decide takes and counts one decision, and fails only with FailClosed. The fallback
// stands in after any error here, since the request would otherwise pass unlimited.
// A call that only looks is for a request that no limit can ever grant, and is denied.
func (m *middleware) decide(r *http.Request, l *Limiter, subject string, c call) (result Result, err error) {
	// A client could otherwise keep its request out of Redis's count by hanging up.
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

func (m *middleware) report(r *http.Request, op operation, err error) {
	if m.opts.OnError == nil {
		op.report(r.Context(), err)
		return
	}
	m.opts.OnError(r, op.wrap(err))
}

type status int

func (s status) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	http.Error(w, http.StatusText(int(s)), int(s))
}

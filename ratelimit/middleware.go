package ratelimit

import (
	"context"
	"fmt"
	"net/http"
)

// MiddlewareOptions configure Limiter.Middleware. The zero value limits each
// peer address, and lets requests through when Redis fails.
type MiddlewareOptions struct {
	// Key names a request's subject; "" skips the limit. nil means ByIP().
	Key func(*http.Request) string
	// FailClosed answers 503 when Redis fails, even if the Limiter has a FallbackShare.
	FailClosed bool
	// OnDenied writes the status and body of a denial, whose headers are set
	// already; nil answers 429.
	OnDenied http.Handler
	// OnError is told when Redis fails, and why a request is answered with 500; nil
	// logs to slog, throttled.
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
// with a denial Retry-After. Where middlewares are nested, the headers of the
// tightest limit stay.
func (l *Limiter) Middleware(opts MiddlewareOptions) func(http.Handler) http.Handler {
	if opts.Key == nil {
		opts.Key = ByIP()
	}
	if opts.OnDenied == nil {
		opts.OnDenied = status(http.StatusTooManyRequests)
	}
	if opts.OnError == nil {
		opts.OnError = func(r *http.Request, err error) { l.log.Warn(r.Context(), "ratelimit: middleware", err) }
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

func (m *middleware) serve(w http.ResponseWriter, r *http.Request) {
	key := m.opts.Key(r)
	if key == "" {
		m.next.ServeHTTP(w, r)
		return
	}
	cost := m.opts.Cost(r)
	if cost == 0 {
		m.next.ServeHTTP(w, r)
		return
	}
	l, err := m.limiterFor(r, cost)
	if err != nil {
		m.limiter.counts.add(Result{}, err)
		m.opts.OnError(r, err)
		status(http.StatusInternalServerError).ServeHTTP(w, r)
		return
	}
	if l.checkCost(cost) != nil {
		m.denyForGood(w, r, l, key)
		return
	}

	result, err := m.decide(r, l, call{op: "Allow", key: key, n: cost, spend: true})
	l.counts.add(result, err)
	switch {
	case err != nil && m.opts.FailClosed:
		status(http.StatusServiceUnavailable).ServeHTTP(w, r)
	case err != nil:
		m.next.ServeHTTP(w, r)
	case result.Allowed:
		inner := announceGrant(w.Header(), r, result, m.opts.Headers)
		defer passRouteOut(inner, r)
		m.next.ServeHTTP(w, inner)
	default:
		announceDenial(w.Header(), result, m.opts.Headers)
		m.opts.OnDenied.ServeHTTP(w, r)
	}
}

// passRouteOut gives outer the route that a ServeMux has written into its copy,
// since logs and metrics further out read it there.
func passRouteOut(inner, outer *http.Request) {
	if inner != outer && inner.Pattern != outer.Pattern {
		outer.Pattern = inner.Pattern
	}
}

// limiterFor returns the Limiter of a request, or the mistake of a hook.
func (m *middleware) limiterFor(r *http.Request, cost int) (*Limiter, error) {
	if cost < 0 {
		return nil, wrap("Middleware", fmt.Errorf("option Cost returned %d: want at least 0", cost))
	}
	limits := m.opts.Limits(r)
	if len(limits) == 0 {
		return m.limiter, nil
	}
	return m.limiter.WithLimits(limits...)
}

// decide is Limiter.decide, but tells OnError and heeds FailClosed. The fallback
// stands in after any error here, since the request would otherwise pass unlimited.
func (m *middleware) decide(r *http.Request, l *Limiter, c call) (Result, error) {
	// A client could otherwise make the check fail, and so pass, by hanging up.
	result, err := l.askRedis(context.WithoutCancel(r.Context()), c)
	if err == nil {
		return result, nil
	}
	m.opts.OnError(r, err)
	if m.opts.FailClosed || l.fallback == nil {
		return Result{}, err
	}
	return l.fallback.decide(c, l.limits), nil
}

// denyForGood answers a request that costs more than a limit can ever grant. Redis
// is asked only for the figures of the headers, so its failure lets nothing pass.
func (m *middleware) denyForGood(w http.ResponseWriter, r *http.Request, l *Limiter, key string) {
	result, err := m.decide(r, l, call{op: "Peek", key: key, n: 1})
	result.Allowed, result.RetryAfter = false, 0
	l.counts.add(result, nil)
	if err == nil {
		announceDenial(w.Header(), result, m.opts.Headers)
	}
	m.opts.OnDenied.ServeHTTP(w, r)
}

type status int

func (s status) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	http.Error(w, http.StatusText(int(s)), int(s))
}

package ratelimit

import (
	"context"
	"net/http"
	"strconv"
	"time"
)

// MiddlewareOptions configure Limiter.Middleware. The zero value limits each
// peer address, and lets requests through when Redis fails.
type MiddlewareOptions struct {
	// Key names a request's subject; "" skips the limit. nil means ByIP().
	Key func(*http.Request) string
	// FailClosed answers 503 when Redis fails.
	FailClosed bool
	// OnDenied writes the status and body of a denial, whose headers are set
	// already; nil answers 429.
	OnDenied http.Handler
	// OnError is told when Redis fails; nil logs to slog, throttled.
	OnError func(*http.Request, error)
}

// Middleware spends one call for each request. It sends X-RateLimit-Limit,
// X-RateLimit-Remaining and X-RateLimit-Reset (Unix seconds), and with a denial
// Retry-After.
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
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			key := opts.Key(r)
			if key == "" {
				next.ServeHTTP(w, r)
				return
			}
			// A client could otherwise make the check fail, and so pass, by hanging up.
			result, err := l.Allow(context.WithoutCancel(r.Context()), key)
			handler := next
			if err != nil {
				if opts.OnError(r, err); opts.FailClosed {
					handler = status(http.StatusServiceUnavailable)
				}
			} else if setHeaders(w.Header(), result); !result.Allowed {
				handler = opts.OnDenied
			}
			handler.ServeHTTP(w, r)
		})
	}
}

func setHeaders(h http.Header, r Result) {
	const roundUp = time.Second - 1
	h.Set("X-RateLimit-Limit", strconv.Itoa(r.Limit.Rate))
	h.Set("X-RateLimit-Remaining", strconv.Itoa(r.Remaining))
	h.Set("X-RateLimit-Reset", strconv.FormatInt(time.Now().Add(r.ResetAfter+roundUp).Unix(), 10))
	if !r.Allowed {
		h.Set("Retry-After", strconv.FormatInt(int64((r.RetryAfter+roundUp)/time.Second), 10))
	}
}

type status int

func (s status) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	http.Error(w, http.StatusText(int(s)), int(s))
}

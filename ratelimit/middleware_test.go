package ratelimit_test

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"math"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache/cachetest"
	"github.com/typedcache/typedcache/internal/redistest"
	"github.com/typedcache/typedcache/ratelimit"
)

// middleware makes any report fail t, unless opts have an OnError.
func middleware(t *testing.T, l *ratelimit.Limiter, opts ratelimit.MiddlewareOptions) func(http.Handler) http.Handler {
	if opts.OnError == nil {
		onError := redistest.OnError(t)
		opts.OnError = func(r *http.Request, err error) { onError(r.Context(), err) }
	}
	return l.Middleware(opts)
}

func serve(ctx context.Context, t *testing.T, l *ratelimit.Limiter, opts ratelimit.MiddlewareOptions) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	middleware(t, l, opts)(answer(http.StatusNoContent)).ServeHTTP(w, httptest.NewRequestWithContext(ctx, http.MethodGet, "/", nil))
	return w
}

func answer(status int) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) })
}

func TestMiddleware_SetsStatusAndHeaders(t *testing.T) {
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		s.HoldClock()
		l := newLimiter(t, s.Client(), ratelimit.FixedWindow, ratelimit.PerHour(2))
		before := time.Now()
		w := serve(ctx, t, l, ratelimit.MiddlewareOptions{})
		assert.Equal(t, http.StatusNoContent, w.Code)
		assert.Equal(t, "2", w.Header().Get("X-RateLimit-Limit"))
		assert.Equal(t, "1", w.Header().Get("X-RateLimit-Remaining"))
		assert.Empty(t, w.Header().Get("Retry-After"))
		reset, err := strconv.ParseInt(w.Header().Get("X-RateLimit-Reset"), 10, 64)
		require.NoError(t, err)
		assert.WithinRange(t, time.Unix(reset, 0), before.Add(time.Hour), time.Now().Add(time.Hour+time.Second))

		hungUp, cancel := context.WithCancel(ctx)
		cancel()
		assert.Equal(t, "0", serve(hungUp, t, l, ratelimit.MiddlewareOptions{}).Header().Get("X-RateLimit-Remaining"))

		s.Advance(1900 * time.Millisecond)
		w = serve(ctx, t, l, ratelimit.MiddlewareOptions{})
		assert.Equal(t, http.StatusTooManyRequests, w.Code)
		assert.Equal(t, "3599", w.Header().Get("Retry-After"))

		w = serve(ctx, t, l, ratelimit.MiddlewareOptions{OnDenied: answer(http.StatusTeapot)})
		assert.Equal(t, http.StatusTeapot, w.Code)
		assert.Equal(t, "3599", w.Header().Get("Retry-After"))

		w = serve(ctx, t, l, ratelimit.MiddlewareOptions{Key: func(*http.Request) string { return "" }})
		assert.Equal(t, http.StatusNoContent, w.Code)
		assert.Empty(t, w.Header())
	})
}

func TestMiddleware_AnswersWhenRedisHangs(t *testing.T) {
	var log bytes.Buffer
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(slog.New(slog.NewTextHandler(&log, nil)))

	proxy, client := redistest.Start(t, "").Proxy()
	proxy.Silence(true)
	l, err := ratelimit.New(client, ratelimit.Options{Prefix: "p", Limits: []ratelimit.Limit{ratelimit.PerHour(1)}, Timeout: 50 * time.Millisecond})
	require.NoError(t, err)
	logging := l.Middleware(ratelimit.MiddlewareOptions{})(answer(http.StatusNoContent))
	passed := 0
	for range 1000 {
		w := httptest.NewRecorder()
		redistest.Within(t, 50*time.Millisecond, func() { logging.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil)) })
		if w.Code == http.StatusNoContent {
			passed++
		}
	}
	assert.Equal(t, 1, passed)
	assert.Equal(t, 1, strings.Count(log.String(), "\n"), log.String())
	assert.Contains(t, log.String(), "Timeout is 50ms")

	var reported error
	w := serve(ctx, t, l, ratelimit.MiddlewareOptions{FailClosed: true, OnError: func(_ *http.Request, err error) { reported = err }})
	assert.Equal(t, http.StatusServiceUnavailable, w.Code)
	assert.ErrorIs(t, reported, ratelimit.ErrUnavailable)
}

func costing(n int) func(*http.Request) int { return func(*http.Request) int { return n } }

func limitedTo(limits ...ratelimit.Limit) func(*http.Request) []ratelimit.Limit {
	return func(*http.Request) []ratelimit.Limit { return limits }
}

// figures are a response's status, Limit and Remaining.
func figures(w *httptest.ResponseRecorder) string {
	return fmt.Sprint(w.Code, " ", w.Header().Get("X-RateLimit-Limit"), " ", w.Header().Get("X-RateLimit-Remaining"))
}

func TestMiddleware_TakesLimitsAndCostFromTheRequest(t *testing.T) {
	eachAlgorithm(t, func(t *testing.T, s *redistest.Server, algorithm ratelimit.Algorithm) {
		l := newLimiter(t, s.Client(), algorithm, ratelimit.PerHour(10))
		assert.Equal(t, "204 10 7", figures(serve(ctx, t, l, ratelimit.MiddlewareOptions{Cost: costing(3), Limits: limitedTo()})))
		assert.Equal(t, "204  ", figures(serve(ctx, t, l, ratelimit.MiddlewareOptions{Cost: costing(0)})))
		assert.Equal(t, "429 10 7", figures(serve(ctx, t, l, ratelimit.MiddlewareOptions{Cost: costing(8)})))

		w := serve(ctx, t, l, ratelimit.MiddlewareOptions{Cost: costing(11)})
		assert.Equal(t, "429 10 7", figures(w))
		assert.Empty(t, w.Header().Get("Retry-After"), "no wait would help")

		paid := ratelimit.MiddlewareOptions{Cost: costing(11), Limits: limitedTo(ratelimit.PerHour(100))}
		assert.Equal(t, "204 100 86", figures(serve(ctx, t, l, paid)))
		assert.Equal(t, ratelimit.Stats{Allowed: 2, Denied: 2}, l.Stats())
	})
}

func TestMiddleware_LetsNoRequestPassUncounted(t *testing.T) {
	l := newLimiter(t, closedClient(t), ratelimit.FixedWindow, ratelimit.PerHour(10))
	for _, c := range []struct {
		opts  ratelimit.MiddlewareOptions
		code  int
		cause string
	}{
		{ratelimit.MiddlewareOptions{Cost: costing(10)}, 204, "unavailable"},
		{ratelimit.MiddlewareOptions{Cost: costing(11)}, 429, "unavailable"},
		{ratelimit.MiddlewareOptions{Cost: costing(math.MaxInt), FailClosed: true}, 429, "unavailable"},
		{ratelimit.MiddlewareOptions{Cost: costing(-1)}, 500, "Cost returned -1"},
		{ratelimit.MiddlewareOptions{Limits: limitedTo(ratelimit.Limit{})}, 500, "Rate is 0"},
		{ratelimit.MiddlewareOptions{Limits: limitedTo(ratelimit.Limit{Rate: 1, Period: day, Burst: 2})}, 500, "only TokenBucket"},
	} {
		var reported error
		c.opts.OnError = func(_ *http.Request, err error) { reported = err }
		assert.Equal(t, c.code, serve(ctx, t, l, c.opts).Code, c.cause)
		assert.ErrorContains(t, reported, c.cause)
	}
	assert.Equal(t, ratelimit.Stats{Allowed: 1, Denied: 2, Degraded: 2, Errors: 3}, l.Stats())
}

func TestMiddleware_UsesFallbackShare(t *testing.T) {
	l := withFallback(t, closedClient(t), ratelimit.SlidingWindow, 0.2, ratelimit.PerHour(10))
	reported := 0
	opts := ratelimit.MiddlewareOptions{FailClosed: true, OnError: func(*http.Request, error) { reported++ }}
	assert.Equal(t, "503  ", figures(serve(ctx, t, l, opts)))
	opts.FailClosed = false
	for _, want := range []string{"204 10 1", "204 10 0", "429 10 0"} {
		assert.Equal(t, want, figures(serve(ctx, t, l, opts)))
	}
	assert.Equal(t, 4, reported)
	assert.Equal(t, ratelimit.Stats{Allowed: 2, Denied: 1, Degraded: 3, Errors: 1}, l.Stats())
}

func TestMiddleware_LimitsSubjectWithForeignKey(t *testing.T) {
	client := cachetest.New(t).Client()
	require.NoError(t, client.Set(ctx, "rl:tb:192.0.2.1", "hello", 0).Err())
	l := withFallback(t, client, ratelimit.TokenBucket, 1, ratelimit.PerHour(1))
	var reported error
	opts := ratelimit.MiddlewareOptions{OnError: func(_ *http.Request, err error) { reported = err }}
	assert.Equal(t, "204 1 0", figures(serve(ctx, t, l, opts)))
	assert.Equal(t, "429 1 0", figures(serve(ctx, t, l, opts)))
	assert.ErrorContains(t, reported, "BADSTATE")
}

func TestHeaders_RemainingNeverExceedsLimit(t *testing.T) {
	client := cachetest.New(t).Client()
	l := newLimiter(t, client, ratelimit.TokenBucket, ratelimit.Limit{Rate: 10, Period: time.Hour, Burst: 50})
	assert.Equal(t, "204 50 49", figures(serve(ctx, t, l, ratelimit.MiddlewareOptions{})))
	l = newLimiter(t, client, ratelimit.TokenBucket, ratelimit.Limit{Rate: 10, Period: day, Burst: 3})
	assert.Equal(t, "204 10 2", figures(serve(ctx, t, l, ratelimit.MiddlewareOptions{})))
}

func describe(h http.Header, r ratelimit.Result) {
	h.Set("Quota", fmt.Sprintf("%d of %d in %v", r.Remaining, r.Limit.Rate, r.Limit.Period))
}

func TestHeaders_HookReplacesAllButRetryAfter(t *testing.T) {
	l := newLimiter(t, cachetest.New(t).Client(), ratelimit.FixedWindow, ratelimit.PerMinute(1))
	opts := ratelimit.MiddlewareOptions{Headers: describe, OnDenied: answer(http.StatusTeapot)}
	assert.Equal(t, http.Header{"Quota": {"0 of 1 in 1m0s"}}, serve(ctx, t, l, opts).Header())
	assert.Equal(t, http.Header{"Quota": {"0 of 1 in 1m0s"}, "Retry-After": {"60"}}, serve(ctx, t, l, opts).Header())
}

// nest returns a function that sends a request through a middleware for each limit, the first outermost.
func nest(t *testing.T, hook func(http.Header, ratelimit.Result), limits ...ratelimit.Limit) func() *httptest.ResponseRecorder {
	client, handler := cachetest.New(t).Client(), answer(http.StatusNoContent)
	for i, limit := range slices.Backward(limits) {
		opts := ratelimit.MiddlewareOptions{Key: func(*http.Request) string { return strconv.Itoa(i) }, Headers: hook}
		handler = middleware(t, newLimiter(t, client, ratelimit.FixedWindow, limit), opts)(handler)
	}
	return func() *httptest.ResponseRecorder {
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
		return w
	}
}

func TestNestedMiddlewares_KeepTheTightestHeaders(t *testing.T) {
	tight, middle, loose, brief := ratelimit.PerHour(1), ratelimit.PerHour(10), ratelimit.PerHour(100), ratelimit.PerMinute(1)
	for _, limits := range [][]ratelimit.Limit{{tight, loose}, {loose, tight}, {tight, loose, middle}, {middle, tight, loose}, {tight, brief}, {brief, tight}} {
		send := nest(t, nil, limits...)
		w := send()
		assert.Equal(t, "204 1 0", figures(w), limits)
		reset, err := strconv.ParseInt(w.Header().Get("X-RateLimit-Reset"), 10, 64)
		require.NoError(t, err)
		assert.Greater(t, time.Until(time.Unix(reset, 0)), 30*time.Minute, limits)
		assert.Equal(t, "429 1 0", figures(send()), limits)

		assert.Equal(t, http.Header{"Quota": {"0 of 1 in 1h0m0s"}}, nest(t, describe, limits...)().Header(), limits)
	}
}

func TestNestedMiddlewares_AddLooserLimitsOwnHeaders(t *testing.T) {
	byRate := func(h http.Header, r ratelimit.Result) {
		h.Set(fmt.Sprint("Left-Of-", r.Limit.Rate), fmt.Sprint(r.Remaining))
	}
	w := nest(t, byRate, ratelimit.PerHour(1), ratelimit.PerHour(100))()
	assert.Equal(t, http.Header{"Left-Of-1": {"0"}, "Left-Of-100": {"99"}}, w.Header())
}

func TestMiddleware_KeepsTheWholeLimitWithoutRedis(t *testing.T) {
	check := func(t *testing.T, client *redis.Client) {
		for _, algorithm := range algorithms {
			l := newLimiter(t, client, algorithm, ratelimit.Limit{Rate: 5, Period: day})
			opts := ratelimit.MiddlewareOptions{OnError: func(*http.Request, error) {}}
			for range 20 {
				serve(ctx, t, l, opts)
			}
			assert.Equal(t, ratelimit.Stats{Allowed: 5, Denied: 15, Degraded: 20}, l.Stats())

			_, err := l.Allow(ctx, "192.0.2.1")
			require.Error(t, err, "methods fall back only with a FallbackShare")
			_ = l.Refund(ctx, "192.0.2.1", 1) // It succeeds on a full server, and fails on an unavailable one.
			assert.Equal(t, "204 5 0", figures(serve(ctx, t, l, opts)))
		}
	}
	t.Run("down", func(t *testing.T) { check(t, closedClient(t)) })
	t.Run("full", func(t *testing.T) {
		redistest.EachReal(t, func(t *testing.T, s *redistest.Server) {
			s.Do("config", "set", "maxmemory", 1)
			check(t, s.Client())
		})
	})
}

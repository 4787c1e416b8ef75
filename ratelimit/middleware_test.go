package ratelimit_test

import (
	"bytes"
	"context"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache/internal/redistest"
	"github.com/typedcache/typedcache/ratelimit"
)

func serve(ctx context.Context, l *ratelimit.Limiter, opts ratelimit.MiddlewareOptions) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	l.Middleware(opts)(answer(http.StatusNoContent)).ServeHTTP(w, httptest.NewRequestWithContext(ctx, http.MethodGet, "/", nil))
	return w
}

func answer(status int) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) })
}

func TestMiddlewareAnswers(t *testing.T) {
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		s.HoldClock()
		l := newLimiter(t, s.Client(), ratelimit.FixedWindow, ratelimit.PerHour(2))
		before := time.Now()
		w := serve(ctx, l, ratelimit.MiddlewareOptions{})
		assert.Equal(t, http.StatusNoContent, w.Code)
		assert.Equal(t, "2", w.Header().Get("X-RateLimit-Limit"))
		assert.Equal(t, "1", w.Header().Get("X-RateLimit-Remaining"))
		assert.Empty(t, w.Header().Get("Retry-After"))
		reset, err := strconv.ParseInt(w.Header().Get("X-RateLimit-Reset"), 10, 64)
		require.NoError(t, err)
		assert.WithinRange(t, time.Unix(reset, 0), before.Add(time.Hour), time.Now().Add(time.Hour+time.Second))

		hungUp, cancel := context.WithCancel(ctx)
		cancel()
		assert.Equal(t, "0", serve(hungUp, l, ratelimit.MiddlewareOptions{}).Header().Get("X-RateLimit-Remaining"))

		s.Advance(1900 * time.Millisecond)
		w = serve(ctx, l, ratelimit.MiddlewareOptions{})
		assert.Equal(t, http.StatusTooManyRequests, w.Code)
		assert.Equal(t, "3599", w.Header().Get("Retry-After"))

		w = serve(ctx, l, ratelimit.MiddlewareOptions{OnDenied: answer(http.StatusTeapot)})
		assert.Equal(t, http.StatusTeapot, w.Code)
		assert.Equal(t, "3599", w.Header().Get("Retry-After"))

		w = serve(ctx, l, ratelimit.MiddlewareOptions{Key: func(*http.Request) string { return "" }})
		assert.Equal(t, http.StatusNoContent, w.Code)
		assert.Empty(t, w.Header())
	})
}

func TestMiddlewareWhenRedisIsSilent(t *testing.T) {
	var log bytes.Buffer
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(slog.New(slog.NewTextHandler(&log, nil)))

	proxy, client := redistest.Start(t, "").Proxy()
	proxy.Silence(true)
	l, err := ratelimit.New(client, ratelimit.Options{Prefix: "p", Limits: []ratelimit.Limit{ratelimit.PerHour(1)}, Timeout: 50 * time.Millisecond})
	require.NoError(t, err)
	for range 1000 {
		require.Equal(t, http.StatusNoContent, serve(ctx, l, ratelimit.MiddlewareOptions{}).Code)
	}
	assert.Equal(t, 1, strings.Count(log.String(), "\n"), log.String())
	assert.Contains(t, log.String(), "Timeout is 50ms")

	var told error
	w := serve(ctx, l, ratelimit.MiddlewareOptions{FailClosed: true, OnError: func(_ *http.Request, err error) { told = err }})
	assert.Equal(t, http.StatusServiceUnavailable, w.Code)
	assert.ErrorIs(t, told, ratelimit.ErrUnavailable)
}

func TestByIP(t *testing.T) {
	key := ratelimit.ByIP(netip.MustParsePrefix("10.0.0.0/8"), netip.MustParsePrefix("::ffff:172.16.0.0/108"), netip.MustParsePrefix("fe80::/10"), netip.Prefix{})
	for _, c := range []struct {
		peer      string
		forwarded []string
		want      string
	}{
		{"192.0.2.1:80", nil, "192.0.2.1"},
		{"192.0.2.1:80", []string{"198.51.100.1"}, "192.0.2.1"},
		{"192.0.2.1", nil, "192.0.2.1"},
		{"[::ffff:192.0.2.1]:80", nil, "192.0.2.1"},
		{"[2001:db8:1:2:3:4:5:6]:80", nil, "2001:db8:1:2::/64"},
		{"10.0.0.1:80", nil, "10.0.0.1"},
		{"10.0.0.1:80", []string{"203.0.113.9, 198.51.100.1 ,10.0.0.2"}, "198.51.100.1"},
		{"10.0.0.1:80", []string{"203.0.113.9", "198.51.100.1", "10.0.0.3, ::ffff:10.0.0.2"}, "198.51.100.1"},
		{"10.0.0.1:80", []string{"junk, 198.51.100.1:4711"}, "198.51.100.1"},
		{"10.0.0.1:80", []string{"[2001:db8::1]"}, "2001:db8::/64"},
		{"10.0.0.1:80", []string{"10.0.0.3,10.0.0.2"}, "10.0.0.3"},
		{"10.0.0.1:80", []string{"198.51.100.1, junk"}, "10.0.0.1"},
		{"10.0.0.1:80", []string{"198.51.100.1", ""}, "10.0.0.1"},
		{"172.16.0.1:80", []string{"198.51.100.1"}, "198.51.100.1"},
		{"[fe80::1%eth0]:80", []string{"198.51.100.1"}, "198.51.100.1"},
		{"", []string{"198.51.100.1"}, "unknown"},
		{"@", nil, "unknown"},
	} {
		assert.Equal(t, c.want, key(&http.Request{RemoteAddr: c.peer, Header: http.Header{"X-Forwarded-For": c.forwarded}}), c)
	}
}

package ratelimit_test

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache/cachetest"
	"github.com/typedcache/typedcache/internal/redistest"
	"github.com/typedcache/typedcache/ratelimit"
)

type mwOpts = ratelimit.MiddlewareOptions

var noContent = answer(http.StatusNoContent)

func get(handler http.Handler) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
	return w
}

// peerIP is that of httptest's requests.
const peerIP = "192.0.2.1"

func ignore(*http.Request, error) {}

func TestNestedMiddlewares_ChargeEachCountOnce(t *testing.T) {
	eachAlgorithm(t, func(t *testing.T, s *redistest.Server, algorithm ratelimit.Algorithm) {
		client, daily := s.Client(), ratelimit.Limit{Rate: 2, Period: day}
		l := newLimiter(t, client, algorithm, ratelimit.PerHour(10))
		twin := newLimiter(t, client, algorithm, ratelimit.PerHour(10))
		for name, c := range map[string]struct {
			inner        *ratelimit.Limiter
			outerCost    int
			opts         mwOpts
			want         []string
			outerHasLeft int
		}{
			"the same":        {l, 1, mwOpts{}, []string{"204 10 9", "204 10 8"}, 8},
			"the same Prefix": {twin, 1, mwOpts{}, []string{"204 10 9", "204 10 8"}, 8},
			"costlier":        {l, 1, mwOpts{Cost: costing(4)}, []string{"204 10 6", "204 10 2", "429 10 1"}, 1},
			"cheaper":         {l, 4, mwOpts{}, []string{"204 10 6", "204 10 2"}, 2},
			"stricter":        {l, 1, mwOpts{Limits: limitedTo(ratelimit.PerHour(2))}, []string{"204 2 1", "204 2 0", "429 2 0"}, 7},
			"looser":          {l, 5, mwOpts{Limits: limitedTo(ratelimit.PerHour(99))}, []string{"204 10 5", "204 10 0", "429 10 0"}, 0},
			"one more Period": {l, 1, mwOpts{Limits: limitedTo(ratelimit.PerHour(10), daily)}, []string{"204 2 1", "204 2 0", "429 2 0"}, 7},
		} {
			require.NoError(t, l.Reset(ctx, peerIP))
			handler := middleware(t, l, mwOpts{Cost: costing(c.outerCost)})(middleware(t, c.inner, c.opts)(noContent))
			for _, want := range c.want {
				assert.Equal(t, want, figures(get(handler)), name)
			}
			assert.Equal(t, c.outerHasLeft, peek(t, l, peerIP).Remaining, name)
		}
	})
}

func TestNestedMiddlewares_DoNotSendPaidRequestAgain(t *testing.T) {
	client := cachetest.New(t).Client()
	tap := redistest.NewTap(client)
	l := newLimiter(t, client, ratelimit.FixedWindow, ratelimit.PerHour(10))
	limit, skip := middleware(t, l, mwOpts{}), middleware(t, l, mwOpts{Cost: costing(0)})
	handler := limit(skip(limit(middleware(t, l, mwOpts{Headers: describe})(noContent))))
	get(handler)
	tap.Take()
	assert.Equal(t, "8 of 10 in 1h0m0s", get(handler).Header().Get("Quota"))
	assert.Len(t, tap.Take(), 1)
	assert.Equal(t, ratelimit.Stats{Allowed: 2}, l.Stats())
}

func TestNestedMiddlewares_IgnoreChargesToOtherCounts(t *testing.T) {
	client := cachetest.New(t).Client()
	outer := middleware(t, newLimiter(t, client, ratelimit.FixedWindow, ratelimit.PerHour(10)), mwOpts{})
	for subject, inner := range map[string]*ratelimit.Limiter{
		"another subject": newLimiter(t, client, ratelimit.FixedWindow, ratelimit.PerHour(10)),
		peerIP:            newLimiter(t, client, ratelimit.SlidingWindow, ratelimit.PerHour(10)),
	} {
		get(outer(middleware(t, inner, mwOpts{Key: func(*http.Request) string { return subject }})(noContent)))
		assert.Equal(t, 9, peek(t, inner, subject).Remaining, subject)
	}
	onAnotherServer := newLimiter(t, cachetest.New(t).Client(), ratelimit.FixedWindow, ratelimit.PerHour(10))
	get(outer(middleware(t, onAnotherServer, mwOpts{})(noContent)))
	assert.Equal(t, 9, peek(t, onAnotherServer, peerIP).Remaining)
}

func TestNestedMiddlewares_WorkWithoutRedis(t *testing.T) {
	client := closedClient(t)
	l := newLimiter(t, client, ratelimit.TokenBucket, ratelimit.PerHour(10))
	limit := l.Middleware(mwOpts{OnError: ignore})
	assert.Equal(t, "204 10 9", figures(get(limit(limit(noContent)))))

	failClosed := l.Middleware(mwOpts{OnError: ignore, FailClosed: true})
	assert.Equal(t, http.StatusServiceUnavailable, get(limit(failClosed(noContent))).Code)

	small := withFallback(t, client, ratelimit.TokenBucket, 0.1, ratelimit.PerHour(10)).Middleware(mwOpts{OnError: ignore})
	assert.Equal(t, http.StatusNoContent, get(limit(small(noContent))).Code)
	assert.Equal(t, http.StatusTooManyRequests, get(limit(small(noContent))).Code)
}

func TestNestedMiddlewares_ChargeEachRequestOfABatch(t *testing.T) {
	l := newLimiter(t, cachetest.New(t).Client(), ratelimit.FixedWindow, ratelimit.PerHour(3))
	limit := middleware(t, l, mwOpts{})
	var codes []int
	get(limit(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		for range 4 {
			w := httptest.NewRecorder()
			limit(noContent).ServeHTTP(w, r.Clone(r.Context()))
			codes = append(codes, w.Code)
		}
	})))
	assert.Equal(t, []int{204, 204, 204, 429}, codes)
}

package manual_test

// This file compiles the Go blocks of docs/ratelimit.md.

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"net/http"
	"net/netip"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/typedcache/typedcache/ratelimit"
)

func _(client *redis.Client, mux http.Handler) error {
	limiter, err := ratelimit.New(client, ratelimit.Options{
		Prefix: "api:",
		Limits: []ratelimit.Limit{ratelimit.PerSecond(10), ratelimit.PerHour(1000)},
	})
	if err != nil {
		return err
	}
	handler := limiter.Middleware(ratelimit.MiddlewareOptions{})(mux)
	http.Handle("/", handler)
	return nil
}

func _(ctx context.Context, limiter *ratelimit.Limiter, userID string) error {
	result, err := limiter.Allow(ctx, userID)
	if err != nil {
		return err
	}
	if !result.Allowed {
		return fmt.Errorf("try again in %v", result.RetryAfter)
	}
	return nil
}

func _() ratelimit.Limit {
	limit := ratelimit.Limit{Rate: 60, Period: time.Minute, Burst: 5}
	return limit
}

func _(client *redis.Client) (*ratelimit.Limiter, error) {
	attempts, err := ratelimit.New(client, ratelimit.Options{
		Prefix:    "attempts:",
		Algorithm: ratelimit.SlidingWindow,
		Limits:    []ratelimit.Limit{{Rate: 5, Period: 15 * time.Minute}},
	})
	return attempts, err
}

func _(
	ctx context.Context, attempts *ratelimit.Limiter, user, password string,
	passwordMatches func(user, password string) bool, errTryLater, errWrongPassword error,
) error {
	result, err := attempts.Allow(ctx, user)
	if err != nil || !result.Allowed {
		return errTryLater
	}
	if !passwordMatches(user, password) {
		return errWrongPassword
	}
	if err := attempts.Refund(context.WithoutCancel(ctx), user, 1); err != nil {
		log.Print(err) // The login still succeeds.
	}
	return nil
}

func _(limiter *ratelimit.Limiter) (*ratelimit.Limiter, error) {
	paid, err := limiter.WithLimits(ratelimit.PerSecond(100), ratelimit.PerHour(50_000))
	return paid, err
}

func _(
	limiter *ratelimit.Limiter, mux http.Handler, userOf func(*http.Request) struct{ ID, Plan string },
	plans map[string][]ratelimit.Limit, costs map[string]int,
) http.Handler {
	handler := limiter.Middleware(ratelimit.MiddlewareOptions{
		Key:    func(r *http.Request) string { return userOf(r).ID },
		Limits: func(r *http.Request) []ratelimit.Limit { return plans[userOf(r).Plan] },
		Cost:   func(r *http.Request) int { return cmp.Or(costs[r.URL.Path], 1) },
	})(mux)
	return handler
}

func _(limiter *ratelimit.Limiter, mux http.Handler) http.Handler {
	proxies := netip.MustParsePrefix("10.0.0.0/8") // The addresses of your load balancers.
	handler := limiter.Middleware(ratelimit.MiddlewareOptions{Key: ratelimit.ByIP(proxies)})(mux)
	return handler
}

func _() (func(*http.Request) string, error) {
	key, err := ratelimit.ByClient(ratelimit.ClientOptions{
		TrustedProxies: []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8")},
		Header:         "Forwarded",
	})
	return key, err
}

func _(client *redis.Client) (*ratelimit.Limiter, error) {
	limiter, err := ratelimit.New(client, ratelimit.Options{
		Prefix:        "api:",
		Limits:        []ratelimit.Limit{ratelimit.PerSecond(100)},
		FallbackShare: 0.25,
	})
	return limiter, err
}

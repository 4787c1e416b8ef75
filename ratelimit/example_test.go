package ratelimit_test

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/typedcache/typedcache/ratelimit"
)

func Example() {
	server, _ := miniredis.Run() // This stands in for your Redis.
	defer server.Close()
	client := redis.NewClient(&redis.Options{Addr: server.Addr()})
	defer client.Close()

	limiter, err := ratelimit.New(client, ratelimit.Options{
		Prefix: "api:",
		Limits: []ratelimit.Limit{ratelimit.PerHour(2), {Rate: 100, Period: 24 * time.Hour}},
	})
	if err != nil {
		panic(err)
	}
	handler := limiter.Middleware(ratelimit.MiddlewareOptions{})(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))

	for range 3 {
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
		fmt.Println(w.Code, "remaining:", w.Header().Get("X-RateLimit-Remaining"))
	}
	// Output:
	// 200 remaining: 1
	// 200 remaining: 0
	// 429 remaining: 0
}

// This login lockout counts only failures. The attempt is spent before the password
// is checked, so that parallel guesses cannot all get in ahead of the count.
func ExampleLimiter_Refund() {
	server, _ := miniredis.Run() // This stands in for your Redis.
	defer server.Close()
	client := redis.NewClient(&redis.Options{Addr: server.Addr()})
	defer client.Close()

	attempts, err := ratelimit.New(client, ratelimit.Options{
		Prefix:    "logins:",
		Algorithm: ratelimit.SlidingWindow,
		Limits:    []ratelimit.Limit{{Rate: 2, Period: 15 * time.Minute}},
	})
	if err != nil {
		panic(err)
	}
	login := func(ctx context.Context, user, password string) string {
		result, err := attempts.Allow(ctx, user)
		if err != nil {
			return "try again later"
		}
		if !result.Allowed {
			return "locked out"
		}
		if password != "right" { // This stands in for your check of the password's hash.
			return "wrong password"
		}
		// A client that hangs up gets its refund too. If that fails, the login still succeeds.
		if err := attempts.Refund(context.WithoutCancel(ctx), user, 1); err != nil {
			log.Print(err)
		}
		return "welcome"
	}

	for _, password := range []string{"right", "right", "right", "guess", "guess", "right"} {
		fmt.Println(login(context.Background(), "ann", password))
	}
	// Output:
	// welcome
	// welcome
	// welcome
	// wrong password
	// wrong password
	// locked out
}

// This example gives each plan its own limits, and each route its own cost.
func ExampleMiddlewareOptions() {
	server, _ := miniredis.Run() // This stands in for your Redis.
	defer server.Close()
	client := redis.NewClient(&redis.Options{Addr: server.Addr()})
	defer client.Close()

	limiter, err := ratelimit.New(client, ratelimit.Options{Prefix: "api:", Limits: []ratelimit.Limit{ratelimit.PerHour(5)}})
	if err != nil {
		panic(err)
	}
	plans := map[string][]ratelimit.Limit{"ann": {ratelimit.PerHour(100)}}
	costs := map[string]int{"/export": 10}
	user := func(r *http.Request) string { return r.FormValue("user") } // This stands in for your authentication.

	handler := limiter.Middleware(ratelimit.MiddlewareOptions{
		Key:    func(r *http.Request) string { return "user:" + user(r) },
		Limits: func(r *http.Request) []ratelimit.Limit { return plans[user(r)] },
		Cost:   func(r *http.Request) int { return cmp.Or(costs[r.URL.Path], 1) },
		Headers: func(h http.Header, result ratelimit.Result) {
			h.Set("Quota", fmt.Sprintf("%d of %d", result.Remaining, result.Limit.Rate))
		},
	})(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))

	for _, target := range []string{"/export?user=ann", "/export?user=bob", "/items?user=bob"} {
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, target, nil))
		fmt.Println(target, w.Code, w.Header().Get("Quota"))
	}
	// Output:
	// /export?user=ann 200 90 of 100
	// /export?user=bob 429 5 of 5
	// /items?user=bob 200 4 of 5
}

// A change of plan keeps what is used.
func ExampleLimiter_WithLimits() {
	server, _ := miniredis.Run() // This stands in for your Redis.
	defer server.Close()
	client := redis.NewClient(&redis.Options{Addr: server.Addr()})
	defer client.Close()

	free, err := ratelimit.New(client, ratelimit.Options{Prefix: "api:", Algorithm: ratelimit.FixedWindow, Limits: []ratelimit.Limit{ratelimit.PerHour(5)}})
	if err != nil {
		panic(err)
	}
	paid, err := free.WithLimits(ratelimit.PerHour(100))
	if err != nil {
		panic(err)
	}
	for _, plan := range []*ratelimit.Limiter{free, paid} {
		result, err := plan.AllowN(context.Background(), "ann", 5)
		fmt.Println(result.Remaining, err)
	}
	// Output:
	// 0 <nil>
	// 90 <nil>
}

// Each of four processes grants a quarter of the limit while Redis is unavailable.
func Example_fallback() {
	client := redis.NewClient(&redis.Options{Addr: "127.0.0.1:0"})
	_ = client.Close() // This stands in for an outage.

	limiter, err := ratelimit.New(client, ratelimit.Options{Prefix: "api:", Limits: []ratelimit.Limit{ratelimit.PerHour(8)}, FallbackShare: 0.25})
	if err != nil {
		panic(err)
	}
	for range 3 {
		result, err := limiter.Allow(context.Background(), "ann")
		fmt.Println(result.Allowed, result.Degraded, err)
	}
	fmt.Printf("%+v\n", limiter.Stats())
	// Output:
	// true true <nil>
	// true true <nil>
	// false true <nil>
	// {Allowed:2 Denied:1 Degraded:3 Errors:0}
}

func ExampleByClient() {
	key, err := ratelimit.ByClient(ratelimit.ClientOptions{
		TrustedProxies: []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8")},
		Header:         "Forwarded",
	})
	if err != nil {
		panic(err)
	}
	r := httptest.NewRequest(http.MethodGet, "/", nil)
	r.Header.Set("Forwarded", `for="[2001:db8::17]:4711";proto=https`)
	for _, r.RemoteAddr = range []string{"10.0.0.1:5000", "192.0.2.1:5000"} {
		fmt.Println(key(r))
	}
	// Output:
	// 2001:db8::/64
	// 192.0.2.1
}

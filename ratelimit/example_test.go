package ratelimit_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/typedcache/typedcache/ratelimit"
)

func Example() {
	server, _ := miniredis.Run() // stands for your Redis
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

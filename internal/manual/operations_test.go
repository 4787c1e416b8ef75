package manual_test

// This file compiles the Go blocks of docs/operations.md.

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/time/rate"

	"github.com/typedcache/typedcache"
)

func _(client *redis.Client) (*typedcache.Typed[Product], error) {
	products, err := typedcache.New[Product](client, typedcache.Options{
		Prefix:   "product:",
		TTL:      time.Hour,
		Timeout:  200 * time.Millisecond, // Stop waiting for Redis after this long, and use the database.
		MaxLoads: 20,                     // Protect the database while Redis is down.
	})
	return products, err
}

func _() typedcache.Options {
	opts := typedcache.Options{Prefix: "product:", TTL: time.Hour, OutageTTL: 10 * time.Second}
	return opts
}

func _(ctx context.Context, products *typedcache.Typed[Product], id string) error {
	err := products.Delete(typedcache.BestEffort(ctx), id)
	return err
}

func _(client *redis.Client) (*typedcache.Typed[Product], error) {
	var cacheOff atomic.Bool // Your flag service or admin page sets this.

	products, err := typedcache.New[Product](client, typedcache.Options{
		Prefix:   "product:",
		TTL:      time.Hour,
		MaxLoads: 20,
		Disabled: cacheOff.Load,
	})
	return products, err
}

func _(w http.ResponseWriter, products *typedcache.Typed[Product]) {
	stats := products.Stats()
	fmt.Fprintf(w, "redis unavailable: %t, pending removals: %d\n", stats.Unavailable, stats.PendingRemovals)
}

var redisLogLimit = rate.Sometimes{Interval: 10 * time.Second} // This is from golang.org/x/time/rate.

type redisLogger struct{}

func (redisLogger) Printf(ctx context.Context, format string, args ...any) {
	redisLogLimit.Do(func() { slog.WarnContext(ctx, fmt.Sprintf(format, args...)) })
}

func _() { redis.SetLogger(redisLogger{}) }

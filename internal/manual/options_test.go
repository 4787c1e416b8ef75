package manual_test

// This file compiles the Go blocks of docs/options.md.

import (
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/typedcache/typedcache"
)

func _(client *redis.Client) (*typedcache.Typed[Product], error) {
	products, err := typedcache.New[Product](client, typedcache.Options{
		Prefix:      "product:",
		TTL:         time.Hour,
		NotFoundTTL: time.Minute,            // Also cache the answer "there is no such product".
		Timeout:     200 * time.Millisecond, // Stop waiting for Redis after this long.
		MaxLoads:    20,                     // Protect the database while Redis is down.
	})
	return products, err
}

package manual_test

// This file compiles the Go blocks of docs/local.md.

import (
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/typedcache/typedcache"
)

func _(client *redis.Client) (*typedcache.Typed[Product], error) {
	products, err := typedcache.New[Product](client, typedcache.Options{
		Prefix: "product:",
		TTL:    time.Hour,
		Local:  typedcache.LocalOptions{MaxBytes: 64 << 20},
	})
	return products, err
}

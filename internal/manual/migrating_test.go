package manual_test

// This file compiles the Go blocks of docs/migrating.md.

import (
	"context"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/typedcache/typedcache"
)

func _(ctx context.Context, client *redis.Client, id string) ([]byte, error) {
	data, err := client.Get(ctx, "product:"+id).Bytes()
	if err == nil && len(data) > 0 && data[0] == 0xC1 {
		err = redis.Nil
	}
	return data, err
}

func _(client *redis.Client) (*typedcache.Typed[Product], error) {
	products, err := typedcache.New[Product](client, typedcache.Options{
		Prefix: "product:", // This is the old code's prefix.
		TTL:    time.Hour,
		Plain:  true,
	})
	return products, err
}

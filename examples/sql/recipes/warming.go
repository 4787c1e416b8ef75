package recipes

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/typedcache/typedcache"
)

// BatchLoader queries the products with the given IDs.
type BatchLoader = func(ctx context.Context, ids []string) (map[string]Product, error)

// Warm loads those of the products that are not cached yet.
func Warm(ctx context.Context, products *typedcache.Typed[Product], ids []string, load BatchLoader) error {
	for chunk := range slices.Chunk(ids, 500) {
		if _, err := products.GetManyOrLoad(ctx, chunk, load); err != nil {
			return err
		}
	}
	return nil
}

// NewRefreshingCache returns a cache that refreshes its entries in the background.
func NewRefreshingCache(client redis.UniversalClient) (*typedcache.Typed[Product], error) {
	return typedcache.New[Product](client, typedcache.Options{
		Prefix:               "product:",
		TTL:                  10 * time.Minute,
		StaleWhileRevalidate: 5 * time.Minute,
	})
}

// Refresh makes the next GetOrLoad of a product start a refresh.
func Refresh(ctx context.Context, products *typedcache.Typed[Product], id string) error {
	err := products.Expire(ctx, id, time.Millisecond)
	if errors.Is(err, typedcache.ErrMiss) {
		return nil // The next GetOrLoad loads it anyway.
	}
	return err
}

package recipes

import (
	"context"

	"github.com/typedcache/typedcache"
)

// TenantStore keeps the products of all tenants in one cache, which has Tags as its Options.Tags.
type TenantStore struct {
	Cache *typedcache.Typed[Product]
	Tags  *typedcache.Tags
	Query func(ctx context.Context, tenant, id string) (Product, error)
}

// Product returns one product of one tenant.
func (s *TenantStore) Product(ctx context.Context, tenant, id string) (Product, error) {
	return s.Cache.GetOrLoad(ctx, typedcache.JoinKey(tenant, id), func(ctx context.Context) (Product, error) {
		return s.Query(ctx, tenant, id)
	}, typedcache.WithTags("tenant:"+tenant))
}

// ProductChanged removes one product.
func (s *TenantStore) ProductChanged(ctx context.Context, tenant, id string) error {
	return s.Cache.Delete(ctx, typedcache.JoinKey(tenant, id))
}

// TenantChanged makes all of a tenant's entries misses.
func (s *TenantStore) TenantChanged(ctx context.Context, tenant string) error {
	return s.Tags.Invalidate(ctx, "tenant:"+tenant)
}

// EraseTenant removes all of a tenant's entries from Redis.
func (s *TenantStore) EraseTenant(ctx context.Context, tenant string) error {
	return s.Cache.ClearPrefix(ctx, typedcache.JoinKey(tenant)+":")
}

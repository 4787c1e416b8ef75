package recipes

import (
	"context"
	"errors"

	"gorm.io/gorm"

	"github.com/typedcache/typedcache"
)

// GormStore caches the products that it reads through gorm.
type GormStore struct {
	DB    *gorm.DB
	Cache *typedcache.Typed[Product]
}

// SetPrice changes a price. It commits even if Redis is down.
func (s *GormStore) SetPrice(ctx context.Context, id string, cents int) error {
	return typedcache.Change(typedcache.BestEffort(ctx), func(ctx context.Context) error {
		return s.DB.WithContext(ctx).Transaction(func(tx *gorm.DB) error {
			if err := tx.Model(&Product{ID: id}).Update("cents", cents).Error; err != nil {
				return err
			}
			return s.Cache.Delete(ctx, id)
		})
	})
}

// Product returns one product, or typedcache.ErrNotFound.
func (s *GormStore) Product(ctx context.Context, id string) (Product, error) {
	return s.Cache.GetOrLoad(ctx, id, func(ctx context.Context) (p Product, err error) {
		err = s.DB.WithContext(ctx).Take(&p, "id = ?", id).Error
		if errors.Is(err, gorm.ErrRecordNotFound) {
			return p, typedcache.ErrNotFound
		}
		return p, err
	})
}

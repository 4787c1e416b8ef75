package recipes

import (
	"context"
	"slices"
)

// Products returns the products with these IDs, and leaves out those that do not exist.
func (s *GormStore) Products(ctx context.Context, ids []string) (map[string]Product, error) {
	return s.Cache.GetManyOrLoad(ctx, ids, func(ctx context.Context, missing []string) (map[string]Product, error) {
		found := make(map[string]Product, len(missing))
		for chunk := range slices.Chunk(missing, 1000) {
			var rows []Product
			if err := s.DB.WithContext(ctx).Find(&rows, "id IN ?", chunk).Error; err != nil {
				return nil, err
			}
			for _, p := range rows {
				found[p.ID] = p
			}
		}
		return found, nil
	})
}

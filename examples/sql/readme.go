package shop

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/typedcache/typedcache"
)

// SetPrice is the README's transaction. It commits even if Redis is down.
func SetPrice[Product any](ctx context.Context, db *pgxpool.Pool, products *typedcache.Typed[Product], id string, cents int) error {
	err := typedcache.Change(typedcache.BestEffort(ctx), func(ctx context.Context) error {
		return pgx.BeginFunc(ctx, db, func(tx pgx.Tx) error {
			if _, err := tx.Exec(ctx, "UPDATE products SET cents = $1 WHERE id = $2", cents, id); err != nil {
				return err
			}
			return products.Delete(ctx, id) // This runs before the commit.
		})
	})
	return err
}

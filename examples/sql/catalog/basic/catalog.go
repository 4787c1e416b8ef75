// Package catalog is the service of docs/guide.md in its first form, with one cache and no tags.
// The folder above has the finished service.
package catalog

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/redis/go-redis/v9"

	"github.com/typedcache/typedcache"
)

// Product is one row of the table products.
type Product struct {
	ID       string
	Category string
	Cents    int
}

// Catalog reads and writes products.
type Catalog struct {
	db       *pgxpool.Pool
	products *typedcache.Typed[Product]
}

// New returns a Catalog. Redis does not have to be up yet.
func New(db *pgxpool.Pool, client redis.UniversalClient) (c *Catalog, err error) {
	c = &Catalog{db: db}
	options := typedcache.Options{Prefix: "product:", TTL: time.Hour}

	c.products, err = typedcache.New[Product](client, options)
	return c, err
}

// Close closes the cache. The Redis client stays open.
func (c *Catalog) Close() error {
	return c.products.Close()
}

// Product returns one product, from the cache if it is there.
func (c *Catalog) Product(ctx context.Context, id string) (Product, error) {
	return c.products.GetOrLoad(ctx, id, func(ctx context.Context) (p Product, err error) {
		row := c.db.QueryRow(ctx, "SELECT id, category, cents FROM products WHERE id = $1", id)
		err = row.Scan(&p.ID, &p.Category, &p.Cents)
		return p, err
	})
}

const upsert = `INSERT INTO products (id, category, cents) VALUES ($1, $2, $3)
	ON CONFLICT (id) DO UPDATE SET category = $2, cents = $3`

// Save creates or replaces a product.
func (c *Catalog) Save(ctx context.Context, p Product) error {
	return typedcache.Change(typedcache.BestEffort(ctx), func(ctx context.Context) error {
		return pgx.BeginFunc(ctx, c.db, func(tx pgx.Tx) error {
			if _, err := tx.Exec(ctx, upsert, p.ID, p.Category, p.Cents); err != nil {
				return err
			}
			return c.products.Delete(ctx, p.ID) // This runs before the commit.
		})
	})
}

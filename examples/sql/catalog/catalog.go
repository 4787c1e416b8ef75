// Package catalog is the finished service of docs/guide.md.
package catalog

import (
	"context"
	"errors"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/redis/go-redis/v9"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/otelcache"
)

// Product is one row of the table products.
type Product struct {
	ID       string
	Category string
	Cents    int
}

// CacheTags tags every cached Product, and every cached list that contains it.
func (p Product) CacheTags() []string {
	return []string{"product:" + p.ID}
}

// Catalog reads and writes products.
type Catalog struct {
	db       *pgxpool.Pool
	products *typedcache.Typed[Product]
	lists    *typedcache.Typed[[]Product]
	tags     *typedcache.Tags

	CacheOff atomic.Bool // Set this from a feature flag or an admin page.
}

// New returns a Catalog. Redis does not have to be up yet.
func New(db *pgxpool.Pool, client redis.UniversalClient) (c *Catalog, err error) {
	c = &Catalog{db: db}
	options := typedcache.Options{Prefix: "product:", TTL: time.Hour}

	options.NotFoundTTL = time.Minute

	options.Timeout = 250 * time.Millisecond // Stop waiting for Redis after this long.
	options.MaxLoads = 10                    // Run at most 10 loaders at once in each cache.
	options.OutageTTL = 5 * time.Second      // While Redis is down, keep results in memory.

	options.Audit = 0.001              // Compare one hit in 1,000 with the database.
	options.Disabled = c.CacheOff.Load // While this returns true, every read goes to the database.
	options.Observer, err = otelcache.Observer(otelcache.Options{})
	if err != nil {
		return nil, err
	}

	c.tags, err = typedcache.NewTags(client, typedcache.TagOptions{
		Prefix:   "tag:",
		Timeout:  options.Timeout,
		OnError:  options.OnError,
		Observer: options.Observer,
	})
	if err != nil {
		return nil, err
	}
	options.Tags = c.tags

	c.products, err = typedcache.New[Product](client, options)
	if err != nil {
		return nil, err
	}
	options.Prefix = "list:"
	c.lists, err = typedcache.New[[]Product](client, options)
	return c, err
}

// Close closes the caches, and then their tags. The Redis client stays open.
func (c *Catalog) Close() error {
	return errors.Join(c.products.Close(), c.lists.Close(), c.tags.Close())
}

// Product returns one product, or typedcache.ErrNotFound.
func (c *Catalog) Product(ctx context.Context, id string) (Product, error) {
	return c.products.GetOrLoad(ctx, id, func(ctx context.Context) (p Product, err error) {
		row := c.db.QueryRow(ctx, "SELECT id, category, cents FROM products WHERE id = $1", id)
		err = row.Scan(&p.ID, &p.Category, &p.Cents)
		if errors.Is(err, pgx.ErrNoRows) {
			return p, typedcache.ErrNotFound
		}
		return p, err
	})
}

// Cheapest returns the n cheapest products of a category.
func (c *Catalog) Cheapest(ctx context.Context, category string, n int) ([]Product, error) {
	key := typedcache.JoinKey(category, strconv.Itoa(n)) // This gives "kitchen:10", for example.
	return c.lists.GetOrLoad(ctx, key, func(ctx context.Context) ([]Product, error) {
		rows, err := c.db.Query(ctx, `SELECT id, category, cents FROM products
			WHERE category = $1 ORDER BY cents, id LIMIT $2`, category, n)
		if err != nil {
			return nil, err
		}
		return pgx.CollectRows(rows, pgx.RowToStructByPos[Product])
	}, typedcache.WithTags("category:"+category))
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
			return errors.Join(
				c.products.Delete(ctx, p.ID),
				c.tags.Invalidate(ctx, "product:"+p.ID, "category:"+p.Category),
			)
		})
	})
}

// Stats returns the counters of the product cache.
func (c *Catalog) Stats() typedcache.Stats {
	return c.products.Stats()
}

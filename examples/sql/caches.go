// Package shop holds the recipes of docs/sql.md, to be copied: one shop, on pgx and on
// database/sql. It is a module of its own, so that users of the library get no driver with it.
package shop

import (
	"errors"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/typedcache/typedcache"
)

// Table is what the recipes query.
const Table = `CREATE TABLE products (id text PRIMARY KEY, category text NOT NULL, cents int NOT NULL)`

// Caches are those of a shop.
type Caches struct {
	Tags   *typedcache.Tags
	Prices *typedcache.Typed[int] // by product
	Totals *typedcache.Typed[int] // by category, and tagged with it
}

// NewCaches returns caches whose loaders read a source that is at most lag behind.
// For a primary that is 0.
func NewCaches(client redis.UniversalClient, lag time.Duration) (c Caches, _ error) {
	var errs [3]error
	c.Tags, errs[0] = typedcache.NewTags(client, typedcache.TagOptions{Prefix: "tag:", SourceLag: lag})
	c.Prices, errs[1] = typedcache.New[int](client, typedcache.Options{Prefix: "price:", TTL: time.Hour, SourceLag: lag})
	c.Totals, errs[2] = typedcache.New[int](client, typedcache.Options{Prefix: "total:", TTL: time.Hour, SourceLag: lag, Tags: c.Tags})
	return c, errors.Join(errs[:]...)
}

// Close closes the caches, and then their tags.
func (c Caches) Close() error {
	return errors.Join(c.Prices.Close(), c.Totals.Close(), c.Tags.Close())
}

// txKey is the context's key for the open transaction.
type txKey struct{}

const (
	updatePrice = `UPDATE products SET cents = $2 WHERE id = $1 RETURNING category`
	selectPrice = `SELECT cents FROM products WHERE id = $1`
	selectTotal = `SELECT coalesce(sum(cents), 0) FROM products WHERE category = $1`
)

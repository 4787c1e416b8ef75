// Package shop has the code of docs/sql.md, for you to copy: one shop, on pgx and on database/sql.
// The service of docs/guide.md is in the folder catalog, and the code of docs/recipes.md is in
// recipes. This is a separate module, so that the library does not depend on any SQL driver.
package shop

import (
	"errors"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/typedcache/typedcache"
)

// Table creates the table that all the examples in this module query.
const Table = `CREATE TABLE products (id text PRIMARY KEY, category text NOT NULL, cents int NOT NULL)`

// Caches are the shop's caches.
type Caches struct {
	Tags   *typedcache.Tags
	Prices *typedcache.Typed[int] // The key is the product.
	Totals *typedcache.Typed[int] // The key and the tag are the category.
}

// NewCaches returns caches whose loaders read a replica that is at most lag behind. If they read the
// primary, lag is 0.
func NewCaches(client redis.UniversalClient, lag time.Duration) (c Caches, _ error) {
	tagOptions := typedcache.TagOptions{Prefix: "tag:", SourceLag: lag}
	priceOptions := typedcache.Options{Prefix: "price:", TTL: time.Hour, SourceLag: lag}

	var errs [3]error
	c.Tags, errs[0] = typedcache.NewTags(client, tagOptions)
	c.Prices, errs[1] = typedcache.New[int](client, priceOptions)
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

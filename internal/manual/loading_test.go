package manual_test

// This file compiles the Go blocks of docs/loading.md.

import (
	"context"
	"database/sql"
	"errors"
	"strconv"
	"time"

	"github.com/typedcache/typedcache"
)

// These are the types of the program that the pages describe.
type (
	Product struct {
		ID    string
		Cents int
	}
	User struct{ Name string }
	Cart struct{ Items []string }

	database interface {
		FindUser(ctx context.Context, id string) (User, error)
		FindProducts(ctx context.Context, ids []string) (map[string]Product, error)
		ProductsIn(ctx context.Context, category string) ([]Product, error)
	}
	productLoader = func(context.Context) (Product, error)
)

func _(ctx context.Context, users *typedcache.Typed[User], db database, id string) (User, error) {
	user, err := users.GetOrLoad(ctx, id, func(ctx context.Context) (User, error) {
		return db.FindUser(ctx, id)
	})
	return user, err
}

func _(ctx context.Context, users *typedcache.Typed[User], db database, id string) (User, error) {
	user, err := users.GetOrLoad(ctx, id, func(ctx context.Context) (User, error) {
		user, err := db.FindUser(ctx, id)
		if errors.Is(err, sql.ErrNoRows) {
			return User{}, typedcache.ErrNotFound
		}
		return user, err
	})
	return user, err
}

func _(ctx context.Context, products *typedcache.Typed[Product], id string) error {
	err := products.Delete(ctx, id)
	return err
}

func _(
	ctx context.Context, pages *typedcache.Typed[string], products *typedcache.Typed[Product], id string,
	loadProduct productLoader, render func(Product) string,
) (string, error) {
	page, err := pages.GetOrLoad(ctx, id, func(ctx context.Context) (string, error) {
		product, err := products.GetOrLoad(ctx, id, loadProduct, typedcache.WithTags("product:"+id))
		if err != nil {
			return "", err
		}
		return render(product), nil
	})
	return page, err
}

func _(ctx context.Context, tags *typedcache.Tags, id string) error {
	err := tags.Invalidate(ctx, "product:"+id)
	return err
}

func _() typedcache.Options {
	opts := typedcache.Options{
		Prefix:               "rate:",
		TTL:                  time.Minute,
		StaleWhileRevalidate: 10 * time.Second,
		StaleIfError:         time.Hour,
	}
	return opts
}

func _(ctx context.Context, products *typedcache.Typed[Product], db database, ids []string) (map[string]Product, error) {
	found, err := products.GetManyOrLoad(ctx, ids, func(ctx context.Context, missing []string) (map[string]Product, error) {
		return db.FindProducts(ctx, missing)
	})
	return found, err
}

func _(ctx context.Context, products *typedcache.Typed[Product]) (Product, error) {
	byID := typedcache.Keyed(products, func(id int64) string { return strconv.FormatInt(id, 10) })
	product, err := byID.Get(ctx, 42)
	return product, err
}

func _(ctx context.Context, carts *typedcache.Typed[Cart], userID string) (Cart, error) {
	cart, err := carts.Update(ctx, userID, func(cart Cart, found bool) (Cart, error) {
		cart.Items = append(cart.Items, "teapot")
		return cart, nil
	})
	return cart, err
}

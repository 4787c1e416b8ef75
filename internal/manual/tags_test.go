package manual_test

// This file compiles the Go blocks of docs/tags.md.

import (
	"context"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/typedcache/typedcache"
)

func _(client *redis.Client) error {
	tags, err := typedcache.NewTags(client, typedcache.TagOptions{Prefix: "tag:"})
	if err != nil {
		return err
	}
	defer tags.Close()

	lists, err := typedcache.New[[]Product](client, typedcache.Options{Prefix: "list:", TTL: time.Hour, Tags: tags})
	if err != nil {
		return err
	}
	defer lists.Close()
	return nil
}

func _(ctx context.Context, lists *typedcache.Typed[[]Product], db database, category string) ([]Product, error) {
	list, err := lists.GetOrLoad(ctx, category, func(ctx context.Context) ([]Product, error) {
		products, err := db.ProductsIn(ctx, category)
		for _, product := range products {
			typedcache.AddTags(ctx, "product:"+product.ID)
		}
		return products, err
	}, typedcache.WithTags("category:"+category))
	return list, err
}

func _(ctx context.Context, tags *typedcache.Tags) error {
	err := tags.Invalidate(ctx, "product:42")
	return err
}

func (p Product) CacheTags() []string {
	return []string{"product:" + p.ID}
}

var _ typedcache.Tagger = Product{}

package manual_test

// This file compiles the Go blocks of docs/expiry.md.

import (
	"context"
	"log/slog"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/typedcache/typedcache"
)

func _(client *redis.Client) (*typedcache.Typed[Product], error) {
	products, err := typedcache.New[Product](client, typedcache.Options{Prefix: "product:", TTL: time.Hour})
	return products, err
}

type Token struct{ Expiry time.Time }

func _(ctx context.Context, tokens *typedcache.Typed[Token], fetchToken func(context.Context) (Token, error)) (Token, error) {
	token, err := tokens.GetOrLoad(ctx, "billing", func(ctx context.Context) (Token, error) {
		token, err := fetchToken(ctx)
		if err != nil {
			return Token{}, err
		}
		typedcache.OverrideTTL(ctx, time.Until(token.Expiry)-time.Minute)
		return token, nil
	})
	return token, err
}

func _(ctx context.Context, client *redis.Client) {
	info, err := typedcache.Inspect(ctx, client)
	if err != nil {
		slog.Warn("cannot inspect Redis", "err", err)
	}
	for _, warning := range info.Warnings {
		slog.Warn(warning)
	}
}

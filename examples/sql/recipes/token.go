package recipes

import (
	"context"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/codec"
	"github.com/typedcache/typedcache/codec/encrypt"
)

// NewTokens returns a cache for access tokens, which it encrypts with a secret of 32 random bytes.
func NewTokens(client redis.UniversalClient, secret []byte) (*typedcache.Typed[string], error) {
	return typedcache.New[string](client, typedcache.Options{
		Prefix:      "token:",
		TTL:         time.Minute, // The loader overrides this.
		OutageTTL:   10 * time.Minute,
		LoadTimeout: 10 * time.Second,
		Codec:       encrypt.XChaCha20(codec.JSON{}, secret),
	})
}

// Provider calls a third party's API.
type Provider struct {
	Tokens     *typedcache.Typed[string]
	FetchToken func(ctx context.Context, account string) (token string, expiresIn time.Duration, err error)
}

// Token returns an access token that is still valid.
func (p *Provider) Token(ctx context.Context, account string) (string, error) {
	return p.Tokens.GetOrLoad(ctx, account, func(ctx context.Context) (string, error) {
		token, expiresIn, err := p.FetchToken(ctx, account)
		if err != nil {
			return "", err
		}
		typedcache.OverrideTTL(ctx, expiresIn*9/10) // Leave the last caller some time to use it.
		return token, nil
	})
}

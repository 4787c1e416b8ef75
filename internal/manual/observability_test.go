package manual_test

// This file compiles the Go blocks of docs/observability.md.

import (
	"context"
	"errors"
	"expvar"
	"log/slog"
	"net/http"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/time/rate"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/otelcache"
)

func _(client *redis.Client) error {
	observer, err := otelcache.Observer(otelcache.Options{}) // This uses OpenTelemetry's global providers.
	if err != nil {
		return err
	}
	products, err := typedcache.New[Product](client, typedcache.Options{
		Prefix:   "product:",
		TTL:      time.Hour,
		Observer: observer,
	})
	if err != nil {
		return err
	}
	return products.Close()
}

func _(opts *typedcache.Options) {
	sometimes := rate.Sometimes{Interval: 10 * time.Second} // This is from golang.org/x/time/rate.
	opts.OnError = func(ctx context.Context, err error) {
		opErr, ok := errors.AsType[*typedcache.OpError](err)
		if ok && errors.Is(err, typedcache.ErrMismatch) {
			slog.WarnContext(ctx, "wrong cached value", "err", err, "key", opErr.Key) // Leave the key out if it is a secret.
			return
		}
		sometimes.Do(func() { slog.WarnContext(ctx, "cache failure", "err", err) })
	}
}

func _() typedcache.Options {
	opts := typedcache.Options{Prefix: "product:", TTL: time.Hour, Audit: 0.001}
	return opts
}

func _(ctx context.Context, w http.ResponseWriter, products *typedcache.Typed[Product], id string, loadProduct productLoader) (Product, error) {
	var outcome typedcache.Outcome
	product, err := products.GetOrLoad(ctx, id, loadProduct, typedcache.WithOutcome(&outcome))

	switch {
	case outcome.Hits > 0:
		w.Header().Set("X-Cache", "HIT")
	case outcome.StaleHits > 0:
		w.Header().Set("X-Cache", "STALE")
	case outcome.Bypassed > 0: // Redis is unavailable, or the cache is turned off.
		w.Header().Set("X-Cache", "BYPASS")
	default:
		w.Header().Set("X-Cache", "MISS")
	}
	return product, err
}

func _(products *typedcache.Typed[Product]) {
	expvar.Publish("cache.products", expvar.Func(func() any { return products.Stats() }))
}

func logSlow(ctx context.Context, op typedcache.Op) (context.Context, func(typedcache.Outcome)) {
	start := time.Now()
	return ctx, func(outcome typedcache.Outcome) {
		if took := time.Since(start); took > time.Second {
			slog.WarnContext(ctx, "slow cache call", "op", op.Name, "prefix", op.Prefix, "took", took, "err", outcome.Err)
		}
	}
}

var _ typedcache.Observer = logSlow

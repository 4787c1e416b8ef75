package otelcache_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/internal/redistest"
	"github.com/typedcache/typedcache/otelcache"
)

// BenchmarkObserver needs a real server. Spans are recorded but not exported, which
// a program does on another goroutine.
func BenchmarkObserver(b *testing.B) {
	client := redistest.Start(b, redistest.Newest(b)).Client()
	withMetricsAnd := func(tracers trace.TracerProvider) typedcache.Observer {
		meters := sdkmetric.NewMeterProvider(sdkmetric.WithReader(sdkmetric.NewManualReader()))
		observer, err := otelcache.Observer(otelcache.Options{TracerProvider: tracers, MeterProvider: meters})
		require.NoError(b, err)
		return observer
	}
	for _, setup := range []struct {
		name     string
		observer typedcache.Observer
	}{
		{"none", nil},
		{"metrics", withMetricsAnd(noop.NewTracerProvider())},
		{"unsampled", withMetricsAnd(sdktrace.NewTracerProvider(sdktrace.WithSampler(sdktrace.NeverSample())))},
		{"sampled", withMetricsAnd(sdktrace.NewTracerProvider(sdktrace.WithSampler(sdktrace.AlwaysSample())))},
	} {
		b.Run("hit/"+setup.name, func(b *testing.B) {
			cache := newCache(b, client, setup.observer, typedcache.Options{})
			require.NoError(b, cache.Set(ctx, "k", "v"))
			measureGets(b, cache)
		})
		b.Run("local/"+setup.name, func(b *testing.B) { measureGets(b, newLocalCache(b, client, setup.observer)) })
	}
}

func measureGets(b *testing.B, cache *typedcache.Typed[string]) {
	b.ReportAllocs()
	for b.Loop() {
		if _, err := cache.Get(ctx, "k"); err != nil {
			b.Fatal(err)
		}
	}
}

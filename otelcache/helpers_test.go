package otelcache_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/internal/redistest"
	"github.com/typedcache/typedcache/otelcache"
)

var ctx = context.Background()

// telemetry is an Observer whose spans and metrics stay in memory.
type telemetry struct {
	t        testing.TB
	observer typedcache.Observer
	tracer   trace.Tracer
	exporter *tracetest.InMemoryExporter
	reader   *sdkmetric.ManualReader
}

func newTelemetry(t testing.TB) *telemetry {
	tel := &telemetry{t: t, exporter: tracetest.NewInMemoryExporter(), reader: sdkmetric.NewManualReader()}
	tracers := sdktrace.NewTracerProvider(sdktrace.WithSyncer(tel.exporter))
	meters := sdkmetric.NewMeterProvider(sdkmetric.WithReader(tel.reader), sdkmetric.WithCardinalityLimit(0))
	var err error
	tel.observer, err = otelcache.Observer(otelcache.Options{TracerProvider: tracers, MeterProvider: meters})
	require.NoError(t, err)
	tel.tracer = tracers.Tracer("test")
	return tel
}

func newCache(t testing.TB, client *redis.Client, observer typedcache.Observer, opts typedcache.Options) *typedcache.Typed[string] {
	opts.Prefix, opts.TTL, opts.Jitter, opts.Timeout = "p:", time.Hour, typedcache.NoJitter, redistest.Patience
	opts.Observer = observer
	if opts.OnError == nil {
		opts.OnError = redistest.OnError(t)
	}
	cache, err := typedcache.New[string](client, opts)
	require.NoError(t, err)
	t.Cleanup(func() { _ = cache.Close() })
	return cache
}

// newLocalCache returns once the local tier answers for the key "k".
func newLocalCache(t testing.TB, client *redis.Client, observer typedcache.Observer) *typedcache.Typed[string] {
	cache := newCache(t, client, observer, typedcache.Options{Local: typedcache.LocalOptions{MaxBytes: 1 << 20}})
	require.NoError(t, client.Set(ctx, "p:k", `"v"`, time.Hour).Err())
	redistest.Eventually(t, "the local tier answers", func() bool {
		_, err := cache.Get(ctx, "k")
		require.NoError(t, err)
		return cache.Stats().LocalHits > 0
	})
	return cache
}

func loadV(context.Context) (string, error) { return "v", nil }

func (tel *telemetry) spans(name string) (found []tracetest.SpanStub) {
	for _, span := range tel.exporter.GetSpans() {
		if span.Name == name {
			found = append(found, span)
		}
	}
	return found
}

func (tel *telemetry) span(name string) tracetest.SpanStub {
	tel.t.Helper()
	found := tel.spans(name)
	require.Len(tel.t, found, 1, name)
	return found[0]
}

func (tel *telemetry) metrics() []metricdata.Metrics {
	var data metricdata.ResourceMetrics
	require.NoError(tel.t, tel.reader.Collect(ctx, &data))
	require.Len(tel.t, data.ScopeMetrics, 1)
	return data.ScopeMetrics[0].Metrics
}

// counts returns the values of a counter or a gauge, or a histogram's counts, by their attributes.
func (tel *telemetry) counts(name string) map[string]int {
	counts := map[string]int{}
	for _, m := range tel.metrics() {
		if m.Name != name {
			continue
		}
		switch data := m.Data.(type) {
		case metricdata.Sum[int64]:
			for _, point := range data.DataPoints {
				counts[text(point.Attributes.ToSlice())] = int(point.Value)
			}
		case metricdata.Gauge[int64]:
			for _, point := range data.DataPoints {
				counts[text(point.Attributes.ToSlice())] = int(point.Value)
			}
		case metricdata.Histogram[float64]:
			for _, point := range data.DataPoints {
				counts[text(point.Attributes.ToSlice())] = int(point.Count)
			}
		}
	}
	return counts
}

// text sorts attributes, and leaves "typedcache." out of their names.
func text(attributes []attribute.KeyValue) string {
	set := attribute.NewSet(attributes...)
	return strings.ReplaceAll(set.Encoded(attribute.DefaultEncoder()), "typedcache.", "")
}

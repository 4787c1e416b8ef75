// Package telemetry has the recipes of docs/observability.md, for you to copy. It is a separate
// module, so that the library does not depend on Prometheus or redisotel.
package telemetry

import (
	"net/http"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/redis/go-redis/extra/redisotel/v9"
	"github.com/redis/go-redis/v9"
	"go.opentelemetry.io/otel/exporters/prometheus"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/otelcache"
)

// ServeMetrics returns an Observer, and makes mux serve its metrics to Prometheus. Call it once.
func ServeMetrics(mux *http.ServeMux) (typedcache.Observer, error) {
	exporter, err := prometheus.New()
	if err != nil {
		return nil, err
	}
	mux.Handle("GET /metrics", promhttp.Handler())
	meters := sdkmetric.NewMeterProvider(sdkmetric.WithReader(exporter))
	return otelcache.Observer(otelcache.Options{MeterProvider: meters})
}

// TraceCommands sends processor a span for each round trip of client that is part of a sampled
// trace. The spans leave out the commands' arguments. Background commands, such as polls, renewals
// and probes, belong to no trace and get no span.
func TraceCommands(client redis.UniversalClient, processor sdktrace.SpanProcessor) error {
	onlyInTraces := sdktrace.NewTracerProvider(
		sdktrace.WithSpanProcessor(processor),
		sdktrace.WithSampler(sdktrace.ParentBased(sdktrace.NeverSample())),
	)
	return redisotel.InstrumentTracing(client, redisotel.WithTracerProvider(onlyInTraces), redisotel.WithDBStatement(false))
}

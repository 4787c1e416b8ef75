// Package telemetry holds the recipes of docs/observability.md, to be copied. It is a module
// of its own, so that users of the library get neither Prometheus nor redisotel with it.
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

// ServeMetrics returns an Observer whose metrics mux serves to Prometheus. Call it once.
func ServeMetrics(mux *http.ServeMux) (typedcache.Observer, error) {
	exporter, err := prometheus.New()
	if err != nil {
		return nil, err
	}
	mux.Handle("GET /metrics", promhttp.Handler())
	meters := sdkmetric.NewMeterProvider(sdkmetric.WithReader(exporter))
	return otelcache.Observer(otelcache.Options{MeterProvider: meters})
}

// TraceCommands gives processor a span, without arguments, for each round trip of client
// that is part of a sampled trace. Polls, renewals and probes are part of none.
func TraceCommands(client redis.UniversalClient, processor sdktrace.SpanProcessor) error {
	onlyInTraces := sdktrace.NewTracerProvider(
		sdktrace.WithSpanProcessor(processor),
		sdktrace.WithSampler(sdktrace.ParentBased(sdktrace.NeverSample())),
	)
	return redisotel.InstrumentTracing(client, redisotel.WithTracerProvider(onlyInTraces), redisotel.WithDBStatement(false))
}

package otelcache_test

import (
	"context"
	"fmt"
	"time"

	"go.opentelemetry.io/otel"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/embedded"
	"github.com/typedcache/typedcache/otelcache"
)

func ExampleObserver() {
	server, err := embedded.Start() // This stands in for your Redis.
	if err != nil {
		panic(err)
	}
	defer server.Close()
	exporter := tracetest.NewInMemoryExporter() // This stands in for your collector.
	otel.SetTracerProvider(sdktrace.NewTracerProvider(sdktrace.WithSyncer(exporter)))

	observer, err := otelcache.Observer(otelcache.Options{}) // It uses the global providers.
	if err != nil {
		panic(err)
	}
	names, err := typedcache.New[string](server.Client(), typedcache.Options{Prefix: "name:", TTL: time.Hour, Observer: observer})
	if err != nil {
		panic(err)
	}
	defer names.Close()

	for range 2 {
		_, _ = names.GetOrLoad(context.Background(), "42", func(context.Context) (string, error) { return "Teapot", nil })
	}
	for _, span := range exporter.GetSpans() {
		fmt.Println(span.Name, "with children:", span.ChildSpanCount)
	}
	// Output:
	// typedcache.load with children: 0
	// typedcache.GetOrLoad with children: 1
	// typedcache.GetOrLoad with children: 0
}

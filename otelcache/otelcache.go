// Package otelcache turns what caches, tags, sessions and limiters do into OpenTelemetry
// spans and metrics.
//
// Each call has a span, and each run of a loader has one under its caller's. A background
// refresh begins a trace of its own, with a link to the call that set it off. No key, field,
// tag, subject or value is recorded, nor the message of an error, which may quote one.
//
// docs/observability.md lists the metrics and attributes, with the alerts that they suit.
package otelcache

import (
	"context"
	"fmt"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/typedcache/typedcache"
)

const scope = "github.com/typedcache/typedcache/otelcache"

// Options say where spans and metrics go.
type Options struct {
	TracerProvider trace.TracerProvider // nil means the global one
	MeterProvider  metric.MeterProvider // nil means the global one
}

// Observer returns a value for the option Observer. One serves any number of caches and
// limiters, which their Prefix tells apart.
func Observer(opts Options) (typedcache.Observer, error) {
	if opts.TracerProvider == nil {
		opts.TracerProvider = otel.GetTracerProvider()
	}
	if opts.MeterProvider == nil {
		opts.MeterProvider = otel.GetMeterProvider()
	}
	instruments, err := newInstruments(opts.MeterProvider.Meter(scope))
	if err != nil {
		return nil, fmt.Errorf("otelcache: Observer: %w", err)
	}
	o := &observer{tracer: opts.TracerProvider.Tracer(scope), instruments: instruments}
	return o.begin, nil
}

type observer struct {
	tracer      trace.Tracer
	instruments *instruments
	labels      labelCache
}

func (o *observer) begin(ctx context.Context, op typedcache.Op) (context.Context, func(typedcache.Outcome)) {
	labels := o.labels.of(op)
	options := labels.spanOptions
	if op.Background {
		// A refresh outlives the call that set it off, whose trace it would stretch.
		options = append([]trace.SpanStartOption{trace.WithNewRoot(), trace.WithLinks(trace.LinkFromContext(ctx))}, options...)
	}
	spanCtx, span := o.tracer.Start(ctx, labels.spanName, options...)
	start := time.Now()
	return spanCtx, func(outcome typedcache.Outcome) {
		failure := errorType(outcome.Err)
		o.instruments.record(spanCtx, labels, time.Since(start), &outcome, failure)
		if span.IsRecording() {
			describe(span, op.Keys, &outcome, failure)
		}
		span.End()
	}
}

// describe leaves out the counts that are zero.
func describe(span trace.Span, keys int, outcome *typedcache.Outcome, failure string) {
	attributes := append(make([]attribute.KeyValue, 0, 4), attribute.Int("typedcache.keys", keys))
	add := func(name string, count int) {
		if count > 0 {
			attributes = append(attributes, attribute.Int(name, count))
		}
	}
	add("typedcache.hits", outcome.Hits)
	add("typedcache.local_hits", outcome.LocalHits)
	add("typedcache.stale_hits", outcome.StaleHits)
	add("typedcache.misses", outcome.Misses)
	add("typedcache.bypassed", outcome.Bypassed)
	add("typedcache.joined", outcome.Joined)
	add("typedcache.allowed", outcome.Allowed)
	add("typedcache.denied", outcome.Denied)
	add("typedcache.decided_locally", outcome.Degraded)
	if failure != "" {
		attributes = append(attributes, errorTypeKey.String(failure))
		span.SetStatus(codes.Error, failure)
	}
	span.SetAttributes(attributes...)
}

// Package otelcache records the operations of caches, tags, sessions and limiters as OpenTelemetry
// spans and metrics. Call [Observer] once, and pass its result as the Observer option of each of
// them.
//
// Each call has a span, and each run of a loader has a span under its caller's. A background
// refresh begins a new trace, with a span link to the call that triggered it.
//
// Keys, fields, tags, subjects and values are never recorded. Nor are the messages of errors, since
// they may quote one of those.
//
// docs/observability.md lists the metrics and attributes, and suggests alerts.
package otelcache

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/typedcache/typedcache"
)

const scopeName = "github.com/typedcache/typedcache/otelcache"

// Options tell [Observer] where to send spans and metrics. The zero value uses the global
// providers.
type Options struct {
	// TracerProvider creates the spans. The default is [otel.GetTracerProvider].
	TracerProvider trace.TracerProvider
	// MeterProvider creates the metrics. The default is [otel.GetMeterProvider].
	MeterProvider metric.MeterProvider
}

// Observer returns a [typedcache.Observer] that records spans and metrics. One Observer can serve
// any number of caches, session Managers and limiters. The attribute typedcache.prefix tells them
// apart.
//
// Observer fails only if the MeterProvider refuses to create an instrument.
func Observer(opts Options) (typedcache.Observer, error) {
	if opts.TracerProvider == nil {
		opts.TracerProvider = otel.GetTracerProvider()
	}
	if opts.MeterProvider == nil {
		opts.MeterProvider = otel.GetMeterProvider()
	}
	meter := opts.MeterProvider.Meter(scopeName)
	instruments, err := newInstruments(meter)
	stats, statsErr := newStatsInstruments(meter)
	if err := errors.Join(err, statsErr); err != nil {
		return nil, fmt.Errorf("otelcache: Observer: %w", err)
	}
	o := &otelObserver{tracer: opts.TracerProvider.Tracer(scopeName), instruments: instruments, stats: stats}
	return o.begin, nil
}

type otelObserver struct {
	tracer      trace.Tracer
	instruments *instruments
	stats       *statsInstruments
	labels      labelCache
}

func (o *otelObserver) begin(ctx context.Context, op typedcache.Op) (context.Context, func(typedcache.Outcome)) {
	o.stats.watch(ctx)
	labels := o.labels.of(op)
	options := labels.spanOptions
	if op.Background {
		// A refresh outlasts the call that triggered it. As a child span, it would make that call's
		// trace look slow.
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

// describe sets a span's attributes and status from the outcome. It leaves out the counts that are
// zero.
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

package otelcache

import (
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel/metric"

	"github.com/typedcache/typedcache"
)

// These are the bounds of the histograms' buckets, in seconds. The SDK's default bounds are meant
// for milliseconds.
var (
	// They range from a hit in the local tier to a call that waits for the default LoadTimeout.
	callBounds = []float64{0.00001, 0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30}
	loadBounds = callBounds[4:]
)

type instruments struct {
	reads, joins, decisions    metric.Int64Counter
	callDuration, loadDuration metric.Float64Histogram
}

func newInstruments(meter metric.Meter) (*instruments, error) {
	var m instruments
	var problems [5]error
	m.reads, problems[0] = meter.Int64Counter("typedcache.reads", metric.WithUnit("{read}"),
		metric.WithDescription("Keys and fields that were read, by result and tier."))
	m.joins, problems[1] = meter.Int64Counter("typedcache.joins", metric.WithUnit("{read}"),
		metric.WithDescription("Misses that the load of another caller answered."))
	m.callDuration, problems[2] = meter.Float64Histogram("typedcache.operation.duration", metric.WithUnit("s"),
		metric.WithDescription("Duration of calls, with any wait for a load."), metric.WithExplicitBucketBoundaries(callBounds...))
	m.loadDuration, problems[3] = meter.Float64Histogram("typedcache.load.duration", metric.WithUnit("s"),
		metric.WithDescription("Duration of the runs of loaders."), metric.WithExplicitBucketBoundaries(loadBounds...))
	m.decisions, problems[4] = meter.Int64Counter("typedcache.decisions", metric.WithUnit("{decision}"),
		metric.WithDescription("Decisions of rate limiters, by result and by whether they were made without Redis."))
	return &m, errors.Join(problems[:]...)
}

func (m *instruments) record(ctx context.Context, l *labels, took time.Duration, outcome *typedcache.Outcome, failure string) {
	duration, options := m.callDuration, l.duration
	if l.isLoad {
		duration = m.loadDuration
	}
	if failure != "" {
		options = append([]metric.RecordOption{metric.WithAttributes(errorTypeKey.String(failure))}, options...)
	}
	duration.Record(ctx, took.Seconds(), options...)

	add := func(counter metric.Int64Counter, count int, options []metric.AddOption) {
		if count > 0 {
			counter.Add(ctx, int64(count), options...)
		}
	}
	add(m.reads, outcome.LocalHits, l.localHit)
	add(m.reads, outcome.Hits-outcome.LocalHits, l.redisHit)
	add(m.reads, outcome.StaleHits, l.stale)
	add(m.reads, outcome.Misses, l.miss)
	add(m.reads, outcome.Bypassed, l.bypassed)
	add(m.joins, outcome.Joined, l.joined)

	allowed, denied := l.allowed, l.denied
	if outcome.Degraded > 0 {
		allowed, denied = l.allowedDegraded, l.deniedDegraded
	}
	add(m.decisions, outcome.Allowed, allowed)
	add(m.decisions, outcome.Denied, denied)
}

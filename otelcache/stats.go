package otelcache

import (
	"context"
	"errors"
	"maps"
	"sync"

	"go.opentelemetry.io/otel/metric"

	"github.com/typedcache/typedcache/internal/events"
)

// statsInstruments report the fields of typedcache.Stats that belong to no single operation. They read
// the Stats of each open cache whenever metrics are collected.
type statsInstruments struct {
	notStored, audits, mismatches metric.Int64ObservableCounter
	pendingRemovals, unavailable  metric.Int64ObservableGauge

	mu     sync.Mutex
	caches map[events.StatsHandle]bool
	// sweepAt is the number of caches at which the closed ones are next forgotten. Collections forget
	// them too, but a program may never collect.
	sweepAt int
}

func newStatsInstruments(meter metric.Meter) (*statsInstruments, error) {
	s := &statsInstruments{caches: map[events.StatsHandle]bool{}}
	var problems [5]error
	s.notStored, problems[0] = meter.Int64ObservableCounter("typedcache.not_stored", metric.WithUnit("{result}"),
		metric.WithDescription("Results that were loaded but not stored."))
	s.audits, problems[1] = meter.Int64ObservableCounter("typedcache.audits", metric.WithUnit("{audit}"),
		metric.WithDescription("Hits that were compared with the source."))
	s.mismatches, problems[2] = meter.Int64ObservableCounter("typedcache.mismatches", metric.WithUnit("{audit}"),
		metric.WithDescription("Audits that found a cached value which differs from the source."))
	s.pendingRemovals, problems[3] = meter.Int64ObservableGauge("typedcache.pending_removals", metric.WithUnit("{removal}"),
		metric.WithDescription("Failed removals that are waiting for a retry."))
	s.unavailable, problems[4] = meter.Int64ObservableGauge("typedcache.unavailable",
		metric.WithDescription("1 while the breaker of one of the cache's servers is open, and otherwise 0."))
	if err := errors.Join(problems[:]...); err != nil {
		return nil, err
	}
	_, err := meter.RegisterCallback(s.collect, s.notStored, s.audits, s.mismatches, s.pendingRemovals, s.unavailable)
	return s, err
}

// watch begins to report the cache whose operation has ctx, if that is its first.
func (s *statsInstruments) watch(ctx context.Context) {
	handle, ok := events.StatsHandleOf(ctx)
	if !ok {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.caches[handle] = true
	if len(s.caches) > s.sweepAt {
		s.readLocked()
		s.sweepAt = 2 * len(s.caches)
	}
}

// readLocked returns the sums for each Prefix, and forgets the caches that have been closed.
func (s *statsInstruments) readLocked() map[string]events.Counts {
	sums := map[string]events.Counts{}
	maps.DeleteFunc(s.caches, func(handle events.StatsHandle, _ bool) bool {
		prefix, counts, open := handle.Read()
		if open {
			sum := sums[prefix]
			sum.NotStored += counts.NotStored
			sum.Audits += counts.Audits
			sum.Mismatches += counts.Mismatches
			sum.PendingRemovals += counts.PendingRemovals
			sum.Unavailable = sum.Unavailable || counts.Unavailable
			sums[prefix] = sum
		}
		return !open
	})
	return sums
}

func (s *statsInstruments) collect(_ context.Context, o metric.Observer) error {
	s.mu.Lock()
	sums := s.readLocked()
	s.mu.Unlock()
	for prefix, sum := range sums {
		attributes := metric.WithAttributes(prefixAttribute(prefix))
		var unavailable int64
		if sum.Unavailable {
			unavailable = 1
		}
		o.ObserveInt64(s.notStored, int64(sum.NotStored), attributes)
		o.ObserveInt64(s.audits, int64(sum.Audits), attributes)
		o.ObserveInt64(s.mismatches, int64(sum.Mismatches), attributes)
		o.ObserveInt64(s.pendingRemovals, int64(sum.PendingRemovals), attributes)
		o.ObserveInt64(s.unavailable, unavailable, attributes)
	}
	return nil
}

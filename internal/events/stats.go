package events

import (
	"context"
	"weak"
)

// Health is the part of a cache's Stats that describes its present state.
type Health struct {
	PendingRemovals int
	Unavailable     bool
}

// HealthSource is a cache, which can say how it is.
type HealthSource interface {
	// Health returns false once the cache has been closed.
	Health() (_ Health, open bool)
}

// StatsHandle lets package otelcache read the Stats of a cache for as long as that is open. Some of them
// belong to no operation, so an Observer would not see them otherwise. It does not keep the cache alive.
type StatsHandle struct{ recorder weak.Pointer[Recorder] }

type statsHandleKey struct{}

// offerStats returns the context for an Observer. That of a cache's first operation has its StatsHandle.
func (r *Recorder) offerStats(ctx context.Context) context.Context {
	if r.config.Health == nil || r.offered.Load() || r.offered.Swap(true) {
		return ctx
	}
	return context.WithValue(ctx, statsHandleKey{}, StatsHandle{weak.Make(r)})
}

// StatsHandleOf returns the handle in the context of an Observer, if there is one.
func StatsHandleOf(ctx context.Context) (_ StatsHandle, ok bool) {
	handle, ok := ctx.Value(statsHandleKey{}).(StatsHandle)
	return handle, ok
}

// Read returns the cache's Prefix and Stats. ok is false if the cache has been closed or collected.
func (h StatsHandle) Read() (prefix string, counts Counts, ok bool) {
	r := h.recorder.Value()
	if r == nil {
		return "", Counts{}, false
	}
	_, open := r.config.Health.Health()
	return r.config.Prefix, r.Counts(), open
}

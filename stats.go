package typedcache

import (
	"context"
	"time"

	"github.com/typedcache/typedcache/internal/events"
	"github.com/typedcache/typedcache/observe"
)

// Stats counts what a cache has done since it was made. Each key or field of a read
// counts in exactly one of Hits, StaleHits, Misses and Bypassed.
type Stats struct {
	Hits         uint64        // reads answered with a fresh value or a remembered not-found
	LocalHits    uint64        // the Hits that the local tier answered
	StaleHits    uint64        // stale values served
	Misses       uint64        // reads for which Redis had nothing usable
	Loads        uint64        // calls of a loader
	LoadErrors   uint64        // the Loads that failed; ErrNotFound is no failure
	RedisErrors  uint64        // operations that Redis refused or did not answer, or that were skipped
	DecodeErrors uint64        // stored values that were corrupt or too large
	LoadTime     time.Duration // the sum over all Loads
	Bypassed     uint64        // reads that Redis failed, or that were skipped while it is away or by Bypass
	Joined       uint64        // the Misses that another caller's load answered
}

// Observer is called as an operation begins. The context that it returns goes to Redis
// and the loader, and the function is called exactly once, when the operation ends.
// Package otelcache has one for OpenTelemetry.
//
// An Observer is called from many goroutines, and must neither block nor panic.
// Its type is:
//
//	func(ctx context.Context, op Op) (context.Context, func(Outcome))
type Observer = observe.Observer

// Op is an operation that begins. Its fields are:
//
//	Name       string // the method, or "load" for a run of a loader
//	Prefix     string
//	Keys       int    // how many keys, fields, tags or subjects it was given
//	Background bool   // no caller waits: a refresh of stale values
type Op = observe.Op

// Outcome is how an operation ended. Its fields are:
//
//	Hits, LocalHits, StaleHits, Misses, Bypassed, Joined int // keys, as in Stats
//	Err error                     // nil for a miss, a not-found or a denial
//	Allowed, Denied, Degraded int // decisions, as in a limiter's Stats
type Outcome = observe.Outcome

func newRecorder(prefix string, onError func(context.Context, error), observer Observer) *events.Recorder {
	return events.New(events.Config{Prefix: prefix, OnError: onError, Observer: observer})
}

package typedcache

import (
	"time"

	"github.com/typedcache/typedcache/observe"
)

// Stats counts what a cache has done since it was created. Each key or field of a read is counted
// in exactly one of Hits, StaleHits, Misses and Bypassed.
type Stats struct {
	// Hits counts the reads that were answered with a fresh value or a cached [ErrNotFound].
	Hits uint64
	// LocalHits counts the Hits that the local tier answered.
	LocalHits uint64
	// StaleHits counts the reads that were answered with a value whose TTL had passed.
	StaleHits uint64
	// Misses counts the reads for which Redis had nothing usable.
	Misses uint64
	// Loads counts the calls of a loader.
	Loads uint64
	// LoadErrors counts the Loads that failed. ErrNotFound is not a failure.
	LoadErrors uint64
	// RedisErrors counts the operations that Redis refused or did not answer, and those that were
	// not sent because it was unavailable.
	RedisErrors uint64
	// DecodeErrors counts the stored values that were corrupt or too large.
	DecodeErrors uint64
	// LoadTime is the total time that all Loads took.
	LoadTime time.Duration
	// Bypassed counts the reads that Redis failed, including those that [Options.OutageTTL] then answered.
	// It also counts those that skipped Redis because of [Bypass] or [Options.Disabled].
	Bypassed uint64
	// Joined counts the Misses that another caller's load answered.
	Joined uint64
	// NotStored counts the results that were loaded but not stored, for any reason: an outage, a hold,
	// an invalidation during the load, or a value that is too large or would come back changed. If it
	// grows about as fast as Loads, the cache is not caching.
	NotStored uint64
	// Audits counts the hits that [Options.Audit] has compared with the source.
	Audits uint64
	// Mismatches counts the Audits that reported [ErrMismatch].
	Mismatches uint64
	// PendingRemovals is how many failed removals are waiting for a retry right now. It includes the
	// invalidations of the cache's [Tags].
	PendingRemovals int
	// Unavailable is true while the breaker of one of the cache's servers is open. The server has then
	// stopped answering, and calls do not wait for it.
	Unavailable bool
}

// Observer is called around each operation, for tracing and metrics. See [observe.Observer].
type Observer = observe.Observer

// Op describes an operation that is about to begin. See [observe.Op] for its fields.
type Op = observe.Op

// Outcome describes how an operation ended. It counts the operation's Hits, StaleHits, Misses and
// Bypassed reads, as [Stats] does. See [observe.Outcome] for all its fields.
type Outcome = observe.Outcome

// Package events records what a cache, a session Manager or a limiter does. It keeps the counters
// behind Stats, wraps errors in an [observe.OpError], and calls the user's OnError and Observer.
package events

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/typedcache/typedcache/internal/errs"
	"github.com/typedcache/typedcache/observe"
)

// Config describes a [Recorder].
type Config struct {
	// Package is the name that begins the message of each error. Empty means "typedcache".
	Package  string
	Prefix   string
	OnError  func(context.Context, error)
	Observer observe.Observer
	Health   HealthSource // Only a cache sets it.
}

// Recorder records the events of one cache, Manager or limiter.
type Recorder struct {
	config  Config
	log     errs.Log
	offered atomic.Bool // See [Recorder.offerStats].

	localHits stripedCounter
	reads     [readKinds]atomic.Uint64

	loads, loadErrors, redisErrors, decodeErrors, notStored atomic.Uint64
	audits, mismatches                                      atomic.Uint64
	loadTime                                                atomic.Int64
}

// New returns a Recorder whose counters are zero.
func New(config Config) *Recorder { return &Recorder{config: config} }

// ReadKind says how the read of one key was answered.
type ReadKind uint8

// Each key of a read is counted as exactly one of the kinds before Joined.
const (
	RedisHit ReadKind = iota
	LocalHit
	StaleHit
	Miss
	Bypassed // Redis failed or was skipped.
	Joined   // Another caller's load answered a key that has already been counted as a Miss.
	readKinds
)

// Counts has the same fields as typedcache.Stats, which documents them.
type Counts struct {
	Hits, LocalHits, StaleHits, Misses           uint64
	Loads, LoadErrors, RedisErrors, DecodeErrors uint64
	LoadTime                                     time.Duration
	Bypassed, Joined, NotStored                  uint64
	Audits, Mismatches                           uint64
	PendingRemovals                              int
	Unavailable                                  bool
}

// Counts returns what has been counted so far.
func (r *Recorder) Counts() Counts {
	local := r.localHits.sum()
	var health Health
	if r.config.Health != nil {
		health, _ = r.config.Health.Health()
	}
	return Counts{
		PendingRemovals: health.PendingRemovals,
		Unavailable:     health.Unavailable,
		Mismatches:      r.mismatches.Load(),
		Audits:          r.audits.Load(),
		Hits:            r.reads[RedisHit].Load() + local,
		LocalHits:       local,
		StaleHits:       r.reads[StaleHit].Load(),
		Misses:          r.reads[Miss].Load(),
		Bypassed:        r.reads[Bypassed].Load(),
		Joined:          r.reads[Joined].Load(),
		NotStored:       r.notStored.Load(),
		Loads:           r.loads.Load(),
		LoadErrors:      r.loadErrors.Load(),
		RedisErrors:     r.redisErrors.Load(),
		DecodeErrors:    r.decodeErrors.Load(),
		LoadTime:        time.Duration(r.loadTime.Load()),
	}
}

// LoadName is the [observe.Op] Name of a run of a loader.
const LoadName = "load"

// Load records one run of a loader.
type Load struct {
	call  Call
	start time.Time
}

// BeginLoad counts a run of a loader, and returns the context to give to the loader.
func (r *Recorder) BeginLoad(ctx context.Context, keys int, background bool) (context.Context, Load) {
	r.loads.Add(1)
	ctx, call := r.begin(ctx, observe.Op{Name: LoadName, Keys: keys, Background: background})
	return ctx, Load{call, time.Now()}
}

// End records the end of the run, and must be called once. Pass nil if the loader returned
// ErrNotFound, which is not a failure.
func (l Load) End(failure error) {
	r := l.call.recorder
	r.loadTime.Add(int64(time.Since(l.start)))
	if failure != nil {
		r.loadErrors.Add(1)
	}
	if l.call.observation != nil {
		l.call.observation.finish(failure)
	}
}

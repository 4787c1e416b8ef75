// Package events is the one place that counts what a cache does, reports the
// failures that no caller hears of, and tells the user's observer.
package events

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/maypok86/otter/v2/stats"

	"github.com/typedcache/typedcache/internal/errs"
)

// Config describes a Recorder.
type Config struct {
	Prefix string
	// Wrap makes the error that the user sees of a failure in op; nil makes an *OpError.
	Wrap     func(op, key, field string, err error) error
	OnError  func(context.Context, error)
	Observer Observer
}

// Recorder takes the events of one cache or limiter.
type Recorder struct {
	config Config
	log    errs.Log

	localHits *stats.Counter // striped, since cores would queue for a single word
	reads     [answers]atomic.Uint64

	loads, loadErrors, redisErrors, decodeErrors atomic.Uint64
	loadTime                                     atomic.Int64
}

// New returns a Recorder whose counts are zero.
func New(config Config) *Recorder {
	return &Recorder{config: config, localHits: stats.NewCounter()}
}

// Answer is how the read of one key was answered.
type ReadKind uint8

// Each key of a read has one of the Answers before Joined.
const (
	RedisHit ReadKind = iota
	LocalHit
	StaleHit
	Miss
	Bypassed // Redis failed, or was skipped
	Joined   // follows a Miss that another caller's load answered
	answers
)

// Counts has the fields of typedcache.Stats.
type Counts struct {
	Hits, LocalHits, StaleHits, Misses           uint64
	Loads, LoadErrors, RedisErrors, DecodeErrors uint64
	LoadTime                                     time.Duration
	Bypassed, Joined                             uint64
}

// Counts returns what has been counted so far.
func (r *Recorder) Counts() Counts {
	local := r.localHits.Snapshot().Hits
	return Counts{
		Hits:         r.reads[RedisHit].Load() + local,
		LocalHits:    local,
		StaleHits:    r.reads[StaleHit].Load(),
		Misses:       r.reads[Miss].Load(),
		Bypassed:     r.reads[Bypassed].Load(),
		Joined:       r.reads[Joined].Load(),
		Loads:        r.loads.Load(),
		LoadErrors:   r.loadErrors.Load(),
		RedisErrors:  r.redisErrors.Load(),
		DecodeErrors: r.decodeErrors.Load(),
		LoadTime:     time.Duration(r.loadTime.Load()),
	}
}

// LoadName is the Op.Name of a run of a loader.
const LoadName = "load"

// Load is one run of a loader.
type Load struct {
	call  Call
	start time.Time
}

// BeginLoad counts a run of a loader, and returns the context for it.
func (r *Recorder) BeginLoad(ctx context.Context, keys int, background bool) (context.Context, Load) {
	r.loads.Add(1)
	ctx, call := r.begin(ctx, Op{Name: LoadName, Keys: keys, Background: background})
	return ctx, Load{call, time.Now()}
}

// End must be called once. A not-found is no failure.
func (l Load) End(failure error) {
	r := l.call.recorder
	r.loadTime.Add(int64(time.Since(l.start)))
	if failure != nil {
		r.loadErrors.Add(1)
	}
	if l.call.observed != nil {
		l.call.observed.finish(failure)
	}
}

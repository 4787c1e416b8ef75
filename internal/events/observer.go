package events

import (
	"context"
	"errors"
	"fmt"

	"github.com/typedcache/typedcache/internal/errs"
)

// Op, Outcome, Observer and OpError are declared here so that ratelimit can share them
// without importing the cache. Users read about their fields at typedcache's aliases.

// Op is an operation that begins.
type Op struct {
	Name       string // the method, or "load" for a run of a loader
	Prefix     string
	Keys       int  // how many keys, fields, tags or subjects it was given
	Background bool // no caller waits: a refresh of stale values
}

// Outcome is how an operation ended.
type Outcome struct {
	Hits, LocalHits, StaleHits, Misses, Bypassed, Joined int // keys, as in a cache's Stats

	Err error // nil for a miss, a not-found or a denial

	Allowed, Denied, Degraded int // decisions, as in a limiter's Stats
}

// Observer is called as an operation begins, and the function that it returns as it ends.
type Observer func(ctx context.Context, op Op) (context.Context, func(Outcome))

// observed is a Call whose end an Observer waits for.
type observed struct {
	reads [answers]int
	end   func(Outcome)

	allowed, denied, degraded int
}

func (r *Recorder) begin(ctx context.Context, op Op) (context.Context, Call) {
	call := Call{recorder: r, name: op.Name}
	// A nil context is an error of the call, and would make most observers panic.
	if r.config.Observer == nil || ctx == nil {
		return ctx, call
	}
	op.Prefix = r.config.Prefix
	observedCtx, end := r.config.Observer(ctx, op)
	if observedCtx != nil {
		ctx = observedCtx
	}
	if end != nil {
		call.observed = &observed{end: end}
	}
	return ctx, call
}

// ErrPanicked is in the Outcome of a call that a panic has passed through. The panic's
// value is not, since it may quote a cached one.
var ErrPanicked = errors.New("panicked")

// End tells the Observer that the call returns *err. It must be deferred itself, so
// that it can see a panic, which then goes on.
func (c Call) End(err *error) {
	if c.observed == nil {
		return
	}
	panicked := recover()
	if panicked != nil {
		c.observed.finish(c.Wrap(Ref{}, fmt.Errorf("%w with a %T", ErrPanicked, panicked)))
		panic(panicked)
	}
	if errors.Is(*err, errs.ErrMiss) || errors.Is(*err, errs.ErrNotFound) {
		c.observed.finish(nil)
	} else {
		c.observed.finish(*err)
	}
}

func (o *observed) finish(err error) {
	o.end(Outcome{
		Hits:      o.reads[RedisHit] + o.reads[LocalHit],
		LocalHits: o.reads[LocalHit],
		StaleHits: o.reads[StaleHit],
		Misses:    o.reads[Miss],
		Bypassed:  o.reads[Bypassed],
		Joined:    o.reads[Joined],
		Err:       err,
		Allowed:   o.allowed,
		Denied:    o.denied,
		Degraded:  o.degraded,
	})
}

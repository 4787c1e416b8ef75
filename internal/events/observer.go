package events

import (
	"context"
	"errors"
	"fmt"

	"github.com/typedcache/typedcache/internal/errs"
)

// Op has the fields of typedcache.Op.
type Op = struct {
	Name       string
	Prefix     string
	Keys       int
	Background bool
}

// Outcome has the fields of typedcache.Outcome.
type Outcome = struct {
	Hits, LocalHits, StaleHits, Misses, Bypassed, Joined int
	Err                                                  error
}

// Observer is typedcache.Observer, which this package cannot import.
type Observer func(context.Context, Op) (context.Context, func(Outcome))

// Adapt makes an Observer of a typedcache.Observer, or nil of nil.
func Adapt[O ~Op, R ~Outcome](observer func(context.Context, O) (context.Context, func(R))) Observer {
	if observer == nil {
		return nil
	}
	return func(ctx context.Context, op Op) (context.Context, func(Outcome)) {
		ctx, end := observer(ctx, O(op))
		if end == nil {
			return ctx, nil
		}
		return ctx, func(outcome Outcome) { end(R(outcome)) }
	}
}

// observed is a Call whose end an Observer waits for.
type observed struct {
	reads [answers]int
	end   func(Outcome)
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
		c.observed.finish(c.Wrap(Place{}, fmt.Errorf("%w with a %T", ErrPanicked, panicked)))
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
	})
}

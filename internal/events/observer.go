package events

import (
	"context"
	"errors"
	"fmt"

	"github.com/typedcache/typedcache/internal/errs"
	"github.com/typedcache/typedcache/observe"
)

// observation collects the outcome of a [Call] for the user's Observer.
type observation struct {
	reads                     [readKinds]int
	allowed, denied, degraded int
	end                       func(observe.Outcome)
}

func (r *Recorder) begin(ctx context.Context, op observe.Op) (context.Context, Call) {
	call := Call{recorder: r, name: op.Name}
	// The call will refuse a nil context, which would make most observers panic.
	if r.config.Observer == nil || ctx == nil {
		return ctx, call
	}
	op.Prefix = r.config.Prefix
	observedCtx, end := r.config.Observer(r.offerStats(ctx), op)
	if observedCtx != nil {
		ctx = observedCtx
	}
	if end != nil {
		call.observation = &observation{end: end}
	}
	return ctx, call
}

// CopyOutcomeTo returns a Call that also writes its Outcome to *outcome when it ends. Call it before
// [Call.End] is deferred.
func (c Call) CopyOutcomeTo(outcome *observe.Outcome) Call {
	observerEnd := func(observe.Outcome) {}
	if c.observation != nil {
		observerEnd = c.observation.end
	}
	c.observation = &observation{end: func(o observe.Outcome) {
		*outcome = o
		observerEnd(o)
	}}
	return c
}

// ErrPanicked is the error that an Observer sees when a panic passes through a call. It does
// not see the panic's value, which may quote a cached value.
var ErrPanicked = errors.New("panicked")

// End tells the Observer that the call returns *err. Defer End itself, not a function that calls
// it, so that it can see a panic. The panic continues afterwards.
func (c Call) End(err *error) {
	if c.observation == nil {
		return
	}
	panicked := recover()
	if panicked != nil {
		c.observation.finish(c.Wrap(NoRef, fmt.Errorf("%w with a %T", ErrPanicked, panicked)))
		panic(panicked)
	}
	if errors.Is(*err, errs.ErrMiss) || errors.Is(*err, errs.ErrNotFound) {
		c.observation.finish(nil)
	} else {
		c.observation.finish(*err)
	}
}

func (o *observation) finish(err error) {
	o.end(observe.Outcome{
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

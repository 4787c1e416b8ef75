package ratelimit

import (
	"context"
	"errors"

	"github.com/typedcache/typedcache/internal/errs"
	"github.com/typedcache/typedcache/internal/events"
	"github.com/typedcache/typedcache/observe"
)

var (
	// ErrExceedsLimit means that [Limiter.AllowN] was asked for more calls than one of the limits
	// can ever grant at once, so waiting would not help.
	ErrExceedsLimit = errors.New("more than the limit can ever grant")
	// ErrUnavailable means that Redis did not answer. The error also wraps the cause. The call was
	// counted once or not at all. It is the same error as typedcache.ErrUnavailable.
	ErrUnavailable = errs.ErrUnavailable
)

// OpError describes a failure of a [Limiter]. Every error of a Limiter's methods is an OpError,
// except the error of the caller's context. Its Key is the subject, which the message leaves out.
// See [observe.OpError] for the fields.
type OpError = observe.OpError

// Observer is called around each operation of a [Limiter]. See [observe.Observer].
type Observer = observe.Observer

// Op describes an operation to an [Observer]. Its Name is the name of a method, or "Middleware".
// See [observe.Op] for the fields.
type Op = observe.Op

// Outcome describes how an operation ended. A [Limiter] sets Err, and sets Allowed, Denied and
// Degraded in the same way as it counts them in [Stats]. See [observe.Outcome] for the fields.
type Outcome = observe.Outcome

// subjectCall records one call of a method, and adds the subject to its errors.
type subjectCall struct {
	events.Call
	subject string
}

// begin starts a call. The caller must defer its End, and use the returned context for Redis.
func (s *limiterState) begin(ctx context.Context, name, subject string) (context.Context, subjectCall) {
	ctx, call := s.events.Begin(ctx, name, 1)
	return ctx, subjectCall{call, subject}
}

// unobserved returns a call that the Observer does not see. It only gives errors their name.
func (s *limiterState) unobserved(name, subject string) subjectCall {
	return subjectCall{s.events.Named(name), subject}
}

func (o subjectCall) wrap(err error) error { return o.Wrap(events.Ref{Key: o.subject}, err) }

func (o subjectCall) report(ctx context.Context, err error) {
	o.Report(ctx, events.Ref{Key: o.subject}, err)
}

package ratelimit

import (
	"context"
	"errors"

	"github.com/typedcache/typedcache/internal/errs"
	"github.com/typedcache/typedcache/internal/events"
	"github.com/typedcache/typedcache/observe"
)

var (
	// ErrExceedsLimit means that n is more than a limit can ever grant.
	ErrExceedsLimit = errors.New("more than the limit can ever grant")
	// ErrUnavailable means that Redis did not answer, and wraps the cause. The
	// call was charged once or not at all.
	ErrUnavailable = errs.ErrUnavailable
)

// OpError is [github.com/typedcache/typedcache.OpError]. Each failure of a Limiter is
// one, except a context's own error. Its Key is the subject, which its message leaves out.
type OpError = observe.OpError

// Observer is [github.com/typedcache/typedcache.Observer].
type Observer = observe.Observer

// Op is [github.com/typedcache/typedcache.Op]. Its Name is a method's, or "Middleware".
type Op = observe.Op

// Outcome is [github.com/typedcache/typedcache.Outcome]. A Limiter sets Err, and
// Allowed, Denied and Degraded as it counts them in Stats.
type Outcome = observe.Outcome

// operation is one call about one subject.
type operation struct {
	events.Call
	subject string
}

// begin starts an operation, whose End must be deferred. The context is the one for Redis.
func (s *shared) begin(ctx context.Context, name, subject string) (context.Context, operation) {
	ctx, call := s.events.Begin(ctx, name, 1)
	return ctx, operation{call, subject}
}

// unobserved returns an operation that only names errors.
func (s *shared) unobserved(name, subject string) operation {
	return operation{s.events.Named(name), subject}
}

func (o operation) wrap(err error) error { return o.Wrap(events.Ref{Key: o.subject}, err) }

func (o operation) report(ctx context.Context, err error) {
	o.Report(ctx, events.Ref{Key: o.subject}, err)
}

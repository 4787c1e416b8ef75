package session

import (
	"context"
	"errors"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/internal/conn"
	"github.com/typedcache/typedcache/internal/errs"
	"github.com/typedcache/typedcache/internal/events"
)

// packageName begins the message of each OpError.
const packageName = "session"

// operation describes a call of a public method.
type operation struct {
	name string
	// fields is 1 for the methods of a Field, and 0 for all others.
	fields int
	// field is that Field's Name.
	field string
	// endsSession makes the operation run even if its context has ended or the breaker is open.
	// Otherwise a client that hangs up during a logout would stay logged in.
	endsSession bool
}

// operationFunc does the work of an operation. It returns its errors unwrapped.
type operationFunc func(ctx context.Context, call events.Call) error

func newRecorder(opts Options) *events.Recorder {
	return events.New(events.Config{
		Package:  packageName,
		Prefix:   opts.Prefix,
		OnError:  opts.OnError,
		Observer: opts.Observer,
	})
}

// run runs every public operation. It checks the context, calls the Observer and wraps the error.
func (m *Manager) run(ctx context.Context, op operation, do operationFunc) error {
	ctx, call := m.events.Begin(ctx, op.name, op.fields)
	// failure is the error that the Observer sees.
	var failure error
	defer call.End(&failure)
	ctx = op.contextForRedis(ctx)
	err := checkContext(ctx)
	if err == nil {
		err = do(ctx, call)
	}
	err = op.wrap(call, err)
	if !errors.Is(err, ErrAnonymous) {
		failure = err
	}
	return err
}

// contextForRedis returns the context for all of op's commands. It returns nil if ctx is nil.
func (op operation) contextForRedis(ctx context.Context) context.Context {
	switch {
	case ctx == nil:
		return nil
	case op.endsSession:
		// Nothing retries a logout, so it is tried even if the server seems to be unavailable.
		// It still waits for one Timeout at most, because it stops at its first failure.
		return conn.IgnoringBreaker(context.WithoutCancel(ctx))
	}
	// Some failures do not stop an operation, whose next step must then not wait again.
	return conn.RememberTimeouts(ctx)
}

func checkContext(ctx context.Context) error {
	if ctx == nil {
		return errs.ErrNilContext
	}
	return ctx.Err()
}

// wrap names the operation in err, unless err is an answer rather than a failure.
//
//nolint:errorlint // Only the unwrapped errors are answers.
func (op operation) wrap(call events.Call, err error) error {
	if own, ok := err.(callbackError); ok {
		return own.error
	}
	if err == typedcache.ErrMiss || err == ErrAnonymous || err == ErrEnded {
		return err
	}
	return call.Wrap(events.Ref{Field: op.field}, err)
}

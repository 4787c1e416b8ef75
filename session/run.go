package session

import (
	"context"
	"errors"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/internal/errs"
	"github.com/typedcache/typedcache/internal/events"
)

// operation describes a call of a public method.
type operation struct {
	name   string
	fields int    // 1 for a Field's methods
	field  string // that Field's Name
	// removal is sent even if its context has ended, or a client that hangs up would stay logged in.
	removal bool
}

// body is what an operation does. The errors that it returns are not wrapped yet.
type body func(ctx context.Context, call events.Call) error

func newRecorder(opts Options) *events.Recorder {
	return events.New(events.Config{
		Prefix:   opts.Prefix,
		OnError:  opts.OnError,
		Observer: opts.Observer,
		Wrap: func(op, _, field string, err error) error {
			return opError{&typedcache.OpError{Op: op, Prefix: opts.Prefix, Field: field, Err: err}}
		},
	})
}

// run is the one way into every public operation.
func (m *Manager) run(ctx context.Context, op operation, do body) error {
	ctx, call := m.events.Begin(ctx, op.name, op.fields)
	var failure error // what the Observer is told
	defer call.End(&failure)
	if op.removal && ctx != nil {
		ctx = context.WithoutCancel(ctx)
	}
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

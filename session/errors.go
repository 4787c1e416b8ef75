package session

import (
	"context"
	"errors"
	"fmt"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/internal/errs"
)

// These two and typedcache.ErrMiss are returned unwrapped. Other errors name the
// operation and the Prefix, but never a token, a user, a field or a value.
var (
	// ErrAnonymous means that nobody is logged in.
	ErrAnonymous = errors.New("session: nobody is logged in")
	// ErrEnded means that the session ended while this request ran, or that a Login
	// or Rotate has just replaced its token. The client's next request may well succeed.
	ErrEnded = errors.New("session: the session has ended, or its token was replaced")
)

var (
	errNoMiddleware = errors.New("this context has not passed through the Manager's Middleware")
	errNoManager    = errors.New("the Session is nil or zero: get one from Manager.Session or Manager.Open")
)

// callbackError carries the error of a caller's own function past wrap.
type callbackError struct{ error }

// run is the one way into every public operation.
func (m *Manager) run(ctx context.Context, op string, do func(context.Context) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	return m.wrap(op, do(ctx))
}

// wrap names the operation in err, unless err is an answer rather than a failure.
//
//nolint:errorlint // Only the unwrapped errors are answers.
func (m *Manager) wrap(op string, err error) error {
	if own, ok := err.(callbackError); ok {
		return own.error
	}
	if errs.Bare(err) || err == typedcache.ErrMiss || err == ErrAnonymous || err == ErrEnded {
		return err
	}
	return fmt.Errorf("session: %s (prefix %q): %w", op, m.opts.Prefix, err)
}

// report passes on a failure that no caller is told of.
func (m *Manager) report(ctx context.Context, op string, err error) {
	err = m.wrap(op, err)
	if m.opts.OnError != nil {
		m.opts.OnError(ctx, err)
		return
	}
	m.log.Warn(ctx, "session: "+op, err)
}

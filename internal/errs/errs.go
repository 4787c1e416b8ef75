// Package errs holds the errors that several packages share, and keeps cached
// values out of error messages and logs.
package errs

import (
	"context"
	"errors"
	"fmt"
)

// The public packages export these.
var (
	ErrMiss        = errors.New("typedcache: miss")
	ErrNotFound    = errors.New("typedcache: not found")
	ErrClosed      = errors.New("cache is closed")
	ErrUnavailable = errors.New("redis is unavailable")
	ErrOutOfMemory = errors.New("redis is out of memory: raise maxmemory or choose a maxmemory-policy that evicts")
	ErrCorrupt     = errors.New("stored value cannot be decoded")
	ErrTooLarge    = errors.New("value is too large")
	ErrLossy       = errors.New("value would not come back as it was given")
)

// Bare reports whether err goes to the caller as it is: nil, or the error of the
// caller's own context, which programs compare with ==.
func NilOrContext(err error) bool {
	return err == nil || err == context.Canceled || err == context.DeadlineExceeded //nolint:errorlint // Not the wrapped ones.
}

// safe is an error whose message is known to hold no part of a value.
type safe struct {
	msg   string
	cause error
}

func (e *safe) Error() string { return e.msg }
func (e *safe) Unwrap() error { return e.cause }

// Safef makes an error that Redact lets through. The message must not quote a
// value. The cause, which may be nil, stays reachable by errors.Is and errors.As.
func Safef(cause error, format string, args ...any) error {
	return &safe{msg: fmt.Sprintf(format, args...), cause: cause}
}

// Redact withholds the message of a codec's error, since parsers and marshalers
// like to quote their input.
func Redact(err error) error {
	if s, ok := errors.AsType[*safe](err); ok {
		return &safe{msg: s.msg, cause: err}
	}
	return Safef(err, "the codec returned a %T (unwrap it for the message, which may quote the value)", err)
}

// Explain is Safef for a cause that may have a safe message of its own, which
// says more and is then kept.
func Explain(cause error, format string, args ...any) error {
	if _, ok := errors.AsType[*safe](cause); ok {
		return Redact(cause)
	}
	return Safef(cause, format, args...)
}

// marked is an error that also matches a sentinel.
type marked struct {
	error
	sentinel error
}

func (e *marked) Is(target error) bool { return target == e.sentinel }
func (e *marked) Unwrap() error        { return e.error }

// Mark makes err match sentinel too, and leaves its message as it is. Two %w in
// one fmt.Errorf would do that as well, but errors.Unwrap stops at such an error.
func Mark(sentinel, err error) error { return &marked{err, sentinel} }

// Recover turns a codec's panic into an error in *err, which unwraps to the
// panic's value. It must be deferred.
func Recover(err *error) {
	p := recover()
	if p == nil {
		return
	}
	cause, ok := p.(error)
	if !ok {
		cause = fmt.Errorf("%v", p)
	}
	*err = Safef(cause, "the codec panicked with a %T", p)
}

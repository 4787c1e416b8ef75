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
	ErrUnavailable = errors.New("redis is unavailable")
	ErrOutOfMemory = errors.New("redis is out of memory: raise maxmemory or choose a maxmemory-policy that evicts")
	ErrCorrupt     = errors.New("stored value cannot be decoded")
	ErrTooLarge    = errors.New("value is too large")
)

// Bare reports whether err goes to the caller as it is: nil, or the error of the
// caller's own context, which programs compare with ==.
func Bare(err error) bool {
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

// Recover turns a codec's panic into an error in *err. It must be deferred.
func Recover(err *error) {
	if p := recover(); p != nil {
		cause, _ := p.(error)
		*err = Safef(cause, "the codec panicked with a %T", p)
	}
}

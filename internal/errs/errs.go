// Package errs declares the errors that several packages share, and keeps cached
// values out of error messages and logs.
package errs

import (
	"context"
	"errors"
	"fmt"
)

// The public packages export and document these errors.
var (
	ErrMiss        = errors.New("typedcache: miss")
	ErrNotFound    = errors.New("typedcache: not found")
	ErrClosed      = errors.New("cache is closed")
	ErrUnavailable = errors.New("redis is unavailable")
	ErrOutOfMemory = errors.New("redis is out of memory: raise maxmemory or choose a maxmemory-policy that evicts")
	ErrCorrupt     = errors.New("stored value cannot be decoded")
	ErrTooLarge    = errors.New("value is too large")
	ErrHeld        = errors.New("a Change or SourceLag holds the entry or one of its tags")
	ErrMismatch    = errors.New("the cached value differs from the source")
	ErrLossy       = errors.New("value would not come back as it was given")
)

// ErrMalformed is the error for stored bytes that begin like an entry's header, but are not one.
var ErrMalformed = fmt.Errorf("%w: malformed entry header", ErrCorrupt)

// NilOrContext reports whether err is nil or the unwrapped error of a context. Such an error is
// returned to the caller unchanged, because programs compare it with ==.
func NilOrContext(err error) bool {
	return err == nil || err == context.Canceled || err == context.DeadlineExceeded //nolint:errorlint // Not the wrapped ones.
}

// safe is an error whose message is known to contain no part of a cached value.
type safe struct {
	msg   string
	cause error
}

func (e *safe) Error() string { return e.msg }
func (e *safe) Unwrap() error { return e.cause }

// Safef returns an error whose message [Redact] keeps, so the message must not quote a cached
// value. The cause may be nil. [errors.Is] and [errors.As] can still find it.
func Safef(cause error, format string, args ...any) error {
	return &safe{msg: fmt.Sprintf(format, args...), cause: cause}
}

// Redact replaces the message of a codec's error, because parsers and marshalers often quote
// their input. A message from [Safef] is kept.
func Redact(err error) error {
	if s, ok := errors.AsType[*safe](err); ok {
		return &safe{msg: s.msg, cause: err}
	}
	return Safef(err, "the codec returned a %T (unwrap it for the message, which may quote the value)", err)
}

// Explain is like [Safef], but if cause already has a safe message, it keeps that more specific one.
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

// Mark returns an error that has the message of err and also matches sentinel. Two %w verbs in
// one [fmt.Errorf] would match both as well, but [errors.Unwrap] stops at such an error.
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

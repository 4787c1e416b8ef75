package typedcache

import (
	"fmt"

	"github.com/typedcache/typedcache/internal/errs"
	"github.com/typedcache/typedcache/observe"
)

// Match these errors with [errors.Is]. A message names the operation and the Prefix. It never
// contains a value, nor a key, which may be a secret such as a session ID.
var (
	// ErrMiss means that nothing is cached. It is returned unwrapped.
	ErrMiss = errs.ErrMiss
	// ErrNotFound is what a loader returns, or wraps, when the source has no such thing. With
	// [Options.NotFoundTTL] that answer is cached, and Get returns it too.
	ErrNotFound = errs.ErrNotFound
	// ErrInvalidTTL means that a TTL is zero, negative, or over 100 years and not [NoExpiry].
	ErrInvalidTTL = errs.ErrInvalidTTL
	// ErrCorrupt means that the stored bytes cannot be decoded as the cache's type.
	ErrCorrupt = errs.ErrCorrupt
	// ErrLossy means that a value would come back changed after encoding and decoding. The message
	// gives the path to the part that would change, such as Order.Lines[].Price.
	ErrLossy = errs.ErrLossy
	// ErrTooLarge means that an encoded value is larger than [Options.MaxValueSize], or that a key
	// or a field is larger than 1 MiB.
	ErrTooLarge = errs.ErrTooLarge
	// ErrUnavailable means that Redis did not answer. The error also wraps the cause. A write may
	// or may not have happened.
	ErrUnavailable = errs.ErrUnavailable
	// ErrOutOfMemory means that Redis refused a write because it is full.
	ErrOutOfMemory = errs.ErrOutOfMemory
	// ErrHeld means that SetNX or Update wrote nothing, because a [Change] or [Options.SourceLag] holds
	// the entry or one of its tags. The source is about to change, so try again later.
	ErrHeld = errs.ErrHeld
	// ErrMismatch means that an audit found a cached value that differs from the source, so some write
	// lacks its Delete or Invalidate. It only ever goes to OnError. The message gives the path to the first
	// difference, and the [OpError] has the key. See [Options.Audit].
	ErrMismatch = errs.ErrMismatch
	// ErrClosed means that Close has been called.
	ErrClosed = errs.ErrClosed
)

// PanicError is the error of a load whose loader panicked or called [runtime.Goexit].
type PanicError struct {
	// Value is what was passed to panic. It is nil after Goexit.
	Value any
	// Stack is the stack of the loader's goroutine at that moment.
	Stack []byte
}

func newPanicError(value any, stack []byte) error { return &PanicError{Value: value, Stack: stack} }

// Error describes the panic, without the stack.
func (e *PanicError) Error() string {
	if e.Value == nil {
		return "typedcache: loader called runtime.Goexit"
	}
	return fmt.Sprintf("typedcache: loader panicked: %v", e.Value)
}

// OpError describes the failure of an operation, including the key that its message leaves out.
// Find it with [errors.As]. See [observe.OpError] for its fields.
type OpError = observe.OpError

package typedcache

import (
	"fmt"

	"github.com/typedcache/typedcache/internal/errs"
	"github.com/typedcache/typedcache/internal/events"
	"github.com/typedcache/typedcache/internal/store"
	"github.com/typedcache/typedcache/observe"
)

// Match these with errors.Is. Messages name the operation and the Prefix, but
// never a value, nor a key, which may be a secret such as a session ID.
var (
	// ErrMiss means that nothing is cached. It is returned unwrapped.
	ErrMiss = errs.ErrMiss
	// ErrNotFound is what a loader returns, or wraps, when the source has no such
	// thing. Get returns it for as long as that is remembered.
	ErrNotFound = errs.ErrNotFound
	// ErrInvalidTTL means that a TTL is zero, negative, or over 100 years and not NoExpiry.
	ErrInvalidTTL = errs.ErrInvalidTTL
	// ErrCorrupt means that the stored bytes cannot be decoded as the cache's type.
	ErrCorrupt = errs.ErrCorrupt
	// ErrLossy means that a value would not come back as it was given. Its message
	// names the place in the value, such as Order.Lines[].Price.
	ErrLossy = errs.ErrLossy
	// ErrTooLarge means that an encoded value is over MaxValueSize, or a key or
	// field over 1 MiB.
	ErrTooLarge = errs.ErrTooLarge
	// ErrUnavailable means that Redis did not answer, and wraps the cause. A write
	// may or may not have happened.
	ErrUnavailable = errs.ErrUnavailable
	// ErrOutOfMemory means that Redis refused a write because it is full.
	ErrOutOfMemory = errs.ErrOutOfMemory
	// ErrClosed means that Close has been called.
	ErrClosed = errs.ErrClosed
)

// PanicError is the error of a load whose loader panicked or called runtime.Goexit.
type PanicError struct {
	Value any    // what was passed to panic; nil after Goexit
	Stack []byte // the loader's goroutine at that moment
}

// Error describes the panic, without the stack.
func (e *PanicError) Error() string {
	if e.Value == nil {
		return "typedcache: loader called runtime.Goexit"
	}
	return fmt.Sprintf("typedcache: loader panicked: %v", e.Value)
}

// OpError is a failure of an operation, to be found with errors.As. ErrMiss, ErrNotFound,
// a context's errors and those of a loader or callback are never returned in one.
//
// Its message names the operation, the Prefix and the cause, but neither Key nor Field,
// which may be secrets. It unwraps to Err. Its fields are:
//
//	Op         string // the method, or what went on in the background
//	Prefix     string
//	Key, Field string // the entry or subject that failed, without the prefixes, if there is one
//	Err        error
type OpError = observe.OpError

// nowhere is the place of an error that is about no one entry.
var nowhere events.Ref

func at(ref store.Ref) events.Ref { return events.Ref(ref) }

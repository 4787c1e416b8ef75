package typedcache

import (
	"context"
	"errors"
	"fmt"

	"github.com/typedcache/typedcache/internal/errs"
)

// Match these with errors.Is. Messages name the operation and the Prefix, but
// never a value, nor a key, which may be a secret such as a session ID.
var (
	// ErrMiss means that nothing is cached. It is returned unwrapped.
	ErrMiss = errors.New("typedcache: miss")
	// ErrNotFound is what a loader returns, or wraps, when the source has no such
	// thing. Get returns it for as long as that is remembered.
	ErrNotFound = errors.New("typedcache: not found")
	// ErrInvalidTTL means that a TTL is zero, negative, or over 100 years and not NoExpiry.
	ErrInvalidTTL = errors.New("invalid TTL")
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
	ErrClosed = errors.New("cache is closed")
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

// wrap names the operation in err.
func (c *cache[T]) wrap(op string, err error) error {
	if errs.Bare(err) {
		return err
	}
	return fmt.Errorf("typedcache: %s (prefix %q): %w", op, c.opts.Prefix, err)
}

// redisError counts and wraps the failure of a command.
func (c *cache[T]) redisError(op string, err error) error {
	if err != nil && !errors.Is(err, context.Canceled) {
		c.stats.redisErrors.Add(1)
	}
	return c.wrap(op, err)
}

// report passes on a failure that no caller is told of.
func (c *cache[T]) report(ctx context.Context, op string, err error) {
	if c.opts.OnError != nil {
		c.opts.OnError(ctx, err)
	} else {
		c.log.Warn(ctx, "typedcache: "+op, err)
	}
}

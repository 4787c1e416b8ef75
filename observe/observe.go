// Package observe declares the types through which a program watches the library: an [Observer]
// is called around each operation, and an [OpError] describes a failure.
//
// Caches, sessions and limiters all use these types, so one Observer can serve them all.
// Packages typedcache and ratelimit have aliases for them, and most programs use those.
package observe

import (
	"cmp"
	"context"
	"fmt"
)

// Observer is called when an operation begins. The context that it returns is passed on to Redis
// and to the loader. The function that it returns is called exactly once, when the operation ends.
// Either result may be nil. Package otelcache has an Observer for OpenTelemetry.
//
// An Observer is called from many goroutines. It must not block or panic.
type Observer func(ctx context.Context, op Op) (context.Context, func(Outcome))

// Op describes an operation that is about to begin.
type Op struct {
	// Name is the method that was called, such as "GetOrLoad". It is "load" for a run of a
	// loader, and "Middleware" for a request that passes through a limiter's middleware.
	Name string
	// Prefix is the Prefix option of the cache, Tags, session Manager or Limiter.
	Prefix string
	// Keys is how many keys, fields, tags or subjects the operation was given.
	Keys int
	// Background is true if no caller waits for the operation, as for a refresh of stale values.
	Background bool
}

// Outcome describes how an operation ended. A cache counts each key of a read in exactly one of
// Hits, StaleHits, Misses and Bypassed. A limiter sets only Err, Allowed, Denied and Degraded.
type Outcome struct {
	// Hits counts the keys that were answered with a fresh value or a cached ErrNotFound.
	Hits int
	// LocalHits counts the Hits that the local tier answered.
	LocalHits int
	// StaleHits counts the keys that were answered with a value whose TTL has passed.
	StaleHits int
	// Misses counts the keys for which Redis had nothing usable.
	Misses int
	// Bypassed counts the keys that were not read from Redis, because it failed or was skipped.
	Bypassed int
	// Joined counts the Misses that another caller's load answered.
	Joined int

	// Err is the error that the operation returned. It is nil after ErrMiss, ErrNotFound or a
	// limiter's denial, which are not failures.
	Err error

	// Allowed counts a limiter's decisions to allow a call.
	Allowed int
	// Denied counts a limiter's decisions to deny a call.
	Denied int
	// Degraded counts the decisions that this process made on its own, because Redis failed.
	Degraded int
}

// OpError describes the failure of an operation. Find it with [errors.As].
//
// ErrMiss, ErrNotFound, the error of the caller's context, and errors that a loader or a callback
// returns are never wrapped in an OpError.
type OpError struct {
	// Op is the method that failed, or a description of the background work that failed.
	Op string
	// Prefix is the Prefix option of the cache, Tags, session Manager or Limiter.
	Prefix string
	// Key is the key or the limiter's subject that failed, without the prefix. It is empty if the
	// failure is not about one key. The message leaves it out, because it may be a secret.
	Key string
	// Field is the hash field that failed, without the FieldPrefix. The message leaves it out too.
	Field string
	// Err is the cause.
	Err error
	// Package is the name that begins the message, such as "ratelimit". Empty means "typedcache".
	Package string
}

// Error returns a message that names the package, the operation, the prefix and the cause.
func (e *OpError) Error() string {
	return fmt.Sprintf("%s: %s (prefix %q): %v", cmp.Or(e.Package, "typedcache"), e.Op, e.Prefix, e.Err)
}

// Unwrap returns the cause, so that [errors.Is] can match it.
func (e *OpError) Unwrap() error { return e.Err }

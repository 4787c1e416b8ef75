// Package detach makes the context that a loader runs with.
//
// A load continues after its caller has given up, so it gets the values of the caller's context
// without its cancellation. That is unsafe with some routers, such as gin, chi and fasthttp: once
// a handler has returned, they reuse its context, or a value in it, for the next request. A loader
// that read such a value late would cache one user's data under another user's key. A [Context]
// hides those values once the caller has returned, and notices if the loader asked for them.
package detach

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// ErrReused is the error of a load that may have read a value from another request's context.
var ErrReused = errors.New("dropped a loader's result, which may be another request's: it read from a context " +
	"that the router reuses, and outlived its caller. Read the request's values before the call, and give the " +
	"cache a context that is not reused, such as c.Request.Context() or c.Copy() with gin")

// Context has the values of a caller's context, but is never cancelled and has no deadline.
type Context struct {
	context.Context
	caller         context.Context
	callerDeadline time.Time
	reused         bool     // The router reuses the caller's context as a whole.
	ginCopy        any      // It has a reused type, but is a copy that gin does not reuse.
	outer          *Context // It belongs to the loader that made the call, and is usually nil.
	riskyReads     atomic.Int64

	mu             sync.RWMutex
	callerReturned bool
	callerCause    error // Why the caller's context had ended when the caller returned, if it had.
}

// selfKey is the key for which a [Context] returns itself.
type selfKey struct{}

// New detaches ctx. The caller must call [Context.CallerReturns] before it returns.
func New(ctx context.Context) *Context {
	outer, _ := ctx.Value(selfKey{}).(*Context)
	c := &Context{Context: context.WithoutCancel(ctx), caller: ctx, outer: outer, reused: derivesFromReused(ctx)}
	c.callerDeadline, _ = ctx.Deadline()
	if outer != nil {
		// Looking for gin's context again would count as a risky read of outer.
		c.ginCopy = outer.ginCopy
		return c
	}
	// gin's context returns itself for this key. A copy of it has no handlers.
	if gin, ok := ctx.Value("_gin-gonic/gin/contextkey").(interface{ HandlerNames() []string }); ok {
		c.reused = len(gin.HandlerNames()) > 0
		if !c.reused {
			c.ginCopy = gin
		}
	}
	return c
}

// CallerReturns records that the router may reuse the caller's context from now on.
func (c *Context) CallerReturns() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.callerReturned, c.callerCause = true, context.Cause(c.caller)
}

// CallerDeadline returns the deadline of the caller's context, or the zero time if it has none.
func (c *Context) CallerDeadline() time.Time { return c.callerDeadline }

// Value returns the value of the caller's context, or nil if that may belong to another request.
func (c *Context) Value(key any) any {
	if key == (selfKey{}) {
		return c
	}
	c.mu.RLock()
	defer c.mu.RUnlock()
	if c.reused && c.callerReturned {
		if !isOptionalKey(key) {
			c.riskyReads.Add(1)
		}
		return nil
	}
	value := c.Context.Value(key)
	if value == nil || !hasReusedType(value) || value == c.ginCopy {
		return value
	}
	// The read is risky even before the caller returns, because the loader may keep the pointer.
	c.riskyReads.Add(1)
	if c.callerReturned {
		return nil
	}
	return value
}

// RiskyReads returns how often a value that the router reuses has been asked for.
func (c *Context) RiskyReads() int64 { return c.riskyReads.Load() }

// MayHaveMisread reports whether a loader may have read data of another request. riskyReads is
// what [Context.RiskyReads] returned before the loader began.
func (c *Context) MayHaveMisread(riskyReads int64) bool {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if c.callerReturned && c.riskyReads.Load() != riskyReads {
		return true
	}
	// The outer loader may have passed on something that it read at any earlier time.
	return c.outer != nil && c.outer.MayHaveMisread(0)
}

// CausedByCaller reports whether a loader's error is probably the end of the caller's own context,
// which the loader has used by mistake. It also compares messages, because only the message is
// left of an error that has passed through gRPC or %v.
func (c *Context) CausedByCaller(err error) bool {
	c.mu.RLock()
	defer c.mu.RUnlock()
	cause := c.callerCause
	if !c.callerReturned {
		cause = context.Cause(c.caller)
	}
	// We ask the clock, because a socket's deadline can fire before the context's timer.
	expired := !c.callerDeadline.IsZero() && !time.Now().Before(c.callerDeadline)
	if cause == nil && !expired && !c.callerReturned {
		return false
	}
	ends := []error{cmp.Or(cause, context.Canceled), context.Canceled, context.DeadlineExceeded}
	return slices.ContainsFunc(ends, func(end error) bool {
		return errors.Is(err, end) || strings.Contains(err.Error(), end.Error())
	})
}

package engine

import (
	"context"
	"sync"
	"sync/atomic"
)

// scope says in what situation a call is made. A context carries it.
type scope struct {
	run    *loaderRun  // The innermost loader that is making the call, or nil.
	change *changeCall // The innermost Change that is making the call, or nil.
	bypass bool
}

type scopeKey struct{}

// openScopes counts the running loaders and Changes, plus one after the first Bypass. While it is
// zero, a hit does not need to search its context, which can take as long as a whole local hit.
var openScopes atomic.Int64

// scopeOf returns the scope of ctx. It leaves out a loader or a Change that has returned, because
// its context is then an ordinary one.
func scopeOf(ctx context.Context) (s scope) {
	if openScopes.Load() == 0 || ctx == nil {
		return s
	}
	s, _ = ctx.Value(scopeKey{}).(scope)
	if s.run != nil && s.run.returned.Load() {
		s.run = nil
	}
	if s.change != nil && !s.change.isRunning() {
		s.change = nil
	}
	return s
}

func withScope(ctx context.Context, s scope) context.Context {
	return context.WithValue(ctx, scopeKey{}, s)
}

// loadsDirectly reports whether a loader must run on the caller's goroutine, with a result that is
// only for that caller.
func (s scope) loadsDirectly() bool { return s.bypass || s.change != nil }

type bestEffortKey struct{}

// BestEffort returns a context with which a removal returns nil if it has been queued for a retry.
func BestEffort(ctx context.Context) context.Context {
	if ctx == nil {
		return nil // The call that is given this context will refuse it.
	}
	return context.WithValue(ctx, bestEffortKey{}, true)
}

func isBestEffort(ctx context.Context) bool { return ctx.Value(bestEffortKey{}) != nil }

var openBypass = sync.OnceFunc(func() { openScopes.Add(1) })

// Bypass returns a context with which loading calls run their loader, and neither read nor store.
func Bypass(ctx context.Context) context.Context {
	if ctx == nil {
		return nil // The call that is given this context will refuse it.
	}
	openBypass()
	s := scopeOf(ctx)
	s.bypass = true
	return withScope(ctx, s)
}

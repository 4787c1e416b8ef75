package typedcache

import (
	"context"
	"sync"
	"sync/atomic"
)

// scope is what a context says about the calls that are made with it.
type scope struct {
	run    *loaderRun // the innermost loader
	change *change
	bypass bool
}

type scopeKey struct{}

// openScopes counts the running loaders and Changes, and one more after the first Bypass. While
// there are none a hit need not search its context, which can take as long as a local hit does.
var openScopes atomic.Int64

// scopeOf leaves out a loader or a Change that has ended, whose context is an ordinary one.
func scopeOf(ctx context.Context) (s scope) {
	if openScopes.Load() == 0 || ctx == nil {
		return s
	}
	s, _ = ctx.Value(scopeKey{}).(scope)
	if s.run != nil && s.run.returned.Load() {
		s.run = nil
	}
	if s.change != nil && s.change.tasks.Context().Err() != nil {
		s.change = nil
	}
	return s
}

func (s scope) into(ctx context.Context) context.Context {
	return context.WithValue(ctx, scopeKey{}, s)
}

// loadsDirectly reports whether a loader's result is only for its own caller.
func (s scope) loadsDirectly() bool { return s.bypass || s.change != nil }

var openBypass = sync.OnceFunc(func() { openScopes.Add(1) })

// Bypass returns a context with which GetOrLoad and GetManyOrLoad run their loader there and
// then, on the caller's goroutine, and read and store nothing. Other calls are as ever.
func Bypass(ctx context.Context) context.Context {
	if ctx == nil {
		return nil // for the call to refuse
	}
	openBypass()
	s := scopeOf(ctx)
	s.bypass = true
	return s.into(ctx)
}

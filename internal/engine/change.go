package engine

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"regexp"
	"sync"
	"sync/atomic"

	"github.com/typedcache/typedcache/internal/conn"
	"github.com/typedcache/typedcache/internal/errs"
	"github.com/typedcache/typedcache/internal/load/detach"
	"github.com/typedcache/typedcache/internal/work"
)

// Change runs fn with a context in which removals leave holds, and releases those holds afterwards.
func Change(ctx context.Context, fn func(ctx context.Context) error) (err error) {
	switch {
	case ctx == nil:
		return fmt.Errorf("typedcache: Change: %w", errs.ErrNilContext)
	case fn == nil:
		return errors.New("typedcache: Change: fn is nil")
	}
	openScopes.Add(1)
	defer openScopes.Add(-1)

	s := scopeOf(ctx)
	call := &changeCall{}
	if s.change != nil && s.change.join() {
		call.change, call.outer = s.change.change, s.change
	} else {
		call.change = newChange(ctx)
		defer call.detached.CallerReturns()
	}
	defer func() { call.end(ctx.Err() != nil || stoppedWaiting(err)) }()
	s.change = call
	return fn(withScope(changeContext{ctx, call}, s))
}

// change is what a call of [Change] shares with all the calls that are nested in it. It ends when the
// last of them returns.
type change struct {
	name     string          // It identifies the change in its holds.
	detached *detach.Context // The outermost call's context, for the work in the background.
	// timeouts remembers which servers have timed out, so that the change waits for each only once.
	timeouts context.Context
	removals *work.Group // These are the removals that the user's code is making right now.
	items    atomic.Int64
	// mayStillCommit is true if fn has stopped waiting for the source, which may still commit.
	mayStillCommit atomic.Bool

	mu      sync.Mutex
	running int // How many calls have not returned.
	parts   []anyChangePart
}

func newChange(ctx context.Context) *change {
	return &change{
		name:     rand.Text()[:16],
		detached: detach.New(ctx),
		timeouts: conn.RememberTimeouts(context.Background()),
		removals: work.NewGroup(),
		running:  1,
	}
}

// join adds a nested call. It reports false if the change has ended meanwhile.
func (ch *change) join() bool {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	if ch.running == 0 {
		return false
	}
	ch.running++
	return true
}

// changeCall is one call of [Change].
type changeCall struct {
	*change
	outer    *changeCall // The call that this one is nested in, or nil.
	returned atomic.Bool
}

// isRunning reports whether c, or a call that it is nested in, has yet to return. c may be nil.
func (c *changeCall) isRunning() bool {
	return c != nil && (!c.returned.Load() || c.outer.isRunning())
}

// end removes everything again, unless an outer call is still running and will do that later. The last
// call to return also releases the holds.
func (c *changeCall) end(mayStillCommit bool) {
	if mayStillCommit {
		c.mayStillCommit.Store(true)
	}
	c.mu.Lock()
	c.returned.Store(true)
	c.running--
	last, nested := c.running == 0, c.outer.isRunning()
	c.mu.Unlock()
	if nested {
		return
	}
	if last {
		c.removals.Close() // No removal may place a hold after the release.
	}

	c.mu.Lock()
	parts := c.parts
	c.mu.Unlock()
	// All the parts begin before we wait for any, so that one silent server delays no other's release.
	waits := make([]func(), len(parts))
	for i, p := range parts {
		waits[i] = p.removeAgain(last)
	}
	for _, wait := range waits {
		wait()
	}
}

// changeContext is the context of a Change's function. It remembers timeouts only until that Change
// returns, because a goroutine may keep using the context for long after that.
type changeContext struct {
	context.Context
	call *changeCall
}

func (c changeContext) Value(key any) any {
	if value := c.call.timeouts.Value(key); value != nil && c.call.isRunning() {
		return value
	}
	return c.Context.Value(key)
}

// lostConnection matches the errors of drivers that have stopped waiting for their server. Many keep
// only the message of the cause, as pgx's "conn closed" does. A false match costs little: the entries
// are just not cached for some seconds.
var lostConnection = regexp.MustCompile(`(?i)\b(conn|connection|EOF|broken pipe|timeout|timed out|deadline|context cancel+ed)\b`)

// stoppedWaiting reports whether err may be a timeout, a cancellation or a broken connection.
func stoppedWaiting(err error) bool {
	_, network := errors.AsType[net.Error](err)
	return network || errors.Is(err, context.Canceled) || err != nil && lostConnection.MatchString(fmt.Sprint(err))
}

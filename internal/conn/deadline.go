package conn

import (
	"context"
	"time"
)

// maxTimerDelay bounds how long after a deadline a [sharedTimer] fires.
const maxTimerDelay = 20 * time.Millisecond

// sharedTimer ends the contexts of all of a Conn's pipelines whose deadlines are close together.
type sharedTimer struct {
	ctx context.Context
	at  time.Time
}

// deadlineContext has an exact deadline, which go-redis sets on the socket. Its Done channel, which
// only ends a wait for a connection, is that of a [sharedTimer] and may close a little later.
type deadlineContext struct {
	context.Context
	values   context.Context
	deadline time.Time
}

func (d *deadlineContext) Deadline() (time.Time, bool) { return d.deadline, true }
func (d *deadlineContext) Value(key any) any           { return d.values.Value(key) }

// withDeadline is like [context.WithDeadline]. Where it can, it avoids a timer for each
// pipeline, which would be a large part of what a lone hit costs.
func (c *Conn) withDeadline(ctx context.Context, deadline time.Time) (context.Context, context.CancelFunc) {
	if own, ok := ctx.Deadline(); ok && own.Before(deadline) {
		return ctx, func() {}
	}
	if ctx.Done() != nil || !c.state.keepsDeadlines() {
		return context.WithDeadline(ctx, deadline)
	}
	delay := min(c.timeout/64, maxTimerDelay)
	timer := c.sharedTimer.Load()
	if timer == nil || timer.at.Before(deadline) {
		timer = newSharedTimer(deadline.Add(delay))
		c.sharedTimer.Store(timer)
	}
	if timer.at.Sub(deadline) > delay {
		return context.WithDeadline(ctx, deadline)
	}
	return &deadlineContext{Context: timer.ctx, values: ctx, deadline: deadline}, func() {}
}

func newSharedTimer(at time.Time) *sharedTimer {
	ctx, cancel := context.WithDeadline(context.Background(), at)
	_ = cancel // Nobody knows when the last pipeline is over, so the deadline itself releases the timer.
	return &sharedTimer{ctx, at}
}

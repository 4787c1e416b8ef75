package conn

import (
	"context"
	"time"
)

// alarm is a deadline with one timer, for all the exchanges that may end at it.
type alarm struct {
	at   time.Time
	rang chan struct{}
}

// limit returns a context that ends by deadline. One that nobody else can end
// shares an alarm that is at most 1/64 of Timeout early, in place of setting and
// stopping a timer of its own.
func (c *Conn) limit(ctx context.Context, deadline time.Time) (context.Context, context.CancelFunc) {
	if ctx.Done() != nil {
		if own, ok := ctx.Deadline(); ok && own.Before(deadline) {
			return ctx, func() {}
		}
		return context.WithDeadline(ctx, deadline)
	}
	a := c.alarm.Load()
	if a == nil || a.at.After(deadline) || deadline.Sub(a.at) > c.timeout/64 {
		rang := make(chan struct{})
		time.AfterFunc(time.Until(deadline), func() { close(rang) })
		a = &alarm{deadline, rang}
		c.alarm.Store(a)
	}
	return &limited{ctx, a}, func() {}
}

type limited struct {
	context.Context
	alarm *alarm
}

func (l *limited) Deadline() (time.Time, bool) { return l.alarm.at, true }
func (l *limited) Done() <-chan struct{}       { return l.alarm.rang }

func (l *limited) Err() error {
	select {
	case <-l.alarm.rang:
		return context.DeadlineExceeded
	default:
		return nil
	}
}

package conn

import (
	"context"
	"sync/atomic"
	"time"
)

// bell wakes a caller who waits for an exchange. It may also ring for no reason: its timer is
// left running from one call to the next, since setting and stopping it for each would take
// a twentieth of a hit's time.
type bell struct {
	rung  signal
	timer *time.Timer
	set   atomic.Bool // the timer is running
	setTo time.Time
}

// signal holds one wake-up for whoever receives from it. Make it with room for that one.
type signal chan struct{}

// raise never waits. It reports false if the last wake-up has not been taken yet.
func (s signal) raise() bool {
	select {
	case s <- struct{}{}:
		return true
	default:
		return false
	}
}

// wait returns when the bell rings or ctx ends, and by the deadline at the latest.
func (b *bell) wait(ctx context.Context, deadline time.Time) {
	if !b.set.Load() || b.setTo.After(deadline) {
		b.setTimer(deadline)
	}
	if ctx.Done() == nil {
		<-b.rung
		return
	}
	select {
	case <-b.rung:
	case <-ctx.Done():
	}
}

func (b *bell) setTimer(deadline time.Time) {
	if b.timer != nil {
		b.timer.Stop()
	}
	b.set.Store(true)
	b.setTo = deadline
	b.timer = time.AfterFunc(time.Until(deadline), func() {
		b.set.Store(false)
		b.rung.raise()
	})
}

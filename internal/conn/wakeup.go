package conn

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/typedcache/typedcache/internal/work"
)

// wakeup wakes a caller that waits for a pipeline. It may also wake the caller for no reason,
// because its timer keeps running from one call to the next. Setting and stopping the timer for
// each call would take a twentieth of a hit's time.
type wakeup struct {
	woken    chan struct{}
	timer    *time.Timer
	timerSet atomic.Bool
	timerAt  time.Time
}

func newWakeup() *wakeup { return &wakeup{woken: make(chan struct{}, 1)} }

// wake never waits.
func (w *wakeup) wake() { work.Notify(w.woken) }

// wait returns after a call of wake or when ctx ends, and by the deadline at the latest.
func (w *wakeup) wait(ctx context.Context, deadline time.Time) {
	if !w.timerSet.Load() || w.timerAt.After(deadline) {
		w.setTimer(deadline)
	}
	if ctx.Done() == nil {
		<-w.woken
		return
	}
	select {
	case <-w.woken:
	case <-ctx.Done():
	}
}

func (w *wakeup) setTimer(deadline time.Time) {
	if w.timer != nil {
		w.timer.Stop()
	}
	w.timerSet.Store(true)
	w.timerAt = deadline
	w.timer = time.AfterFunc(time.Until(deadline), func() {
		w.timerSet.Store(false)
		w.wake()
	})
}

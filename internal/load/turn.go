package load

import (
	"context"
	"fmt"

	"github.com/typedcache/typedcache/internal/errs"
	"github.com/typedcache/typedcache/internal/events"
	"github.com/typedcache/typedcache/internal/store"
)

// maxWanted bounds the flights that go on waiting for a turn after their callers have
// left with stale values. Past it they are dropped, and a later read tries again.
const maxWanted = 10_000

// queueKey has ifLive, because a flight with it and one without answer differently.
type queueKey struct {
	store.Ref
	ifLive bool
}

// admit gives f a turn if it needs one and one is free. Otherwise it returns the context
// under which f waits for one, or reports false for a refresh, which does not wait.
// It needs the lock.
func (l *Loader) admit(f *flight, nested bool) (queue context.Context, admitted bool) {
	// A nested load runs on the turn of the loader that waits for it.
	needsTurn := l.turns != nil && !nested
	f.hasTurn = needsTurn && l.turns.TryAcquire(1)
	switch {
	case f.hasTurn || !needsTurn:
		f.begin()
		return nil, true
	case f.background:
		return nil, false
	}
	queue, f.stopQueue = context.WithTimeout(l.Tasks.Context(), l.LoadTimeout)
	return queue, true
}

// begin needs the lock.
func (f *flight) begin() {
	f.began = f.tick()
	f.leases += len(f.requests)
}

// waitsForTurn needs the lock.
func (f *flight) waitsForTurn() bool { return f.stopQueue != nil }

// awaitTurn returns nil once the flight may go ahead.
func (f *flight) awaitTurn(queue context.Context) error {
	err := f.turns.Acquire(queue, 1)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.hasTurn = err == nil
	if !f.waitsForTurn() {
		return context.Canceled // its callers have left, so nobody sees this
	}
	f.leaveQueue()
	switch {
	case f.Tasks.Context().Err() != nil:
		return f.call.Wrap(events.Ref{}, errs.ErrClosed)
	case err != nil:
		err = fmt.Errorf("no turn to load within LoadTimeout (%v), as MaxLoads is %d: %w", f.LoadTimeout, f.MaxLoads, err)
		return f.call.Wrap(placeOf(f.refs), err)
	}
	f.begin()
	return nil
}

// leaveQueue needs the lock.
func (f *flight) leaveQueue() {
	f.stopQueue()
	f.stopQueue = nil
}

// releaseTurn needs the lock.
func (f *flight) releaseTurn() {
	if f.hasTurn {
		f.hasTurn = false
		f.turns.Release(1)
	}
}

// leaveFlight takes a waiter off f. A flight that has not started never does if nobody wants it.
func (l *Loader) leaveFlight(f *flight, stillWanted bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	f.waiters--
	f.wanted = f.wanted || stillWanted && len(l.flights) <= maxWanted
	if f.waitsForTurn() && f.waiters == 0 && !f.wanted {
		f.leaveQueue()
		f.withdraw()
	}
}

package load

import (
	"context"
	"fmt"

	"github.com/typedcache/typedcache/internal/errs"
	"github.com/typedcache/typedcache/internal/events"
	"github.com/typedcache/typedcache/internal/store"
)

// With MaxLoads, a flight needs one of that many slots before it takes its leases. It takes no lease
// while it waits, so that another process can load the entry meanwhile.

// maxWanted limits the flights that keep waiting for a slot after their callers have left with stale
// values. Beyond it such flights are dropped, and a later read tries again.
const maxWanted = 10_000

// leasingKey includes ifKeyExists, because flights with and without it give different answers.
type leasingKey struct {
	store.Ref
	ifKeyExists bool
}

// admitLocked gives f a slot if it needs one and one is free. Otherwise it returns the context with
// which f must wait for a slot. It reports false for a refresh, which never waits.
func (f *flight) admitLocked(nested bool) (slotCtx context.Context, admitted bool) {
	// A nested load uses the slot of the loader that is waiting for it.
	needsSlot := f.co.slots != nil && !nested && !f.urgent
	f.hasSlot = needsSlot && f.co.slots.TryAcquire(1)
	switch {
	case f.hasSlot || !needsSlot:
		f.beginLocked()
		return nil, true
	case f.background:
		return nil, false
	case !f.beginSlotWait():
		f.beginLocked()
		return nil, true
	}
	slotCtx, f.stopWaiting = context.WithTimeout(f.co.Tasks.Context(), f.co.LoadTimeout)
	return slotCtx, true
}

func (f *flight) beginLocked() {
	f.began = f.co.clock.Advance()
	f.co.leases += len(f.requests)
}

func (f *flight) waitsForSlotLocked() bool { return f.stopWaiting != nil }

// awaitSlot returns nil once the flight has a slot.
func (f *flight) awaitSlot(slotCtx context.Context) error {
	co := f.co
	err := co.slots.Acquire(slotCtx, 1)
	f.endSlotWait()
	co.mu.Lock()
	defer co.mu.Unlock()
	f.hasSlot = err == nil
	if !f.waitsForSlotLocked() {
		return context.Canceled // All its callers have left, so nobody sees this error.
	}
	f.stopWaitingLocked()
	switch {
	case co.Tasks.Context().Err() != nil:
		return f.call.Wrap(events.NoRef, errs.ErrClosed)
	case err != nil:
		err = fmt.Errorf("the load could not start within LoadTimeout (%v), because MaxLoads is %d: %w", co.LoadTimeout, co.MaxLoads, err)
		return f.call.Wrap(onlyRef(f.refs), err)
	}
	f.beginLocked()
	return nil
}

func (f *flight) stopWaitingLocked() {
	f.stopWaiting()
	f.stopWaiting = nil
}

func (f *flight) releaseSlotLocked() {
	if f.hasSlot {
		f.hasSlot = false
		f.co.slots.Release(1)
	}
}

// isRunning reports whether f has stopped waiting for a slot, or never had to.
func (f *flight) isRunning() bool {
	f.co.mu.Lock()
	defer f.co.mu.Unlock()
	return !f.waitsForSlotLocked()
}

// removeWaiter records that a caller has stopped waiting for f. If f is still waiting for a slot
// and nobody wants its result any more, it never starts.
func (f *flight) removeWaiter(stillWanted bool) {
	f.co.mu.Lock()
	defer f.co.mu.Unlock()
	f.waiters--
	f.wanted = f.wanted || stillWanted && len(f.co.flights) <= maxWanted
	if f.waitsForSlotLocked() && f.waiters == 0 && !f.wanted {
		f.stopWaitingLocked()
		f.hideLocked()
	}
}

package load

import "time"

// maxBlockingWait is how long a call waits for other loads, or for a slot, if it comes from a loader
// that blocks other keys. Without a limit, such loaders can deadlock on data that has no cycle:
//  1. Batch 1 takes the leases of a and d, and batch 2 those of c and b.
//  2. Row a is built on b, so batch 1 waits for batch 2.
//  3. Row c is built on d, so batch 2 waits for batch 1.
//
// A wait for a slot can be part of such a cycle too.
const maxBlockingWait = time.Second

// obstacle is what a call waits for: the load that has token, or else a MaxLoads slot of co.
type obstacle struct {
	co    *Coordinator
	token string
}

func (r *resolver) obstacleOf(w *wait) obstacle {
	switch {
	case w.flight == nil:
		return obstacle{token: w.pendings[0].Seen.Token}
	case w.flight.isRunning():
		return obstacle{token: w.flight.token}
	}
	return obstacle{co: r.co}
}

// hasGivenUpOn reports whether a loader above the call has already waited for o in vain. It does not
// wait for o again, because a second for each row of a batch would add up to more than LoadTimeout.
func (r *resolver) hasGivenUpOn(o obstacle) bool {
	return r.beneath(func(f *flight) bool {
		_, found := f.givenUpOn.Load(o)
		return found
	})
}

// giveUpTimer returns a channel that receives when the call should stop waiting for w, or nil if it
// should wait until the end.
func (r *resolver) giveUpTimer(w *wait) <-chan time.Time {
	switch {
	case w.left || w.isOver() || r.isUrgent(w.pendings[0]):
		return nil
	case !r.blockingUntil.IsZero() && r.hasGivenUpOn(r.obstacleOf(w)):
		return time.After(0)
	case !r.blockingUntil.IsZero():
		return time.After(time.Until(r.blockingUntil))
	case w.role == sharesNext && w.pendings[0].Seen.Err != nil:
		// The call's read has failed, probably because it has little time. It cannot spend all of that on
		// a load whose result it may not use.
		limit := maxBlockingWait
		if deadline, ok := r.ctx.Deadline(); ok {
			limit = min(limit, time.Until(deadline)/2)
		}
		return time.After(limit)
	}
	return nil
}

// giveUp leaves w, and returns its entries. The next round loads them without a lease, and shares only
// a load that began after this call did. giveUp does nothing if w is the call's own running flight.
func (r *resolver) giveUp(w *wait) []*Pending {
	if w.flight != nil && w.role == started && w.flight.isRunning() {
		return nil
	}
	for f, o := r.outer, r.obstacleOf(w); f != nil; f = f.outer {
		f.givenUpOn.Store(o, true)
	}
	w.leave(false)
	for _, p := range w.pendings {
		p.gaveUp = true
	}
	return w.pendings
}

// isUrgent reports whether p must now be loaded without waiting for a slot or for an earlier load.
func (r *resolver) isUrgent(p *Pending) bool { return p.gaveUp && !r.blockingUntil.IsZero() }

package load

import (
	"context"
	"errors"
	"time"

	"github.com/typedcache/typedcache/internal/errs"
	"github.com/typedcache/typedcache/internal/events"
	"github.com/typedcache/typedcache/internal/store"
)

// await takes in what the waits bring, and returns the entries that are still open.
func (c *call) await(waits []wait) (open []*Pending, err error) {
	defer func() {
		for i := range waits {
			c.leave(&waits[i], false)
		}
	}()
	var staleAlarm <-chan time.Time
	if !c.staleAt.IsZero() && len(waits) > 0 {
		staleAlarm = time.After(time.Until(c.staleAt))
	}
	for i := range waits {
		w := &waits[i]
		for !w.left && !isClosed(w.done()) {
			select {
			case <-w.done():
			case <-staleAlarm:
				readFailed := c.serveStaleInsteadOf(waits[i:])
				if readFailed {
					staleAlarm = time.After(rereadPause)
				}
			case <-c.ctx.Done():
				return nil, c.ctx.Err()
			case <-c.Tasks.Context().Done():
				return nil, c.closedError()
			}
		}
		switch {
		case w.left:
		case w.watch != nil:
			open = append(open, c.takePoll(w))
		default:
			again, err := c.takeFlight(w)
			if err != nil {
				return nil, err
			}
			open = append(open, again...)
		}
	}
	return open, nil
}

func isClosed(ch <-chan struct{}) bool {
	select {
	case <-ch:
		return true
	default:
		return false
	}
}

// leave ends a wait. A caller who was served a stale value still wants the load to happen.
func (c *call) leave(w *wait, stillWanted bool) {
	switch {
	case w.left:
	case w.watch != nil:
		c.poller.leave(w.watch)
	case !isClosed(w.flight.done):
		c.leaveFlight(w.flight, stillWanted)
	}
	w.left = true
}

func (c *call) takePoll(w *wait) *Pending {
	p := w.pendings[0]
	if w.watch.overdue {
		p.goneToken = p.Seen.Token
		c.failures.OfKey(c.ctx, p.place(), errOverdue)
		return p
	}
	p.leasesMissed++
	p.see(w.watch.found)
	return p
}

// takeFlight gives the call its own copies of what a flight loaded, and returns the
// entries that the flight did not answer.
func (c *call) takeFlight(w *wait) (open []*Pending, err error) {
	f := w.flight
	c.awaitStore(w)
	var failed []*Pending
	var failure error
	for _, p := range w.pendings {
		switch r := f.resultFor(p.Ref); {
		case !r.answered && w.role == sharesTurn && !c.mayGoBy(f, &r.lease):
			open = append(open, p)
		case r.lease.Outcome == store.Dead && w.role != sawToken:
			return nil, errs.ErrMiss
		case !r.answered && w.role == sawToken:
			// The flight asked for this lease and never learned that it had it.
			p.goneToken = f.token
			open = append(open, p)
		case !r.answered:
			p.see(r.lease.Reading)
			open = append(open, p)
		case r.Verdict == Failed && w.role != owner && errors.Is(r.Err, errs.ErrNotFound):
			// Another's batch lacked some row, which says nothing of the rows of this call.
			p.goneToken = f.token
			open = append(open, p)
		case r.Verdict == Failed:
			failed, failure = append(failed, p), r.Err
		case !c.trusts(f, p, r):
			p.goneToken = f.token
			p.leasesMissed++
			open = append(open, p)
		default:
			if err := c.deliver(p, &r.Result, w.role); err != nil {
				return nil, err
			}
		}
	}
	if failure != nil && !c.serveStaleAfter(failure, failed) {
		return nil, failure
	}
	return open, nil
}

// mayGoBy reports whether what another's flight got in place of a lease holds for this call
// too. If it never did, the callers of one key would ask one after the other.
func (c *call) mayGoBy(f *flight, refusal *store.Result) bool {
	// An earlier flight's may be from before a delete, and a deadline is that of its own caller.
	return f.began > c.Began && !errors.Is(refusal.Err, context.DeadlineExceeded)
}

// awaitStore lets the caller's next read hit. A slow store is no reason to lose the value.
func (c *call) awaitStore(w *wait) {
	if w.flight.loadsNothing || isClosed(w.flight.settled) {
		return
	}
	ctx, cancel := c.HalfTime(c.ctx, c.ctx)
	defer cancel()
	select {
	case <-w.flight.settled:
	case <-ctx.Done():
	case <-c.Tasks.Context().Done():
	}
}

func (c *call) deliver(p *Pending, r *Result, role role) error {
	if role == owner {
		c.count(p, events.Miss)
	} else {
		c.countJoined(p)
	}
	switch {
	case r.Verdict == NotFound:
		c.NotFound(r.Err)
	case role == owner && r.HandOver != nil:
		r.HandOver()
	default:
		return c.Call.Wrap(p.place(), c.Decode(p.Ref, r.Payload))
	}
	return nil
}

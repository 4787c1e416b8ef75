package load

import (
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
	if len(waits) > 0 {
		traceWait(c.ctx)
	}
	var staleAlarm <-chan time.Time
	if !c.staleAt.IsZero() && len(waits) > 0 {
		staleAlarm = time.After(time.Until(c.staleAt))
	}
	for i := range waits {
		w := &waits[i]
		for !w.left && !w.isOver() {
			select {
			case <-w.loaded:
			case result := <-w.polling:
				w.polled = new(result.Val.(polled))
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
		case w.flight == nil:
			open = append(open, c.takePoll(w)...)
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
	case w.flight == nil:
		w.stopPolling()
	case !w.isOver():
		c.leaveFlight(w.flight, stillWanted)
	}
	w.left = true
}

// takePoll returns the entries of a wait for another process's lease, with what they hold now.
func (c *call) takePoll(w *wait) []*Pending {
	token := w.pendings[0].Seen.Token
	switch {
	case w.polled.overdue:
		for _, p := range w.pendings {
			p.goneToken = token
			c.failures.KeyFailed(c.ctx, p.place(), errOverdue)
		}
	case w.polled.ended:
		for i, reading := range c.readAfterPoll(w) {
			if !holds(reading, token) {
				w.pendings[i].leasesMissed++
			}
			w.pendings[i].see(reading)
		}
	}
	return w.pendings
}

func (c *call) readAfterPoll(w *wait) []store.ReadReply {
	if len(w.pendings) == 1 && w.pendings[0] == w.watched {
		return []store.ReadReply{w.polled.found}
	}
	ctx, cancel := c.HalfTime(c.ctx)
	defer cancel()
	return c.Store.ReadMany(ctx, refsOf(w.pendings), store.ReadBasic)
}

// takeFlight gives the call its own copies of what a flight loaded, and returns the
// entries that the flight did not answer.
func (c *call) takeFlight(w *wait) (open []*Pending, err error) {
	landed := c.awaitLanding(w)
	var failed []*Pending
	var failure error
	for _, p := range w.pendings {
		e := c.endingOf(w, p, landed)
		switch after(e) {
		case takeResult:
			c.RestsOn(e.basis(landed))
			if err := c.deliver(p, &e.Result, w.role); err != nil {
				return nil, err
			}
			continue
		case shareFailure:
			c.RestsOn(Basis{Private: e.Private})
			failed, failure = append(failed, p), e.Err
			continue
		case giveMiss:
			return nil, errs.ErrMiss
		case lookAtEntry:
			p.see(e.lease.ReadReply)
		case loadOutdated:
			p.goneToken = w.flight.token
			p.leasesMissed++
		case loadAlone:
			p.alone = true
		case loadInstead:
			p.goneToken = w.flight.token
		}
		open = append(open, p)
	}
	if failure != nil && !c.serveStaleAfter(failure, failed) {
		return nil, failure
	}
	return open, nil
}

// awaitLanding lets the caller's next read hit. A slow store is no reason to lose the value.
func (c *call) awaitLanding(w *wait) (landed bool) {
	select {
	case <-w.landed:
		return true
	default:
	}
	if w.flight.loadsNothing {
		return false
	}
	ctx, cancel := c.HalfTime(c.ctx)
	defer cancel()
	select {
	case <-w.landed:
		return true
	case <-ctx.Done():
	case <-c.Tasks.Context().Done():
	}
	return false
}

func (c *call) deliver(p *Pending, r *Result, role role) error {
	if role == started {
		c.count(p, events.Miss)
	} else {
		c.countJoined(p)
	}
	switch {
	case r.Verdict == NotFound:
		c.NotFound(r.Err)
	case role == started && r.HandOver != nil:
		r.HandOver()
	default:
		return c.Call.Wrap(p.place(), c.Decode(p.Ref, r.Payload))
	}
	return nil
}

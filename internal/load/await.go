package load

import (
	"time"

	"github.com/typedcache/typedcache/internal/errs"
	"github.com/typedcache/typedcache/internal/events"
	"github.com/typedcache/typedcache/internal/store"
)

// await waits for each of waits, and gives the caller the answers that they bring. It returns the
// entries that still have no answer.
func (r *resolver) await(waits []wait) (open []*Pending, err error) {
	if len(waits) == 0 {
		return nil, nil
	}
	defer func() {
		for i := range waits {
			waits[i].leave(false)
		}
	}()
	traceWait(r.ctx)
	var staleTimer <-chan time.Time
	if !r.staleAt.IsZero() {
		staleTimer = time.After(time.Until(r.staleAt))
	}
	for i := range waits {
		w := &waits[i]
		giveUpTimer := r.giveUpTimer(w)
		for !w.left && !w.isOver() {
			select {
			case <-w.loaded:
			case result := <-w.polling:
				w.polled = new(result.Val.(pollResult))
			case <-staleTimer:
				readFailed := r.serveStaleInsteadOf(waits[i:])
				if readFailed {
					staleTimer = time.After(rereadPause)
				}
			case <-giveUpTimer:
				open = append(open, r.giveUp(w)...)
			case <-r.ctx.Done():
				return nil, r.ctx.Err()
			case <-r.co.Tasks.Context().Done():
				return nil, r.closedError()
			}
		}
		switch {
		case w.left:
		case w.flight == nil:
			open = append(open, r.afterPoll(w)...)
		default:
			unanswered, err := r.afterFlight(w)
			if err != nil {
				return nil, err
			}
			open = append(open, unanswered...)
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

// leave ends a wait. stillWanted is true if the caller was served a stale value, and so still wants
// the load to happen.
func (w *wait) leave(stillWanted bool) {
	switch {
	case w.left:
	case w.flight == nil:
		w.stopPolling()
	case !w.isOver():
		w.flight.removeWaiter(stillWanted)
	}
	w.left = true
}

// afterPoll returns the entries of a wait for another process, updated with what they contain now.
func (r *resolver) afterPoll(w *wait) []*Pending {
	token := w.pendings[0].Seen.Token
	switch {
	case w.polled.overdue:
		for _, p := range w.pendings {
			p.deadToken = token
			r.reporter.KeyFailed(r.ctx, p.Ref, errOverdue)
		}
	case w.polled.ended:
		for i, reply := range r.readAfterPoll(w) {
			if !hasLease(reply, token) {
				w.pendings[i].leasesMissed++
			}
			w.pendings[i].see(reply)
		}
	}
	return w.pendings
}

func (r *resolver) readAfterPoll(w *wait) []store.ReadReply {
	// On a Cluster, the poll may have read the tags before this call began, and the entry only later.
	tagsAreChecked := w.polled.found.TagTokens == "" || w.polled.readAt > r.Began
	if len(w.pendings) == 1 && w.pendings[0] == w.watched && tagsAreChecked {
		return []store.ReadReply{w.polled.found}
	}
	ctx, cancel := r.co.HalfTime(r.ctx)
	defer cancel()
	return r.co.Store.ReadMany(ctx, refsOf(w.pendings), store.ReadBasic)
}

// afterFlight does for each entry of a wait what [after] decides. It returns the entries that the
// flight has not answered.
func (r *resolver) afterFlight(w *wait) (open []*Pending, err error) {
	finished := r.awaitFinish(w)
	var failed []*Pending
	var failure error
	for _, p := range w.pendings {
		e := r.endingOf(w, p, finished)
		switch after(e) {
		case takeOutput:
			r.Caller.DependOn(r.dependenciesOf(e.flightItem, finished))
			if err := r.deliver(p, &e.Output, w.role); err != nil {
				return nil, err
			}
			continue
		case shareFailure:
			r.Caller.DependOn(Dependencies{Private: e.Private})
			failed, failure = append(failed, p), e.Err
			continue
		case returnMiss:
			return nil, errs.ErrMiss
		case decideOnFound:
			p.see(e.lease.ReadReply)
		case replaceOutdated:
			p.deadToken = w.flight.token
			p.leasesMissed++
		case loadAlone:
			p.alone = true
		case loadInstead:
			p.deadToken = w.flight.token
		}
		open = append(open, p)
	}
	if failure != nil && !r.serveStaleAfter(failure, failed) {
		return nil, failure
	}
	return open, nil
}

// awaitFinish waits until the flight has stored its outputs, so that the caller's next read is a
// hit. It waits for at most half of the caller's time, because a slow store is no reason to lose the value.
func (r *resolver) awaitFinish(w *wait) (finished bool) {
	select {
	case <-w.finished:
		return true
	default:
	}
	if w.flight.loadsNothing {
		return false
	}
	ctx, cancel := r.co.HalfTime(r.ctx)
	defer cancel()
	select {
	case <-w.finished:
		return true
	case <-ctx.Done():
	case <-r.co.Tasks.Context().Done():
	}
	return false
}

func (r *resolver) deliver(p *Pending, output *Output, role role) error {
	if role == started {
		r.count(p, events.Miss)
	} else {
		r.countJoined(p)
	}
	if output.Kind == NotFound {
		r.Caller.ReceiveNotFound(output.Err)
		return nil
	}
	return r.Call.Wrap(p.Ref, r.Caller.ReceiveLoaded(p.Ref, output, role == started))
}

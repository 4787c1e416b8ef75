package load

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/typedcache/typedcache/internal/errs"
	"github.com/typedcache/typedcache/internal/store"
)

const (
	// refreshPause is how long no process starts a refresh of an entry after one has failed.
	refreshPause = time.Second
	// maxRefreshes limits the background refreshes of one cache. Beyond it a stale value is still
	// served, and a later read starts the refresh.
	maxRefreshes = 16
	// rereadPause is how long a waiting call pauses after it has failed to read its stale values.
	rereadPause = 50 * time.Millisecond
)

// startRefresh reloads stale entries in the background, except those that this process is already
// refreshing.
func (r *resolver) startRefresh(refs []store.Ref) {
	r.co.mu.Lock()
	defer r.co.mu.Unlock()
	refs = slices.DeleteFunc(refs, func(ref store.Ref) bool { return r.co.refreshing[ref] })
	if len(refs) == 0 || r.co.refreshFlights == maxRefreshes {
		return
	}
	requests := make([]store.LeaseRequest, len(refs))
	for i, ref := range refs {
		requests[i] = store.LeaseRequest{Ref: ref, Replace: store.ReplaceNothing}
	}
	f := r.newFlight(refs, requests)
	f.call = r.co.Events.Named("refresh")
	f.background = true
	f.startLocked(false)
}

// staleTime returns when a call should stop waiting for loads and serve stale values instead. The
// zero time means never.
func (co *Coordinator) staleTime(ctx context.Context, pendings []Pending) (at time.Time) {
	if co.IfError == 0 || len(pendings) == 0 {
		return at
	}
	now := time.Now()
	if co.StaleAfter > 0 {
		at = now.Add(co.StaleAfter)
	}
	if deadline, ok := ctx.Deadline(); ok {
		// Enough time must remain for one more read, which with tags takes two round trips.
		reserve := max(deadline.Sub(now)/10, 3*co.Store.RoundTrip(pendings[0].Ref))
		lastChance := deadline.Add(-min(reserve, co.Timeout))
		if at.IsZero() || lastChance.Before(at) {
			at = lastChance
		}
	}
	return at
}

// serveStaleInsteadOf serves stale values for the unfinished waits whose entries all have one, and
// leaves those waits. If one entry of a wait has none, the call must wait anyway, and then gets new
// values for all of them. It reports whether a read failed, in which case another try may serve more.
func (r *resolver) serveStaleInsteadOf(waits []wait) (readFailed bool) {
	var slow []*wait
	var pendings []*Pending
	for i := range waits {
		w := &waits[i]
		if !w.left && !w.isOver() && allWereStale(w.pendings) {
			slow = append(slow, w)
			pendings = append(pendings, w.pendings...)
		}
	}
	served, readFailed := r.serveStale(pendings)
	for _, w := range slow {
		w.pendings = slices.DeleteFunc(w.pendings, func(p *Pending) bool { return served[p] })
		if len(w.pendings) == 0 {
			w.leave(true)
		}
	}
	return readFailed
}

// serveStaleAfter serves stale values for entries whose load has failed. It reports whether all of
// them had one.
func (r *resolver) serveStaleAfter(failure error, pendings []*Pending) bool {
	if errors.Is(failure, errs.ErrClosed) || !allWereStale(pendings) {
		return false
	}
	served, _ := r.serveStale(pendings)
	if len(served) < len(pendings) {
		return false
	}
	r.Call.With("served a stale value").Report(r.ctx, onlyRef(refsOf(pendings)), failure)
	return true
}

// serveStale reads the entries again before it serves them. That way it never serves an entry that
// was deleted while the call waited, and a waiting call does not need to keep the payload.
func (r *resolver) serveStale(pendings []*Pending) (served map[*Pending]bool, readFailed bool) {
	if len(pendings) == 0 {
		return nil, false
	}
	served = map[*Pending]bool{}
	for i, reply := range r.co.Store.ReadMany(r.ctx, refsOf(pendings), store.ReadWithTTL) {
		readFailed = readFailed || reply.Err != nil
		usable := reply.State == store.Value || servable(&reply.Contents, r.co.IfError)
		if !usable || r.Caller.CheckShape(reply.Shape) != nil || reply.TagTokens.Lacks(r.RequiredTags) {
			continue
		}
		// We work on a copy. If serving fails, the call's next step must be based on its earlier reply.
		trial := *pendings[i]
		trial.see(reply)
		if r.serve(&trial) {
			served[pendings[i]] = true
			pendings[i].counted = true
		}
	}
	return served, readFailed
}

func allWereStale(pendings []*Pending) bool {
	return !slices.ContainsFunc(pendings, func(p *Pending) bool { return !p.wasStale })
}

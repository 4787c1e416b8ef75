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
	// refreshPause follows a failed refresh, in all processes.
	refreshPause = time.Second
	// maxRefreshes bounds the background refreshes of one cache. A stale value
	// that finds no room is served all the same, and a later read tries again.
	maxRefreshes = 16
	// rereadPause follows a failed read of the stale values that a waiting call is due.
	rereadPause = 50 * time.Millisecond
)

// startRefresh reloads in the background the stale entries that this process is not
// refreshing already.
func (c *call) startRefresh(refs []store.Ref) {
	c.mu.Lock()
	defer c.mu.Unlock()
	refs = slices.DeleteFunc(refs, func(ref store.Ref) bool { return c.refreshing[ref] })
	if len(refs) == 0 || c.refreshes == maxRefreshes {
		return
	}
	requests := make([]store.LeaseRequest, len(refs))
	for i, ref := range refs {
		requests[i] = store.LeaseRequest{Ref: ref, Replace: store.ReplaceNothing}
	}
	f := c.newFlight(refs, requests)
	f.call = c.Events.Named("refresh")
	f.background = true
	c.launch(f, false)
}

// staleTime is when a call stops waiting for loads and serves stale values, or zero for never.
func (l *Loader) staleTime(ctx context.Context, pendings []Pending) (at time.Time) {
	if l.IfError == 0 || len(pendings) == 0 {
		return at
	}
	now := time.Now()
	if l.StaleAfter > 0 {
		at = now.Add(l.StaleAfter)
	}
	if deadline, ok := ctx.Deadline(); ok {
		// What remains must do for one more read, which with tags is two round trips.
		reserve := max(deadline.Sub(now)/10, 3*l.Store.RoundTrip(pendings[0].Ref))
		lastChance := deadline.Add(-min(reserve, l.Timeout))
		if at.IsZero() || lastChance.Before(at) {
			at = lastChance
		}
	}
	return at
}

// serveStaleInsteadOf leaves the unfinished waits whose entries all have stale values to
// serve. Where one has none, the call must wait anyway, and gets new values for all.
// It reports whether Redis failed a read, so that another try may serve more.
func (c *call) serveStaleInsteadOf(waits []wait) (readFailed bool) {
	var slow []*wait
	var pendings []*Pending
	for i := range waits {
		w := &waits[i]
		if !w.left && !w.isOver() && allWereStale(w.pendings) {
			slow = append(slow, w)
			pendings = append(pendings, w.pendings...)
		}
	}
	served, readFailed := c.serveStale(pendings)
	for _, w := range slow {
		w.pendings = slices.DeleteFunc(w.pendings, func(p *Pending) bool { return served[p] })
		if len(w.pendings) == 0 {
			c.leave(w, true)
		}
	}
	return readFailed
}

// serveStaleAfter reports whether stale values could answer all that a load has failed.
func (c *call) serveStaleAfter(failure error, pendings []*Pending) bool {
	if errors.Is(failure, errs.ErrClosed) || !allWereStale(pendings) {
		return false
	}
	served, _ := c.serveStale(pendings)
	if len(served) < len(pendings) {
		return false
	}
	c.Call.With("served a stale value").Report(c.ctx, placeOf(refsOf(pendings)), failure)
	return true
}

// serveStale reads the entries anew, so that none is served that was invalidated while
// the call waited, and so that waiting need hold no payload.
func (c *call) serveStale(pendings []*Pending) (served map[*Pending]bool, readFailed bool) {
	if len(pendings) == 0 {
		return nil, false
	}
	served = map[*Pending]bool{}
	for i, reading := range c.Store.ReadMany(c.ctx, refsOf(pendings), store.ReadWithTTL) {
		readFailed = readFailed || reading.Err != nil
		usable := reading.State == store.Value || servable(&reading.Contents, c.IfError)
		if !usable || c.Misfit(reading.Shape) != nil || reading.TagTokens.Lacks(c.Required) {
			continue
		}
		// On a copy, since what the call does next must go by what it saw before.
		trial := *pendings[i]
		trial.see(reading)
		if c.serve(&trial) {
			served[pendings[i]] = true
			pendings[i].counted = true
		}
	}
	return served, readFailed
}

func allWereStale(pendings []*Pending) bool {
	return !slices.ContainsFunc(pendings, func(p *Pending) bool { return !p.wasStale })
}

package load

import (
	"context"

	"golang.org/x/sync/singleflight"

	"github.com/typedcache/typedcache/internal/store"
)

// wait is the entries of one call that depend on one flight, or on one lease of another process.
type wait struct {
	pendings []*Pending
	left     bool

	flight *flight
	role   role
	loaded <-chan struct{}            // closed once the flight's results are known
	landed <-chan singleflight.Result // and then stored

	// A load settles all its leases together, so the polls of one entry stand for those of all.
	watched     *Pending
	polling     <-chan singleflight.Result
	polled      *polled // what polling gave
	stopPolling context.CancelFunc
}

func (w *wait) isOver() bool { return w.polled != nil || isClosed(w.loaded) }

// round gathers a call's waits, one for each flight and role.
type round struct {
	waits   []wait
	indexes map[waitKey]int
}

type waitKey struct {
	flight *flight
	role   role
}

// add needs the Loader's lock.
func (r *round) add(f *flight, role role, p *Pending) {
	key := waitKey{f, role}
	i, known := r.indexes[key]
	if !known {
		if r.indexes == nil {
			r.indexes = map[waitKey]int{}
		}
		i = len(r.waits)
		r.indexes[key] = i
		r.waits = append(r.waits, f.join(role))
	}
	r.waits[i].pendings = append(r.waits[i].pendings, p)
}

// startRound starts everything at once. A call's own load thus never waits for
// another's, and overlapping batches cannot deadlock.
func (c *call) startRound(plan *plan) []wait {
	if len(plan.refresh) > 0 {
		c.startRefresh(plan.refresh)
	}
	var waits []wait
	if len(plan.leases)+len(plan.unleased)+len(plan.joins) > 0 {
		waits = c.startAndJoinFlights(plan)
	}
	for _, pendings := range plan.polls {
		waiter, stop := context.WithCancel(c.Tasks.Context())
		last := pendings[len(pendings)-1]
		waits = append(waits, wait{pendings: pendings, watched: last, polling: c.poller.watch(waiter, last), stopPolling: stop})
	}
	return waits
}

func (c *call) startAndJoinFlights(plan *plan) []wait {
	away := make([]bool, len(plan.unleased))
	for i, p := range plan.unleased {
		// A server that is too full for leases still shows its holds.
		away[i] = p.Seen.State != store.Held && (p.Seen.Unavailable || c.Store.Unavailable(p.Ref, p.Seen.Err))
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	var round round
	for _, j := range plan.joins {
		round.add(j.flight, sawLease, j.pending)
	}
	var own []*Pending
	var requests []store.LeaseRequest
	for i, p := range plan.leases {
		switch f := c.queued[queueKey{p.Ref, c.IfLive}]; {
		case f == nil || !c.mayShareTurn(f):
			own, requests = append(own, p), append(requests, plan.requests[i])
		case f.waitsForTurn():
			round.add(f, joinedBeforeTurn, p)
		default:
			round.add(f, joinedBeforeLease, p)
		}
	}
	for i, p := range plan.unleased {
		switch f := c.unleased[p.Ref]; {
		case f == nil || p.alone:
			own = append(own, p)
		case c.mayShareUnleased(f, away[i]):
			round.add(f, joinedUnleased, p)
		case p.Seen.State == store.Held && !f.waitsForTurn():
			round.add(f, nextInLine, p)
		default:
			own = append(own, p)
		}
	}
	if len(own) == 0 {
		return round.waits
	}
	f := c.newFlight(refsOf(own), requests)
	for i := range requests {
		f.results[i].outwaited, f.results[i].oldTags = c.outwaited(own[i]), own[i].oldTags
	}
	f.waiters++
	landed := c.launch(f, c.nested)
	return append(round.waits, wait{pendings: own, flight: f, role: started, loaded: f.loaded, landed: landed})
}

// mayShareTurn reports whether the call may wait for f in place of a turn of its own. If f
// got its leases only after the call began, its loader reads the source after that too.
func (c *call) mayShareTurn(f *flight) bool {
	// A loader that waited for a flight without a turn might hold the last turn itself.
	return !c.nested && (f.leased == 0 || f.leased > c.Began)
}

// mayShareUnleased reports whether the call may take the result of a flight without a lease. No
// delete can reach such a flight, so it must have begun after the call did. While
// Redis is away that is given up, since every caller would go to the source.
func (c *call) mayShareUnleased(f *flight, away bool) bool {
	if f.waitsForTurn() {
		return !c.nested
	}
	return f.began > c.Began || away
}

func refsOf(pendings []*Pending) []store.Ref {
	refs := make([]store.Ref, len(pendings))
	for i, p := range pendings {
		refs[i] = p.Ref
	}
	return refs
}

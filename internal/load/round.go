package load

import (
	"github.com/typedcache/typedcache/internal/store"
)

// role is how a call came to wait for a flight.
type role uint8

const (
	owner       role = iota // it started the flight
	sharesQueue             // it joined while the flight waited for its turn
	sharesTurn              // it joined after that, and before the flight had its lease
	sawToken                // it read the flight's lease from Redis
	sharesLock              // it joined a load without a lease
)

// wait is a flight or a watch, and the entries of one call that depend on it.
type wait struct {
	flight   *flight
	role     role
	watch    *watch
	pendings []*Pending
	left     bool
}

func (w *wait) done() <-chan struct{} {
	if w.flight != nil {
		return w.flight.done
	}
	return w.watch.done
}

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
		r.waits = append(r.waits, wait{flight: f, role: role})
		f.waiters++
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
	for _, p := range plan.polls {
		waits = append(waits, wait{watch: c.poller.watch(p.Ref, &p.Seen.Entry), pendings: []*Pending{p}})
	}
	return waits
}

func (c *call) startAndJoinFlights(plan *plan) []wait {
	away := make([]bool, len(plan.unleased))
	for i, p := range plan.unleased {
		away[i] = p.Seen.Stuck || c.Store.Away(p.Ref, p.Seen.Err)
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	var round round
	for _, j := range plan.joins {
		round.add(j.flight, sawToken, j.pending)
	}
	var own []*Pending
	var requests []store.LeaseRequest
	for i, p := range plan.leases {
		switch f := c.queued[queueKey{p.Ref, c.IfLive}]; {
		case f == nil || !c.maySpareTurn(f):
			own, requests = append(own, p), append(requests, plan.requests[i])
		case f.waitsForTurn():
			round.add(f, sharesQueue, p)
		default:
			round.add(f, sharesTurn, p)
		}
	}
	for i, p := range plan.unleased {
		if f := c.localLocks[p.Ref]; f != nil && c.mayShare(f, away[i]) {
			round.add(f, sharesLock, p)
		} else {
			own = append(own, p)
		}
	}
	if len(own) == 0 {
		return round.waits
	}
	f := c.newFlight(refsOf(own), requests)
	for i := range requests {
		f.results[i].outwaited = c.outwaited(own[i])
	}
	f.waiters++
	c.launch(f, c.nested)
	return append(round.waits, wait{flight: f, role: owner, pendings: own})
}

// maySpareTurn reports whether the call may wait for f in place of a turn of its own. If f
// got its leases only after the call began, its loader reads the source after that too.
func (c *call) maySpareTurn(f *flight) bool {
	// A loader that waited for a flight without a turn might hold the last turn itself.
	return !c.nested && (f.leased == 0 || f.leased > c.Began)
}

// mayShare reports whether the call may take the result of a flight without a lease. No
// delete can reach such a flight, so it must have begun after the call did. While
// Redis is away that is given up, since every caller would go to the source.
func (c *call) mayShare(f *flight, away bool) bool {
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

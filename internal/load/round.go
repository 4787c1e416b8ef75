package load

import (
	"context"
	"slices"

	"golang.org/x/sync/singleflight"

	"github.com/typedcache/typedcache/internal/store"
)

// roundPlan sorts the entries of one round by what happens to them next.
type roundPlan struct {
	leases   []*Pending
	requests []store.LeaseRequest // There is one for each of leases.
	unleased []*Pending
	joins    []plannedJoin
	polls    map[string][]*Pending // They are grouped by the token of the lease.
	refresh  []store.Ref
	kept     []keptAnswer
}

type plannedJoin struct {
	flight  *flight
	pending *Pending
}

func (plan *roundPlan) addLease(p *Pending, replace store.Replace, expected string) {
	request := store.LeaseRequest{Ref: p.Ref, WasAbsent: p.Seen.State == store.Absent, Replace: replace, Expected: expected}
	plan.leases = append(plan.leases, p)
	plan.requests = append(plan.requests, request)
}

func (plan *roundPlan) addPoll(p *Pending) {
	if plan.polls == nil {
		plan.polls = map[string][]*Pending{}
	}
	plan.polls[p.Seen.Token] = append(plan.polls[p.Seen.Token], p)
}

// wait is the entries of one call that depend on one flight, or on one lease of another process.
type wait struct {
	pendings []*Pending
	left     bool // The call has stopped waiting.

	// These are set in a wait for a flight.
	flight   *flight
	role     role
	loaded   <-chan struct{}            // It is closed once the flight's outputs are known.
	finished <-chan singleflight.Result // It receives once they have also been stored.

	// These are set in a wait for another process. A load ends all its leases together, so
	// polling one entry is enough for all.
	watched     *Pending
	polling     <-chan singleflight.Result
	polled      *pollResult // It is what was received from polling.
	stopPolling context.CancelFunc
}

func (w *wait) isOver() bool { return w.polled != nil || isClosed(w.loaded) }

// waitList collects the waits of one round, with one wait for each flight and role.
type waitList struct {
	waits   []wait
	indexes map[waitKey]int
}

type waitKey struct {
	flight *flight
	role   role
}

func (l *waitList) joinLocked(f *flight, role role, p *Pending) {
	key := waitKey{f, role}
	i, ok := l.indexes[key]
	if !ok {
		if l.indexes == nil {
			l.indexes = map[waitKey]int{}
		}
		i = len(l.waits)
		l.indexes[key] = i
		l.waits = append(l.waits, f.joinLocked(role))
	}
	l.waits[i].pendings = append(l.waits[i].pendings, p)
}

// startRound starts everything in the plan before the call waits for any of it. The call's own load
// therefore never waits for another caller's, and overlapping batches cannot deadlock.
func (r *resolver) startRound(plan *roundPlan) []wait {
	if len(plan.refresh) > 0 {
		r.startRefresh(plan.refresh)
	}
	var waits []wait
	if len(plan.leases)+len(plan.unleased)+len(plan.joins) > 0 {
		waits = r.startAndJoinFlights(plan)
	}
	for _, pendings := range plan.polls {
		ctx, stop := context.WithCancel(r.co.Tasks.Context())
		last := pendings[len(pendings)-1]
		waits = append(waits, wait{pendings: pendings, watched: last, polling: r.co.poller.watch(ctx, last), stopPolling: stop})
	}
	return waits
}

// startAndJoinFlights joins the running flights that can answer some of the plan's entries, and
// starts one flight for all the others.
func (r *resolver) startAndJoinFlights(plan *roundPlan) []wait {
	unavailable := make([]bool, len(plan.unleased))
	for i, p := range plan.unleased {
		// A hold counts even on a server that is too full to take a lease.
		unavailable[i] = p.Seen.State != store.Held && (p.Seen.Unavailable || r.co.Store.Unavailable(p.Ref, p.Seen.Err))
	}

	r.co.mu.Lock()
	defer r.co.mu.Unlock()
	var list waitList
	for _, j := range plan.joins {
		list.joinLocked(j.flight, sawLease, j.pending)
	}
	var own []*Pending
	var requests []store.LeaseRequest
	for i, p := range plan.leases {
		switch f := r.co.leasing[leasingKey{p.Ref, r.IfKeyExists}]; {
		case r.takeKeptLocked(p, plan):
		case f == nil || !r.mayShareLeaseRequestLocked(f):
			own, requests = append(own, p), append(requests, plan.requests[i])
		case f.waitsForSlotLocked():
			list.joinLocked(f, joinedBeforeSlot, p)
		default:
			list.joinLocked(f, joinedBeforeLease, p)
		}
	}
	for i, p := range plan.unleased {
		switch f := r.unleasedFlightLocked(p); {
		case r.takeKeptLocked(p, plan):
		case f == nil || p.alone:
			own = append(own, p)
		case r.mayShareUnleasedLocked(f, p, unavailable[i]):
			p.chooseNextLocked(f)
			list.joinLocked(f, joinedUnleased, p)
		case !p.gaveUp && !f.waitsForSlotLocked():
			// Starting a load now would make the number of loads grow with the number of callers.
			p.tooEarly = f.itemFor(p.Ref)
			list.joinLocked(f, sharesNext, p)
		default:
			own = append(own, p)
		}
	}
	if len(own) == 0 {
		return list.waits
	}
	f := r.newFlight(refsOf(own), requests)
	for i, p := range own {
		item := &f.items[i]
		item.doneWaiting, item.oldTags, item.readErr = r.doneWaiting(p), p.oldTags, p.Seen.Err
		p.chooseNextLocked(f)
	}
	f.urgent = slices.ContainsFunc(own, r.isUrgent)
	f.waiters++
	finished := f.startLocked(r.nested)
	return append(list.waits, wait{pendings: own, flight: f, role: started, loaded: f.loaded, finished: finished})
}

// unleasedFlightLocked returns the flight without a lease that p might share, or nil.
//
// The callers who have waited in order to share the next flight do not all wake at once, and a quick
// flight may have ended before the last of them does. So they find it through the one they waited for.
func (r *resolver) unleasedFlightLocked(p *Pending) *flight {
	if p.tooEarly != nil && p.tooEarly.next != nil && p.tooEarly.next.began > r.Began {
		return p.tooEarly.next
	}
	return r.co.unleased[p.Ref]
}

// chooseNextLocked records that p will use f, for the other callers who have waited with it.
func (p *Pending) chooseNextLocked(f *flight) {
	if p.tooEarly != nil {
		p.tooEarly.next, p.tooEarly = f, nil
	}
}

// mayShareLeaseRequestLocked reports whether the call may wait for f instead of asking for the lease
// itself. If f gets its leases only after the call began, its loader reads the source after that too.
func (r *resolver) mayShareLeaseRequestLocked(f *flight) bool {
	// A nested call must not wait for a flight that needs a slot, because its own loader may have
	// the last one.
	if f.waitsForSlotLocked() {
		return !r.nested
	}
	return f.leaseAnswered == 0 || f.leaseAnswered > r.Began
}

// mayShareUnleasedLocked reports whether the call may use the result of a flight without a lease.
// No delete can reach such a flight, so it must have begun after the call did. We give that up while
// Redis is unavailable, because otherwise every caller would go to the source.
func (r *resolver) mayShareUnleasedLocked(f *flight, p *Pending, unavailable bool) bool {
	switch {
	case r.isUrgent(p):
		// This wait has no limit. It cannot be part of a cycle, because an urgent flight's own calls wait
		// without a limit only for urgent flights that began later still.
		return f.urgent && f.began > r.Began
	case f.waitsForSlotLocked():
		return !r.nested
	}
	return f.began > r.Began || unavailable
}

func refsOf(pendings []*Pending) []store.Ref {
	refs := make([]store.Ref, len(pendings))
	for i, p := range pendings {
		refs[i] = p.Ref
	}
	return refs
}

package load

import (
	"context"
	"errors"
	"time"

	"github.com/typedcache/typedcache/internal/errs"
	"github.com/typedcache/typedcache/internal/events"
	"github.com/typedcache/typedcache/internal/store"
)

const (
	minLeaseLife = 3 * time.Second
	// lifePerLease lengthens a cache's leases by the time that taking, renewing or
	// settling all of them may need.
	lifePerLease = 200 * time.Microsecond
	// renewalTick is how often a cache looks for leases to renew, which it then sends together.
	renewalTick = 250 * time.Millisecond
	// orphanLife ends the tries to release a lease. By then one that reached the server has long lapsed.
	orphanLife = time.Minute
)

// leaseLife needs the lock.
func (l *Loader) leaseLife() time.Duration {
	return minLeaseLife + (time.Duration(l.leases) * lifePerLease).Truncate(10*time.Millisecond)
}

// acquire asks for the flight's leases, and returns the entries to load.
func (f *flight) acquire(waitedForTurn bool) (toLoad []store.Ref) {
	if len(f.requests) > 0 {
		var ctx context.Context = f.loan
		// After a wait the first caller's time may be up, while others rely on the lease. A refresh has no caller.
		if !waitedForTurn && !f.background {
			var cancel context.CancelFunc
			ctx, cancel = f.halfTimeUntil(ctx, f.loan.deadline)
			defer cancel()
		}
		f.requestLeases(ctx)
	}
	loads := len(f.refs) > len(f.requests)
	for i := range f.requests {
		loads = loads || f.results[i].lease.Status == store.Done
	}
	for i, ref := range f.refs {
		// After a failed request the flight must not load: a lease that arrives late,
		// after a delete, would let new callers join a load that began before.
		r := &f.results[i]
		r.toLoad = i >= len(f.requests) || r.lease.Status == store.Done || loads && f.takesAlong(r)
		if r.toLoad {
			toLoad = append(toLoad, ref)
		}
	}
	return toLoad
}

// takesAlong reports whether a flight that loads anyway also loads an entry whose lease
// another process has. Its caller would otherwise load that next, and so wait once more.
func (f *flight) takesAlong(r *flightResult) bool {
	return r.outwaited && r.lease.Leased() && !f.owns(r.lease.Token)
}

func (f *flight) requestLeases(ctx context.Context) {
	f.mu.Lock()
	life := f.leaseLife()
	f.mu.Unlock()
	renewAt := time.Now().Add(life / 3)

	failures := events.BatchReporter{Call: f.call}
	for i, result := range f.Store.AcquireLeases(ctx, store.LeaseOptions{Token: f.token, TTL: life, IfKeyExists: f.ifLive}, f.requests) {
		f.results[i].lease = result
		if result.Err != nil && f.background {
			failures.RedisFailed(f.loan, events.Ref(f.refs[i]), result.Err)
		}
	}

	f.mu.Lock()
	defer f.mu.Unlock()
	f.renewAt, f.leased = renewAt, f.tick()
	f.setRenewal()
}

// setRenewal needs the lock.
func (l *Loader) setRenewal() {
	if !l.renewalSet && len(l.flights) > 0 {
		l.renewalSet = true
		time.AfterFunc(renewalTick, l.renewLeases)
	}
}

// renewLeases renews, in one go, the leases that have used a third of their lives.
func (l *Loader) renewLeases() {
	if !l.Tasks.Enter() {
		return
	}
	defer l.Tasks.Leave()

	l.mu.Lock()
	l.renewalSet = false
	l.setRenewal() // now, so that a slow node delays no later renewal
	life, start := l.leaseLife(), time.Now()
	var due []*flight
	for _, f := range l.flights {
		if !f.renewAt.IsZero() && !f.renewAt.After(start) {
			f.renewAt = time.Time{}
			due = append(due, f)
		}
	}
	l.mu.Unlock()

	var renewals []store.LeaseUpdate
	var flights []*flight // one for each renewal
	for _, f := range due {
		for i := range f.requests {
			if f.results[i].lease.Status == store.Done {
				renewals = append(renewals, f.settlement(i, store.Renew, life))
				flights = append(flights, f)
			}
		}
	}
	if len(renewals) == 0 {
		return
	}
	results := l.Store.UpdateLeases(l.Tasks.Context(), renewals)

	l.mu.Lock()
	defer l.mu.Unlock()
	for _, f := range due {
		f.renewAt = start.Add(life / 3)
	}
	for i, result := range results {
		if errors.Is(result.Err, errs.ErrUnavailable) {
			flights[i].renewAt = start // at the next tick
		}
	}
}

func (f *flight) settlement(i int, action store.Action, life time.Duration) store.LeaseUpdate {
	return store.LeaseUpdate{Item: store.Item{Ref: f.refs[i], TTL: life}, Token: f.token, Action: action, WasAbsent: f.requests[i].WasAbsent}
}

// lastSettlement decides what becomes of a lease once its load has ended.
func (f *flight) lastSettlement(i int) store.LeaseUpdate {
	r := &f.results[i].Result
	var st store.LeaseUpdate
	switch {
	case r.Verdict == Failed, r.Unsure:
		st = f.settlement(i, store.Release, refreshPause)
	case r.Life == 0:
		st = f.settlement(i, store.Remove, 0)
	case r.Verdict == NotFound:
		st = f.settlement(i, store.StoreNotFound, r.Life)
	default:
		st = f.settlement(i, store.StoreValue, r.Life)
		st.Payload, st.Shape, st.NeverStale = r.Payload, r.Shape, r.NeverStale
	}
	st.Tags, st.TagTokens = r.Tags, r.Stamp
	st.IfKeyExists, st.LogPosition = f.ifLive, f.results[i].lease.LogPosition
	return st
}

// settle stores the results or gives up the leases.
func (f *flight) settle() {
	var settlements []store.LeaseUpdate
	var unsure []store.Ref
	for i := range f.requests {
		switch lease := &f.results[i].lease; {
		case lease.Status == store.Done:
			settlements = append(settlements, f.lastSettlement(i))
		case errors.Is(lease.Err, errs.ErrUnavailable):
			unsure = append(unsure, f.refs[i])
		}
	}
	if len(settlements) > 0 {
		unsure = append(unsure, f.send(settlements)...)
	}
	orphans := make([]orphan, len(unsure))
	for i, ref := range unsure {
		orphans[i] = orphan{ref, f.token, time.Now().Add(orphanLife)}
	}
	_ = f.orphans.Add(errs.ErrUnavailable, orphans...) // one that finds no room lapses by itself
}

// send returns the entries whose leases may still be there.
func (f *flight) send(settlements []store.LeaseUpdate) (unsure []store.Ref) {
	ctx := f.loan
	failures := events.BatchReporter{Call: f.call}
	var removals []store.LeaseUpdate
	f.checked = f.tick()
	for i, result := range f.Store.UpdateLeases(ctx, settlements) {
		ref := settlements[i].Ref
		f.resultFor(ref).settled = result
		if result.Err == nil {
			continue
		}
		failures.RedisFailed(ctx, events.Ref(ref), result.Err)
		if errors.Is(result.Err, errs.ErrUnavailable) {
			unsure = append(unsure, ref)
		} else {
			// A server that is too full for the value still deletes the lease.
			removals = append(removals, store.LeaseUpdate{Item: store.Item{Ref: ref}, Token: f.token, Action: store.Remove})
		}
	}
	if len(removals) == 0 {
		return unsure
	}
	for i, result := range f.Store.UpdateLeases(ctx, removals) {
		if errors.Is(result.Err, errs.ErrUnavailable) {
			unsure = append(unsure, removals[i].Ref)
		}
	}
	return unsure
}

// orphan is a lease that may have outlived its flight. This cache takes such a lease
// over when it meets it; other processes would wait for it to lapse.
type orphan struct {
	store.Ref
	token  string
	giveUp time.Time
}

func (l *Loader) releaseOrphans(ctx context.Context, orphans []orphan) []error {
	releases := make([]store.LeaseUpdate, len(orphans))
	for i, o := range orphans {
		releases[i] = store.LeaseUpdate{Item: store.Item{Ref: o.Ref}, Token: o.token, Action: store.Release}
	}
	failures := make([]error, len(orphans))
	for i, result := range l.Store.UpdateLeases(ctx, releases) {
		worthAnotherTry := errors.Is(result.Err, errs.ErrUnavailable) || ctx.Err() != nil
		if worthAnotherTry && time.Now().Before(orphans[i].giveUp) {
			failures[i] = result.Err
		}
	}
	return failures
}

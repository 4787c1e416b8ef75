package load

import (
	"context"
	"errors"
	"time"

	"github.com/typedcache/typedcache/internal/errs"
	"github.com/typedcache/typedcache/internal/events"
	"github.com/typedcache/typedcache/internal/store"
)

// orphanRetryTime is how long we keep trying to release a lease. After that, a lease that did reach
// the server has long expired.
const orphanRetryTime = time.Minute

// acquireLeases asks for the flight's leases, and returns the entries that the loader must load.
func (f *flight) acquireLeases(waitedForSlot bool) (toLoad []store.Ref) {
	if len(f.requests) > 0 {
		var ctx context.Context = f.detached
		// The first caller's deadline does not apply after a wait for a slot, because it may have
		// passed while other callers still need the lease. A refresh has no caller at all.
		if !waitedForSlot && !f.background {
			var cancel context.CancelFunc
			ctx, cancel = f.co.halfTimeUntil(ctx, f.detached.CallerDeadline())
			defer cancel()
		}
		f.requestLeases(ctx)
	}
	loadsAnything := len(f.refs) > len(f.requests)
	for i := range f.requests {
		loadsAnything = loadsAnything || f.items[i].lease.Status == store.Done
	}
	for i, ref := range f.refs {
		// The flight must not load an entry whose request failed. That lease could still arrive,
		// even after a delete, and new callers would then join a load that began before the delete.
		item := &f.items[i]
		item.toLoad = i >= len(f.requests) || item.lease.Status == store.Done || loadsAnything && f.loadsDespiteLease(item)
		if item.toLoad {
			toLoad = append(toLoad, ref)
		}
	}
	return toLoad
}

// loadsDespiteLease reports whether a flight that runs its loader anyway should also load an entry
// whose lease another process has. Its caller would otherwise load that entry in a further round.
func (f *flight) loadsDespiteLease(item *flightItem) bool {
	return item.doneWaiting && item.lease.Leased() && !f.co.ownsToken(item.lease.Token)
}

func (f *flight) requestLeases(ctx context.Context) {
	co := f.co
	co.mu.Lock()
	ttl := co.leaseTTLLocked()
	co.mu.Unlock()
	renewAt := time.Now().Add(ttl / 3)

	reporter := events.BatchReporter{Call: f.call}
	opts := store.LeaseOptions{Token: f.token, TTL: ttl, IfKeyExists: f.ifKeyExists, Tags: f.tags}
	for i, reply := range co.Store.AcquireLeases(ctx, opts, f.requests) {
		f.items[i].lease = reply
		if reply.Err != nil && f.background {
			reporter.RedisFailed(f.detached, f.refs[i], reply.Err)
		}
	}

	co.mu.Lock()
	defer co.mu.Unlock()
	f.renewAt, f.leaseAnswered = renewAt, co.clock.Advance()
	co.scheduleRenewalLocked()
}

func (f *flight) leaseUpdate(i int, action store.Action, ttl time.Duration) store.LeaseUpdate {
	return store.LeaseUpdate{Item: store.Item{Ref: f.refs[i], TTL: ttl}, Token: f.token, Action: action, WasAbsent: f.requests[i].WasAbsent}
}

// finalUpdate decides what happens to a lease once its load has ended.
func (f *flight) finalUpdate(i int) store.LeaseUpdate {
	item := &f.items[i]
	var u store.LeaseUpdate
	switch {
	case item.Kind == Failed, item.MaybeOld:
		u = f.leaseUpdate(i, store.Release, refreshPause)
	case item.TTL == 0:
		u = f.leaseUpdate(i, store.Remove, 0)
	case item.Kind == NotFound:
		u = f.leaseUpdate(i, store.StoreNotFound, item.TTL)
	default:
		u = f.leaseUpdate(i, store.StoreValue, item.TTL)
		u.Payload, u.Shape, u.NeverStale = item.Payload, item.Shape, item.NeverStale
	}
	u.Tags, u.TagTokens = item.Tags, item.TagTokens
	u.IfKeyExists, u.LoadStart = f.ifKeyExists, item.lease.LoadStart
	return u
}

// storeOrRelease ends each of the flight's leases, by storing the output or by releasing the lease.
func (f *flight) storeOrRelease() {
	var updates []store.LeaseUpdate
	var uncertain []store.Ref // Our lease may be in these keys, but Redis did not answer.
	for i := range f.requests {
		switch lease := &f.items[i].lease; {
		case lease.Status == store.Done:
			updates = append(updates, f.finalUpdate(i))
		case errors.Is(lease.Err, errs.ErrUnavailable):
			uncertain = append(uncertain, f.refs[i])
		}
	}
	if len(updates) > 0 {
		uncertain = append(uncertain, f.sendFinalUpdates(updates)...)
	}
	orphans := make([]orphan, len(uncertain))
	for i, ref := range uncertain {
		orphans[i] = orphan{ref, f.token, time.Now().Add(orphanRetryTime)}
	}
	_ = f.co.orphans.Add(errs.ErrUnavailable, orphans...) // If the queue is full, a lease just expires.
}

// sendFinalUpdates returns the entries whose leases may still be in Redis.
func (f *flight) sendFinalUpdates(updates []store.LeaseUpdate) (uncertain []store.Ref) {
	ctx := f.detached
	reporter := events.BatchReporter{Call: f.call}
	var removals []store.LeaseUpdate
	f.storeBegan = f.co.clock.Advance()
	for i, reply := range f.co.Store.UpdateLeases(ctx, updates) {
		ref := updates[i].Ref
		item, action := f.itemFor(ref), updates[i].Action
		item.stored, item.storedTokens = reply, updates[i].TagTokens
		item.wasStored = reply.Status == store.Done && (action == store.StoreValue || action == store.StoreNotFound)
		if reply.Err == nil {
			continue
		}
		f.keepDuringOutage(ref, item, reply.Err)
		reporter.RedisFailed(ctx, ref, reply.Err)
		if errors.Is(reply.Err, errs.ErrUnavailable) {
			uncertain = append(uncertain, ref)
		} else {
			// A server that is too full to store the value can still delete the lease.
			removals = append(removals, store.LeaseUpdate{Item: store.Item{Ref: ref}, Token: f.token, Action: store.Remove})
		}
	}
	if len(removals) == 0 {
		return uncertain
	}
	for i, reply := range f.co.Store.UpdateLeases(ctx, removals) {
		if errors.Is(reply.Err, errs.ErrUnavailable) {
			uncertain = append(uncertain, removals[i].Ref)
		}
	}
	return uncertain
}

// orphan is a lease that may still be in Redis although its flight has ended. This cache takes such
// a lease over when it finds one, but other processes would wait for it to expire.
type orphan struct {
	store.Ref
	token    string
	giveUpAt time.Time
}

func (co *Coordinator) releaseOrphans(ctx context.Context, orphans []orphan) []error {
	releases := make([]store.LeaseUpdate, len(orphans))
	for i, o := range orphans {
		releases[i] = store.LeaseUpdate{Item: store.Item{Ref: o.Ref}, Token: o.token, Action: store.Release}
	}
	failures := make([]error, len(orphans))
	for i, reply := range co.Store.UpdateLeases(ctx, releases) {
		worthRetrying := errors.Is(reply.Err, errs.ErrUnavailable) || ctx.Err() != nil
		if worthRetrying && time.Now().Before(orphans[i].giveUpAt) {
			failures[i] = reply.Err
		}
	}
	return failures
}

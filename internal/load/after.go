package load

import (
	"context"
	"errors"
	"slices"

	"github.com/typedcache/typedcache/internal/errs"
	"github.com/typedcache/typedcache/internal/store"
)

// role says how a call came to wait for a flight.
type role uint8

const (
	started           role = iota // The call started the flight.
	joinedBeforeSlot              // It joined while the flight was waiting for a MaxLoads slot.
	joinedBeforeLease             // It joined after that, but without having read the flight's lease.
	sawLease                      // It read the flight's token from Redis.
	joinedUnleased                // It joined a flight that has no lease.
	sharesNext                    // It may not use this flight, and waits in order to share the next.
)

// ending is everything that [after] bases its decision on.
type ending struct {
	role role
	*flightItem
	// oldRefusal is true if the reason why the flight got no lease may not apply to this call.
	oldRefusal bool
	// tagsUnchecked is true if a tag of the output may have been invalidated before the call began.
	tagsUnchecked bool
	// callerFailed is true if the failure was caused by the context of the flight's own caller.
	callerFailed bool
}

// reaction is what a waiting call does about one entry when the flight has ended.
type reaction uint8

const (
	takeOutput reaction = iota
	shareFailure
	returnMiss
	decideAgain     // Call next again, with the reply that the call had before it waited.
	decideOnFound   // Call next with what the flight found instead of getting the lease.
	loadInstead     // Load in place of the flight, taking over its lease if that is still there.
	replaceOutdated // Do the same, and count the wait as a missed lease.
	loadAlone       // Load without a lease. With leases, the waiters would load one after another.
)

// after decides what a call does about an entry when a flight that it waited for has ended. It has
// no side effects. docs/architecture.md shows it as a table.
func after(e ending) reaction {
	switch {
	case e.role == sharesNext, !e.answered && e.role == joinedBeforeLease && e.oldRefusal:
		return decideAgain
	case e.lease.Status == store.HashMissing && e.role != sawLease:
		return returnMiss
	case !e.answered && e.role == sawLease:
		return loadInstead // The flight got this lease, but the reply never reached it.
	case !e.answered:
		return decideOnFound
	case (e.Private || e.Uncopyable) && e.role != started:
		return loadAlone
	case e.callerFailed && e.role != started:
		return loadInstead
	case e.Kind == Failed && e.role != started && errors.Is(e.Err, errs.ErrNotFound):
		return loadInstead // Another caller's batch lacked some row, which may not be one of ours.
	case e.Kind == Failed:
		return shareFailure
	case e.tagsUnchecked:
		return replaceOutdated
	}
	return takeOutput
}

// endingOf collects what [after] needs to know. finished says that the flight has stored its
// outputs, or has failed to.
func (r *resolver) endingOf(w *wait, p *Pending, finished bool) ending {
	f := w.flight
	item := f.itemFor(p.Ref)
	return ending{
		role:       w.role,
		flightItem: item,
		// The refusal may be from before a delete, or may have been caused by another caller's deadline.
		oldRefusal:    f.began <= r.Began || errors.Is(item.lease.Err, context.DeadlineExceeded),
		tagsUnchecked: item.answered && item.Kind != Failed && !r.tagsAreChecked(f, p, item, finished),
		callerFailed:  f.callerFailed,
	}
}

// tagsAreChecked reports whether a flight's output is known to be valid for this call.
//
// A delete keeps later callers away from a flight by removing its lease. Invalidating a tag removes
// no lease. So a call that began after the loader did needs a check of the tags that began after
// the call did.
func (r *resolver) tagsAreChecked(f *flight, p *Pending, item *flightItem, finished bool) bool {
	switch {
	case r.co.Tags == nil, max(f.began, f.leaseAnswered) > r.Began: // The loader runs after both Ticks.
		return true
	case item.Unverifiable:
		return false
	case len(item.Tags)+len(r.RequiredTags) == 0:
		return true
	}
	failure := p.Seen.Err

	if item.lease.Status == store.Done && finished {
		failure = item.stored.Err
		if failure == nil {
			return includesAll(item.Tags, r.RequiredTags) && item.stored.Status != store.Outdated && f.storeBegan > r.Began
		}
	}
	// Without Redis there can be no check, and refusing the output would send every caller to the source.
	unavailable := p.Seen.Unavailable || r.co.Store.Unavailable(p.Ref, failure)
	return unavailable && !r.co.Tags.InvalidatedSince(f.tagClockAtLoad, slices.Concat(item.Tags, r.RequiredTags))
}

// dependenciesOf returns those of an output. It is also MaybeOld unless its lease lasted to the end,
// because a delete may have removed that lease.
func (r *resolver) dependenciesOf(item *flightItem, finished bool) Dependencies {
	d := item.Dependencies
	if r.Disabled {
		return d // The load began after this call, so it is as good as a read of the source by the caller.
	}
	d.MaybeOld = d.MaybeOld || !finished || item.stored.Status != store.Done
	if finished && item.storedTokens != "" {
		// The output may not have been checked against the log, so only its tokens show that it is valid.
		d.TagTokens = item.storedTokens
	}
	return d
}

package load

import (
	"context"
	"errors"
	"slices"

	"github.com/typedcache/typedcache/internal/errs"
	"github.com/typedcache/typedcache/internal/store"
	"github.com/typedcache/typedcache/internal/store/entry"
)

// role is how a call came to wait for a flight.
type role uint8

const (
	started           role = iota
	joinedBeforeTurn       // while the flight waited for its turn
	joinedBeforeLease      // after that, and before the flight had its lease
	sawLease               // it read the flight's token from Redis
	joinedUnleased         // it joined a load without a lease
	nextInLine             // it waits for the end of a held entry's load, and shares the next
)

// ending is all that decides what a waiter makes of a flight's result for one entry.
type ending struct {
	role role
	*flightResult
	// oldRefusal says that what the flight got in place of a lease does not hold for this call.
	oldRefusal bool
	// unchecked says that a tag of the result may have been invalidated before the call began.
	unchecked bool
	// disowned says that the flight's failure is the trouble of the caller who started it.
	disowned bool
}

// reaction is what a waiter does about one entry.
type reaction uint8

const (
	takeResult reaction = iota
	shareFailure
	giveMiss
	askAgain     // with what it saw before it waited
	lookAtEntry  // that the flight met in place of a lease
	loadInstead  // in place of the flight, whose lease counts for nothing
	loadOutdated // the same, and the wait counts as a missed lease
	loadAlone    // without a lease, or the joiners would take turns
)

// after is the policy for the end of a flight, as next is for a reply from Redis.
// docs/architecture.md has it as a table.
func after(e ending) reaction {
	switch {
	case e.role == nextInLine, !e.answered && e.role == joinedBeforeLease && e.oldRefusal:
		return askAgain
	case e.lease.Status == store.HashMissing && e.role != sawLease:
		return giveMiss
	case !e.answered && e.role == sawLease:
		return loadInstead // the flight asked for this lease, and never learned that it had it
	case !e.answered:
		return lookAtEntry
	case e.Private && e.role != started:
		return loadAlone
	case e.disowned && e.role != started:
		return loadInstead
	case e.Verdict == Failed && e.role != started && errors.Is(e.Err, errs.ErrNotFound):
		return loadInstead // another's batch lacked some row, which says nothing of this call's rows
	case e.Verdict == Failed:
		return shareFailure
	case e.unchecked:
		return loadOutdated
	}
	return takeResult
}

// endingOf gathers what after needs to know. landed says that the flight's leases are settled.
func (c *call) endingOf(w *wait, p *Pending, landed bool) ending {
	f := w.flight
	r := f.resultFor(p.Ref)
	return ending{
		role:         w.role,
		flightResult: r,
		// An earlier flight's refusal may be from before a delete, and a deadline is its own caller's.
		oldRefusal: f.began <= c.Began || errors.Is(r.lease.Err, context.DeadlineExceeded),
		unchecked:  r.answered && r.Verdict != Failed && !c.tagsAreChecked(f, p, r, landed),
		disowned:   f.disowned,
	}
}

// tagsAreChecked reports whether a flight's result is known to be valid for this call. A delete
// keeps later callers out by removing the lease. An invalidated tag removes none, so a
// caller who began after the load needs a check that began after the caller.
func (c *call) tagsAreChecked(f *flight, p *Pending, r *flightResult, landed bool) bool {
	switch {
	case c.Tags == nil, max(f.began, f.leased) > c.Began: // the loader runs after both
		return true
	case r.BadTags:
		return false
	case len(r.Tags)+len(c.Required) == 0:
		return true
	}
	failure := p.Seen.Err
	lacksTags := slices.ContainsFunc(c.Required, func(tag entry.Tag) bool { return !entry.Includes(r.Tags, tag) })
	if r.lease.Status == store.Done && landed {
		failure = r.settled.Err
		if failure == nil {
			return !lacksTags && r.settled.Status != store.Outdated && f.checked > c.Began
		}
	}
	// Without Redis there is no check, and refusing would send every caller to the source.
	away := p.Seen.Unavailable || c.Store.Unavailable(p.Ref, failure)
	return away && !c.Tags.InvalidatedSince(f.beganForTags, slices.Concat(r.Tags, c.Required))
}

// basis is that of the result, which is also Unsure unless its lease lasted to the end.
func (r *flightResult) basis(landed bool) Basis {
	basis := r.Basis
	basis.Unsure = basis.Unsure || !landed || r.settled.Status != store.Done
	return basis
}

package load

import (
	"slices"

	"github.com/typedcache/typedcache/internal/conn"
	"github.com/typedcache/typedcache/internal/errs"
	"github.com/typedcache/typedcache/internal/store"
	"github.com/typedcache/typedcache/internal/store/entry"
	"github.com/typedcache/typedcache/internal/work"
)

// With the option OutageTTL, a flight that cannot store its outputs because Redis is unavailable keeps
// them in Config.OutageMemory instead. A later call finds them there just before it would start a load.

// Kept is an output in the memory of an outage.
type Kept struct {
	notFound bool
	payload  string
	outage   *conn.Outage // It is served only while this continues.
	tags     []entry.Tag
	tagClock work.Tick // What [tags.Group.Now] returned before the loader ran.
}

// keepDuringOutage keeps the output of item, which could not be stored because of failure.
func (f *flight) keepDuringOutage(ref store.Ref, item *flightItem, failure error) {
	co := f.co
	if co.OutageMemory == nil {
		return
	}
	outage := conn.OutageOf(failure)
	// An output that is NeverStale lacks some of its tags, so an Invalidate might not reach it.
	if outage == nil || item.Kind == Failed || item.TTL == 0 || item.Unverifiable || item.NeverStale {
		return
	}
	// The source may be about to change, and nothing would drop the output at the moment of the commit.
	if co.Store.BeingRemoved(ref, item.Tags) {
		return
	}
	kept := Kept{notFound: item.Kind == NotFound, payload: item.Payload, outage: outage, tags: item.Tags, tagClock: f.tagClockAtLoad}
	co.OutageMemory.Store(item.version, ref.Key, kept, len(item.Payload)+len(item.Tags)*entry.TagSize, item.TTL)
}

// findKept returns the output that is kept for p, if the call may use it, and otherwise nil.
func (r *resolver) findKept(p *Pending) *Kept {
	kept := r.co.OutageMemory.Get(p.Key)
	switch {
	case kept == nil, p.Seen.State == store.Held, p.Seen.State == store.Deleting:
		return nil
	case r.beneath(func(*flight) bool { return true }):
		return nil // The loader might store what it builds on this, or return it after the outage.
	case !kept.outage.Continues(p.Seen.Err), !includesAll(kept.tags, r.RequiredTags):
		return nil
	case len(kept.tags) > 0 && r.co.Tags.InvalidatedSince(kept.tagClock, kept.tags):
		return nil
	}
	return kept
}

func includesAll(sorted, wanted []entry.Tag) bool {
	return !slices.ContainsFunc(wanted, func(tag entry.Tag) bool { return !entry.Includes(sorted, tag) })
}

// keptAnswer is an entry that the memory of an outage answers.
type keptAnswer struct {
	ref  store.Ref
	kept *Kept
}

// takeKeptLocked reports whether the memory of an outage answers p, and if so adds that answer to the plan.
//
// A flight keeps its outputs before it hides itself, which it does under the same lock. So a call finds
// either the flight or its outputs, and never starts a second load.
func (r *resolver) takeKeptLocked(p *Pending, plan *roundPlan) bool {
	kept := r.findKept(p)
	if kept != nil {
		plan.kept = append(plan.kept, keptAnswer{p.Ref, kept})
	}
	return kept != nil
}

func (r *resolver) deliverKept(answers []keptAnswer) error {
	for _, a := range answers {
		if a.kept.notFound {
			r.Caller.ReceiveNotFound(errs.ErrNotFound)
		} else if err := r.Caller.ReceiveStored(a.ref, a.kept.payload); err != nil {
			return r.Call.Wrap(a.ref, err)
		}
	}
	return nil
}

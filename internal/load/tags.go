package load

import "github.com/typedcache/typedcache/internal/store"

// trusts reports whether the call may take a flight's value or not-found for p. A delete
// keeps later callers out by removing the lease. An invalidated tag removes none, so a
// caller who began after the load needs a check that began after the caller.
func (c *call) trusts(f *flight, p *Pending, r *flightResult) bool {
	switch {
	case c.Tags == nil, max(f.began, f.leased) > c.Began: // the loader runs after both
		return true
	case r.BadTags:
		return false
	case len(r.Tags) == 0:
		return true
	}
	failure := p.Seen.Err
	if r.lease.Outcome == store.Done && isClosed(f.settled) {
		failure = r.settled.Err
		if failure == nil {
			return r.settled.Outcome != store.Outdated && f.checked > c.Began
		}
	}
	// Without Redis there is no check, and refusing would send every caller to the source.
	away := p.Seen.Stuck || c.Store.Away(p.Ref, failure)
	return away && !c.Tags.InvalidatedSince(f.beganForTags, r.Tags)
}

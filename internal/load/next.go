package load

import (
	"errors"
	"time"

	"github.com/typedcache/typedcache/internal/errs"
	"github.com/typedcache/typedcache/internal/store"
)

// maxLeasesMissed is how many leases a caller sees end without a value before it
// loads without one. Failing loads would otherwise queue process behind process.
const maxLeasesMissed = 2

// With tags, a lease also ends without a value after an invalidation, as every one may while
// those go on. The caller's own load is then the second that it waits for.
const maxLeasesMissedWithTags = 1

// holder is who has the lease on an entry.
type holder uint8

const (
	nobody    holder = iota
	thisCache        // and the flight is running
	elsewhere
	gone // a flight of this cache that has ended, or any that has outlasted LoadTimeout
)

// situation is all that decides what an entry does next.
type situation struct {
	store.ReadReply
	undecodable bool // the payload
	holder      holder
	outwaited   bool // the caller has missed as many leases as it will
	alone       bool // the caller is to share no load
	ifLive      bool
}

// step is what an entry does next.
type step uint8

const (
	serveValue step = iota
	serveNotFound
	serveStale
	serveStaleAndRefresh
	takeLease
	replaceEntry // these three take the lease too
	takeOverLease
	endPause
	joinFlight
	pollLease
	loadWithoutLease
	fail // with the reading's error
)

// next is the whole policy. docs/architecture.md has it as a table.
func next(s situation, windows Windows) step {
	switch {
	case s.Err != nil && mustFail(s):
		return fail
	case s.Err != nil, s.State == store.Deleting, s.State == store.Held, s.alone:
		return loadWithoutLease
	case s.undecodable, s.State == store.Invalidated, s.State == store.OtherShape:
		return replaceEntry
	case s.State == store.Value:
		return serveValue
	case s.State == store.NotFound:
		return serveNotFound
	case servable(&s.Contents, windows.WhileRevalidate) && s.Refresh == store.NoRefresh:
		return serveStaleAndRefresh
	case servable(&s.Contents, windows.WhileRevalidate), servable(&s.Contents, windows.IfError) && s.Refresh == store.Paused:
		return serveStale
	case s.holder == thisCache:
		return joinFlight
	case s.holder == gone:
		return takeOverLease
	case s.holder == elsewhere && s.outwaited:
		return loadWithoutLease
	case s.holder == elsewhere:
		return pollLease
	case s.Refresh == store.Paused:
		return endPause // the value is too old to serve, so the caller cannot do without a load
	}
	return takeLease
}

// mustFail reports whether a failed command leaves no right answer to be had from the loader.
func mustFail(s situation) bool {
	// The script looks at the hash before it writes, so one that is refused memory has found it live.
	unchecked := s.ifLive && !errors.Is(s.Err, errs.ErrOutOfMemory)
	return unchecked || errors.Is(s.Err, store.ErrNoFieldExpiry)
}

func servable(e *store.Contents, window time.Duration) bool {
	return !e.HeaderOnly && staleWithin(e, window)
}

func staleWithin(e *store.Contents, window time.Duration) bool {
	return e.State == store.Stale && -e.TTL < window
}

package load

import (
	"errors"
	"time"

	"github.com/typedcache/typedcache/internal/errs"
	"github.com/typedcache/typedcache/internal/store"
)

// maxLeasesMissed is how many leases a caller sees end without a value before it loads without
// one. Without this limit, processes whose loads keep failing would wait for each other in turn.
const maxLeasesMissed = 2

// maxLeasesMissedWithTags is lower, because with tags a lease also ends without a value after an
// invalidation. While invalidations continue, that can happen to every lease.
const maxLeasesMissedWithTags = 1

// leaseOwner says who has the lease on an entry.
type leaseOwner uint8

const (
	nobody        leaseOwner = iota
	runningFlight            // A flight of this cache has it.
	otherProcess             // Another process has it, or another cache in this one.
	endedLoad                // Its flight has ended, or its load has outlasted LoadTimeout.
)

// situation is everything that [next] bases its decision on.
type situation struct {
	store.ReadReply
	undecodable bool // The payload cannot be decoded.
	owner       leaseOwner
	doneWaiting bool // The caller will wait for no further lease of another process.
	noLease     bool // The caller must load by itself, or has given up waiting.
	ifKeyExists bool
}

// step is what a call does next about one entry.
type step uint8

const (
	serveValue step = iota
	serveNotFound
	serveStale
	serveStaleAndRefresh
	takeLease
	replaceEntry  // Take the lease in place of an unusable entry.
	takeOverLease // Take the lease in place of one whose load has ended.
	endPause      // Take the lease beside a stale value whose refresh is paused.
	joinFlight
	pollLease
	loadWithoutLease
	fail // Return the error of the reply.
)

// next decides what a call does about an entry after each reply from Redis. It has no side effects.
// docs/architecture.md shows it as a table.
func next(s situation, windows StaleWindows) step {
	switch {
	case s.Err != nil && mustFail(s):
		return fail
	case s.Err != nil, s.State == store.Deleting, s.State == store.Held, s.noLease:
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
	case s.owner == runningFlight:
		return joinFlight
	case s.owner == endedLoad:
		return takeOverLease
	case s.owner == otherProcess && s.doneWaiting:
		return loadWithoutLease
	case s.owner == otherProcess:
		return pollLease
	case s.Refresh == store.Paused:
		return endPause // The value is too old to serve, so the caller needs a load now.
	}
	return takeLease
}

// mustFail reports whether, after a failed command, even the loader cannot give a correct answer.
func mustFail(s situation) bool {
	// The script checks the hash before it writes. If it ran out of memory, the hash therefore exists.
	unchecked := s.ifKeyExists && !errors.Is(s.Err, errs.ErrOutOfMemory)
	return unchecked || errors.Is(s.Err, store.ErrNoFieldExpiry)
}

func servable(c *store.Contents, window time.Duration) bool {
	return !c.HeaderOnly && staleWithin(c, window)
}

func staleWithin(c *store.Contents, window time.Duration) bool {
	return c.State == store.Stale && -c.TTL < window
}

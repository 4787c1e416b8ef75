package store

import (
	"strings"
	"time"

	"github.com/typedcache/typedcache/internal/events"
	"github.com/typedcache/typedcache/internal/store/entry"
)

// Ref names an entry by its key and, in a hash, its field. Neither includes a prefix.
type Ref = events.Ref

// State says what an entry is to the cache that reads it.
type State uint8

// The states up to Held have the same numbers in lua/state.lua.
const (
	Absent      State = iota
	Value             // It is a fresh value.
	Stale             // It is a value whose TTL has passed.
	Lease             // A load is running.
	NotFound          // It is a cached ErrNotFound.
	OtherSchema       // It has another Schema, or a later format.
	Held              // A Change or SourceLag holds it.
	Malformed         // It begins like a header, but is not a valid one.
	Deleting          // This process is retrying a failed removal of it, or of one of its tags.
	OtherShape        // It is a value of another struct type. Scripts treat it as a Value.
	Invalidated       // One of its tags has been invalidated.
)

// Refresh says whether a stale value is being refreshed.
type Refresh uint8

// These have the same numbers in lua/state.lua.
const (
	NoRefresh  Refresh = iota
	Refreshing         // A load is running under the lease Contents.Token.
	Paused             // The last refresh failed a moment ago, so none should start yet.
)

// Contents is what was found in a key or a hash field.
type Contents struct {
	State      State
	Refresh    Refresh
	HeaderOnly bool // The read left out the Payload.
	Redirected bool // See [conn.Reply].
	// Unavailable is true if the entry is Deleting, or its tags could not be read, because a
	// server is unavailable or refuses the command.
	Unavailable bool
	// MaybeTagHeld is true if the entry is Invalidated, and a hold, which may have lapsed, is in the key of
	// one of its tags.
	MaybeTagHeld bool
	Payload      string
	Token        string // It identifies the load that has the lease.
	TagTokens    entry.TagTokens
	Shape        entry.Shape
	// TTL is how long the entry stays fresh. For a stale value it is negative, and says how long
	// ago it went stale. It is set by [ReadForLocalTier] and the later modes.
	TTL time.Duration
	// Size is the number of stored bytes. It is set by [ReadWithTTL].
	Size int
}

// Leased reports whether a load is running under c.Token.
func (c *Contents) Leased() bool {
	return c.State == Lease || c.State == Stale && c.Refresh == Refreshing
}

// MayBeServed reports whether c has a value or a cached ErrNotFound. It is false for a stale value
// of which only the header was read.
func (c *Contents) MayBeServed() bool {
	return c.State == Value || c.State == NotFound || c.State == Stale && !c.HeaderOnly
}

// Digest identifies c in a later [LeaseRequest] or [WriteOptions]. c must not be HeaderOnly.
func (c *Contents) Digest() string { return entry.Digest(c.Token, c.TagTokens, c.Payload) }

// classify returns the contents of e, as far as they can be known without the server's clock.
func (s *Store) classify(e *entry.Entry) Contents {
	// The token is cloned. As a substring it would keep all the stored bytes in memory while a
	// caller waits for the load.
	found := Contents{State: Value, Payload: e.Payload, TagTokens: e.TagTokens, Shape: e.Shape, Token: strings.Clone(e.Token)}
	switch {
	case e.Kind == entry.Lease:
		found.State = Lease
	case e.Kind == entry.Hold:
		found.State = Held
	case e.Kind == entry.Malformed:
		found.State = Malformed
	case e.Kind == entry.Unknown || e.Schema != s.Schema || e.Tagged != (s.Tags != nil):
		found.State = OtherSchema
	case e.Kind == entry.NotFound:
		found.State = NotFound
	}
	return found
}

// setTTL sets c.TTL from the TTL of the key, as remaining_ttl does in lua/key.lua. Both
// arguments are in milliseconds.
func (c *Contents) setTTL(keyTTL, staleWindow int64) {
	if keyTTL < 0 || keyTTL >= entry.Millis(entry.NoExpiry) {
		c.TTL = entry.NoExpiry
		return
	}
	c.TTL = entry.Duration(keyTTL - staleWindow)
	if c.State == Value && staleWindow > 0 && c.TTL <= 0 {
		c.State = Stale
	}
}

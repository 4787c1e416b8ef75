package typedcache

import "time"

// Explanation says what a cache finds under a key, and why a read of it is a hit or a miss.
// [Typed.Explain] returns it.
type Explanation struct {
	// State is one of the constants from [StateHit] to [StateCorrupt].
	State string
	// Reason explains the State to people. It never contains the value.
	Reason string
	// Key is the key in Redis, including the Prefix.
	Key string
	// TTL is the entry's remaining TTL, or [NoExpiry]. For a stale value it is negative, and says
	// how long ago the TTL passed.
	TTL time.Duration
	// Size is the number of bytes in Redis, including the header.
	Size int
	// Tags is how many tags the entry has.
	Tags int
	// Local is true if this process's local tier has the entry, so that reads do not reach Redis.
	Local bool
}

// These are the values of [Explanation.State].
const (
	// StateHit means that a fresh value is stored.
	StateHit = "hit"
	// StateStale means that the value is past its TTL. Only [Options.StaleWhileRevalidate] or
	// [Options.StaleIfError] can still serve it.
	StateStale = "stale"
	// StateNotFound means that a loader's [ErrNotFound] is cached.
	StateNotFound = "not found"
	// StateAbsent means that nothing is stored, or that this process is retrying a removal of the entry.
	StateAbsent = "absent"
	// StateLoading means that a loader is running for the entry, in some process.
	StateLoading = "loading"
	// StateHeld means that a [Change] or [Options.SourceLag] holds the entry or one of its tags, so
	// that loads of it store nothing.
	StateHeld = "held"
	// StateInvalidated means that one of the entry's tags has been invalidated.
	StateInvalidated = "invalidated"
	// StateOtherShape means that the value was written from a struct with other fields.
	StateOtherShape = "other shape"
	// StateOtherSchema means that the entry was written with another [Options.Schema], in a later
	// format, or by a cache that differs in whether it has Tags.
	StateOtherSchema = "other schema"
	// StateCorrupt means that the stored bytes cannot be decoded.
	StateCorrupt = "corrupt"
)

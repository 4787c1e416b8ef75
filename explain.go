package typedcache

import (
	"context"
	"fmt"
	"time"

	"github.com/typedcache/typedcache/internal/store"
)

// Explanation says what a cache finds under a key, and why a read of it is a hit or a miss.
type Explanation struct {
	// State is "hit", "stale", "not found", "absent", "loading", "held", "invalidated",
	// "other shape", "other schema" or "corrupt".
	State string
	// Reason is one sentence for people, which never holds the value.
	Reason string
	// Key is the key in Redis, with the Prefix.
	Key string
	// TTL is the life that the entry has left, or NoExpiry. For a stale value it is minus
	// the time since that ran out.
	TTL time.Duration
	// Size is the bytes that Redis holds, with the header.
	Size int
	// Tags is how many tags the entry has.
	Tags int
	// Local says that this process's local tier holds the entry, and so answers reads before Redis does.
	Local bool
}

func (c *core[T]) explain(ctx context.Context, ref store.Ref) (_ Explanation, err error) {
	ctx, call := c.events.Begin(ctx, "Explain", 1)
	defer call.End(&err)
	if err := c.ready(ctx, call, ref.Key, ref.Field); err != nil {
		return Explanation{}, err
	}
	reading := c.store.Examine(ctx, ref)
	if reading.Err != nil {
		return Explanation{}, call.Wrap(at(ref), reading.Err)
	}
	state, reason := c.describe(reading)
	return Explanation{
		State:  state,
		Reason: reason,
		Key:    c.opts.Prefix + ref.Key,
		TTL:    reading.TTL,
		Size:   reading.Size,
		Tags:   reading.TagTokens.Len(),
		Local:  c.local.Contains(ref.Key),
	}, nil
}

// describe adds to the store's words what only the cache's type can tell.
func (c *core[T]) describe(reading store.ReadReply) (state, reason string) {
	state, reason = reading.State.Describe()
	if reading.State != store.Value && reading.State != store.Stale {
		return state, reason
	}
	reading.State = store.Value // a stale value is served only if it would be as a fresh one
	get, load := c.decode(reading, query{why: toRead}), c.decode(reading, query{why: toLoad})
	reshaped, reshapedReason := store.OtherShape.Describe()
	switch {
	case load.isValue():
		return state, reason
	case get.State == store.OtherShape:
		return reshaped, reshapedReason
	case get.isValue():
		return reshaped, "It was set before the type had all its fields: Get leaves the new ones empty, and GetOrLoad replaces it."
	case c.misfit(reading.Shape, toRead) != nil:
		return reshaped, fmt.Sprintf("Get fails: %v.", get.decodeErr)
	}
	corrupt, _ := store.Malformed.Describe()
	return corrupt, fmt.Sprintf("Get fails: %v.", get.decodeErr)
}

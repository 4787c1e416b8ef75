package engine

import (
	"context"
	"fmt"
	"time"

	"github.com/typedcache/typedcache/internal/store"
)

// Explanation has the same fields as typedcache.Explanation, which documents them.
type Explanation struct {
	State, Reason, Key string
	TTL                time.Duration
	Size, Tags         int
	Local              bool
}

// Explain describes what is stored for one entry, and changes nothing.
func (c *Cache[T]) Explain(ctx context.Context, ref Ref) (_ Explanation, err error) {
	ctx, call := c.events.Begin(ctx, "Explain", 1)
	defer call.End(&err)
	if err := c.checkCall(ctx, call, ref.Key, ref.Field); err != nil {
		return Explanation{}, err
	}
	reply := c.store.Examine(ctx, ref)
	if reply.Err != nil {
		return Explanation{}, call.Wrap(ref, reply.Err)
	}
	state, reason := c.describe(reply)
	return Explanation{
		State:  state,
		Reason: reason,
		Key:    c.config.Prefix + ref.Key,
		TTL:    reply.TTL,
		Size:   reply.Size,
		Tags:   reply.TagTokens.Len(),
		Local:  c.local.Contains(ref.Key),
	}, nil
}

// describe refines the store's description with what can be known only by decoding the value as a T.
func (c *Cache[T]) describe(reply store.ReadReply) (state, reason string) {
	state, reason = reply.State.Describe()
	if reply.State != store.Value && reply.State != store.Stale {
		return state, reason
	}
	reply.State = store.Value // A stale value is served only if it would be served when fresh.
	get, load := c.decode(reply, query{purpose: forRead}), c.decode(reply, query{purpose: forLoad})
	otherShape, otherShapeReason := store.OtherShape.Describe()
	switch {
	case load.isValue():
		return state, reason
	case get.State == store.OtherShape:
		return otherShape, otherShapeReason
	case get.isValue():
		return otherShape, "It was set before the type had all its fields: Get leaves the new ones empty, and GetOrLoad replaces it."
	case c.checkShape(reply.Shape, forRead) != nil:
		return otherShape, fmt.Sprintf("Get fails: %v.", get.decodeErr)
	}
	corrupt, _ := store.Malformed.Describe()
	return corrupt, fmt.Sprintf("Get fails: %v.", get.decodeErr)
}

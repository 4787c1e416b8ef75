package typedcache

import (
	"context"

	"github.com/typedcache/typedcache/internal/local"
	"github.com/typedcache/typedcache/internal/store"
)

// read asks Redis for one entry, and fills the local tier.
func (c *cache[T]) read(ctx context.Context, ref store.Ref, detail store.Detail, serveStale bool) (T, store.Entry) {
	ticket := c.local.Begin(ref.Key)
	if ticket.Valid() {
		detail = store.WithLife
	}
	e := c.store.Read(ctx, ref, detail)
	value := c.openRead(&e, serveStale)
	c.fill(ticket, ref.Key, &e, value)
	return value, e
}

// readMany returns the values that the local tier or Redis has for keys, and
// what was found instead for the others.
func (c *cache[T]) readMany(ctx context.Context, keys []string, serveStale bool) (map[string]T, []*want) {
	values, seen := make(map[string]T, len(keys)), make(map[string]struct{}, len(keys))
	refs := make([]store.Ref, 0, len(keys))
	var tickets []local.Ticket
	detail := store.Loose
	for _, key := range keys {
		if _, duplicate := seen[key]; duplicate {
			continue
		}
		seen[key] = struct{}{}
		ref := store.Ref{Key: key}
		var value T
		if ok, err := c.getLocal(key, &value); ok {
			if err == nil {
				values[key] = value
			}
			continue
		}
		if refs = append(refs, ref); c.local != nil {
			ticket := c.local.Begin(key)
			if tickets = append(tickets, ticket); ticket.Valid() {
				detail = store.WithLife
			}
		}
	}
	var rest []*want
	entries := c.store.ReadMany(ctx, refs, detail)
	for i, ref := range refs {
		e := &entries[i]
		value := c.openRead(e, serveStale)
		if tickets != nil {
			c.fill(tickets[i], ref.Key, e, value)
		}
		if e.State == store.Value {
			values[ref.Key] = value
		} else {
			rest = append(rest, &want{Ref: ref, seen: *e})
		}
	}
	return values, rest
}

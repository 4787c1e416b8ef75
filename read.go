package typedcache

import (
	"context"
	"reflect"

	"github.com/typedcache/typedcache/codec"
	"github.com/typedcache/typedcache/internal/clone"
	"github.com/typedcache/typedcache/internal/local"
	"github.com/typedcache/typedcache/internal/store"
)

// localEntry is a value, as bytes or decoded, or a remembered not-found.
type localEntry[T any] struct {
	local.Item
	notFound bool
	value    T
	payload  string
}

func (c *cache[T]) startLocal() (err error) {
	if c.opts.Local.MaxBytes == 0 {
		return nil
	}
	if c.opts.Local.Shared {
		c.copier = &clone.Copier[T]{}
	} else if c.copier = clone.For[T](); c.copier != nil && !c.copier.Assigns() && !buildsTrees(c.opts.Codec) {
		c.copier = nil
	}
	c.local, err = local.New(c.conn, local.Config{
		Prefix:   c.opts.Prefix,
		MaxBytes: c.opts.Local.MaxBytes,
		TTL:      c.opts.Local.TTL,
		Report: func(err error) {
			const op = "local tier"
			c.report(context.Background(), op, c.wrap(op, err))
		},
	})
	return err
}

// buildsTrees reports whether c is known to decode into values without pointers
// to anything shared, so that nobody can tell a copy from another decoding.
func buildsTrees(c codec.Codec) bool {
	switch c.(type) {
	case codec.JSON, codec.Msgpack, codec.Raw:
		return true
	}
	return false
}

// getLocal reports whether the local tier has an answer: *value, or ErrNotFound.
func (c *cache[T]) getLocal(key string, value *T) (ok bool, err error) {
	switch e, ok := c.local.Get(key).(*localEntry[T]); {
	case !ok:
		return false, nil
	case e.notFound:
		err = ErrNotFound
	case c.copier != nil:
		c.copier.Copy(value, &e.value)
	default:
		if *value, err = c.decode(e.payload); err != nil {
			return false, nil //nolint:nilerr // Redis's copy gives the same error, and reports it.
		}
	}
	c.stats.localHits.RecordHits(1)
	return true, err
}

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

func (c *cache[T]) fill(ticket local.Ticket, key string, e *store.Entry, value T) {
	// After a redirect the entry came from a node that the ticket's link does not watch.
	if !ticket.Valid() || e.Redirected || e.State != store.Value && e.State != store.NotFound {
		return
	}
	entry := &localEntry[T]{notFound: e.State == store.NotFound}
	size := len(e.Payload) + int(reflect.TypeFor[localEntry[T]]().Size())
	if c.copier == nil {
		entry.payload = e.Payload
	} else {
		size += c.copier.Copy(&entry.value, &value)
	}
	c.local.Fill(ticket, key, entry, size, e.Life)
}

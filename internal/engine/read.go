package engine

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/typedcache/typedcache/internal/errs"
	"github.com/typedcache/typedcache/internal/events"
	"github.com/typedcache/typedcache/internal/local"
	"github.com/typedcache/typedcache/internal/store"
)

// Get returns the value of one entry.
func (c *Cache[T]) Get(ctx context.Context, ref Ref) (value T, err error) {
	ctx, call := c.events.Begin(ctx, "Get", 1)
	defer call.End(&err)
	if err := c.checkCall(ctx, call, ref.Key, ref.Field); err != nil {
		return value, err
	}
	q := plainQuery(ctx)
	if ok, err := c.getLocal(call, q.run != nil, ref.Key, nil, &value); ok {
		return value, err
	}
	d := c.read(ctx, ref, store.ReadCheckType, q)
	return d.answer(call, ref)
}

// GetMany returns the values under keys.
func (c *Cache[T]) GetMany(ctx context.Context, keys []string) (values map[string]T, err error) {
	ctx, call := c.events.Begin(ctx, "GetMany", len(keys))
	defer call.End(&err)
	if err := c.checkCall(ctx, call, keys...); err != nil {
		return nil, err
	}
	reporter := events.BatchReporter{Call: call}
	values = c.readMany(ctx, call, keys, nil, plainQuery(ctx), func(ref Ref, d decoded[T]) {
		d.count(call)
		switch {
		case d.decodeErr != nil:
			reporter.KeyFailed(ctx, ref, d.decodeErr)
		case store.WrongType(d.Err):
			reporter.RedisFailed(ctx, ref, d.Err)
		case d.Err != nil && err == nil:
			err = call.RedisError(ref, d.Err)
		}
	})
	return allOrNothing(ctx, values, err)
}

// TTL returns how long an entry's value stays fresh.
func (c *Cache[T]) TTL(ctx context.Context, ref Ref) (ttl time.Duration, err error) {
	ctx, call := c.events.Begin(ctx, "TTL", 1)
	defer call.End(&err)
	if err := c.checkCall(ctx, call, ref.Key, ref.Field); err != nil {
		return 0, err
	}
	switch reply := c.store.Read(ctx, ref, store.ReadHeader); {
	case reply.Err != nil:
		return 0, call.RedisError(ref, reply.Err)
	case reply.State == store.Value:
		return reply.TTL, nil
	}
	return 0, errs.ErrMiss
}

// getLocal reports whether the local tier has an answer, which is either *value or ErrNotFound.
//
// A loader's reads set skip. The tier can lag behind Redis by some milliseconds, and the loader
// would store such an old value for a whole TTL.
func (c *Cache[T]) getLocal(call events.Call, skip bool, key string, tags []string, value *T) (ok bool, err error) {
	if skip {
		return false, nil
	}
	switch c.local.Lookup(key, tags, value) {
	case local.Miss:
		return false, nil
	case local.NotFound:
		err = errs.ErrNotFound
	}
	call.Count(events.LocalHit)
	return true, err
}

// read reads one entry from Redis, and puts a hit into the local tier.
func (c *Cache[T]) read(ctx context.Context, ref Ref, mode store.ReadMode, q query) decoded[T] {
	version := c.local.Version(ref.Key)
	if version.Valid() {
		mode |= store.ReadForLocalTier
	}
	d := c.decode(c.store.Read(ctx, ref, mode, q.tags...), q)
	if d.isHit() {
		c.storeLocal(version, ref.Key, &d)
	}
	return d
}

func (c *Cache[T]) storeLocal(version local.Version, key string, d *decoded[T]) {
	// The tier also answers GetOrLoad, for which a value of an older shape may be a miss.
	if version.Valid() && c.checkShape(d.Shape, forLoad) == nil {
		c.local.Store(version, key, local.Fetched[T]{
			NotFound: d.State == store.NotFound, Value: d.value, Payload: d.Payload, TagTokens: d.TagTokens, TTL: d.TTL, Redirected: d.Redirected,
		})
	}
}

// readMany counts the hits among keys, and returns their values. It calls missed for each other key.
func (c *Cache[T]) readMany(
	ctx context.Context, call events.Call, keys, tagNames []string, q query, missed func(Ref, decoded[T]),
) map[string]T {
	values := make(map[string]T, len(keys))
	refs := make([]Ref, 0, len(keys))
	var value T
	for _, key := range distinct(keys) {
		value = *new(T)
		switch ok, err := c.getLocal(call, q.run != nil, key, tagNames, &value); {
		case !ok:
			refs = append(refs, Ref{Key: key})
		case err == nil:
			values[key] = value
		}
	}
	versions := make([]local.Version, len(refs))
	mode := store.ReadBasic
	for i, ref := range refs {
		versions[i] = c.local.Version(ref.Key)
		if versions[i].Valid() {
			mode = store.ReadForLocalTier
		}
	}
	for i, reply := range c.store.ReadMany(ctx, refs, mode, q.tags...) {
		d := c.decode(reply, q)
		if !d.isHit() {
			missed(refs[i], d)
			continue
		}
		call.Count(events.RedisHit)
		c.storeLocal(versions[i], refs[i].Key, &d)
		if d.isValue() {
			values[refs[i].Key] = d.value
		}
	}
	return values
}

// distinct returns items in their order, without repeats.
func distinct[Item comparable](items []Item) []Item {
	seen := make(map[Item]bool, len(items))
	return slices.DeleteFunc(slices.Clone(items), func(item Item) bool {
		repeated := seen[item]
		seen[item] = true
		return repeated
	})
}

// allOrNothing returns no values if a batch has failed or was cancelled, however far it got.
func allOrNothing[T any](ctx context.Context, values map[string]T, err error) (map[string]T, error) {
	switch {
	case err != nil:
		return nil, err
	case errors.Is(ctx.Err(), context.Canceled):
		return nil, ctx.Err()
	}
	return values, nil
}

package engine

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/typedcache/typedcache/internal/errs"
	"github.com/typedcache/typedcache/internal/events"
	"github.com/typedcache/typedcache/internal/store"
	"github.com/typedcache/typedcache/internal/store/entry"
)

// setOptions are the options that Set, SetMany and Update take.
const setOptions = WithTTL | KeepTTL | IfExists

var errWriteInChange = errors.New("inside Change a cache can only be read and removed from, since the source " +
	"may still roll back: write after Change has returned, or with the outer context")

// checkWrite is [Cache.checkCall] for the calls that change an entry. It looks at ctx.Err last, so
// if it returns that error, everything else is in order.
func (c *Cache[T]) checkWrite(ctx context.Context, call events.Call, ref Ref, opts CallOptions, allowed OptionSet) error {
	if err := c.checkOwnKeys(ctx, call, ref.Key, ref.Field); err != nil {
		return err
	}
	if scopeOf(ctx).change != nil {
		return call.Wrap(events.NoRef, errWriteInChange)
	}
	return cmp.Or(c.checkOptions(call, opts, allowed), ctx.Err())
}

// forget must follow every write or delete of ref, even a failed one. It keeps later calls from
// receiving a value that this process read, or began to load, before that write.
func (c *Cache[T]) forget(ref Ref) {
	c.loads.Forget(ref)
	c.audit.Load().noteChange(ref)
	c.local.Drop(ref.Key)
}

// writeError returns nil if a write took place, ErrMiss if it found no value to act on, and
// otherwise its error.
func writeError(call events.Call, ref Ref, reply *store.WriteReply) error {
	switch {
	case reply.Err != nil:
		return call.RedisError(ref, reply.Err)
	case reply.Status != store.Done:
		return errs.ErrMiss
	}
	return nil
}

func isRefused(reply *store.WriteReply) bool {
	return reply.Err == nil && reply.Status == store.Refused
}

// newItem encodes a value that a caller writes.
func (c *Cache[T]) newItem(call events.Call, ref Ref, value T, opts CallOptions) (store.Item, error) {
	payload, err := c.coder.EncodeWrite(value)
	tags, tagsErr := c.withValueTags(opts.hashedTags(), value)
	item := store.Item{Ref: ref, Payload: payload, Shape: c.shapeFor(entry.FromSet), TTL: c.config.ttlFor(opts), Tags: tags}
	return item, call.Wrap(ref, cmp.Or(err, tagsErr))
}

// SetNX stores a value unless there is one already, and reports whether it did.
func (c *Cache[T]) SetNX(ctx context.Context, ref Ref, value T, opts CallOptions) (stored bool, err error) {
	ctx, call := c.events.Begin(ctx, "SetNX", 1)
	defer call.End(&err)
	defer c.forget(ref)
	if err := c.checkWrite(ctx, call, ref, opts, WithTTL); err != nil {
		return false, err
	}
	item, err := c.newItem(call, ref, value, opts)
	if err != nil {
		return false, err
	}
	if !opts.has(WithTTL) {
		item.TTL = c.config.TTL // There is no jitter, because a lock or an idempotency key must last its whole TTL.
	}
	reply := &c.store.Put(ctx, opts.writeOptions(store.IfAbsent), item)[0]
	switch {
	case reply.State == store.Held:
		return false, call.Wrap(ref, errs.ErrHeld)
	case isRefused(reply):
		return false, nil
	}
	return reply.Status == store.Done, writeError(call, ref, reply)
}

// Set stores one value.
func (c *Cache[T]) Set(ctx context.Context, ref Ref, value T, opts CallOptions) (err error) {
	ctx, call := c.events.Begin(ctx, "Set", 1)
	defer call.End(&err)
	defer c.forget(ref)
	if err := c.checkWrite(ctx, call, ref, opts, setOptions); !errs.NilOrContext(err) {
		return err
	}
	item, err := c.newItem(call, ref, value, opts)
	if err != nil {
		c.removeAfterRefusal(ctx, call, []store.Removal{{Ref: ref}})
		return err
	}
	return c.put(ctx, call, opts, item)
}

// SetMany stores each of values under the Ref that refOf gives for its name. It encodes all the
// values before it sends any.
func (c *Cache[T]) SetMany(ctx context.Context, values map[string]T, refOf func(string) Ref, opts CallOptions) (err error) {
	ctx, call := c.events.Begin(ctx, "SetMany", len(values))
	defer call.End(&err)
	defer func() {
		for name := range values {
			c.forget(refOf(name))
		}
	}()
	if err := c.checkWrite(ctx, call, Ref{}, opts, setOptions); !errs.NilOrContext(err) || len(values) == 0 {
		return err
	}
	all := make([]store.Removal, 0, len(values))
	for name := range values {
		ref := refOf(name)
		if err := c.checkOwnKeys(ctx, call, ref.Key, ref.Field); err != nil {
			return err
		}
		all = append(all, store.Removal{Ref: ref})
	}
	items := make([]store.Item, 0, len(values))
	for name, value := range values {
		item, err := c.newItem(call, refOf(name), value, opts)
		if err != nil {
			c.removeAfterRefusal(ctx, call, all)
			return err
		}
		items = append(items, item)
	}
	return c.put(ctx, call, opts, items...)
}

// removeAfterRefusal follows a Set that was not sent, because a value is lossy, too large or cannot be
// encoded. The caller knows that the stored values are old, so they are removed, unless they may be the
// only copies.
func (c *Cache[T]) removeAfterRefusal(ctx context.Context, call events.Call, removals []store.Removal) {
	if !c.hasLoader.Load() {
		return
	}
	if failed, err := c.store.Remove(ctx, removals, store.Hold{}); err != nil {
		call.ReportRedisError(ctx, failed.Ref, err)
	}
}

// put stores the items of a Set or a SetMany.
//
// A write that fails, even just because ctx has ended, leaves a value that the caller knows to be
// old. That value is removed in the background, unless it may be the only copy.
func (c *Cache[T]) put(ctx context.Context, call events.Call, opts CallOptions, items ...store.Item) (err error) {
	replies := []store.WriteReply{{ReadReply: store.ReadReply{Err: ctx.Err()}}}
	if replies[0].Err == nil {
		replies = c.store.Put(ctx, opts.writeOptions(store.Always), items...)
	}
	var failed []store.Removal
	var failure error
	for i := range items {
		reply := &replies[min(i, len(replies)-1)] // A single reply applies to all the items.
		if reply.Err != nil {
			failed, failure = append(failed, store.Removal{Ref: items[i].Ref}), cmp.Or(failure, reply.Err)
		} else if reply.Status != store.Done {
			err = errs.ErrMiss
		}
	}
	if failure == nil {
		return err
	}
	if c.hasLoader.Load() {
		if full := c.store.QueueRemovals(failure, failed); full != nil {
			call.Report(ctx, events.NoRef, full)
		}
	}
	if errs.NilOrContext(failure) {
		return failure
	}
	return call.RedisError(failed[0].Ref, failure)
}

// GetEx returns a value and gives it a new TTL.
func (c *Cache[T]) GetEx(ctx context.Context, ref Ref, ttl time.Duration) (value T, err error) {
	ctx, call := c.events.Begin(ctx, "GetEx", 1)
	defer call.End(&err)
	if err := c.checkCall(ctx, call, ref.Key, ref.Field); err != nil {
		return value, err
	}
	if err := CheckTTL("ttl", ttl); err != nil {
		return value, call.Wrap(ref, err)
	}
	defer c.local.Drop(ref.Key)
	d := c.decode(c.store.GetEx(ctx, ref, ttl).ReadReply, plainQuery(ctx))
	return d.answer(call, ref)
}

// Expire gives a value a new TTL.
func (c *Cache[T]) Expire(ctx context.Context, ref Ref, ttl time.Duration) (err error) {
	ctx, call := c.events.Begin(ctx, "Expire", 1)
	defer call.End(&err)
	if err := c.checkWrite(ctx, call, ref, CallOptions{}, 0); err != nil {
		return err
	}
	if err := CheckTTL("ttl", ttl); err != nil {
		return call.Wrap(ref, err)
	}
	defer c.forget(ref)
	reply := c.store.Expire(ctx, ref, ttl)
	return writeError(call, ref, &reply)
}

// Persist removes the TTL of a value.
func (c *Cache[T]) Persist(ctx context.Context, ref Ref) (err error) {
	ctx, call := c.events.Begin(ctx, "Persist", 1)
	defer call.End(&err)
	if err := c.checkWrite(ctx, call, ref, CallOptions{}, 0); err != nil {
		return err
	}
	defer c.forget(ref)
	reply := c.store.Persist(ctx, ref)
	return writeError(call, ref, &reply)
}

// GetDel returns a value and deletes it.
func (c *Cache[T]) GetDel(ctx context.Context, ref Ref) (value T, err error) {
	ctx, call := c.events.Begin(ctx, "GetDel", 1)
	defer call.End(&err)
	defer c.forget(ref)
	if err := c.checkWrite(ctx, call, ref, CallOptions{}, 0); err != nil {
		return value, err
	}
	reply := c.store.GetDel(ctx, ref)
	if isRefused(&reply) {
		call.Count(events.Miss)
		return value, errs.ErrMiss
	}
	d := c.decode(reply.ReadReply, plainQuery(ctx))
	return d.answer(call, ref)
}

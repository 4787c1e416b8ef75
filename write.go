package typedcache

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/typedcache/typedcache/internal/errs"
	"github.com/typedcache/typedcache/internal/events"
	"github.com/typedcache/typedcache/internal/store"
	"github.com/typedcache/typedcache/internal/store/entry"
	"github.com/typedcache/typedcache/internal/work"
)

const setOptions = withTTL | keepTTL | ifExists

var errWriteInChange = errors.New("inside Change a cache can only be read and removed from, since the source " +
	"may still roll back: write after Change has returned, or with the outer context")

// readyToWrite is ready for the calls that change an entry, and applies their options.
// An ended context is its last concern, so that error says that all else is in order.
func (c *core[T]) readyToWrite(ctx context.Context, call events.Call, ref store.Ref, opts []Option, allowed optionSet) (settings, error) {
	if err := c.readyToRemove(ctx, call, ref.Key, ref.Field); err != nil {
		return settings{}, err
	}
	if scopeOf(ctx).change != nil {
		return settings{}, call.Wrap(nowhere, errWriteInChange)
	}
	s, err := c.settingsOf(call, opts, allowed)
	if err != nil {
		return s, err
	}
	return s, ctx.Err()
}

// changed follows every write or delete, failed ones too: no later call may
// receive what this process read or began to load before.
func (c *core[T]) changed(ref store.Ref) {
	c.loader.Forget(ref)
	c.local.Drop(ref.Key)
}

// writeError returns nil if a write took place, ErrMiss if it found no value to act on, or its failure.
func writeError(call events.Call, ref store.Ref, result *store.WriteReply) error {
	switch {
	case result.Err != nil:
		return call.RedisError(at(ref), result.Err)
	case result.Status != store.Done:
		return ErrMiss
	}
	return nil
}

func (s settings) write(condition store.Condition) store.WriteOptions {
	if s.has(ifExists) {
		condition = store.IfPresent
	}
	return store.WriteOptions{If: condition, IfKeyExists: s.has(ifKeyExists), KeepTTL: s.has(keepTTL)}
}

func (c *core[T]) item(call events.Call, ref store.Ref, value T, s settings) (store.Item, error) {
	payload, err := c.coder.EncodeWrite(value)
	return store.Item{Ref: ref, Payload: payload, Shape: c.shape(entry.FromSet), TTL: s.life(&c.opts), Tags: s.hashedTags()}, call.Wrap(at(ref), err)
}

func (c *core[T]) setNX(ctx context.Context, ref store.Ref, value T, opts []Option) (stored bool, err error) {
	ctx, call := c.events.Begin(ctx, "SetNX", 1)
	defer call.End(&err)
	defer c.changed(ref)
	s, err := c.readyToWrite(ctx, call, ref, opts, withTTL)
	if err != nil {
		return false, err
	}
	item, err := c.item(call, ref, value, s)
	if err != nil {
		return false, err
	}
	if !s.has(withTTL) {
		item.TTL = c.opts.TTL // without jitter: a lock or an idempotency key must last its whole time
	}
	result := &c.store.Put(ctx, s.write(store.IfAbsent), item)[0]
	if refused(result) {
		return false, nil
	}
	return result.Status == store.Done, writeError(call, ref, result)
}

func refused(result *store.WriteReply) bool {
	return result.Err == nil && result.Status == store.Refused
}

func (c *core[T]) set(ctx context.Context, ref store.Ref, value T, opts []Option) (err error) {
	ctx, call := c.events.Begin(ctx, "Set", 1)
	defer call.End(&err)
	defer c.changed(ref)
	s, err := c.readyToWrite(ctx, call, ref, opts, setOptions)
	if !errs.NilOrContext(err) {
		return err
	}
	item, err := c.item(call, ref, value, s)
	if err != nil {
		return err
	}
	return c.putAll(ctx, call, s, item)
}

// setMany encodes every value before it sends any.
func (c *core[T]) setMany(ctx context.Context, values map[string]T, refOf func(string) store.Ref, opts []Option) (err error) {
	ctx, call := c.events.Begin(ctx, "SetMany", len(values))
	defer call.End(&err)
	defer func() {
		for name := range values {
			c.changed(refOf(name))
		}
	}()
	s, err := c.readyToWrite(ctx, call, store.Ref{}, opts, setOptions)
	if !errs.NilOrContext(err) || len(values) == 0 {
		return err
	}
	items := make([]store.Item, 0, len(values))
	for name, value := range values {
		ref := refOf(name)
		if err := c.readyToRemove(ctx, call, ref.Key, ref.Field); err != nil {
			return err
		}
		item, err := c.item(call, ref, value, s)
		if err != nil {
			return err
		}
		items = append(items, item)
	}
	return c.putAll(ctx, call, s, items...)
}

// putAll stores the items of a Set. One that fails, if only for an ended context, leaves a
// value that its caller knows to be old. That is removed, unless it may be the only copy.
func (c *core[T]) putAll(ctx context.Context, call events.Call, s settings, items ...store.Item) (err error) {
	results := []store.WriteReply{{ReadReply: store.ReadReply{Err: ctx.Err()}}}
	if results[0].Err == nil {
		results = c.store.Put(ctx, s.write(store.Always), items...)
	}
	var failed []store.Removal
	var failure error
	for i := range items {
		result := &results[min(i, len(results)-1)] // one may stand for all
		if result.Err != nil {
			failed, failure = append(failed, store.Removal{Ref: items[i].Ref}), cmp.Or(failure, result.Err)
		} else if result.Status != store.Done {
			err = ErrMiss
		}
	}
	if failure == nil {
		return err
	}
	if c.hasLoader.Load() {
		if full := c.store.RemoveLater(failure, failed); full != nil {
			call.Report(ctx, nowhere, full)
		}
	}
	if errs.NilOrContext(failure) {
		return failure
	}
	return call.RedisError(at(failed[0].Ref), failure)
}

func (c *core[T]) update(ctx context.Context, ref store.Ref, fn func(T, bool) (T, error), opts []Option) (value T, err error) {
	ctx, call := c.events.Begin(ctx, "Update", 1)
	defer call.End(&err)
	defer c.changed(ref)
	s, err := c.readyToWrite(ctx, call, ref, opts, setOptions)
	if err != nil {
		return value, err
	}
	if fn == nil {
		return value, call.Wrap(nowhere, errors.New("fn is nil"))
	}
	err = c.updates.Retry(ctx, ref, func() (err error) {
		value, err = c.tryUpdate(ctx, call, ref, fn, s)
		return err
	})
	return value, err
}

// tryUpdate is one round of compare-and-set.
func (c *core[T]) tryUpdate(ctx context.Context, call events.Call, ref store.Ref, fn func(T, bool) (T, error), s settings) (zero T, _ error) {
	if err := c.ready(ctx, call); err != nil {
		return zero, err
	}
	w := store.WriteOptions{If: store.IfAbsent, IfKeyExists: s.has(ifKeyExists), KeepTTL: !s.has(withTTL)}
	read := c.store.ReadForUpdate(ctx, ref, w.IfKeyExists)
	switch {
	case read.Err != nil, read.Status == store.HashMissing:
		return zero, writeError(call, ref, &read)
	case read.State == store.OtherSchema:
		return zero, call.Wrap(at(ref), fmt.Errorf("%w: it has another Schema or a later format", ErrCorrupt))
	}
	old := c.decode(read.ReadReply, plainQuery(ctx))
	switch {
	case old.decodeErr != nil:
		call.CountDecodeError()
		return zero, call.Wrap(at(ref), old.decodeErr)
	case old.isValue():
		w.If, w.Digest = store.IfDigest, old.Digest()
	case s.has(ifExists):
		return zero, ErrMiss
	case old.State == store.OtherShape:
		w.If, w.Digest, w.KeepTTL = store.IfDigest, old.Digest(), false
	}
	value, err := fn(old.value, old.isValue())
	if err != nil {
		return zero, err
	}
	item, err := c.item(call, ref, value, s)
	if err != nil {
		return zero, err
	}
	item.Shape = c.shape(entry.FromUpdate)
	if old.isValue() {
		item.TagTokens, item.TagCheck = old.TagTokens, store.TagCheck{TagTokens: old.TagTokens}
	}
	if old.isValue() && w.KeepTTL {
		item.KeptTTL = old.TTL
	}
	switch result := &c.store.Put(ctx, w, item)[0]; {
	case errors.Is(result.Err, entry.ErrTooManyTags):
		return zero, call.Wrap(at(ref), result.Err)
	case refused(result):
		return zero, work.ErrConflict
	case result.Status != store.Done:
		return zero, writeError(call, ref, result)
	}
	return value, nil
}

func (c *core[T]) getEx(ctx context.Context, ref store.Ref, ttl time.Duration) (value T, err error) {
	ctx, call := c.events.Begin(ctx, "GetEx", 1)
	defer call.End(&err)
	if err := c.ready(ctx, call, ref.Key, ref.Field); err != nil {
		return value, err
	}
	if err := checkTTL("ttl", ttl); err != nil {
		return value, call.Wrap(at(ref), err)
	}
	defer c.local.Drop(ref.Key)
	d := c.decode(c.store.GetEx(ctx, ref, ttl).ReadReply, plainQuery(ctx))
	return d.answer(call, ref)
}

func (c *core[T]) expire(ctx context.Context, ref store.Ref, ttl time.Duration) (err error) {
	ctx, call := c.events.Begin(ctx, "Expire", 1)
	defer call.End(&err)
	if _, err := c.readyToWrite(ctx, call, ref, nil, 0); err != nil {
		return err
	}
	if err := checkTTL("ttl", ttl); err != nil {
		return call.Wrap(at(ref), err)
	}
	defer c.changed(ref)
	result := c.store.Expire(ctx, ref, ttl)
	return writeError(call, ref, &result)
}

func (c *core[T]) persist(ctx context.Context, ref store.Ref) (err error) {
	ctx, call := c.events.Begin(ctx, "Persist", 1)
	defer call.End(&err)
	if _, err := c.readyToWrite(ctx, call, ref, nil, 0); err != nil {
		return err
	}
	defer c.changed(ref)
	result := c.store.Persist(ctx, ref)
	return writeError(call, ref, &result)
}

func (c *core[T]) getDel(ctx context.Context, ref store.Ref) (value T, err error) {
	ctx, call := c.events.Begin(ctx, "GetDel", 1)
	defer call.End(&err)
	defer c.changed(ref)
	if _, err := c.readyToWrite(ctx, call, ref, nil, 0); err != nil {
		return value, err
	}
	result := c.store.GetDel(ctx, ref)
	if refused(&result) {
		call.Count(events.Miss)
		return value, ErrMiss
	}
	d := c.decode(result.ReadReply, plainQuery(ctx))
	return d.answer(call, ref)
}

package typedcache

import (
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

// changed follows every write or delete, failed ones too: no later call may
// receive what this process read or began to load before.
func (c *core[T]) changed(ref store.Ref) {
	c.loader.Forget(ref)
	c.local.Drop(ref.Key)
}

// explain returns nil if a write took place, ErrMiss if it found no value to act on, or its failure.
func explain(call events.Call, ref store.Ref, result *store.Result) error {
	switch {
	case result.Err != nil:
		return call.RedisError(at(ref), result.Err)
	case result.Outcome != store.Done:
		return ErrMiss
	}
	return nil
}

func (s settings) write(condition store.Condition) store.Write {
	if s.has(ifExists) {
		condition = store.IfPresent
	}
	return store.Write{If: condition, IfLive: s.has(ifKeyExists), KeepLife: s.has(keepTTL)}
}

func (c *core[T]) item(ctx context.Context, call events.Call, ref store.Ref, value T, s settings) (store.Item, error) {
	payload, err := c.coder.EncodeWrite(value)
	return store.Item{Ref: ref, Payload: payload, Shape: c.shape(entry.FromSet), Life: s.life(&c.opts), Tags: s.hashedTags()}, call.Wrap(at(ref), err)
}

// put encodes and stores one value. Its error means that nothing was sent.
func (c *core[T]) put(ctx context.Context, call events.Call, ref store.Ref, value T, s settings, w store.Write) (*store.Result, error) {
	item, err := c.item(ctx, call, ref, value, s)
	if err != nil {
		return nil, err
	}
	return &c.store.Put(ctx, w, item)[0], nil
}

func (c *core[T]) set(ctx context.Context, ref store.Ref, value T, opts []Option) (err error) {
	ctx, call := c.events.Begin(ctx, "Set", 1)
	defer call.End(&err)
	defer c.changed(ref)
	s, err := c.readyWith(ctx, call, opts, setOptions, ref.Key, ref.Field)
	if err != nil {
		return err
	}
	result, err := c.put(ctx, call, ref, value, s, s.write(store.Always))
	if err != nil {
		return err
	}
	return explain(call, ref, result)
}

func (c *core[T]) setNX(ctx context.Context, ref store.Ref, value T, opts []Option) (stored bool, err error) {
	ctx, call := c.events.Begin(ctx, "SetNX", 1)
	defer call.End(&err)
	defer c.changed(ref)
	s, err := c.readyWith(ctx, call, opts, withTTL, ref.Key, ref.Field)
	if err != nil {
		return false, err
	}
	result, err := c.put(ctx, call, ref, value, s, s.write(store.IfAbsent))
	if err != nil || refused(result) {
		return false, err
	}
	return result.Outcome == store.Done, explain(call, ref, result)
}

func refused(result *store.Result) bool { return result.Err == nil && result.Outcome == store.Refused }

// setMany encodes every value before it sends any.
func (c *core[T]) setMany(ctx context.Context, values map[string]T, refOf func(string) store.Ref, opts []Option) (err error) {
	ctx, call := c.events.Begin(ctx, "SetMany", len(values))
	defer call.End(&err)
	defer func() {
		for name := range values {
			c.changed(refOf(name))
		}
	}()
	s, err := c.readyWith(ctx, call, opts, setOptions)
	if err != nil || len(values) == 0 {
		return err
	}
	items := make([]store.Item, 0, len(values))
	for name, value := range values {
		ref := refOf(name)
		if err := c.ready(ctx, call, ref.Key, ref.Field); err != nil {
			return err
		}
		item, err := c.item(ctx, call, ref, value, s)
		if err != nil {
			return err
		}
		items = append(items, item)
	}
	// A failure matters more than an unmet condition.
	for i, result := range c.store.Put(ctx, s.write(store.Always), items...) {
		if result.Err != nil {
			return call.RedisError(events.Place{Key: items[i].Key}, result.Err)
		}
		if result.Outcome != store.Done {
			err = ErrMiss
		}
	}
	return err
}

func (c *core[T]) update(ctx context.Context, ref store.Ref, fn func(T, bool) (T, error), opts []Option) (value T, err error) {
	ctx, call := c.events.Begin(ctx, "Update", 1)
	defer call.End(&err)
	defer c.changed(ref)
	s, err := c.readyWith(ctx, call, opts, setOptions, ref.Key, ref.Field)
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
	w := store.Write{If: store.IfAbsent, IfLive: s.has(ifKeyExists), KeepLife: !s.has(withTTL)}
	read := c.store.ReadForUpdate(ctx, ref, w.IfLive)
	switch {
	case read.Err != nil, read.Outcome == store.Dead:
		return zero, explain(call, ref, &read)
	case read.Kind == store.Foreign:
		return zero, call.Wrap(at(ref), fmt.Errorf("%w: it has another Schema or a later format", ErrCorrupt))
	}
	old := c.decode(read.Reading, toRead)
	switch {
	case old.decodeErr != nil:
		call.CountDecodeError()
		return zero, call.Wrap(at(ref), old.decodeErr)
	case old.isValue():
		w.If, w.Digest = store.IfDigest, old.Digest()
	case s.has(ifExists):
		return zero, ErrMiss
	case old.Kind == store.Reshaped:
		w.If, w.Digest, w.KeepLife = store.IfDigest, old.Digest(), false
	}
	value, err := fn(old.value, old.isValue())
	if err != nil {
		return zero, err
	}
	item, err := c.item(ctx, call, ref, value, s)
	if err != nil {
		return zero, err
	}
	item.Shape = c.shape(entry.FromUpdate)
	if old.isValue() {
		item.Stamp, item.Check = old.Stamp, store.Check{Stamp: old.Stamp}
	}
	if old.isValue() && w.KeepLife {
		item.KeptLife = old.Life
	}
	switch result := &c.store.Put(ctx, w, item)[0]; {
	case errors.Is(result.Err, entry.ErrTooManyTags):
		return zero, call.Wrap(at(ref), result.Err)
	case refused(result):
		return zero, work.ErrLost
	case result.Outcome != store.Done:
		return zero, explain(call, ref, result)
	}
	return value, nil
}

func (c *core[T]) getEx(ctx context.Context, ref store.Ref, ttl time.Duration) (value T, err error) {
	ctx, call := c.events.Begin(ctx, "GetEx", 1)
	defer call.End(&err)
	if err := c.readyToExpire(ctx, call, ref, ttl); err != nil {
		return value, err
	}
	defer c.local.Drop(ref.Key)
	d := c.decode(c.store.ReadAndExpire(ctx, ref, ttl).Reading, toRead)
	return d.answer(call, ref)
}

func (c *core[T]) expire(ctx context.Context, ref store.Ref, ttl time.Duration) (err error) {
	ctx, call := c.events.Begin(ctx, "Expire", 1)
	defer call.End(&err)
	if err := c.readyToExpire(ctx, call, ref, ttl); err != nil {
		return err
	}
	defer c.changed(ref)
	result := c.store.Expire(ctx, ref, ttl)
	return explain(call, ref, &result)
}

func (c *core[T]) persist(ctx context.Context, ref store.Ref) (err error) {
	ctx, call := c.events.Begin(ctx, "Persist", 1)
	defer call.End(&err)
	if err := c.ready(ctx, call, ref.Key, ref.Field); err != nil {
		return err
	}
	defer c.changed(ref)
	result := c.store.Persist(ctx, ref)
	return explain(call, ref, &result)
}

func (c *core[T]) readyToExpire(ctx context.Context, call events.Call, ref store.Ref, ttl time.Duration) error {
	if err := c.ready(ctx, call, ref.Key, ref.Field); err != nil {
		return err
	}
	return call.Wrap(at(ref), checkTTL("ttl", ttl))
}

func (c *core[T]) getDel(ctx context.Context, ref store.Ref) (value T, err error) {
	ctx, call := c.events.Begin(ctx, "GetDel", 1)
	defer call.End(&err)
	defer c.changed(ref)
	if err := c.ready(ctx, call, ref.Key, ref.Field); err != nil {
		return value, err
	}
	result := c.store.Take(ctx, ref)
	if refused(&result) {
		call.Count(events.Miss)
		return value, ErrMiss
	}
	d := c.decode(result.Reading, toRead)
	return d.answer(call, ref)
}

func (c *core[T]) delete(ctx context.Context, keys []string) (err error) {
	ctx, call := c.events.Begin(ctx, "Delete", len(keys))
	defer call.End(&err)
	// Deferred, so that it follows the queueing: a read in between could fill the local tier again.
	defer func() {
		for _, key := range keys {
			c.changed(store.Ref{Key: key})
		}
	}()
	left := keys
	err = c.ready(ctx, call, keys...)
	switch {
	case err == nil:
		left, err = c.store.DeleteKeys(ctx, keys)
	case !errs.Bare(err):
		return err // unlike an ended context, this would fail a retry too
	}
	if len(left) == 0 {
		return err
	}
	if err := c.store.RetryDeletes(err, left); err != nil {
		call.Report(ctx, nowhere, err)
	}
	if errs.Bare(err) {
		return err
	}
	return call.RedisError(events.Place{Key: left[0]}, err)
}

func (c *core[T]) clear(ctx context.Context) (err error) {
	ctx, call := c.events.Begin(ctx, "Clear", 0)
	defer call.End(&err)
	if err := c.ready(ctx, call); err != nil {
		return err
	}
	if c.opts.Prefix == "" {
		return call.Wrap(nowhere, errors.New("with an empty Prefix it would delete every key"))
	}
	err = c.store.Clear(ctx)
	c.loader.ForgetWhere(func(store.Ref) bool { return true })
	c.local.DropAll()
	return call.RedisError(nowhere, err)
}

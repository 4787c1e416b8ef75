package engine

import (
	"context"
	"errors"

	"github.com/typedcache/typedcache/internal/errs"
	"github.com/typedcache/typedcache/internal/events"
	"github.com/typedcache/typedcache/internal/load"
	"github.com/typedcache/typedcache/internal/store"
)

// GetOrLoad returns the value of one entry, and loads it on a miss. A hit ends here. A miss
// continues in [loadCall.resolve].
func (c *Cache[T]) GetOrLoad(ctx context.Context, ref Ref, loader func(context.Context) (T, error), opts CallOptions) (value T, err error) {
	ctx, call := c.beginLoadCall(ctx, "GetOrLoad", 1, opts)
	defer call.End(&err)
	if err := c.checkLoad(ctx, call, opts, loader == nil, ref.Key, ref.Field); err != nil {
		return value, err
	}
	scope := scopeOf(ctx)
	skipsCache := c.skipsCache(scope)
	if ok, err := c.getLocal(call, scope.run != nil || skipsCache, ref.Key, opts.Tags, &value); ok {
		c.sampleHit(ctx, scope, ref, loader, opts)
		return value, err
	}
	began, tags := c.loads.Now(), opts.hashedTags()
	d := decoded[T]{ReadReply: notRead}
	if !skipsCache {
		readCtx, cancel := c.loads.HalfTime(ctx)
		d = c.read(readCtx, ref, store.ReadBasic, query{scope.run, forLoad, tags})
		cancel()
	}
	if d.isValue() || d.isHit() && !opts.has(IfKeyExists) {
		c.sampleHit(ctx, scope, ref, loader, opts)
		return d.answer(call, ref)
	}
	l := &loadCall[T]{cache: c, call: call, scope: scope, opts: opts, tags: tags, began: began, skipsCache: skipsCache, loadOne: loader}
	if opts.has(IfKeyExists) {
		return l.resolveIfKeyExists(ctx, ref, d)
	}
	return l.resolveOne(ctx, ref, d.ReadReply)
}

// notRead stands for the reply about an entry in a call that skips the cache. A held entry is loaded in
// just the way that such a call needs: without a lease, and by a load that began after the call did.
var notRead = store.ReadReply{Contents: store.Contents{State: store.Held}}

// skipsCache reports whether a loading call must neither read nor store.
func (c *Cache[T]) skipsCache(s scope) bool {
	return s.bypass || c.config.Disabled != nil && c.config.Disabled()
}

// beginLoadCall is [events.Recorder.Begin] for the calls that take WithOutcome.
func (c *Cache[T]) beginLoadCall(ctx context.Context, op string, keys int, opts CallOptions) (context.Context, events.Call) {
	ctx, call := c.events.Begin(ctx, op, keys)
	if opts.Outcome != nil {
		call = call.CopyOutcomeTo(opts.Outcome)
	}
	return ctx, call
}

// checkLoad is [Cache.checkCall] for the loading calls.
func (c *Cache[T]) checkLoad(ctx context.Context, call events.Call, opts CallOptions, nilLoader bool, names ...string) error {
	if nilLoader {
		return call.Wrap(events.NoRef, errors.New("the loader is nil"))
	}
	if !c.hasLoader.Load() {
		c.hasLoader.Store(true)
	}
	if err := c.checkCall(ctx, call, names...); err != nil {
		return err
	}
	return c.checkOptions(call, opts, WithTTL|WithOutcome)
}

// resolveOne returns the answer for one entry, about which Redis has replied seen.
func (l *loadCall[T]) resolveOne(ctx context.Context, ref Ref, seen store.ReadReply) (T, error) {
	if err := l.resolve(ctx, []load.Pending{{Ref: ref, Seen: seen}}); err != nil {
		return *new(T), err
	}
	return l.value, l.notFound
}

// resolveIfKeyExists is resolveOne with the option IfKeyExists. Each caller checks the hash for
// itself, because the load that answers it may store nothing, or belong to a caller without that option.
func (l *loadCall[T]) resolveIfKeyExists(ctx context.Context, ref Ref, d decoded[T]) (zero T, _ error) {
	// In the other cases the call asks for the lease next, and that request checks the hash.
	if d.State == store.Lease || d.State == store.NotFound || d.State == store.Held || l.scope.loadsDirectly() {
		if err := l.checkHashExists(ctx, ref); err != nil {
			l.call.Count(events.Miss)
			return zero, err
		}
	}
	if d.State == store.NotFound {
		return d.answer(l.call, ref)
	}
	value, err := l.resolveOne(ctx, ref, d.ReadReply)
	if err != nil && !errors.Is(err, errs.ErrNotFound) {
		return zero, err
	}
	if err := l.checkHashExists(ctx, ref); err != nil {
		return zero, err
	}
	return value, err
}

func (l *loadCall[T]) checkHashExists(ctx context.Context, ref Ref) error {
	exists, err := l.cache.store.HashExists(ctx, ref)
	if err == nil && !exists {
		return errs.ErrMiss
	}
	return l.call.RedisError(ref, err)
}

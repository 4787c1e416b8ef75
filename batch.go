package typedcache

import (
	"context"
	"errors"

	"github.com/typedcache/typedcache/internal/store"
)

// GetMany returns the values under keys, in one round trip to each node for
// every 1,000 keys, or more if the values are large. It leaves out misses and
// not-founds, and leaves out and reports what it cannot decode.
func (c *Typed[T]) GetMany(ctx context.Context, keys []string) (map[string]T, error) {
	const op = "GetMany"
	if err := c.core.ready(ctx, op, keys...); err != nil {
		return nil, err
	}
	values, rest := c.core.readMany(ctx, keys, false)
	var trouble *store.Entry
	for _, w := range rest {
		if e := &w.seen; e.State == store.Failed && !store.WrongType(e.Err) {
			return nil, c.core.redisError(op, e.Err)
		} else if e.Err != nil {
			trouble = e
		}
	}
	if trouble != nil {
		c.core.report(ctx, op, c.core.explain(op, trouble))
	}
	return complete(ctx, values)
}

// SetMany stores each value as Set does, with a jitter of its own. It is not
// atomic: after an error from Redis some values may be stored, and with IfExists
// those that exist are replaced even if others give ErrMiss.
func (c *Typed[T]) SetMany(ctx context.Context, values map[string]T, opts ...Option) error {
	return c.core.setMany(ctx, values, func(key string) store.Ref { return store.Ref{Key: key} }, opts)
}

// GetManyOrLoad is GetOrLoad for many keys. It passes load the missing keys that
// nobody else is loading, and waits for the rest. A key that load leaves out is
// not found, and left out of the result; a key that it was not asked for is
// ignored. Any error, ErrNotFound too, fails the whole call.
//
// load is called again if another's load of some key comes to nothing, and for
// stale keys it runs in the background, perhaps beside the call for missing ones.
func (c *Typed[T]) GetManyOrLoad(
	ctx context.Context, keys []string, load func(ctx context.Context, missing []string) (map[string]T, error), opts ...Option,
) (map[string]T, error) {
	const op = "GetManyOrLoad"
	s, err := c.core.readyToLoad(ctx, op, opts, load == nil, keys...)
	if err != nil {
		return nil, err
	}
	readCtx, cancel := c.core.halfTime(ctx, ctx)
	values, rest := c.core.readMany(readCtx, keys, true)
	cancel()
	err = c.core.resolve(ctx, rest, &request[T]{
		op:       op,
		settings: s,
		load: func(ctx context.Context, refs []store.Ref) ([]result[T], error) {
			missing := make([]string, len(refs))
			for i, ref := range refs {
				missing[i] = ref.Key
			}
			loaded, err := load(ctx, missing)
			results := make([]result[T], len(refs))
			for i, ref := range refs {
				var ok bool
				if results[i].value, ok = loaded[ref.Key]; !ok {
					results[i].notFound = ErrNotFound
				}
			}
			return results, err
		},
		found:    func(ref store.Ref, value T) { values[ref.Key] = value },
		notFound: func(error) {},
	})
	if err != nil {
		return nil, err
	}
	return complete(ctx, values)
}

// complete makes a cancelled batch fail, however far it got.
func complete[T any](ctx context.Context, values map[string]T) (map[string]T, error) {
	if errors.Is(ctx.Err(), context.Canceled) {
		return nil, ctx.Err()
	}
	return values, nil
}

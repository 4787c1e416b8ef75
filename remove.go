package typedcache

import (
	"cmp"
	"context"
	"errors"

	"github.com/typedcache/typedcache/internal/events"
	"github.com/typedcache/typedcache/internal/store"
	"github.com/typedcache/typedcache/internal/work"
)

// remover is one kind of removal of one cache or Tags.
type remover[Item comparable] struct {
	events *events.Recorder
	holds  bool // inside a Change, it leaves holds in place of the items
	// send returns the place of the first failure with its error.
	send func(ctx context.Context, items []Item, hold store.Hold) (events.Ref, error)
}

// remove removes items. If ctx is that of a Change, that does so again at its end.
func (r *remover[Item]) remove(ctx context.Context, call events.Call, items []Item) error {
	var hold store.Hold
	if ch := scopeOf(ctx).change; ch != nil && len(items) > 0 && ch.tasks.Enter() {
		defer ch.tasks.Leave()
		hold = enlist(ch, r, items)
	}
	place, err := r.send(ctx, items, hold)
	if errors.Is(err, work.ErrQueueFull) {
		call.Report(ctx, nowhere, work.ErrQueueFull) // callers count on the retry, and may ignore the error
	}
	return call.RedisError(place, err)
}

// removers are those of a cache.
type removers struct {
	entries, hashes remover[store.Removal]
	prefixes        remover[string]
}

func (c *core[T]) newRemovers() removers {
	return removers{
		entries:  remover[store.Removal]{events: c.events, send: c.sendRemovals, holds: true},
		hashes:   remover[store.Removal]{events: c.events, send: c.sendRemovals},
		prefixes: remover[string]{events: c.events, send: c.sendClears},
	}
}

// delete removes the entries of names, which are keys, or fields of the hash under key.
func (c *core[T]) delete(ctx context.Context, names []string, refOf func(string) store.Ref) (err error) {
	ctx, call := c.events.Begin(ctx, "Delete", len(names))
	defer call.End(&err)
	if err := c.readyToRemove(ctx, call); err != nil {
		return err
	}
	removals := make([]store.Removal, len(names))
	for i, name := range names {
		removals[i].Ref = refOf(name)
		if err := c.readyToRemove(ctx, call, removals[i].Key, removals[i].Field); err != nil {
			return err
		}
	}
	return c.removers.entries.remove(ctx, call, removals)
}

func (c *core[T]) deleteHash(ctx context.Context, key string) (err error) {
	ctx, call := c.events.Begin(ctx, "DeleteKey", 1)
	defer call.End(&err)
	if err := c.readyToRemove(ctx, call, key); err != nil {
		return err
	}
	return c.removers.hashes.remove(ctx, call, []store.Removal{{Ref: store.Ref{Key: key}, Whole: true}})
}

func (c *core[T]) sendRemovals(ctx context.Context, removals []store.Removal, hold store.Hold) (events.Ref, error) {
	failed, err := c.store.Remove(ctx, removals, hold)
	// After the failed ones are queued: a read in between could fill the local tier again.
	for _, r := range removals {
		if r.Whole {
			c.loader.ForgetWhere(func(ref store.Ref) bool { return ref.Key == r.Key })
		} else {
			c.changed(r.Ref)
		}
	}
	return at(failed.Ref), err
}

// clear removes the keys that begin with start. op is the name of the method.
func (c *core[T]) clear(ctx context.Context, op, start string) (err error) {
	ctx, call := c.events.Begin(ctx, op, 0)
	defer call.End(&err)
	if err := c.ready(ctx, call, start); err != nil {
		return err
	}
	if c.opts.Prefix+start == "" {
		return call.Wrap(nowhere, errors.New("with an empty Prefix it would delete every key"))
	}
	return c.removers.prefixes.remove(ctx, call, []string{start})
}

func (c *core[T]) sendClears(ctx context.Context, starts []string, _ store.Hold) (_ events.Ref, err error) {
	for _, start := range starts {
		err = cmp.Or(err, c.store.Clear(ctx, start))
	}
	c.loader.ForgetWhere(func(store.Ref) bool { return true })
	c.local.DropAll()
	return nowhere, err
}

package engine

import (
	"cmp"
	"context"
	"errors"

	"github.com/typedcache/typedcache/internal/events"
	"github.com/typedcache/typedcache/internal/store"
	"github.com/typedcache/typedcache/internal/work"
)

// remover performs one kind of removal for one cache or [Tags]. Item is what it removes.
type remover[Item comparable] struct {
	events *events.Recorder
	// leavesHolds is true if, inside a Change, it leaves holds in place of the items.
	leavesHolds bool
	// send removes items, and returns the Ref and the error of the first failure.
	send func(ctx context.Context, items []Item, hold store.Hold) (Ref, error)
}

// remove removes items. If ctx belongs to a Change, the Change removes them again at its end.
func (r *remover[Item]) remove(ctx context.Context, call events.Call, items []Item) error {
	var hold store.Hold
	if ch := scopeOf(ctx).change; ch != nil && len(items) > 0 && ch.tasks.Enter() {
		defer ch.tasks.Leave()
		hold = addToChange(ch, r, items)
	}
	ref, err := r.send(ctx, items, hold)
	if errors.Is(err, work.ErrQueueFull) {
		// Callers may ignore the error because they rely on the retry, so OnError must hear of this.
		call.Report(ctx, events.NoRef, work.ErrQueueFull)
	}
	return call.RedisError(ref, err)
}

// removers are the removers of one cache.
type removers struct {
	entries, hashes remover[store.Removal]
	prefixes        remover[string]
}

func (c *Cache[T]) newRemovers() removers {
	return removers{
		entries:  remover[store.Removal]{events: c.events, send: c.sendRemovals, leavesHolds: true},
		hashes:   remover[store.Removal]{events: c.events, send: c.sendRemovals},
		prefixes: remover[string]{events: c.events, send: c.sendClears},
	}
}

// Delete removes the entry that refOf gives for each of names.
func (c *Cache[T]) Delete(ctx context.Context, names []string, refOf func(string) Ref) (err error) {
	ctx, call := c.events.Begin(ctx, "Delete", len(names))
	defer call.End(&err)
	if err := c.checkArgs(ctx, call); err != nil {
		return err
	}
	removals := make([]store.Removal, len(names))
	for i, name := range names {
		removals[i].Ref = refOf(name)
		if err := c.checkArgs(ctx, call, removals[i].Key, removals[i].Field); err != nil {
			return err
		}
	}
	return c.removers.entries.remove(ctx, call, removals)
}

// DeleteHash removes a whole hash.
func (c *Cache[T]) DeleteHash(ctx context.Context, key string) (err error) {
	ctx, call := c.events.Begin(ctx, "DeleteKey", 1)
	defer call.End(&err)
	if err := c.checkArgs(ctx, call, key); err != nil {
		return err
	}
	return c.removers.hashes.remove(ctx, call, []store.Removal{{Ref: Ref{Key: key}, WholeHash: true}})
}

func (c *Cache[T]) sendRemovals(ctx context.Context, removals []store.Removal, hold store.Hold) (Ref, error) {
	failed, err := c.store.Remove(ctx, removals, hold)
	// This must come after the failed removals have been queued. Otherwise a read in between could
	// put the old value back into the local tier.
	for _, r := range removals {
		if r.WholeHash {
			c.loads.ForgetWhere(func(ref Ref) bool { return ref.Key == r.Key })
		} else {
			c.forget(r.Ref)
		}
	}
	return failed.Ref, err
}

// Clear removes the keys that begin with start. op is the name of the user's method.
func (c *Cache[T]) Clear(ctx context.Context, op, start string) (err error) {
	ctx, call := c.events.Begin(ctx, op, 0)
	defer call.End(&err)
	if err := c.checkCall(ctx, call, start); err != nil {
		return err
	}
	if c.config.Prefix+start == "" {
		return call.Wrap(events.NoRef, errors.New("with an empty Prefix it would delete every key"))
	}
	return c.removers.prefixes.remove(ctx, call, []string{start})
}

func (c *Cache[T]) sendClears(ctx context.Context, starts []string, _ store.Hold) (_ Ref, err error) {
	for _, start := range starts {
		err = cmp.Or(err, c.store.Clear(ctx, start, c.conn.LongerPrefixes()))
	}
	c.loads.ForgetWhere(func(Ref) bool { return true })
	c.local.DropAll()
	return events.NoRef, err
}

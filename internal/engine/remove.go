package engine

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/typedcache/typedcache/internal/events"
	"github.com/typedcache/typedcache/internal/store"
)

// removers are the removers of one cache.
type removers struct {
	entries, hashes remover[store.Removal]
	prefixes        remover[string]
}

func (c *Cache[T]) newRemovers() removers {
	entries, prefixes := entryTarget[T]{c}, prefixTarget[T]{c}
	r := removers{
		entries:  remover[store.Removal]{target: entries, events: c.events, tasks: c.tasks, retries: true, leavesHolds: true},
		hashes:   remover[store.Removal]{target: entries, events: c.events, tasks: c.tasks, retries: true},
		prefixes: remover[string]{target: prefixes, events: c.events, tasks: c.tasks},
	}
	r.entries.afterLinger = r.entries.newRepeater(minHoldTTL+c.config.SourceLag, store.Removal.Size)
	if lag := c.config.SourceLag; lag > 0 {
		r.hashes.afterLag = r.hashes.newRepeater(lag, store.Removal.Size)
		r.prefixes.afterLag = r.prefixes.newRepeater(lag, func(prefix string) int { return len(prefix) })
	}
	return r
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

// Clear removes the keys that begin with start. op is the name of the user's method.
func (c *Cache[T]) Clear(ctx context.Context, op, start string) (err error) {
	ctx, call := c.events.Begin(ctx, op, 0)
	defer call.End(&err)
	if err := c.checkArgs(ctx, call, start); err != nil {
		return err
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	if c.config.Prefix+start == "" {
		return call.Wrap(events.NoRef, errors.New("with an empty Prefix it would delete every key"))
	}
	if start == "" && c.conn.SharesPrefixWithNonCache() {
		return call.Wrap(events.NoRef, errors.New("sessions, a limiter or Tags are open on this client with the same Prefix, "+
			"so it would delete their keys too: give the cache a Prefix of its own"))
	}
	return c.removers.prefixes.remove(ctx, call, []string{start})
}

// entryTarget is the [removalTarget] for keys, fields and whole hashes.
type entryTarget[T any] struct{ cache *Cache[T] }

// Send implements [removalTarget].
func (t entryTarget[T]) Send(ctx context.Context, removals []store.Removal, hold store.Hold) (Ref, error) {
	defer t.forget(removals)
	failed, err := t.cache.store.Remove(ctx, removals, hold)
	return failed.Ref, err
}

// Skips implements [removalTarget].
func (t entryTarget[T]) Skips(ctx context.Context, removals []store.Removal) bool {
	return slices.ContainsFunc(removals, func(r store.Removal) bool { return t.cache.store.Skips(ctx, r.Ref) })
}

// Reserve implements [removalTarget].
func (t entryTarget[T]) Reserve(removals []store.Removal) (done func()) {
	defer t.forget(removals)
	return t.cache.store.ReserveRemovals(removals)
}

// CountChanging implements [removalTarget].
func (t entryTarget[T]) CountChanging(delta int, removals []store.Removal) {
	t.cache.store.CountChanging(delta, removals)
}

// forget must be called after the removals have been sent or queued. Otherwise a read in between could
// put the old value back into the local tier.
func (t entryTarget[T]) forget(removals []store.Removal) {
	for _, r := range removals {
		if r.WholeHash {
			t.cache.loads.ForgetWhere(func(ref Ref) bool { return ref.Key == r.Key })
		} else {
			t.cache.forget(r.Ref)
		}
	}
}

// prefixTarget is the [removalTarget] for Clear and ClearPrefix.
type prefixTarget[T any] struct{ cache *Cache[T] }

// Send implements [removalTarget].
func (t prefixTarget[T]) Send(ctx context.Context, starts []string, _ store.Hold) (_ Ref, err error) {
	defer t.forgetAll()
	for _, start := range starts {
		err = cmp.Or(err, t.cache.store.Clear(ctx, start, t.cache.conn.LongerPrefixes()))
	}
	return events.NoRef, err
}

// Skips implements [removalTarget].
func (t prefixTarget[T]) Skips(ctx context.Context, starts []string) bool {
	return t.cache.conn.BreakerOpen() || t.cache.store.Skips(ctx, Ref{Key: starts[0]})
}

// Reserve can only forget what this process has in memory, because a Clear is never queued.
func (t prefixTarget[T]) Reserve([]string) (done func()) {
	t.forgetAll()
	return func() {}
}

// CountChanging does nothing, because a Clear leaves no hold, even in this process.
func (prefixTarget[T]) CountChanging(int, []string) {}

func (t prefixTarget[T]) forgetAll() {
	t.cache.loads.ForgetWhere(func(Ref) bool { return true })
	t.cache.local.DropAll()
}

package typedcache

import (
	"context"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/typedcache/typedcache/internal/engine"
	"github.com/typedcache/typedcache/internal/store/entry"
)

// Typed caches values of type T, one in each Redis key. Create one for each kind of value when the
// program starts, and keep it. It is safe for concurrent use.
//
// Most programs need only two methods: [Typed.GetOrLoad] to read, and [Typed.Delete] after each change
// to the source. [Typed.Set], [Typed.SetNX] and [Typed.Update] are mainly for values that have no source.
type Typed[T any] struct{ cache *engine.Cache[T] }

// New returns a cache on client. Redis does not need to be up, and the cache never closes client.
// New returns an error if an option is invalid, if the codec would not store all of T, or if a cache of
// another type is open on client with the same Prefix.
func New[T any](client redis.UniversalClient, opts Options) (*Typed[T], error) {
	cache, err := newEngine[T](client, opts, entry.Keys, "")
	if err != nil {
		return nil, fmt.Errorf("typedcache: New: %w", err)
	}
	return &Typed[T]{cache}, nil
}

func newEngine[T any](client redis.UniversalClient, opts Options, layout entry.Layout, fieldPrefix string) (*engine.Cache[T], error) {
	config, err := opts.engineConfig()
	if err != nil {
		return nil, err
	}
	config.Layout, config.FieldPrefix = layout, fieldPrefix
	return engine.New[T](client, config)
}

// GetOrLoad returns the value under key. On a miss it calls load, and stores the result. It takes the
// options [WithTTL], [WithTags] and [WithOutcome].
//
// Of all the callers in all processes, one loads while the others wait. Within a process, the first
// caller's load and options serve everyone. If Redis is down or full, the answer comes from load.
//
// load runs on another goroutine, with the values of ctx but without its cancellation, and continues
// after its callers have left. So it must not use anything that belongs to one request, such as a
// transaction, except inside [Change]. If it reads other caches with its context, its result inherits
// the tags of what it read.
//
// An error from load is returned unchanged. It is not cached, unless it is [ErrNotFound] and
// [Options.NotFoundTTL] is set.
func (c *Typed[T]) GetOrLoad(ctx context.Context, key string, load func(ctx context.Context) (T, error), opts ...Option) (T, error) {
	return c.cache.GetOrLoad(ctx, engine.KeyRef(key), load, apply(opts))
}

// GetManyOrLoad is [Typed.GetOrLoad] for many keys. It passes load the missing keys that nobody else
// is loading, and waits for the rest.
//
// A key that load leaves out counts as not found, and is left out of the result. Any error from load,
// even [ErrNotFound], fails the whole call. load must spell each key as it was given. Keys that it was
// not asked for are ignored, and if others are missing as well, OnError is called.
//
// load can be called more than once: again if another caller's load of some key fails to answer, and
// in the background for stale keys, possibly at the same time as for the missing ones.
func (c *Typed[T]) GetManyOrLoad(
	ctx context.Context, keys []string, load func(ctx context.Context, missing []string) (map[string]T, error), opts ...Option,
) (map[string]T, error) {
	return c.cache.GetManyOrLoad(ctx, keys, load, apply(opts))
}

// Get returns the value under key. It returns [ErrMiss] if there is none, and [ErrNotFound] if a
// loader's ErrNotFound is cached.
func (c *Typed[T]) Get(ctx context.Context, key string) (T, error) {
	return c.cache.Get(ctx, engine.KeyRef(key))
}

// GetMany returns the values under keys. It leaves out misses and cached ErrNotFounds. It also leaves
// out values that it cannot decode, and passes those errors to OnError. It takes one round trip for
// every 1,000 keys on a node, or more if the values are large.
func (c *Typed[T]) GetMany(ctx context.Context, keys []string) (map[string]T, error) {
	return c.cache.GetMany(ctx, keys)
}

// GetEx is [Typed.Get], but also gives the value a new TTL, atomically.
func (c *Typed[T]) GetEx(ctx context.Context, key string, ttl time.Duration) (T, error) {
	return c.cache.GetEx(ctx, engine.KeyRef(key), ttl)
}

// GetDel returns the value under key and deletes it. If several callers try at once, one gets the
// value and the others get [ErrMiss].
func (c *Typed[T]) GetDel(ctx context.Context, key string) (T, error) {
	return c.cache.GetDel(ctx, engine.KeyRef(key))
}

// Set stores value under key, and stops any running load of key from storing. It takes the options
// [WithTTL], [WithTags], [KeepTTL] and [IfExists].
//
// If Set fails, the old value is removed in the background, provided that GetOrLoad or GetManyOrLoad
// has been called on this cache. Otherwise the old value may be the only copy, so it stays.
func (c *Typed[T]) Set(ctx context.Context, key string, value T, opts ...Option) error {
	return c.cache.Set(ctx, engine.KeyRef(key), value, apply(opts))
}

// SetMany stores each value as [Typed.Set] does, each with its own jitter. It is not atomic. After an
// error from Redis some values may have been stored, and with [IfExists] the existing ones are replaced
// even if it returns [ErrMiss] for others.
func (c *Typed[T]) SetMany(ctx context.Context, values map[string]T, opts ...Option) error {
	return c.cache.SetMany(ctx, values, engine.KeyRef, apply(opts))
}

// SetNX stores value unless key already has one, and reports whether it did. Its TTL has no jitter.
// It takes the options [WithTTL] and [WithTags]. It returns [ErrHeld] while a [Change] holds the entry.
func (c *Typed[T]) SetNX(ctx context.Context, key string, value T, opts ...Option) (bool, error) {
	return c.cache.SetNX(ctx, engine.KeyRef(key), value, apply(opts))
}

// Update replaces the value under key with what fn returns, and returns the new value. No concurrent
// update is lost: if the value changes meanwhile, Update starts again, until ctx ends. So fn may run
// many times, and must depend only on its arguments. An error from fn is returned unchanged.
//
// The value keeps its remaining TTL and its tags. Update takes the options [WithTTL], [WithTags] and
// [IfExists]. It returns [ErrHeld] while a [Change] holds the entry.
//
// If a newer version of the program has stored top-level fields that T lacks, Update keeps them.
func (c *Typed[T]) Update(ctx context.Context, key string, fn func(old T, found bool) (T, error), opts ...Option) (T, error) {
	return c.cache.Update(ctx, engine.KeyRef(key), fn, apply(opts))
}

// Delete removes keys, and stops their running loads from storing. A key that does not exist is not
// an error.
//
// It is sent even if ctx has ended. If it fails, it returns the error and is retried in the
// background. Until the retry succeeds, this cache treats the keys as misses.
func (c *Typed[T]) Delete(ctx context.Context, keys ...string) error {
	return c.cache.Delete(ctx, keys, engine.KeyRef)
}

// Clear removes every key that begins with the Prefix, on every node, whoever wrote it. It keeps the
// keys of caches, Tags, sessions and limiters that are open on the same client with a longer prefix.
//
// It scans the whole keyspace, is not atomic, and is not retried. It refuses an empty Prefix, and one
// that sessions, a limiter or Tags on the same client have too.
func (c *Typed[T]) Clear(ctx context.Context) error { return c.cache.Clear(ctx, "Clear", "") }

// ClearPrefix is [Typed.Clear] for the keys that begin with prefix. That is plain text, not a pattern.
func (c *Typed[T]) ClearPrefix(ctx context.Context, prefix string) error {
	return c.cache.Clear(ctx, "ClearPrefix", prefix)
}

// TTL returns how long the value under key stays fresh, or [NoExpiry]. It returns [ErrMiss] if there
// is no value.
func (c *Typed[T]) TTL(ctx context.Context, key string) (time.Duration, error) {
	return c.cache.TTL(ctx, engine.KeyRef(key))
}

// Expire gives the value under key a new TTL. It returns [ErrMiss] if there is no value.
func (c *Typed[T]) Expire(ctx context.Context, key string, ttl time.Duration) error {
	return c.cache.Expire(ctx, engine.KeyRef(key), ttl)
}

// Persist removes the TTL of the value under key. It returns [ErrMiss] if there is no value.
func (c *Typed[T]) Persist(ctx context.Context, key string) error {
	return c.cache.Persist(ctx, engine.KeyRef(key))
}

// Explain says what is stored under key, and why a read of it is a hit or a miss. It changes nothing
// in Redis, in the local tier or in [Typed.Stats].
func (c *Typed[T]) Explain(ctx context.Context, key string) (Explanation, error) {
	explanation, err := c.cache.Explain(ctx, engine.KeyRef(key))
	return Explanation(explanation), err
}

// Stats returns the cache's counters.
func (c *Typed[T]) Stats() Stats { return Stats(c.cache.Counts()) }

// Close cancels the running loads and stops the cache's goroutines. Waiting calls and later calls
// return [ErrClosed]. The client stays open.
//
// Close tries the failed removals once more, and returns an error if one of them still fails.
func (c *Typed[T]) Close() error { return c.cache.Close() }

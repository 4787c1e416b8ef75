package typedcache

import (
	"context"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/typedcache/typedcache/internal/store"
	"github.com/typedcache/typedcache/internal/store/entry"
)

// Typed caches values of type T, one in each Redis key. It is safe for
// concurrent use: make one for each type, and keep it.
type Typed[T any] struct{ core *core[T] }

// New returns a cache on client, which stays the caller's to close. Redis need
// not be up. New refuses a T of which nothing would be stored.
func New[T any](client redis.UniversalClient, opts Options) (*Typed[T], error) {
	c, err := newCore[T](client, opts, entry.Keys, "")
	if err != nil {
		return nil, fmt.Errorf("typedcache: New: %w", err)
	}
	return &Typed[T]{c}, nil
}

// Get returns the value under key. It gives ErrMiss if there is none, and
// ErrNotFound while a loader's not-found is remembered.
func (c *Typed[T]) Get(ctx context.Context, key string) (T, error) {
	return c.core.get(ctx, store.Ref{Key: key})
}

// GetEx is Get that also gives the value a new TTL, atomically.
func (c *Typed[T]) GetEx(ctx context.Context, key string, ttl time.Duration) (T, error) {
	return c.core.getEx(ctx, store.Ref{Key: key}, ttl)
}

// GetDel returns the value under key and deletes it. Of several callers one
// gets it, and the others ErrMiss.
func (c *Typed[T]) GetDel(ctx context.Context, key string) (T, error) {
	return c.core.getDel(ctx, store.Ref{Key: key})
}

// Set stores value with its TTL, and stops any running load of key from storing.
// It takes WithTTL, WithTags, KeepTTL and IfExists. If Redis fails it, and the cache has
// been given a loader, the old value is removed as by a Delete that has failed.
func (c *Typed[T]) Set(ctx context.Context, key string, value T, opts ...Option) error {
	return c.core.set(ctx, store.Ref{Key: key}, value, opts)
}

// SetNX stores value unless key holds one, and reports whether it did. Its TTL has no
// jitter. It takes WithTTL and WithTags.
func (c *Typed[T]) SetNX(ctx context.Context, key string, value T, opts ...Option) (bool, error) {
	return c.core.setNX(ctx, store.Ref{Key: key}, value, opts)
}

// Update replaces the value under key with what fn makes of it, returns that,
// and loses no concurrent update. fn may run many times, until ctx ends, and
// must depend only on its arguments; its error is returned as it is. The value
// keeps its remaining TTL unless WithTTL is given, and its tags. Update also takes
// WithTags and IfExists.
func (c *Typed[T]) Update(ctx context.Context, key string, fn func(old T, found bool) (T, error), opts ...Option) (T, error) {
	return c.core.update(ctx, store.Ref{Key: key}, fn, opts)
}

// Delete removes keys, and stops their running loads from storing. A key that is absent is
// no error. It is sent even if ctx has ended, within Timeout. If it fails it returns the error
// and keeps trying in the background. Until then this cache takes the keys for absent.
func (c *Typed[T]) Delete(ctx context.Context, keys ...string) error {
	return c.core.delete(ctx, keys, keyRef)
}

func keyRef(key string) store.Ref { return store.Ref{Key: key} }

// Clear removes every key that begins with Prefix, on every node, whoever wrote it. It spares
// the longer prefixes of the caches, Tags, sessions and limiters that are open on the same
// client. It scans the whole keyspace, is not atomic, and refuses an empty Prefix.
func (c *Typed[T]) Clear(ctx context.Context) error {
	return c.core.clear(ctx, "Clear", "")
}

// ClearPrefix is Clear for the keys that begin with prefix, which is text and never a pattern.
func (c *Typed[T]) ClearPrefix(ctx context.Context, prefix string) error {
	return c.core.clear(ctx, "ClearPrefix", prefix)
}

// TTL returns how long the value under key stays fresh, or NoExpiry. It gives
// ErrMiss if there is no value.
func (c *Typed[T]) TTL(ctx context.Context, key string) (time.Duration, error) {
	return c.core.ttl(ctx, store.Ref{Key: key})
}

// Expire gives the value under key a new TTL. It gives ErrMiss if there is no value.
func (c *Typed[T]) Expire(ctx context.Context, key string, ttl time.Duration) error {
	return c.core.expire(ctx, store.Ref{Key: key}, ttl)
}

// Persist removes the TTL of the value under key. It gives ErrMiss if there is no value.
func (c *Typed[T]) Persist(ctx context.Context, key string) error {
	return c.core.persist(ctx, store.Ref{Key: key})
}

// GetOrLoad returns the value under key, and on a miss loads and stores it. Of
// all the callers in all processes one loads while the others wait; when Redis
// is down or full, load answers alone. It takes WithTTL and WithTags.
//
// The first caller's load and options serve everyone in its process. load runs
// on another goroutine, with the values of ctx but not its cancellation, and
// goes on after its callers have left: it must not use what belongs to one
// request, such as a transaction, except inside Change. Its error is returned as it is,
// and not stored unless it is ErrNotFound and NotFoundTTL is set. If load reads other
// caches with its context, its result gets the tags of what it read.
func (c *Typed[T]) GetOrLoad(ctx context.Context, key string, load func(ctx context.Context) (T, error), opts ...Option) (T, error) {
	return c.core.getOrLoad(ctx, store.Ref{Key: key}, load, opts)
}

// GetMany returns the values under keys, in one round trip to each node for
// every 1,000 keys, or more if the values are large. It leaves out misses and
// not-founds, and leaves out and reports what it cannot decode.
func (c *Typed[T]) GetMany(ctx context.Context, keys []string) (map[string]T, error) {
	return c.core.getMany(ctx, keys)
}

// SetMany stores each value as Set does, with a jitter of its own. It is not
// atomic: after an error from Redis some values may be stored, and with IfExists
// those that exist are replaced even if others give ErrMiss.
func (c *Typed[T]) SetMany(ctx context.Context, values map[string]T, opts ...Option) error {
	return c.core.setMany(ctx, values, keyRef, opts)
}

// GetManyOrLoad is GetOrLoad for many keys. It passes load the missing keys that
// nobody else is loading, and waits for the rest. A key that load leaves out is
// not found, and left out of the result. A key that it was not asked for is ignored, and
// reported if asked ones are missing. Any error, ErrNotFound too, fails the whole call.
//
// load is called again if another's load of some key comes to nothing, and for
// stale keys it runs in the background, perhaps beside the call for missing ones.
func (c *Typed[T]) GetManyOrLoad(
	ctx context.Context, keys []string, load func(ctx context.Context, missing []string) (map[string]T, error), opts ...Option,
) (map[string]T, error) {
	return c.core.getManyOrLoad(ctx, keys, load, opts)
}

// Explain says what is stored under key, and why a read of it is a hit or a miss. It
// changes nothing: neither Redis, the local tier nor Stats.
func (c *Typed[T]) Explain(ctx context.Context, key string) (Explanation, error) {
	return c.core.explain(ctx, store.Ref{Key: key})
}

// Stats returns the cache's counters.
func (c *Typed[T]) Stats() Stats { return Stats(c.core.events.Counts()) }

// Close cancels running loads, releases their leases and stops the cache's
// goroutines. Waiting and later calls give ErrClosed. The client stays open.
// It tries failed removals once more, and returns an error if it leaves one undone.
func (c *Typed[T]) Close() error { return c.core.close() }

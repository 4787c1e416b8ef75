package typedcache

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/typedcache/typedcache/internal/store"
)

// Typed caches values of type T, one in each Redis key. It is safe for
// concurrent use: make one for each type, and keep it.
type Typed[T any] struct{ core *cache[T] }

// New returns a cache on client, which stays the caller's to close. Redis need
// not be up. New refuses a T of which nothing would be stored.
func New[T any](client redis.UniversalClient, opts Options) (*Typed[T], error) {
	core, err := newCache[T](client, opts, store.Keys, "")
	if err != nil {
		return nil, fmt.Errorf("typedcache: New: %w", err)
	}
	return &Typed[T]{core}, nil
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
// It takes WithTTL, KeepTTL and IfExists.
func (c *Typed[T]) Set(ctx context.Context, key string, value T, opts ...Option) error {
	return c.core.set(ctx, store.Ref{Key: key}, value, opts)
}

// SetNX stores value unless key holds one, and reports whether it did. It takes WithTTL.
func (c *Typed[T]) SetNX(ctx context.Context, key string, value T, opts ...Option) (bool, error) {
	return c.core.setNX(ctx, store.Ref{Key: key}, value, opts)
}

// Update replaces the value under key with what fn makes of it, returns that,
// and loses no concurrent update. fn may run many times, until ctx ends, and
// must depend only on its arguments; its error is returned as it is. The value
// keeps its remaining TTL unless WithTTL is given. Update also takes IfExists.
func (c *Typed[T]) Update(ctx context.Context, key string, fn func(old T, found bool) (T, error), opts ...Option) (T, error) {
	return c.core.update(ctx, store.Ref{Key: key}, fn, opts)
}

// Delete removes keys, and stops their running loads from storing. A key that
// is absent is no error.
func (c *Typed[T]) Delete(ctx context.Context, keys ...string) error {
	defer func() {
		for _, key := range keys {
			c.core.changed(store.Ref{Key: key})
		}
	}()
	if err := c.core.ready(ctx, "Delete", keys...); err != nil {
		return err
	}
	return c.core.redisError("Delete", c.core.store.DeleteKeys(ctx, keys))
}

// Clear removes every key that begins with Prefix, on every node, whoever wrote
// it. It scans the whole keyspace, is not atomic, and refuses an empty Prefix.
func (c *Typed[T]) Clear(ctx context.Context) error {
	if err := c.core.ready(ctx, "Clear"); err != nil {
		return err
	}
	if c.core.opts.Prefix == "" {
		return c.core.wrap("Clear", errors.New("with an empty Prefix it would delete every key"))
	}
	err := c.core.store.Clear(ctx)
	c.core.flights.forgetWhere(func(store.Ref) bool { return true })
	c.core.local.DropAll()
	return c.core.redisError("Clear", err)
}

// TTL returns how long the value under key stays fresh, or NoExpiry. It gives
// ErrMiss if there is no value.
func (c *Typed[T]) TTL(ctx context.Context, key string) (time.Duration, error) {
	return c.core.ttl(ctx, store.Ref{Key: key})
}

// Expire gives the value under key a new TTL. It gives ErrMiss if there is no value.
func (c *Typed[T]) Expire(ctx context.Context, key string, ttl time.Duration) error {
	return c.core.expire(ctx, "Expire", store.Ref{Key: key}, ttl, store.AlsoRevoke)
}

// Persist removes the TTL of the value under key. It gives ErrMiss if there is no value.
func (c *Typed[T]) Persist(ctx context.Context, key string) error {
	return c.core.expire(ctx, "Persist", store.Ref{Key: key}, NoExpiry, store.Nothing)
}

// GetOrLoad returns the value under key, and on a miss loads and stores it. Of
// all the callers in all processes one loads while the others wait; when Redis
// is down or full, load answers alone. It takes WithTTL.
//
// The first caller's load and options serve everyone in its process. load runs
// on another goroutine, with the values of ctx but not its cancellation, and
// goes on after its callers have left: it must not use what belongs to one
// request, such as a transaction. Its error is returned as it is, and not
// stored unless it is ErrNotFound and NotFoundTTL is set.
func (c *Typed[T]) GetOrLoad(ctx context.Context, key string, load func(ctx context.Context) (T, error), opts ...Option) (T, error) {
	return c.core.getOrLoad(ctx, store.Ref{Key: key}, load, opts)
}

// Stats returns the cache's counters.
func (c *Typed[T]) Stats() Stats { return c.core.stats.snapshot() }

// Close cancels running loads, releases their leases and stops the cache's
// goroutines. Waiting and later calls give ErrClosed. The client stays open.
func (c *Typed[T]) Close() error { return c.core.close() }

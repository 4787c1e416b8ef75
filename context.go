package typedcache

import (
	"context"
	"time"

	"github.com/typedcache/typedcache/internal/engine"
)

// Change runs fn, which changes the source, and returns fn's error. Begin and commit your transaction
// inside fn, and remove the affected entries before the commit. From the moment of the commit, no
// call that begins later gets a value that fn has removed, even if this process dies.
//
// Change achieves that with holds. A hold is a marker that takes the place of an entry in Redis.
// While it is there, callers load the value from the source and store nothing.
//
// Calls that are made with fn's context behave as follows:
//   - Delete and Invalidate remove at once, leave a hold, and remove again when Change returns.
//   - DeleteKey, Clear and ClearPrefix run at once and again when Change returns, but leave no hold.
//   - GetOrLoad and GetManyOrLoad return a fresh hit. On a miss they run the loader on the caller's
//     goroutine, so that it can use the transaction. They store and share nothing.
//   - Other reads are not affected.
//   - Other writes, including GetDel, return an error, because the transaction may still roll back.
//   - Another Change becomes part of this one. If it runs on another goroutine and returns later,
//     the holds stay until then, but this Change does not wait for it.
//
// If Redis is down, Delete and Invalidate return an error. Return it to roll the transaction back, or
// use [BestEffort] to commit anyway. Most services want BestEffort. A Change waits for a server that
// does not answer only once, and not at all if the server is already known to be down.
//
// If a removal fails when Change returns, the error goes to its cache's OnError, and the removal is
// retried unless it is a Clear or a ClearPrefix. If ctx has ended, or fn's error mentions a timeout
// or a connection, the commit may still be on its way. The holds then stay for another 10 seconds.
// If Redis is down at that moment, the removals are repeated after those 10 seconds instead.
//
// A Set outside Change replaces a hold, and the local tiers of other processes can lag by some
// milliseconds.
func Change(ctx context.Context, fn func(ctx context.Context) error) error {
	return engine.Change(ctx, fn)
}

// BestEffort returns a context with which Delete, DeleteKey and Invalidate return nil when they fail
// and have been queued for a retry. The failure goes to OnError. Use it where a transaction must commit
// even if Redis is down:
//
//	err := typedcache.Change(typedcache.BestEffort(ctx), func(ctx context.Context) error { ... })
//
// Until the retry succeeds, other processes that can reach Redis may still read the old value. If this
// process dies first, that value stays until its TTL ends. A removal that cannot be retried, as when
// the queue of retries is full, still returns its error.
func BestEffort(ctx context.Context) context.Context { return engine.BestEffort(ctx) }

// Bypass returns a context with which GetOrLoad and GetManyOrLoad skip the cache. They run the loader
// on the caller's goroutine, and neither read nor store anything. Other calls are not affected.
//
// Use it where a cached value will not do, as for SELECT ... FOR UPDATE.
func Bypass(ctx context.Context) context.Context { return engine.Bypass(ctx) }

// OverrideTTL sets the exact TTL of a loader's result. Call it inside the loader, with the loader's
// context. With any other context it does nothing. For an [ErrNotFound] it can shorten
// [Options.NotFoundTTL], but not lengthen it.
//
// If d <= 0, the result is private. It is not stored, and callers who were waiting for this load
// each run their own loader.
func OverrideTTL(ctx context.Context, d time.Duration) { engine.OverrideTTL(ctx, d) }

// AddTags gives tags to all the results of a loader. Call it inside the loader, with the loader's
// context. With any other context it does nothing. It is safe to call it after reading the source:
// if one of the tags has been invalidated since the loader began, the results are not stored.
//
// If the cache has no [Options.Tags], a tag is empty, or there are more than 1,000, the results are
// returned but not stored, and OnError is called. OnError is also called if the loader has already
// returned.
func AddTags(ctx context.Context, names ...string) { engine.AddTags(ctx, names) }

// AddKeyTags is [AddTags] for one key of a batch. It ignores a key that the loader was not asked for.
func AddKeyTags(ctx context.Context, key string, names ...string) { engine.AddKeyTags(ctx, key, names) }

// Package typedcache caches typed values in Redis, on the go-redis client that a program already has.
//
// # Caching
//
// A [Typed] caches values of one type under one key prefix. Create it once, and call
// [Typed.GetOrLoad] wherever you need the value:
//
//	users, err := typedcache.New[User](client, typedcache.Options{Prefix: "user:", TTL: time.Hour})
//	...
//	user, err := users.GetOrLoad(ctx, id, func(ctx context.Context) (User, error) {
//		return db.FindUser(ctx, id)
//	})
//
// The function is called the loader, and what it reads, usually a database, is called the source.
// On a miss, one caller runs its loader while the callers in all other goroutines and processes
// wait for it. That prevents a cache stampede.
//
// After you change the source, call [Typed.Delete]. A load that is still running can then no
// longer store its old result. If Redis is down, frozen or full, GetOrLoad answers from the loader,
// and soon stops waiting for Redis.
//
// # Transactions
//
// Run a transaction inside [Change], and delete before the commit. The cache then never has an older
// value than the source: not at the commit, not after a rollback, and not if the process dies. With
// [BestEffort], the transaction commits even while Redis is down.
//
// # Tags
//
// [Tags] invalidate groups of entries, such as every list that contains a product. Give a call its
// tags with [WithTags], name them inside the loader with [AddTags], or make the value a [Tagger]. A
// loader that reads another cache inherits the tags of what it has read.
//
// # In production
//
// [Options.OutageTTL] keeps results in memory while Redis is down, [Options.Disabled] switches a cache
// off during an incident, and [Options.Audit] finds a forgotten Delete. [Typed.Stats] has the numbers
// for health checks and alerts.
//
// # Hashes
//
// A [HashField] keeps values in the fields of a Redis hash, each with its own TTL. Several of them,
// with different types, can share one hash, which a single call deletes.
//
// # Keys of other types
//
// [Keyed] gives a cache keys of any comparable type, such as int64 IDs. [JoinKey] makes one key of
// several parts.
//
// # Errors
//
// Four errors tell the usual cases apart: nothing is cached ([ErrMiss]), the source has no such thing
// ([ErrNotFound]), the stored bytes are unreadable ([ErrCorrupt]), and Redis did not answer
// ([ErrUnavailable]). Some failures are not returned, as when GetOrLoad has loaded a value but cannot
// store it. Those go to [Options.OnError], or to slog if that is nil.
//
// # Other packages
//
//   - [github.com/typedcache/typedcache/codec] has the encodings, with compression and encryption.
//   - [github.com/typedcache/typedcache/session] has login sessions.
//   - [github.com/typedcache/typedcache/ratelimit] has a rate limiter with HTTP middleware.
//   - [github.com/typedcache/typedcache/otelcache] has traces and metrics.
//   - [github.com/typedcache/typedcache/cachetest] is an in-process Redis for unit tests.
//   - [github.com/typedcache/typedcache/embedded] is an in-process Redis for development.
//
// The manual is in the docs folder of the repository.
package typedcache

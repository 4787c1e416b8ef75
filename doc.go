// Package typedcache caches typed values in Redis, on the go-redis client that a
// program already has.
//
// # Caching
//
// A [Typed] holds values of one type under one key prefix. Make it once, and
// call [Typed.GetOrLoad] wherever the value is needed:
//
//	users, err := typedcache.New[User](client, typedcache.Options{Prefix: "user:", TTL: time.Hour})
//	...
//	user, err := users.GetOrLoad(ctx, id, func(ctx context.Context) (User, error) {
//		return db.FindUser(ctx, id)
//	})
//
// Of all the callers in all processes, one runs the loader while the others
// wait. After changing the source, call [Typed.Delete]: a load that began before
// can then no longer store its result. When Redis is down, frozen or full,
// GetOrLoad answers from the loader, and soon stops waiting for Redis.
//
// # Transactions
//
// Run a transaction inside [Change], and delete before the commit. The cache then never
// lags the source: not at the commit, after a rollback, or when the process dies.
//
// # Tags
//
// [Tags] invalidate groups of entries, such as every list that holds a product. A
// loader can name its tags with [AddTags] after its query. If [Tags.Invalidate] was
// called for one of them while the loader ran, its result is not stored. A loader
// that reads another cache gets the tags of what it has read.
//
// # Hashes
//
// A [HashField] keeps values in the fields of a hash, each with its own TTL, on
// every server from Redis 6.2 on. Several of them, of different types, can share
// one hash, which one call deletes.
//
// # Keys of other types
//
// [Keyed] gives a cache keys of any comparable type, such as int64 IDs, and
// [JoinKey] makes one key of several parts.
//
// # Errors
//
// Not cached ([ErrMiss]), not in the source ([ErrNotFound]), unreadable
// ([ErrCorrupt]) and no answer from Redis ([ErrUnavailable]) are four different
// errors. A failure that is not returned, as when GetOrLoad has loaded a value but
// cannot store it, goes to Options.OnError, or else to slog.
//
// # Other packages
//
// Package session has login sessions, ratelimit a rate limiter with HTTP middleware,
// codec the encodings, and otelcache traces and metrics. cachetest is an in-process
// Redis for unit tests, and embedded one for development. The manual is in the docs
// folder of the repository.
package typedcache

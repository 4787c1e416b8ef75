package typedcache

import (
	"context"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/typedcache/typedcache/codec"
	"github.com/typedcache/typedcache/internal/engine"
	"github.com/typedcache/typedcache/internal/store/entry"
)

// HashMode says how the fields of a hash expire. Each mode can read what the others wrote.
type HashMode int

const (
	// HashAuto uses HashNative if the server supports it, and HashFallback otherwise. Each write
	// finds out for itself, so an upgrade or a failover needs no restart.
	HashAuto HashMode = iota
	// HashNative gives each field a TTL of its own. It is an error before Redis 7.4 or Valkey 9.
	HashNative
	// HashFallback gives the whole key a TTL, and stores a deadline in each field. After that
	// deadline, reads hide the field and writes remove it.
	HashFallback
)

var hashLayouts = map[HashMode]entry.Layout{HashAuto: entry.HashAuto, HashNative: entry.HashNative, HashFallback: entry.HashFallback}

// HashOptions configure a [HashField]. Only TTL is required. [Options] describes the options that both
// have in more detail.
type HashOptions struct {
	// Prefix is put before the key of every hash.
	Prefix string
	// TTL is how long a field lasts. It must be positive, or [NoExpiry]. It has no jitter.
	TTL time.Duration
	// Codec encodes the values. Nil means [codec.JSON].
	Codec codec.Codec
	// Schema is a version that is stored with each field. Fields with another version are misses.
	Schema string
	// Plain stores a struct without the list of its fields. Set it if other programs read the hash.
	Plain bool
	// Unstored names the struct fields that the codec does not store and that may come back empty.
	Unstored []string
	// Verify makes GetOrLoad return [ErrLossy] if a loaded value would not come back unchanged.
	Verify bool
	// NotFoundTTL is how long a loader's [ErrNotFound] is cached. Zero means that it is not cached.
	NotFoundTTL time.Duration
	// Timeout is the longest wait for one round trip to Redis. Zero means 1 second.
	Timeout time.Duration
	// LoadTimeout is how long a loader may run. Zero means 30 seconds.
	LoadTimeout time.Duration
	// SourceLag is how far the source can be behind a write. Set it if loaders read from a replica.
	SourceLag time.Duration
	// MaxLoads limits how many loaders of this HashField run at once. Zero means no limit.
	MaxLoads int
	// MaxValueSize limits the size of an encoded value, in bytes. Zero means 64 MiB.
	MaxValueSize int
	// OnError is called with the failures that are not returned to a caller. If it is nil they are
	// logged to slog. It must not block or call Close.
	OnError func(ctx context.Context, err error)
	// Observer is called around each operation and each run of a loader. It may be nil.
	Observer Observer
	// Disabled is a switch for an incident. While it returns true, GetOrLoad neither reads nor stores.
	Disabled func() bool

	// FieldPrefix is put before the name of every field. HashFields of different types can share
	// one hash, as long as no FieldPrefix is a prefix of another.
	FieldPrefix string
	// Mode says how fields expire. The default, [HashAuto], suits nearly every program.
	Mode HashMode
}

// HashField keeps values of type T in the fields of Redis hashes. Each field has its own TTL, on every
// server from Redis 6.2 on. It is safe for concurrent use.
//
// Its methods do for a field what those of [Typed] do for a key. Every method that takes options also
// takes [IfKeyExists].
type HashField[T any] struct{ cache *engine.Cache[T] }

// NewHashField returns a HashField on client. It sends nothing, so Redis does not need to be up, and
// it never closes client.
func NewHashField[T any](client redis.UniversalClient, opts HashOptions) (*HashField[T], error) {
	layout, ok := hashLayouts[opts.Mode]
	if !ok {
		return nil, fmt.Errorf("typedcache: NewHashField: option Mode is %d: want HashAuto, HashNative or HashFallback", opts.Mode)
	}
	cache, err := newEngine[T](client, Options{
		Prefix:       opts.Prefix,
		TTL:          opts.TTL,
		Jitter:       NoJitter,
		Codec:        opts.Codec,
		Schema:       opts.Schema,
		Plain:        opts.Plain,
		Unstored:     opts.Unstored,
		Verify:       opts.Verify,
		NotFoundTTL:  opts.NotFoundTTL,
		Timeout:      opts.Timeout,
		LoadTimeout:  opts.LoadTimeout,
		SourceLag:    opts.SourceLag,
		MaxLoads:     opts.MaxLoads,
		MaxValueSize: opts.MaxValueSize,
		OnError:      opts.OnError,
		Observer:     opts.Observer,
		Disabled:     opts.Disabled,
	}, layout, opts.FieldPrefix)
	if err != nil {
		return nil, fmt.Errorf("typedcache: NewHashField: %w", err)
	}
	return &HashField[T]{cache}, nil
}

// Get returns a field's value. It returns [ErrMiss] if there is none, and [ErrNotFound] if a loader's
// ErrNotFound is cached.
func (h *HashField[T]) Get(ctx context.Context, key, field string) (T, error) {
	return h.cache.Get(ctx, engine.Ref{Key: key, Field: field})
}

// GetEx is [HashField.Get], but also gives the field a new TTL, atomically.
func (h *HashField[T]) GetEx(ctx context.Context, key, field string, ttl time.Duration) (T, error) {
	return h.cache.GetEx(ctx, engine.Ref{Key: key, Field: field}, ttl)
}

// GetDel returns a field's value and deletes it. If several callers try at once, only one gets it.
func (h *HashField[T]) GetDel(ctx context.Context, key, field string) (T, error) {
	return h.cache.GetDel(ctx, engine.Ref{Key: key, Field: field})
}

// GetAll returns the values of all the fields that begin with the FieldPrefix, by their names without
// it. It leaves out values that it cannot decode, and passes those errors to OnError. If the hash does
// not exist, the map is empty.
func (h *HashField[T]) GetAll(ctx context.Context, key string) (values map[string]T, err error) {
	return h.cache.GetAll(ctx, key)
}

// GetMany is [HashField.GetAll] for the named fields.
func (h *HashField[T]) GetMany(ctx context.Context, key string, fields []string) (values map[string]T, err error) {
	return h.cache.GetFields(ctx, key, fields)
}

// Set stores a field's value. It takes the options [WithTTL], [KeepTTL] and [IfExists].
func (h *HashField[T]) Set(ctx context.Context, key, field string, value T, opts ...Option) error {
	return h.cache.Set(ctx, engine.Ref{Key: key, Field: field}, value, apply(opts))
}

// SetNX stores a field's value unless it already has one, and reports whether it did. It takes the
// option [WithTTL].
func (h *HashField[T]) SetNX(ctx context.Context, key, field string, value T, opts ...Option) (bool, error) {
	return h.cache.SetNX(ctx, engine.Ref{Key: key, Field: field}, value, apply(opts))
}

// SetMany stores all the fields or none of them, atomically. It takes the options of [HashField.Set].
// With [IfExists], every field must exist.
func (h *HashField[T]) SetMany(ctx context.Context, key string, values map[string]T, opts ...Option) error {
	return h.cache.SetMany(ctx, values, engine.FieldRefs(key), apply(opts))
}

// Update replaces a field's value with what fn returns, as [Typed.Update] does. Writes to other fields
// of the hash do not make it start again.
func (h *HashField[T]) Update(ctx context.Context, key, field string, fn func(old T, found bool) (T, error), opts ...Option) (T, error) {
	return h.cache.Update(ctx, engine.Ref{Key: key, Field: field}, fn, apply(opts))
}

// GetOrLoad returns a field's value, and on a miss loads and stores it, as [Typed.GetOrLoad] does.
//
// With [IfKeyExists], it returns [ErrMiss] if the hash has no unexpired value before the load or after
// it, and [ErrUnavailable] if Redis cannot be asked.
func (h *HashField[T]) GetOrLoad(ctx context.Context, key, field string, load func(ctx context.Context) (T, error), opts ...Option) (T, error) {
	return h.cache.GetOrLoad(ctx, engine.Ref{Key: key, Field: field}, load, apply(opts))
}

// TTL returns a field's remaining TTL, or [NoExpiry]. It returns [ErrMiss] if there is no value.
func (h *HashField[T]) TTL(ctx context.Context, key, field string) (time.Duration, error) {
	return h.cache.TTL(ctx, engine.Ref{Key: key, Field: field})
}

// Expire gives a field a new TTL. It returns [ErrMiss] if there is no value.
func (h *HashField[T]) Expire(ctx context.Context, key, field string, ttl time.Duration) error {
	return h.cache.Expire(ctx, engine.Ref{Key: key, Field: field}, ttl)
}

// Persist removes a field's TTL. It returns [ErrMiss] if there is no value.
func (h *HashField[T]) Persist(ctx context.Context, key, field string) error {
	return h.cache.Persist(ctx, engine.Ref{Key: key, Field: field})
}

// Delete removes fields, as [Typed.Delete] removes keys.
func (h *HashField[T]) Delete(ctx context.Context, key string, fields ...string) error {
	return h.cache.Delete(ctx, fields, engine.FieldRefs(key))
}

// DeleteKey is [HashField.Delete] for the whole hash, including the fields of every other FieldPrefix.
func (h *HashField[T]) DeleteKey(ctx context.Context, key string) error {
	return h.cache.DeleteHash(ctx, key)
}

// Mode returns the mode that a write would use now, which is [HashNative] or [HashFallback]. Unless
// HashFallback was chosen, it asks the server, or one of the nodes if there are several.
func (h *HashField[T]) Mode(ctx context.Context) (mode HashMode, err error) {
	switch native, err := h.cache.Native(ctx); {
	case err != nil:
		return HashAuto, err
	case native:
		return HashNative, nil
	}
	return HashFallback, nil
}

// Explain says what is stored in a field, as [Typed.Explain] does for a key.
func (h *HashField[T]) Explain(ctx context.Context, key, field string) (Explanation, error) {
	explanation, err := h.cache.Explain(ctx, engine.Ref{Key: key, Field: field})
	return Explanation(explanation), err
}

// Stats returns the HashField's counters.
func (h *HashField[T]) Stats() Stats { return Stats(h.cache.Counts()) }

// Close does what [Typed.Close] does. The client stays open.
func (h *HashField[T]) Close() error { return h.cache.Close() }

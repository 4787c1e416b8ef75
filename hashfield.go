package typedcache

import (
	"context"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/typedcache/typedcache/codec"
	"github.com/typedcache/typedcache/internal/events"
	"github.com/typedcache/typedcache/internal/store"
	"github.com/typedcache/typedcache/internal/store/entry"
)

// HashMode is how the fields of a hash expire. Either mode reads what the other wrote.
type HashMode int

const (
	// HashAuto is HashNative where the server can, and else HashFallback. Each
	// write finds out for itself, so upgrades and failovers need no restart.
	HashAuto HashMode = iota
	// HashNative uses the fields' own TTLs, and is an error before Redis 7.4 or Valkey 9.
	HashNative
	// HashFallback gives the key a TTL and each field a deadline, past which
	// reads hide it and writes remove it.
	HashFallback
)

var hashLayouts = map[HashMode]entry.Layout{HashAuto: entry.HashAuto, HashNative: entry.HashNative, HashFallback: entry.HashFallback}

// HashOptions configure a HashField. The fields that Options has too mean the
// same here, except that TTLs have no jitter.
type HashOptions struct {
	Prefix       string
	TTL          time.Duration
	Codec        codec.Codec
	Schema       string
	Plain        bool
	Unstored     []string
	Verify       bool
	NotFoundTTL  time.Duration
	Timeout      time.Duration
	LoadTimeout  time.Duration
	SourceLag    time.Duration
	MaxLoads     int
	MaxValueSize int
	OnError      func(ctx context.Context, err error)
	Observer     Observer

	// FieldPrefix comes before every field. HashFields of different types can
	// share one hash if none's FieldPrefix begins another's.
	FieldPrefix string
	// Mode is HashAuto by default.
	Mode HashMode
}

// HashField keeps values of type T in the fields of Redis hashes, each with its
// own TTL, on every server from Redis 6.2 on. It is safe for concurrent use.
//
// Its methods do for a field what those of Typed do for a key. All that take
// options also take IfKeyExists.
type HashField[T any] struct{ core *core[T] }

// NewHashField returns a HashField on client, which stays the caller's to close.
// It sends nothing, so Redis need not be up.
func NewHashField[T any](client redis.UniversalClient, opts HashOptions) (*HashField[T], error) {
	layout, ok := hashLayouts[opts.Mode]
	if !ok {
		return nil, fmt.Errorf("typedcache: NewHashField: option Mode is %d: want HashAuto, HashNative or HashFallback", opts.Mode)
	}
	c, err := newCore[T](client, Options{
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
	}, layout, opts.FieldPrefix)
	if err != nil {
		return nil, fmt.Errorf("typedcache: NewHashField: %w", err)
	}
	return &HashField[T]{c}, nil
}

// Get returns a field's value. It gives ErrMiss if there is none, and
// ErrNotFound while a loader's not-found is remembered.
func (h *HashField[T]) Get(ctx context.Context, key, field string) (T, error) {
	return h.core.get(ctx, store.Ref{Key: key, Field: field})
}

// GetEx is Get that also gives the field a new TTL, atomically.
func (h *HashField[T]) GetEx(ctx context.Context, key, field string, ttl time.Duration) (T, error) {
	return h.core.getEx(ctx, store.Ref{Key: key, Field: field}, ttl)
}

// GetDel returns a field's value and deletes it. Of several callers one gets it.
func (h *HashField[T]) GetDel(ctx context.Context, key, field string) (T, error) {
	return h.core.getDel(ctx, store.Ref{Key: key, Field: field})
}

// GetAll returns the values of the fields that begin with FieldPrefix, named
// without it. It leaves out and reports those that it cannot decode. An absent
// hash gives an empty map.
func (h *HashField[T]) GetAll(ctx context.Context, key string) (values map[string]T, err error) {
	ctx, call := h.core.events.Begin(ctx, "GetAll", 1)
	defer call.End(&err)
	if err := h.core.ready(ctx, call, key); err != nil {
		return nil, err
	}
	fields, entries, err := h.core.store.ReadAll(ctx, key)
	if err != nil {
		call.Count(events.Bypassed)
		return nil, call.RedisError(events.Ref{Key: key}, err)
	}
	return h.collect(ctx, call, key, fields, entries), nil
}

// GetMany is GetAll for the named fields. One that is named twice is read once.
func (h *HashField[T]) GetMany(ctx context.Context, key string, fields []string) (values map[string]T, err error) {
	ctx, call := h.core.events.Begin(ctx, "GetMany", len(fields))
	defer call.End(&err)
	if err := h.core.ready(ctx, call, append([]string{key}, fields...)...); err != nil {
		return nil, err
	}
	fields = distinct(fields)
	entries, err := h.core.store.ReadFields(ctx, key, fields)
	if err != nil {
		for range fields {
			call.Count(events.Bypassed)
		}
		return nil, call.RedisError(events.Ref{Key: key}, err)
	}
	return h.collect(ctx, call, key, fields, entries), nil
}

// collect counts each entry as a read, and returns the values among them.
func (h *HashField[T]) collect(ctx context.Context, call events.Call, key string, fields []string, entries []store.Contents) map[string]T {
	values := make(map[string]T, len(fields))
	failures, q := events.BatchReporter{Call: call}, plainQuery(ctx)
	for i, field := range fields {
		d := h.core.decode(store.ReadReply{Contents: entries[i]}, q)
		d.count(call)
		if d.isValue() {
			values[field] = d.value
		} else if d.decodeErr != nil {
			failures.KeyFailed(ctx, events.Ref{Key: key, Field: field}, d.decodeErr)
		}
	}
	return values
}

// Set stores a field with its TTL. It takes WithTTL, KeepTTL and IfExists.
func (h *HashField[T]) Set(ctx context.Context, key, field string, value T, opts ...Option) error {
	return h.core.set(ctx, store.Ref{Key: key, Field: field}, value, opts)
}

// SetNX stores a field unless it holds a value, and reports whether it did. It takes WithTTL.
func (h *HashField[T]) SetNX(ctx context.Context, key, field string, value T, opts ...Option) (bool, error) {
	return h.core.setNX(ctx, store.Ref{Key: key, Field: field}, value, opts)
}

// SetMany stores all the fields or none, atomically. It takes the options of
// Set; IfExists needs every field to exist.
func (h *HashField[T]) SetMany(ctx context.Context, key string, values map[string]T, opts ...Option) error {
	return h.core.setMany(ctx, values, fieldsOf(key), opts)
}

// Update replaces a field's value with what fn makes of it, as Typed.Update does.
// Writes to other fields do not make it try again.
func (h *HashField[T]) Update(ctx context.Context, key, field string, fn func(old T, found bool) (T, error), opts ...Option) (T, error) {
	return h.core.update(ctx, store.Ref{Key: key, Field: field}, fn, opts)
}

// GetOrLoad returns a field's value, and on a miss loads and stores it, as
// Typed.GetOrLoad does. With IfKeyExists it gives ErrMiss if the hash is not
// live before the load or after it, and ErrUnavailable if Redis cannot say.
func (h *HashField[T]) GetOrLoad(ctx context.Context, key, field string, load func(ctx context.Context) (T, error), opts ...Option) (T, error) {
	return h.core.getOrLoad(ctx, store.Ref{Key: key, Field: field}, load, opts)
}

// TTL returns a field's remaining life, or NoExpiry. It gives ErrMiss if there is no value.
func (h *HashField[T]) TTL(ctx context.Context, key, field string) (time.Duration, error) {
	return h.core.ttl(ctx, store.Ref{Key: key, Field: field})
}

// Expire gives a field a new TTL. It gives ErrMiss if there is no value.
func (h *HashField[T]) Expire(ctx context.Context, key, field string, ttl time.Duration) error {
	return h.core.expire(ctx, store.Ref{Key: key, Field: field}, ttl)
}

// Persist removes a field's TTL. It gives ErrMiss if there is no value.
func (h *HashField[T]) Persist(ctx context.Context, key, field string) error {
	return h.core.persist(ctx, store.Ref{Key: key, Field: field})
}

// Delete removes fields, as Typed.Delete does keys.
func (h *HashField[T]) Delete(ctx context.Context, key string, fields ...string) error {
	return h.core.delete(ctx, fields, fieldsOf(key))
}

// DeleteKey is Delete for the whole hash, with the fields of every FieldPrefix.
func (h *HashField[T]) DeleteKey(ctx context.Context, key string) error {
	return h.core.deleteHash(ctx, key)
}

func fieldsOf(key string) func(string) store.Ref {
	return func(field string) store.Ref { return store.Ref{Key: key, Field: field} }
}

// Mode returns HashNative or HashFallback: how a write would go now. Unless
// HashFallback was chosen it asks the server, or one node of several.
func (h *HashField[T]) Mode(ctx context.Context) (mode HashMode, err error) {
	ctx, call := h.core.events.Begin(ctx, "Mode", 0)
	defer call.End(&err)
	if err := h.core.ready(ctx, call); err != nil {
		return HashAuto, err
	}
	switch native, err := h.core.store.Native(ctx); {
	case err != nil:
		return HashAuto, call.RedisError(nowhere, err)
	case native:
		return HashNative, nil
	}
	return HashFallback, nil
}

// Explain says what is stored in a field, as Typed.Explain does for a key.
func (h *HashField[T]) Explain(ctx context.Context, key, field string) (Explanation, error) {
	return h.core.explain(ctx, store.Ref{Key: key, Field: field})
}

// Stats returns the HashField's counters.
func (h *HashField[T]) Stats() Stats { return Stats(h.core.events.Counts()) }

// Close does what Typed.Close does. The client stays open.
func (h *HashField[T]) Close() error { return h.core.close() }

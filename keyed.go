package typedcache

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"strings"
	"time"
)

// KeyedCache is a view of a [Typed] with keys of type K. Its methods do the same as those of Typed.
// Call Clear, ClearPrefix, Stats and Close on the Typed itself.
//
// Keys that give the same string are the same entry. In a batch each of them gets the same value,
// and the loader is asked only for the first.
type KeyedCache[K comparable, T any] struct {
	typed *Typed[T]
	key   func(K) string
}

// Keyed returns a view of c with keys of type K. The function key converts each K to the string that
// follows the Prefix. It is called from many goroutines, and must always return the same string for
// the same K. If K has several parts, use [JoinKey]. If c or key is nil, every call returns an error.
//
// Batches use K as the key of a map, so if K is an interface, it must not contain a slice or a map.
func Keyed[K comparable, T any](c *Typed[T], key func(K) string) *KeyedCache[K, T] {
	return &KeyedCache[K, T]{typed: c, key: key}
}

var keyEscaper = strings.NewReplacer("%", "%25", ":", "%3A")

// JoinKey joins parts with ":" to make one key. Different parts never give the same key, because it
// writes a "%" in a part as "%25" and a ":" as "%3A". Without any parts it returns "%", because ""
// is the key of one empty part.
func JoinKey(parts ...string) string {
	if len(parts) == 0 {
		return "%"
	}
	escaped := make([]string, len(parts))
	for i, part := range parts {
		escaped[i] = keyEscaper.Replace(part)
	}
	return strings.Join(escaped, ":")
}

// Get is [Typed.Get].
func (c *KeyedCache[K, T]) Get(ctx context.Context, key K) (T, error) {
	if err := c.check(ctx, "Get"); err != nil {
		return *new(T), err
	}
	return c.typed.Get(ctx, c.key(key))
}

// GetEx is [Typed.GetEx].
func (c *KeyedCache[K, T]) GetEx(ctx context.Context, key K, ttl time.Duration) (T, error) {
	if err := c.check(ctx, "GetEx"); err != nil {
		return *new(T), err
	}
	return c.typed.GetEx(ctx, c.key(key), ttl)
}

// GetDel is [Typed.GetDel].
func (c *KeyedCache[K, T]) GetDel(ctx context.Context, key K) (T, error) {
	if err := c.check(ctx, "GetDel"); err != nil {
		return *new(T), err
	}
	return c.typed.GetDel(ctx, c.key(key))
}

// Set is [Typed.Set].
func (c *KeyedCache[K, T]) Set(ctx context.Context, key K, value T, opts ...Option) error {
	if err := c.check(ctx, "Set"); err != nil {
		return err
	}
	return c.typed.Set(ctx, c.key(key), value, opts...)
}

// SetNX is [Typed.SetNX].
func (c *KeyedCache[K, T]) SetNX(ctx context.Context, key K, value T, opts ...Option) (bool, error) {
	if err := c.check(ctx, "SetNX"); err != nil {
		return false, err
	}
	return c.typed.SetNX(ctx, c.key(key), value, opts...)
}

// Update is [Typed.Update].
func (c *KeyedCache[K, T]) Update(ctx context.Context, key K, fn func(old T, found bool) (T, error), opts ...Option) (T, error) {
	if err := c.check(ctx, "Update"); err != nil {
		return *new(T), err
	}
	return c.typed.Update(ctx, c.key(key), fn, opts...)
}

// Delete is [Typed.Delete].
func (c *KeyedCache[K, T]) Delete(ctx context.Context, keys ...K) error {
	if err := c.check(ctx, "Delete"); err != nil {
		return err
	}
	return c.typed.Delete(ctx, c.namesOf(keys)...)
}

// TTL is [Typed.TTL].
func (c *KeyedCache[K, T]) TTL(ctx context.Context, key K) (time.Duration, error) {
	if err := c.check(ctx, "TTL"); err != nil {
		return 0, err
	}
	return c.typed.TTL(ctx, c.key(key))
}

// Expire is [Typed.Expire].
func (c *KeyedCache[K, T]) Expire(ctx context.Context, key K, ttl time.Duration) error {
	if err := c.check(ctx, "Expire"); err != nil {
		return err
	}
	return c.typed.Expire(ctx, c.key(key), ttl)
}

// Persist is [Typed.Persist].
func (c *KeyedCache[K, T]) Persist(ctx context.Context, key K) error {
	if err := c.check(ctx, "Persist"); err != nil {
		return err
	}
	return c.typed.Persist(ctx, c.key(key))
}

// Explain is [Typed.Explain].
func (c *KeyedCache[K, T]) Explain(ctx context.Context, key K) (Explanation, error) {
	if err := c.check(ctx, "Explain"); err != nil {
		return Explanation{}, err
	}
	return c.typed.Explain(ctx, c.key(key))
}

// GetOrLoad is [Typed.GetOrLoad].
func (c *KeyedCache[K, T]) GetOrLoad(ctx context.Context, key K, load func(ctx context.Context) (T, error), opts ...Option) (T, error) {
	if err := c.check(ctx, "GetOrLoad"); err != nil {
		return *new(T), err
	}
	return c.typed.GetOrLoad(ctx, c.key(key), load, opts...)
}

// GetMany is [Typed.GetMany].
func (c *KeyedCache[K, T]) GetMany(ctx context.Context, keys []K) (map[K]T, error) {
	if err := c.check(ctx, "GetMany", keys...); err != nil {
		return nil, err
	}
	names := c.namesOf(keys)
	values, err := c.typed.GetMany(ctx, names)
	if err != nil {
		return nil, err
	}
	return byKey(keys, names, values), nil
}

// SetMany is [Typed.SetMany]. If two keys give one string and their values differ, it
// stores nothing and returns an error, since a map has no order to choose by.
func (c *KeyedCache[K, T]) SetMany(ctx context.Context, values map[K]T, opts ...Option) error {
	if err := c.check(ctx, "SetMany"); err != nil {
		return err
	}
	byName := make(map[string]T, len(values))
	for key, value := range values {
		name := c.key(key)
		other, taken := byName[name]
		if taken && !reflect.DeepEqual(value, other) {
			return c.typed.cache.Refuse(ctx, "SetMany", name, errors.New("two keys give the same string, and their values differ"))
		}
		byName[name] = value
	}
	return c.typed.SetMany(ctx, byName, opts...)
}

// GetManyOrLoad is [Typed.GetManyOrLoad]. Inside load, [AddKeyTags] takes the string form of a key.
func (c *KeyedCache[K, T]) GetManyOrLoad(
	ctx context.Context, keys []K, load func(ctx context.Context, missing []K) (map[K]T, error), opts ...Option,
) (map[K]T, error) {
	if err := c.check(ctx, "GetManyOrLoad", keys...); err != nil {
		return nil, err
	}
	names := c.namesOf(keys)
	values, err := c.typed.GetManyOrLoad(ctx, names, c.loaderByName(keys, names, load), opts...)
	if err != nil {
		return nil, err
	}
	return byKey(keys, names, values), nil
}

// loaderByName adapts load to string keys. It does not keep the slice keys, because the caller may
// change that while a load is still running.
func (c *KeyedCache[K, T]) loaderByName(
	keys []K, names []string, load func(context.Context, []K) (map[K]T, error),
) func(context.Context, []string) (map[string]T, error) {
	if load == nil {
		return nil // Typed refuses a nil loader.
	}
	firstKeys := make(map[string]K, len(keys))
	for i := len(keys) - 1; i >= 0; i-- {
		firstKeys[names[i]] = keys[i]
	}
	return func(ctx context.Context, missingNames []string) (map[string]T, error) {
		missing := make([]K, len(missingNames))
		for i, name := range missingNames {
			missing[i] = firstKeys[name]
		}
		loaded, err := load(ctx, missing)
		if err != nil {
			return nil, err
		}
		// The source may spell a key differently, as in lower case, so keys are matched by their strings.
		byName := make(map[string]T, len(loaded))
		for key, value := range loaded {
			name := c.key(key)
			_, taken := byName[name]
			if !taken || key == firstKeys[name] {
				byName[name] = value
			}
		}
		return byName, nil
	}
}

func (c *KeyedCache[K, T]) namesOf(keys []K) []string {
	names := make([]string, len(keys))
	for i, key := range keys {
		names[i] = c.key(key)
	}
	return names
}

// byKey converts a map by name to a map by key. names has the name of each of keys.
func byKey[K comparable, T any](keys []K, names []string, byName map[string]T) map[K]T {
	values := make(map[K]T, len(byName))
	for i, key := range keys {
		if value, ok := byName[names[i]]; ok {
			values[key] = value
		}
	}
	return values
}

// check returns the error that [Keyed] has no way to return. It also checks that mapKeys can be used
// as the keys of a map.
func (c *KeyedCache[K, T]) check(ctx context.Context, op string, mapKeys ...K) error {
	switch {
	case c.typed == nil:
		return &OpError{Op: op, Err: errors.New("the cache that Keyed was given is nil")}
	case c.key == nil:
		return c.typed.cache.Refuse(ctx, op, "", errors.New("the key function that Keyed was given is nil"))
	case slices.ContainsFunc(mapKeys, func(key K) bool { return !reflect.ValueOf(&key).Elem().Comparable() }):
		return c.typed.cache.Refuse(ctx, op, "", errors.New("a key contains a slice, a map or a function, and so cannot be the key of a map"))
	}
	return nil
}

package local

import (
	"reflect"
	"sync"
	"time"
)

// Untracked keeps values in a [Tier] without a tracking connection, so it learns only of the changes
// that this process makes. It is for the time when Redis is unavailable. A nil Untracked is always empty.
type Untracked[V any] struct {
	tier *Tier

	mu      sync.Mutex
	cleanup *time.Timer // It empties the tier once everything in it has expired.
}

type untrackedEntry[V any] struct {
	entryMeta
	value V
}

// NewUntracked returns an empty Untracked, which keeps each value for at most ttl.
func NewUntracked[V any](maxBytes int64, ttl time.Duration) (*Untracked[V], error) {
	tier, err := newTier(Config{MaxBytes: maxBytes, TTL: ttl})
	return &Untracked[V]{tier: tier}, err
}

// Version returns the current [Version] of key. Call it before the load whose result is to be kept.
func (u *Untracked[V]) Version(key string) Version {
	if u == nil {
		return Version{}
	}
	return Version{drops: u.tier.stripeOf(key).drops.Load()}
}

// Store keeps value, which refers to size bytes, for ttl. It does nothing if key has been dropped since
// its version was taken.
func (u *Untracked[V]) Store(version Version, key string, value V, size int, ttl time.Duration) {
	version.start = time.Now() // As in Redis, the TTL of a result begins when it is stored.
	u.tier.add(version, key, &untrackedEntry[V]{value: value}, size+int(reflect.TypeFor[untrackedEntry[V]]().Size()), ttl)

	u.mu.Lock()
	defer u.mu.Unlock()
	if u.cleanup == nil {
		u.cleanup = time.AfterFunc(u.tier.TTL, u.tier.entries.InvalidateAll)
	} else {
		u.cleanup.Reset(u.tier.TTL)
	}
}

// Get returns the value under key, or nil. The caller must not change it.
func (u *Untracked[V]) Get(key string) *V {
	if u == nil {
		return nil
	}
	if e, _ := u.tier.get(key); e != nil {
		return &e.(*untrackedEntry[V]).value
	}
	return nil
}

// Drop removes key, and keeps a load that is running from bringing it back.
func (u *Untracked[V]) Drop(key string) {
	if u != nil {
		u.tier.Drop(key)
	}
}

// DropAll does what [Untracked.Drop] does, for every key.
func (u *Untracked[V]) DropAll() {
	if u != nil {
		u.tier.DropAll()
	}
}

// Close frees the memory at once.
func (u *Untracked[V]) Close() {
	if u == nil {
		return
	}
	u.tier.DropAll()
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.cleanup != nil {
		u.cleanup.Stop()
	}
}

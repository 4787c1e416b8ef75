// Package local is the in-process tier of a cache. It serves an entry only while a tracking
// connection to the entry's server is up, over which the server reports every change of a key.
package local

import (
	"hash/maphash"
	"math"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/maypok86/otter/v2"

	"github.com/typedcache/typedcache/internal/conn"
	"github.com/typedcache/typedcache/internal/local/tracking"
)

const (
	stripeCount = 1024
	// otterOverhead is about how many bytes otter needs for each entry.
	otterOverhead = 120
)

// Config describes a [Tier].
type Config struct {
	// Prefix is what the tier's keys begin with in Redis.
	Prefix string
	// MaxBytes bounds the memory of all entries together.
	MaxBytes int64
	// TTL is the longest time for which an entry is kept.
	TTL time.Duration
	// Report is called once each time that a tracking connection is lost or refused.
	Report func(error)
}

// Tier keeps entries by their keys, without the prefix. A nil Tier is always empty.
type Tier struct {
	Config
	watch   *tracking.Watch // It is nil in the tier of an [Untracked].
	entries *otter.Cache[string, tierEntry]
	clock   *lazyClock

	seed    maphash.Seed
	stripes [stripeCount]stripe
	// removals counts the events that remove entries: drops, and the ends of epochs.
	removals atomic.Uint64
	// lastEpoch is the epoch of the entry that was added last.
	lastEpoch atomic.Pointer[tracking.Epoch]
}

// tierEntry is a pointer to a struct that embeds an [entryMeta]. With a type parameter in its
// place, all of otter would be compiled again for each cached type.
type tierEntry interface{ meta() *entryMeta }

// entryMeta is what the Tier itself needs to know about an entry.
type entryMeta struct {
	expires time.Time
	weight  uint32
	epoch   *tracking.Epoch
	key     [40]byte
}

func (m *entryMeta) meta() *entryMeta { return m }

// copyKey returns a copy of key, which is inside the entry if it fits. A hit mostly waits for
// memory, and comparing such a key brings the value into the CPU's cache too.
func (m *entryMeta) copyKey(key string) string {
	if len(key) > len(m.key) {
		return strings.Clone(key)
	}
	return unsafe.String(&m.key[0], copy(m.key[:], key))
}

// stripe orders the adds and the drops of some of the keys. It prevents this race:
//  1. A reads v1 from Redis.
//  2. B writes v2. The key is dropped from the tier, which does not have it yet.
//  3. A adds v1, and nothing will ever drop it.
type stripe struct {
	mu    sync.Mutex
	drops atomic.Uint64
}

// lazyClock is otter's clock, which moves only when an entry is added or the tier is tidied.
// A hit checks the entry's expiry itself, together with its epoch, and so reads the time only once.
type lazyClock struct {
	start   time.Time
	elapsed atomic.Int64
}

func (c *lazyClock) update()                               { c.elapsed.Store(int64(time.Since(c.start))) }
func (c *lazyClock) NowNano() int64                        { return c.start.UnixNano() + c.elapsed.Load() }
func (c *lazyClock) Tick(d time.Duration) <-chan time.Time { return time.Tick(d) }

// New returns an empty Tier. It opens the tracking connection at once if the client has a single server.
func New(c *conn.Conn, config Config) (*Tier, error) {
	t, err := newTier(config)
	if err != nil {
		return nil, err
	}
	t.watch = c.Watch(tracking.Listener{Prefix: config.Prefix, Changed: t.Drop, Lost: t.dropEndedEpochs, Tidy: t.tidy, Report: config.Report})
	return t, nil
}

func newTier(config Config) (*Tier, error) {
	clock := &lazyClock{start: time.Now()}
	entries, err := otter.New(&otter.Options[string, tierEntry]{
		MaximumWeight: uint64(config.MaxBytes),
		Weigher:       func(_ string, e tierEntry) uint32 { return e.meta().weight },
		ExpiryCalculator: otter.ExpiryWritingFunc(func(e otter.Entry[string, tierEntry]) time.Duration {
			return max(time.Until(e.Value.meta().expires), 1) // To otter, zero or less means never.
		}),
		Clock: clock,
	})
	if err != nil {
		return nil, err
	}
	// The heartbeats of the tracking connections do the work of otter's goroutine. A tier
	// therefore leaves nothing running once its client is closed.
	entries.StopAllGoroutines()
	return &Tier{Config: config, entries: entries, clock: clock, seed: maphash.MakeSeed()}, nil
}

// Close empties the tier and stops tracking its prefix.
func (t *Tier) Close() {
	if t != nil {
		t.watch.Close()
		t.entries.InvalidateAll()
	}
}

// get returns the entry under key if that may be served, or else nil. It also returns the time
// at which it checked that. The caller must not change the entry.
func (t *Tier) get(key string) (_ tierEntry, now time.Time) {
	if t == nil {
		return nil, now
	}
	e, found := t.entries.GetIfPresent(key)
	if !found {
		return nil, now
	}
	if now = time.Now(); !t.valid(e.meta(), key, now) {
		return nil, now
	}
	return e, now
}

func (t *Tier) valid(m *entryMeta, key string, now time.Time) bool {
	return now.Before(m.expires) && (t.watch == nil || t.watch.Tracks(m.epoch, key, now))
}

// Version is the state of a key before a read from Redis. The tier keeps the result of that
// read only if the key still has the same Version.
type Version struct {
	epoch *tracking.Epoch
	drops uint64
	start time.Time
}

// Valid reports whether the key was being tracked. If not, the result of the read cannot be kept.
func (v Version) Valid() bool { return v.epoch != nil }

// Version returns the current Version of key. Call it before the read whose result is to be kept.
func (t *Tier) Version(key string) Version {
	if t == nil {
		return Version{}
	}
	return Version{epoch: t.watch.Epoch(key), drops: t.stripeOf(key).drops.Load(), start: time.Now()}
}

// add keeps e, which takes size bytes, unless the key may have changed since its version was
// taken. ttl is the time that the key had left in Redis.
func (t *Tier) add(version Version, key string, e tierEntry, size int, ttl time.Duration) {
	m := e.meta()
	m.epoch, m.weight = version.epoch, uint32(min(int64(size+len(key)+otterOverhead), math.MaxUint32))
	m.expires = version.start.Add(min(ttl-time.Millisecond, t.TTL)) // Redis rounds a TTL to the millisecond.
	s := t.stripeOf(key)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.drops.Load() == version.drops && t.valid(m, key, time.Now()) {
		t.clock.update()
		t.lastEpoch.Store(m.epoch)
		t.entries.Set(m.copyKey(key), e)
	}
}

// Drop removes key, and changes its [Version] so that no read in progress brings it back.
func (t *Tier) Drop(key string) {
	if t == nil {
		return
	}
	s := t.stripeOf(key)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.drops.Add(1)
	t.entries.Invalidate(key)
	t.removals.Add(1)
}

// DropAll does what [Tier.Drop] does, for every key.
func (t *Tier) DropAll() {
	if t == nil {
		return
	}
	for i := range t.stripes {
		s := &t.stripes[i]
		s.mu.Lock()
		s.drops.Add(1)
		s.mu.Unlock()
	}
	t.entries.InvalidateAll()
	t.removals.Add(1)
}

// dropEndedEpochs frees the memory of entries that get no longer returns.
func (t *Tier) dropEndedEpochs() {
	t.removals.Add(1)
	for key, e := range t.entries.All() {
		if e.meta().epoch.Over() {
			t.entries.Invalidate(key)
		}
	}
	t.tidy()
}

// tidy frees the memory of expired entries.
func (t *Tier) tidy() {
	t.clock.update()
	t.entries.CleanUp()
}

func (t *Tier) stripeOf(key string) *stripe {
	return &t.stripes[maphash.String(t.seed, key)%stripeCount]
}

// Package local is the in-process tier. It keeps an entry only while a link to
// the entry's server is up, over which the server announces every change.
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
)

const (
	stripes = 1024
	// overhead is about what otter takes for each entry.
	overhead = 120
)

// Config describes a Tier.
type Config struct {
	Prefix   string
	MaxBytes int64
	TTL      time.Duration
	Report   func(error) // told once each time that a link is lost or refused
}

// Tier holds entries by key, without the prefix. A nil Tier holds nothing.
type Tier struct {
	Config
	watch *conn.Watch
	items *otter.Cache[string, Entry]

	seed    maphash.Seed
	stripes [stripes]stripe
	losses  atomic.Uint64 // drops, and ends of epochs
}

// Entry is a pointer to a struct that embeds an Item. A type parameter in its
// place would compile all of otter again for each cached type.
type Entry interface{ item() *Item }

// Item is the Tier's own part of an Entry.
type Item struct {
	expires time.Time
	weight  uint32
	epoch   *conn.Epoch
	key     [40]byte
}

func (it *Item) item() *Item { return it }

// own returns a copy of key, inside the item if it fits. A hit is mostly a wait
// for memory, and comparing the key then fetches the value too.
func (it *Item) own(key string) string {
	if len(key) > len(it.key) {
		return strings.Clone(key)
	}
	return unsafe.String(&it.key[0], copy(it.key[:], key))
}

// stripe orders the fills and drops of some keys. Without it:
//  1. A reads v1 from Redis.
//  2. B writes v2, and the key is dropped here, where nothing is held yet.
//  3. A fills v1, which nothing will ever drop.
type stripe struct {
	mu    sync.Mutex
	drops atomic.Uint64
}

// New returns a Tier, and starts its link if the server is known already.
func New(c *conn.Conn, config Config) (*Tier, error) {
	items, err := otter.New(&otter.Options[string, Entry]{
		MaximumWeight: uint64(config.MaxBytes),
		Weigher:       func(_ string, e Entry) uint32 { return e.item().weight },
		ExpiryCalculator: otter.ExpiryWritingFunc(func(e otter.Entry[string, Entry]) time.Duration {
			return max(time.Until(e.Value.item().expires), 1) // otter takes 0 or less for never
		}),
	})
	if err != nil {
		return nil, err
	}
	// The links' heartbeats do the work of otter's own goroutine, so that a tier
	// without links has none, and nothing is left running after its client is closed.
	items.StopAllGoroutines()
	t := &Tier{Config: config, items: items, seed: maphash.MakeSeed()}
	t.watch = c.Watch(conn.Listener{Prefix: config.Prefix, Changed: t.Drop, Lost: t.sweep, Tidy: items.CleanUp, Report: config.Report})
	return t, nil
}

// Close empties the tier, and gives up its share of the links.
func (t *Tier) Close() {
	if t != nil {
		t.watch.Close()
		t.items.InvalidateAll()
	}
}

// Get returns the entry under key, which must not be changed, or nil.
func (t *Tier) Get(key string) Entry {
	if t == nil {
		return nil
	}
	if e, ok := t.items.GetIfPresent(key); ok && t.watch.Hears(e.item().epoch, key) {
		return e
	}
	return nil
}

// Ticket is the right to fill a key with what a read finds.
type Version struct {
	epoch *conn.Epoch
	drops uint64
	start time.Time
}

// Valid is false while the key's link is down.
func (t Version) Valid() bool { return t.epoch != nil }

// Begin must come before the read whose result goes to Fill.
func (t *Tier) Version(key string) Version {
	if t == nil {
		return Version{}
	}
	return Version{epoch: t.watch.Epoch(key), drops: t.stripe(key).drops.Load(), start: time.Now()}
}

// Fill keeps e, which takes size bytes, unless the key may have changed since the
// ticket was issued. life is what it had left in Redis.
func (t *Tier) Fill(ticket Version, key string, e Entry, size int, life time.Duration) {
	it := e.item()
	it.epoch, it.weight = ticket.epoch, uint32(min(int64(size+len(key)+overhead), math.MaxUint32))
	it.expires = ticket.start.Add(min(life-time.Millisecond, t.TTL)) // Redis rounds a life to the millisecond
	s := t.stripe(key)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.drops.Load() == ticket.drops && t.watch.Hears(ticket.epoch, key) && time.Until(it.expires) > 0 {
		t.items.Set(it.own(key), e)
	}
}

// Drop removes key, and voids the tickets issued for it.
func (t *Tier) Drop(key string) {
	if t == nil {
		return
	}
	s := t.stripe(key)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.drops.Add(1)
	t.items.Invalidate(key)
	t.noteLoss()
}

func (t *Tier) noteLoss() { t.losses.Add(1) }

// DropAll is Drop for every key.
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
	t.items.InvalidateAll()
	t.noteLoss()
}

// sweep frees the entries of ended epochs, which Get already hides.
func (t *Tier) sweep() {
	t.noteLoss()
	for key, e := range t.items.All() {
		if e.item().epoch.Over() {
			t.items.Invalidate(key)
		}
	}
	t.items.CleanUp()
}

func (t *Tier) stripe(key string) *stripe {
	return &t.stripes[maphash.String(t.seed, key)%stripes]
}

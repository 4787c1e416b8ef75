// Package local is the in-process tier. It keeps an entry only while a link to
// the entry's server is up, over which the server announces every change.
package local

import (
	"errors"
	"hash/maphash"
	"math"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/maypok86/otter/v2"
	"github.com/redis/go-redis/v9"

	"github.com/typedcache/typedcache/internal/conn"
	"github.com/typedcache/typedcache/internal/work"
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
	conn  *conn.Conn
	items *otter.Cache[string, Entry]
	tasks *work.Group
	links sync.Map // *redis.Client to *link

	seed    maphash.Seed
	stripes [stripes]stripe
	warned  sync.Once
	losses  atomic.Uint64 // drops, and ends of epochs
}

// Entry is a pointer to a struct that embeds an Item. A type parameter in its
// place would compile all of otter again for each cached type.
type Entry interface{ item() *Item }

// Item is the Tier's own part of an Entry.
type Item struct {
	expires time.Time
	weight  uint32
	epoch   *epoch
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
	t := &Tier{Config: config, conn: c, items: items, tasks: work.NewGroup(), seed: maphash.MakeSeed()}
	if c.Single() {
		t.Begin("")
	}
	return t, nil
}

// Close ends the links and empties the tier.
func (t *Tier) Close() {
	if t != nil {
		t.tasks.Close()
		t.items.InvalidateAll()
	}
}

// Get returns the entry under key, which must not be changed, or nil.
func (t *Tier) Get(key string) Entry {
	if t == nil {
		return nil
	}
	if e, ok := t.items.GetIfPresent(key); ok && t.watches(e.item().epoch, key) {
		return e
	}
	return nil
}

// watches reports whether e still hears of changes to key, which a failover or a
// change of shards may have moved.
func (t *Tier) watches(e *epoch, key string) bool {
	return !e.over.Load() && (t.conn.Single() || t.conn.Owner(t.Prefix+key) == e.server)
}

// Ticket is the right to fill a key with what a read finds.
type Ticket struct {
	epoch *epoch
	drops uint64
	start time.Time
}

// Valid is false while the key's link is down.
func (t Ticket) Valid() bool { return t.epoch != nil }

// Begin must come before the read whose result goes to Fill.
func (t *Tier) Begin(key string) Ticket {
	if t == nil {
		return Ticket{}
	}
	server := t.conn.Owner(t.Prefix + key)
	if server == nil {
		if t.conn.Wrapped() {
			t.warned.Do(func() { t.Report(errWrapped) })
		}
		return Ticket{}
	}
	return Ticket{epoch: t.linkTo(server).current(), drops: t.stripe(key).drops.Load(), start: time.Now()}
}

var errWrapped = errors.New("off: it needs a *redis.Client, *redis.ClusterClient or *redis.Ring, not a wrapper")

func (t *Tier) linkTo(server *redis.Client) *link {
	l, ok := t.links.Load(server)
	if !ok {
		l, _ = t.links.LoadOrStore(server, &link{
			server: server, prefix: t.Prefix, tasks: t.tasks, report: t.Report,
			drop: t.Drop, sweep: t.sweep, ended: t.noteLoss, tidy: t.items.CleanUp, gone: func() { t.links.Delete(server) },
		})
	}
	return l.(*link)
}

// Fill keeps e, which takes size bytes, unless the key may have changed since the
// ticket was issued. life is what it had left in Redis.
func (t *Tier) Fill(ticket Ticket, key string, e Entry, size int, life time.Duration) {
	it := e.item()
	it.epoch, it.weight = ticket.epoch, uint32(min(int64(size+len(key)+overhead), math.MaxUint32))
	it.expires = ticket.start.Add(min(life-time.Millisecond, t.TTL)) // Redis rounds a life to the millisecond
	s := t.stripe(key)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.drops.Load() == ticket.drops && t.watches(ticket.epoch, key) && time.Until(it.expires) > 0 {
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
	for _, l := range t.links.Range {
		l.(*link).restart()
	}
	t.sweep()
}

// sweep frees the entries of ended epochs, which Get already hides.
func (t *Tier) sweep() {
	for key, e := range t.items.All() {
		if e.item().epoch.over.Load() {
			t.items.Invalidate(key)
		}
	}
	t.items.CleanUp()
}

func (t *Tier) stripe(key string) *stripe {
	return &t.stripes[maphash.String(t.seed, key)%stripes]
}

package conn

import (
	"errors"
	"iter"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"weak"

	"github.com/redis/go-redis/v9"
)

// Listener is told of the changes to the keys under a prefix. Its functions must not block.
type Listener struct {
	Prefix  string
	Changed func(key string) // without the Prefix
	Lost    func()           // an Epoch has ended
	Tidy    func()           // about once a second while a link is up
	Report  func(error)      // once each time that a link is lost or refused
}

// Watch is a Listener's share of the client's links. It ends with Close, or when it is collected.
type Watch struct {
	Listener
	hub    *hub
	serial int
	warned sync.Once
	closed atomic.Bool
}

// Epoch is a stretch of time in which no announcement of one server was missed.
type Epoch struct {
	server *redis.Client
	over   atomic.Bool
}

// Over reports whether the Epoch has ended.
func (e *Epoch) Over() bool { return e.over.Load() }

// tracking is a client's watches, and the link to each server that serves them all.
type tracking struct {
	links sync.Map // a server's *redis.Client to its *link

	mu      sync.Mutex
	watches []watchRef // only appended to or replaced, so that a copy needs no lock
	serial  int        // of the latest Watch
}

type watchRef struct {
	prefix string
	watch  weak.Pointer[Watch]
}

// open returns nil if the Watch has been closed or collected.
func (ref watchRef) open() *Watch {
	if w := ref.watch.Value(); w != nil && !w.closed.Load() {
		return w
	}
	return nil
}

// Watch starts to tell listener of changes, and starts the link if the server is known already.
func (c *Conn) Watch(listener Listener) *Watch {
	w, t := &Watch{Listener: listener, hub: c.hub}, &c.hub.tracking
	t.mu.Lock()
	t.serial++
	w.serial = t.serial
	t.makeRoom()
	t.watches = append(t.watches, watchRef{listener.Prefix, weak.Make(w)})
	t.mu.Unlock()
	if c.hub.single {
		w.Epoch("")
	}
	return w
}

// Close ends the Watch.
func (w *Watch) Close() {
	w.closed.Store(true)
	for _, l := range w.hub.tracking.links.Range {
		l.(*link).changed.raise()
	}
}

var errWrapped = errors.New("off: it needs a *redis.Client, *redis.ClusterClient or *redis.Ring, not a wrapper")

// Epoch returns the one in which changes to key are announced, or nil after seeing to it that
// one is on its way. So no link is kept up to a server that is no longer used.
func (w *Watch) Epoch(key string) *Epoch {
	if !w.hub.shares {
		w.warned.Do(func() { w.Report(errWrapped) })
		return nil
	}
	server := w.hub.owner(w.Prefix + key)
	if server == nil {
		return nil
	}
	return w.hub.linkTo(server).epochFor(w)
}

// Hears reports whether e still brings the changes to key, which a change of shards may have moved.
func (w *Watch) Hears(e *Epoch, key string) bool {
	return !e.Over() && (w.hub.single || w.hub.owner(w.Prefix+key) == e.server)
}

// Single reports whether all keys are on one server, for good.
func (w *Watch) Single() bool { return w.hub.single }

// makeRoom forgets the watches that have ended, once the list is full. It leaves room for as many
// again as it keeps, so that opening thousands takes linear time. It needs the lock.
func (t *tracking) makeRoom() {
	if len(t.watches) < cap(t.watches) {
		return
	}
	kept := slices.DeleteFunc(slices.Clone(t.watches), func(ref watchRef) bool { return ref.open() == nil })
	t.watches = append(make([]watchRef, 0, 2*len(kept)+1), kept...)
}

// matching yields the watches whose prefix passes the test.
func (t *tracking) matching(test func(prefix string) bool) iter.Seq[*Watch] {
	t.mu.Lock()
	watches := t.watches
	t.mu.Unlock()
	return func(yield func(*Watch) bool) {
		for _, ref := range watches {
			if !test(ref.prefix) {
				continue
			}
			if w := ref.open(); w != nil && !yield(w) {
				return
			}
		}
	}
}

func (t *tracking) all() iter.Seq[*Watch] { return t.matching(func(string) bool { return true }) }

func (t *tracking) announce(key string) {
	for w := range t.matching(func(prefix string) bool { return strings.HasPrefix(key, prefix) }) {
		w.Changed(key[len(w.Prefix):])
	}
}

// cover returns the fewest prefixes that cover the watches, since Redis refuses any that
// overlap, and the serial of the latest Watch among them.
func (t *tracking) cover() (prefixes []string, serial int) {
	var all []string
	for w := range t.all() {
		all, serial = append(all, w.Prefix), w.serial
	}
	slices.Sort(all)
	for _, prefix := range all {
		if len(prefixes) == 0 || !strings.HasPrefix(prefix, prefixes[len(prefixes)-1]) {
			prefixes = append(prefixes, prefix)
		}
	}
	return prefixes, serial
}

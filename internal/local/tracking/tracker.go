// Package tracking tells local tiers which keys have changed in Redis.
//
// A [Tracker] serves all the tiers of one client. It keeps one tracking connection to each
// server, on which CLIENT TRACKING sends an invalidation message for every change of a key
// under the tiers' prefixes. Each tier has a [Watch], and may serve an entry only during the
// [Epoch] in which it read that entry.
package tracking

import (
	"context"
	"iter"
	"slices"
	"strings"
	"sync"
	"weak"

	"github.com/redis/go-redis/v9"
)

// Client is what a [Tracker] needs to know about the user's go-redis client.
type Client interface {
	// ServerOf returns the client of the server that owns key, or nil if that is not known. It never waits.
	ServerOf(key string) *redis.Client
	// SingleServer reports whether all keys are always on one server.
	SingleServer() bool
	// Wrapped reports whether the client is of a type that may change keys or send them elsewhere.
	Wrapped() bool
	// Go runs task in the background until the client's last user closes, which cancels the
	// task's context and waits for it. After that, Go reports false and runs nothing.
	Go(task func(context.Context)) bool
}

// Tracker has the watches of one client, and the tracking connections that serve them.
type Tracker struct {
	client      Client
	connections sync.Map // It maps a server's *redis.Client to its *connection.

	mu      sync.Mutex
	watches []watchRef // The slice is only appended to or replaced, so a copy of it needs no lock.
	lastID  int        // Watches are numbered in the order of their creation.
}

// watchRef refers to a Watch weakly, because a program may drop a cache without closing it.
type watchRef struct {
	prefix string
	watch  weak.Pointer[Watch]
}

// open returns the Watch, or nil if it has been closed or collected.
func (ref watchRef) open() *Watch {
	if w := ref.watch.Value(); w != nil && !w.closed.Load() {
		return w
	}
	return nil
}

// New returns a Tracker, which connects to no server until it has a Watch.
func New(client Client) *Tracker { return &Tracker{client: client} }

// Watch starts to pass changes to listener. It connects at once if the client has a single server.
func (t *Tracker) Watch(listener Listener) *Watch {
	w := &Watch{listener: listener, tracker: t, singleServer: t.client.SingleServer()}
	t.mu.Lock()
	t.lastID++
	w.id = t.lastID
	t.compactLocked()
	t.watches = append(t.watches, watchRef{listener.Prefix, weak.Make(w)})
	t.mu.Unlock()
	if w.singleServer {
		w.Epoch("")
	}
	return w
}

// compactLocked forgets the watches that have ended, once the slice is full. It leaves room for
// as many watches as it keeps, so that opening thousands of caches takes linear time.
func (t *Tracker) compactLocked() {
	if len(t.watches) < cap(t.watches) {
		return
	}
	kept := slices.DeleteFunc(slices.Clone(t.watches), func(ref watchRef) bool { return ref.open() == nil })
	t.watches = append(make([]watchRef, 0, 2*len(kept)+1), kept...)
}

func (t *Tracker) connectionTo(server *redis.Client) *connection {
	c, known := t.connections.Load(server)
	if !known {
		// go-redis closes the client of a server that has left, and makes a new one if it returns.
		for former := range t.connections.Range {
			if isClosed(former.(*redis.Client)) {
				t.connections.Delete(former)
			}
		}
		c, _ = t.connections.LoadOrStore(server, &connection{tracker: t, server: server, watchesChanged: make(chan struct{}, 1)})
	}
	return c.(*connection)
}

// matching yields the open watches whose prefix passes the test.
func (t *Tracker) matching(test func(prefix string) bool) iter.Seq[*Watch] {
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

func (t *Tracker) all() iter.Seq[*Watch] { return t.matching(func(string) bool { return true }) }

// invalidate passes a changed key to the watches of its prefixes.
func (t *Tracker) invalidate(key string) {
	for w := range t.matching(func(prefix string) bool { return strings.HasPrefix(key, prefix) }) {
		w.listener.Changed(key[len(w.listener.Prefix):])
	}
}

// prefixes returns the prefixes to track, and the ID of the newest Watch that they serve. It
// leaves out each prefix that begins with another, because Redis refuses prefixes that overlap.
func (t *Tracker) prefixes() (prefixes []string, newestID int) {
	var all []string
	for w := range t.all() {
		all, newestID = append(all, w.listener.Prefix), w.id
	}
	slices.Sort(all)
	for _, prefix := range all {
		if len(prefixes) == 0 || !strings.HasPrefix(prefix, prefixes[len(prefixes)-1]) {
			prefixes = append(prefixes, prefix)
		}
	}
	return prefixes, newestID
}

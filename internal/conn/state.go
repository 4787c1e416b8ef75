package conn

import (
	"context"
	"hash/maphash"
	"reflect"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
	"weak"

	"github.com/redis/go-redis/v9"

	"github.com/typedcache/typedcache/internal/local/tracking"
	"github.com/typedcache/typedcache/internal/work"
)

// clientState is what all the Conns of one client share.
type clientState struct {
	*clientInfo
	created  time.Time
	seed     maphash.Seed
	tracker  *tracking.Tracker
	prefixes *prefixTable
	tasks    atomic.Pointer[work.Group] // It is nil once the last user has closed.

	root       *node        // This is the only node, or the stand-in while a key's server is unknown.
	masterless *node        // This stands in for the Cluster slots that have no working master.
	nodes      sync.Map     // It maps a server's *redis.Client to its *node, for a Cluster or a Ring.
	untilSweep atomic.Int64 // This many more nodes are made before former ones are looked for.
	// suspectSlotsUntil is when nodeFor stops looking for slots without a master, as a time since created.
	suspectSlotsUntil atomic.Int64

	// Each client has its own pools, because a channel must stay in the synctest bubble that made it.
	spareRequests, sparePipelines sync.Pool

	users map[weak.Pointer[Conn]]bool // The registry's lock guards it.
}

// registry finds the state of a client. It refers to states weakly, as a state does to its users,
// because a program may drop a cache and its client without closing either.
var registry = struct {
	mu     sync.Mutex
	states map[any]weak.Pointer[clientState]
}{states: map[any]weak.Pointer[clientState]{}}

// registryKey returns the key of a client in the registry. An address does not keep the client
// alive, and is not reused while the client's state exists.
func registryKey(client redis.UniversalClient) any {
	type address struct {
		of reflect.Type
		at uintptr
	}
	switch v := reflect.ValueOf(client); {
	case v.Kind() == reflect.Pointer:
		return address{v.Type(), v.Pointer()}
	case v.Comparable():
		return client
	}
	return new(int) // Nothing shows whether two such wrappers are the same.
}

// addUser registers c as a user of client, and returns the client's state.
func addUser(client redis.UniversalClient, c *Conn) *clientState {
	registry.mu.Lock()
	defer registry.mu.Unlock()
	id := registryKey(client)
	s := registry.states[id].Value()
	if s == nil {
		s = newClientState(client)
		registry.states[id] = weak.Make(s)
		runtime.AddCleanup(s, unregister, id)
	}
	s.forgetDroppedUsersLocked()
	s.users[weak.Make(c)] = true
	s.resumeTasks()
	s.copied.Store(nil) // The next copy gets the hooks that have been added since.
	return s
}

func newClientState(client redis.UniversalClient) *clientState {
	s := &clientState{clientInfo: describe(client), created: time.Now(), seed: maphash.MakeSeed(), users: map[weak.Pointer[Conn]]bool{}}
	server, _ := s.inner.(*redis.Client)
	s.root, s.masterless = newNode(s, server, ""), newNode(s, nil, "")
	s.tracker, s.prefixes = tracking.New(s), &prefixTable{prefixes: map[string]*prefixEntry{}}
	return s
}

func unregister(id any) {
	registry.mu.Lock()
	defer registry.mu.Unlock()
	if registry.states[id].Value() == nil {
		delete(registry.states, id)
	}
}

// forgetDroppedUsersLocked stops at the first user that is alive, so it leaves the map empty if
// there is none. A map's order is random, so it forgets more users the more have been dropped.
func (s *clientState) forgetDroppedUsersLocked() {
	for user := range s.users {
		if user.Value() != nil {
			return
		}
		delete(s.users, user)
	}
}

// removeUser stops the background tasks and waits for them, if no other user is left.
func (s *clientState) removeUser(c *Conn) {
	var tasks *work.Group
	registry.mu.Lock()
	delete(s.users, weak.Make(c))
	s.forgetDroppedUsersLocked()
	if len(s.users) == 0 {
		tasks = s.tasks.Swap(nil)
	}
	registry.mu.Unlock()
	if tasks != nil {
		tasks.Close()
	}
}

// resumeTasks allows background tasks again. Without its probe, an open breaker would never close.
func (s *clientState) resumeTasks() {
	if s.tasks.Load() == nil {
		s.tasks.CompareAndSwap(nil, work.NewGroup())
	}
}

// Go runs task in the background until the client's last user closes. After that it reports false.
func (s *clientState) Go(task func(context.Context)) bool {
	tasks := s.tasks.Load()
	return tasks != nil && tasks.Go(func() { task(tasks.Context()) })
}

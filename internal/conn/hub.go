package conn

import (
	"context"
	"hash/maphash"
	"reflect"
	"runtime"
	"sync"
	"sync/atomic"
	"weak"

	"github.com/redis/go-redis/v9"

	"github.com/typedcache/typedcache/internal/local/tracking"
	"github.com/typedcache/typedcache/internal/work"
)

// hub is what exists once for each client, whoever uses it.
type hub struct {
	*client
	id    any // in the registry
	tasks *work.Group
	seed  maphash.Seed

	root       *node        // the only node, or the stand-in while a key's node is unknown
	nodes      sync.Map     // a server's *redis.Client to its *node, for a Cluster or a Ring
	untilSweep atomic.Int64 // how many more nodes are made before former ones are looked for
	tracker    *tracking.Tracker

	// Each hub has its own pools, since a channel must stay in the synctest bubble that made it.
	spareRequests, spareExchanges sync.Pool

	users map[weak.Pointer[Conn]]bool // the registry's lock guards it
}

// registry finds a client's hub. Its pointers are weak, as are those of a hub to its users,
// since a program may drop a cache and its client without closing either.
var registry = struct {
	sync.Mutex
	hubs map[any]weak.Pointer[hub]
}{hubs: map[any]weak.Pointer[hub]{}}

// identity stands for a client in the registry. An address keeps no client alive, and is
// not used again while that client's hub lives.
func identity(client redis.UniversalClient) any {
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
	return new(int) // nothing tells whether two such wrappers are one
}

func joinHub(client redis.UniversalClient, c *Conn) *hub {
	registry.Lock()
	defer registry.Unlock()
	id := identity(client)
	h := registry.hubs[id].Value()
	if h == nil {
		h = &hub{client: describe(client), id: id, tasks: work.NewGroup(), seed: maphash.MakeSeed(), users: map[weak.Pointer[Conn]]bool{}}
		h.root = newNode(h, "")
		h.tracker = tracking.New(h)
		registry.hubs[id] = weak.Make(h)
		runtime.AddCleanup(h, forgetHub, id)
	}
	h.forgetDroppedUsers()
	h.users[weak.Make(c)] = true
	h.view.Store(nil) // so that it gets the hooks that have been added since
	return h
}

func forgetHub(id any) {
	registry.Lock()
	defer registry.Unlock()
	if registry.hubs[id].Value() == nil {
		delete(registry.hubs, id)
	}
}

// forgetDroppedUsers stops at the first user who is alive, so the table is left empty if none is.
// A map's order is random, so a call forgets more of them the more there are.
func (h *hub) forgetDroppedUsers() {
	for user := range h.users {
		if user.Value() != nil {
			return
		}
		delete(h.users, user)
	}
}

func (h *hub) leave(c *Conn) {
	registry.Lock()
	delete(h.users, weak.Make(c))
	h.forgetDroppedUsers()
	last := len(h.users) == 0
	if last && registry.hubs[h.id].Value() == h {
		delete(registry.hubs, h.id)
	}
	registry.Unlock()
	if last {
		h.tasks.Close()
	}
}

// ServerOf implements [tracking.Client].
func (h *hub) ServerOf(key string) *redis.Client { return h.owner(key) }

// SingleServer implements [tracking.Client].
func (h *hub) SingleServer() bool { return h.single }

// Wrapped implements [tracking.Client].
func (h *hub) Wrapped() bool { return !h.shares }

// Go implements [tracking.Client].
func (h *hub) Go(task func(context.Context)) bool {
	return h.tasks.Go(func() { task(h.tasks.Context()) })
}

package conn

import (
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

// node is what a Conn knows about one server. Commands still go through the
// user's client, so that its hooks and its redirects apply; cluster.go has the exception.
type node struct {
	conn    *Conn
	breaker breaker
	queue   queue
	scripts atomic.Uint64         // the bits of the scripts that the server was sent
	master  atomic.Pointer[views] // nil unless reads may bypass a ClusterClient
	merges  atomic.Bool           // whether MGET is correct here
}

func newNode(c *Conn) *node {
	n := &node{conn: c}
	n.breaker.made = time.Now()
	n.merges.Store(c.single)
	// Exchanges that are not shared get as many lanes as plain go-redis has connections.
	lanes := max(c.limits.poolSize, minOwnLanes)
	if !c.shares {
		lanes = max(lanes, minWrapperLanes)
	}
	sharedLanes := minSharedLanes
	if !c.single {
		sharedLanes = 1 // the other nodes keep the client busy, and fewer lanes make larger batches
	}
	n.queue.shared = newLine(sharedLanes, maxSharedLanes, sharedBounds, c.timeout)
	n.queue.own = newLine(lanes, lanes, ownBounds, c.timeout)
	n.queue.heavy = newLine(lanes, lanes, ownBounds, c.timeout)
	return n
}

// Owner returns the client of the server that holds key, or nil if that is not
// known. It never waits.
func (c *Conn) Owner(key string) *redis.Client {
	var owner *redis.Client
	switch client := c.client.(type) {
	case *redis.Client:
		owner = client
	case *redis.ClusterClient:
		owner = knownMaster(client, key)
	case *redis.Ring:
		owner, _ = client.GetShardClientForKey(key)
	}
	return owner
}

// Wrapped reports whether the client is of a type whose servers Owner cannot see.
func (c *Conn) Wrapped() bool { return !c.shares }

// Single reports whether all keys have the same Owner, for good.
func (c *Conn) Single() bool { return c.single }

// IsRing reports whether client is a Ring, or a wrapper that can be seen to hold one.
func IsRing(client redis.UniversalClient) bool {
	_, isRing := unwrap(client).(*redis.Ring)
	return isRing
}

// RoundTrip is about the shortest recent exchange with the server of key, or 0 before the first.
func (c *Conn) RoundTrip(key string) time.Duration {
	q := &c.nodeFor(key).queue
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.roundTrip
}

func (c *Conn) nodeFor(key string) *node {
	if c.Single() {
		return c.root
	}
	owner := c.Owner(key)
	if owner == nil {
		return c.root
	}
	addr := owner.Options().Addr
	known, ok := c.nodes.Load(addr)
	if !ok {
		known, _ = c.nodes.LoadOrStore(addr, newNode(c))
	}
	n := known.(*node)
	if c.cluster != nil {
		n.follow(owner)
	}
	return n
}

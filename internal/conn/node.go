package conn

import (
	"cmp"
	"iter"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

// hiddenPoolSize is assumed when a node's server is not known. It is large because a wrapper may
// batch what it is given, as an AutoPipeliner does.
const hiddenPoolSize = 128

// node has the queues and the breaker of one server. Commands still go through the user's client,
// so that its hooks and its redirects apply.
type node struct {
	state     *clientState
	server    *redis.Client // It is nil for a stand-in.
	sampleKey string        // The server owned this key when the node was made.
	breaker   breaker
	idle      idleCheck

	sentScripts  atomic.Uint64             // This has the bits of the scripts whose source was sent.
	merges       atomic.Bool               // MGET gives correct results here.
	rememberedAt atomic.Pointer[time.Time] // A context last remembered a timeout here at this time.
	outage       atomic.Pointer[Outage]    // It is nil while the node works.

	poolSize   int // This bounds senders.
	maxWriters int // This bounds writers.

	mu     sync.Mutex
	queues [queueCount]queue
	// senders counts the connections in use, including those of the probe and of abandoned writes.
	senders int
	// writers counts those of them that writes and scripts use.
	writers         int
	writeAnsweredAt time.Time
	failedAt        time.Time // The last pipeline that got no answer ended at this time.
	optionalTimeout optionalTimeout
	roundTrip       time.Duration // This is about the shortest recent one, or 0 until one is measured.
	silenceCheckAt  time.Time     // A timer calls checkSilence at this time, unless it is zero.
}

func newNode(s *clientState, server *redis.Client, sampleKey string) *node {
	n := &node{state: s, server: server, sampleKey: sampleKey, poolSize: hiddenPoolSize}
	n.breaker.created = s.created
	n.merges.Store(s.single)
	if server != nil {
		o := server.Options()
		n.poolSize = max(1, min(o.PoolSize, cmp.Or(o.MaxActiveConns, o.PoolSize)))
	}
	n.initQueues()
	return n
}

// nodeFor returns the node that is to get the commands on key.
func (s *clientState) nodeFor(key string) *node {
	if s.root.server != nil {
		return s.root
	}
	server, masterless := s.locate(key)
	switch {
	case masterless:
		return s.masterless
	case server == nil:
		return s.root
	}
	n, known := s.nodes.Load(server)
	if !known {
		s.forgetFormerNodes()
		n, _ = s.nodes.LoadOrStore(server, newNode(s, server, key))
	}
	return n.(*node)
}

// forgetFormerNodes keeps the map of nodes from growing as addresses change. A node that has only
// lost the slot of its sample key is made again at its next call. The search runs only once the
// map has doubled, because otherwise the first calls to a large Cluster would take quadratic time.
func (s *clientState) forgetFormerNodes() {
	if s.untilSweep.Add(-1) >= 0 {
		return
	}
	var kept int64
	for server, n := range s.nodes.Range {
		if s.ServerOf(n.(*node).sampleKey) == server {
			kept++
		} else {
			s.nodes.Delete(server)
		}
	}
	s.untilSweep.Store(kept)
}

// allNodes yields the nodes of the servers and the two stand-ins.
func (s *clientState) allNodes() iter.Seq[*node] {
	return func(yield func(*node) bool) {
		if yield(s.root) && yield(s.masterless) {
			s.nodes.Range(func(_, n any) bool { return yield(n.(*node)) })
		}
	}
}

// atFault reports whether a failed reply says something about n. After a redirect it is about
// another server, unless n is a stand-in for whichever server that is.
func (n *node) atFault(reply Reply) bool { return !reply.Redirected || n.server == nil }

// IsRing reports whether client is a Ring, or a wrapper that visibly contains one.
func IsRing(client redis.UniversalClient) bool {
	_, isRing := unwrap(client).(*redis.Ring)
	return isRing
}

// RoundTrip returns about the shortest recent round trip to the server of key, or 0 before the first.
func (c *Conn) RoundTrip(key string) time.Duration { return c.state.nodeFor(key).usualRoundTrip() }

func (n *node) usualRoundTrip() time.Duration {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.roundTrip
}

// recordRoundTripLocked takes in the duration of a pipeline. Zero means that it got no answer.
func (n *node) recordRoundTripLocked(took time.Duration, idle bool) {
	switch {
	case took == 0:
	case n.roundTrip == 0 || took < n.roundTrip:
		n.roundTrip = took
	case idle:
		// Under load, a longer time is more likely a wait for a CPU than for the network.
		n.roundTrip += min(took-n.roundTrip, n.roundTrip) / 64
	}
}

// Queued returns how many calls of all the client's users are waiting to be sent.
func (c *Conn) Queued() (count int) {
	for n := range c.state.allNodes() {
		n.mu.Lock()
		for i := range n.queues {
			count += n.queues[i].length
		}
		n.mu.Unlock()
	}
	return count
}

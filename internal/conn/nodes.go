package conn

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

// node is what a hub knows about one server. Commands still go through the user's client,
// so that its hooks and its redirects apply.
type node struct {
	hub     *hub
	sample  string // a key that it held when it was made
	breaker breaker
	scripts atomic.Uint64 // the bits of the scripts that the server was sent
	failing atomic.Bool   // its last exchange got no answer
	merges  atomic.Bool   // whether MGET is correct here

	rememberedAt atomic.Pointer[time.Time] // when a context last remembered a timeout here

	mu sync.Mutex
	// Each kind of request has its own line, so that light ones never wait behind large ones.
	shared, alone line
	roundTrip     time.Duration // about the shortest of late; 0 until one is measured
	stallWatched  bool          // a timer will call checkStall
	silenceCheck  time.Time     // when a timer will call checkSilence, or zero
}

func newNode(h *hub, sample string) *node {
	n := &node{hub: h, sample: sample}
	n.breaker.made = time.Now()
	n.merges.Store(h.single)
	n.shared = line{usualLanes: usualSharedLanes, maxLanes: maxSharedLanes}
	if !h.single {
		n.shared.usualLanes = 1 // the other nodes keep the client busy, and fewer lanes make larger exchanges
	}
	lanes := max(h.poolSize, minAloneLanes)
	if !h.shares {
		lanes = max(lanes, minWrapperLanes)
	}
	n.alone = line{usualLanes: lanes, maxLanes: lanes}
	return n
}

func (h *hub) nodeFor(key string) *node {
	if h.single {
		return h.root
	}
	owner := h.owner(key)
	if owner == nil {
		return h.root
	}
	n, known := h.nodes.Load(owner)
	if !known {
		h.forgetFormerNodes()
		n, _ = h.nodes.LoadOrStore(owner, newNode(h, key))
	}
	return n.(*node)
}

// forgetFormerNodes keeps the table from growing as addresses change. A node that has
// only lost the slot of its sample is made anew at its next call. It looks only once the
// table has doubled, or getting to know a large Cluster would take quadratic time.
func (h *hub) forgetFormerNodes() {
	if h.untilSweep.Add(-1) >= 0 {
		return
	}
	var kept int64
	for owner, n := range h.nodes.Range {
		if h.owner(n.(*node).sample) == owner {
			kept++
		} else {
			h.nodes.Delete(owner)
		}
	}
	h.untilSweep.Store(kept)
}

// IsRing reports whether client is a Ring, or a wrapper that can be seen to hold one.
func IsRing(client redis.UniversalClient) bool {
	_, isRing := unwrap(client).(*redis.Ring)
	return isRing
}

// RoundTrip is about the shortest recent exchange with the server of key, or 0 before the first.
func (c *Conn) RoundTrip(key string) time.Duration {
	n := c.hub.nodeFor(key)
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.roundTrip
}

// Queued returns how many calls of all the client's users are waiting to be sent.
func (c *Conn) Queued() int {
	count := c.hub.root.queued()
	for _, n := range c.hub.nodes.Range {
		count += n.(*node).queued()
	}
	return count
}

func (n *node) queued() (count int) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, l := range []*line{&n.shared, &n.alone} {
		for r := l.first; r != nil; r = r.next {
			count++
		}
	}
	return count
}

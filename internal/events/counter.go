package events

import (
	"math/rand/v2"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/cpu"
)

// stripedCounter is a counter that many cores can increment at once. With a single word they
// would wait for its cache line, which takes longer than a hit in the local tier.
type stripedCounter [16]struct {
	n atomic.Uint64
	_ cpu.CacheLinePad
}

// stripeIndexes gives each core the same index again and again, so that its stripe stays in its cache.
var stripeIndexes = sync.Pool{New: func() any { return new(rand.Uint32()) }}

func (c *stripedCounter) increment() {
	index := stripeIndexes.Get().(*uint32)
	n := &c[*index%uint32(len(c))].n
	if old := n.Load(); !n.CompareAndSwap(old, old+1) {
		n.Add(1)
		*index = rand.Uint32() // Another core uses this stripe too.
	}
	stripeIndexes.Put(index)
}

func (c *stripedCounter) sum() (total uint64) {
	for i := range c {
		total += c[i].n.Load()
	}
	return total
}

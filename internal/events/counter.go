package events

import (
	"math/rand/v2"
	"sync/atomic"

	"golang.org/x/sys/cpu"
)

// stripedCounter is a counter that many cores can increment at once. With a single word they
// would wait for its cache line, which takes longer than a hit in the local tier.
type stripedCounter [16]struct {
	n atomic.Uint64
	_ cpu.CacheLinePad
}

func (c *stripedCounter) increment() { c[rand.Uint32()%uint32(len(c))].n.Add(1) }

func (c *stripedCounter) sum() (total uint64) {
	for i := range c {
		total += c[i].n.Load()
	}
	return total
}

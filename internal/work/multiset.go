package work

import "sync"

// Multiset counts how often each item has been added and not yet removed. It is safe for concurrent
// use, and the zero value is empty.
type Multiset[Item comparable] struct {
	mu     sync.Mutex
	counts map[Item]int
}

// Add adds delta, which may be negative, to the count of each of items.
func (m *Multiset[Item]) Add(delta int, items ...Item) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.counts == nil {
		m.counts = map[Item]int{}
	}
	for _, item := range items {
		m.counts[item] += delta
		if m.counts[item] == 0 {
			delete(m.counts, item)
		}
	}
	if len(m.counts) == 0 {
		m.counts = nil // A map never gives its memory back.
	}
}

// Has reports whether the count of item is not zero.
func (m *Multiset[Item]) Has(item Item) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.counts[item] != 0
}

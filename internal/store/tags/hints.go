package tags

import (
	"hash/maphash"
	"strings"
	"sync"

	"github.com/typedcache/typedcache/internal/store/entry"
)

const (
	// MaxHintBytes limits the memory of one cache's [Hints].
	MaxHintBytes = 8 << 20
	// hintOverhead is about what a map takes for each hint, at its least dense.
	hintOverhead = 64
)

// Hints remembers which tags and tokens each key had when this process last read or wrote it. The next
// read can then fetch those tags' tokens in the same round trip as the entry. A wrong hint costs a round
// trip, and never gives a wrong result. A nil Hints remembers nothing.
//
// Hints are kept in two generations. When the current one is full it becomes the previous one, so the
// keys that have not been used for a whole generation are forgotten.
type Hints struct {
	seed maphash.Seed

	mu                sync.RWMutex
	current, previous map[uint64]entry.TagTokens // They are keyed by a hash, because a key may be large.
	bytes             int                        // The size of current.
}

// NewHints returns an empty Hints.
func NewHints() *Hints {
	return &Hints{seed: maphash.MakeSeed(), current: map[uint64]entry.TagTokens{}}
}

// Get returns what was last remembered for key.
func (h *Hints) Get(key string) entry.TagTokens {
	if h == nil {
		return ""
	}
	hash := maphash.String(h.seed, key)
	h.mu.RLock()
	defer h.mu.RUnlock()
	if hint, ok := h.current[hash]; ok {
		return hint
	}
	return h.previous[hash]
}

// Remember records the tags and tokens that the entry under key has.
func (h *Hints) Remember(key string, tagTokens entry.TagTokens) {
	if h == nil {
		return
	}
	hash := maphash.String(h.seed, key)
	h.mu.RLock()
	unchanged := h.current[hash] == tagTokens && (tagTokens != "" || h.previous[hash] == "")
	h.mu.RUnlock()
	if unchanged {
		return
	}

	h.mu.Lock()
	defer h.mu.Unlock()
	if old, ok := h.current[hash]; ok {
		h.bytes -= hintSize(old)
		delete(h.current, hash)
	}
	delete(h.previous, hash)
	if tagTokens == "" {
		return
	}
	if h.bytes+hintSize(tagTokens) > MaxHintBytes/2 {
		h.previous, h.current, h.bytes = h.current, map[uint64]entry.TagTokens{}, 0
	}
	// As a substring, the hint would keep the whole stored value in memory.
	h.current[hash] = entry.TagTokens(strings.Clone(string(tagTokens)))
	h.bytes += hintSize(tagTokens)
}

// hintSize allows an eighth for the allocator, which rounds sizes up.
func hintSize(tagTokens entry.TagTokens) int { return hintOverhead + len(tagTokens) + len(tagTokens)/8 }

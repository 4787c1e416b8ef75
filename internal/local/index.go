package local

import (
	"hash/maphash"
	"sync/atomic"

	"github.com/maypok86/otter/v2"
)

const (
	bytesPerSlot = 512 // of MaxBytes, so the index takes 1/64 of that
	maxSlots     = 1 << 16
)

// index is a short cut to the items in otter, whose keys have a slot to themselves. A hit
// is mostly a wait for memory, and otter's bucket and node are two more such waits.
//
// otter does not hear of these hits, and needs to if it is to choose what to evict.
// So the first eviction turns the index off for good.
type index struct {
	seed  maphash.Seed
	slots []atomic.Pointer[Item]
	off   atomic.Bool
}

func newIndex(maxBytes int64) *index {
	return &index{seed: maphash.MakeSeed(), slots: make([]atomic.Pointer[Item], min(maxBytes/bytesPerSlot+1, maxSlots))}
}

func (x *index) slot(key string) *atomic.Pointer[Item] {
	// This scales 32 bits of the hash to the number of slots, without a division.
	return &x.slots[maphash.String(x.seed, key)>>32*uint64(len(x.slots))>>32]
}

// find returns the item that otter has under key, though it may have expired, or nil.
func (x *index) find(key string) *Item {
	if x.off.Load() {
		return nil
	}
	if it := x.slot(key).Load(); it != nil && it.name == key {
		return it
	}
	return nil
}

// add must come before otter has the item, so that its removal comes after.
func (x *index) add(it *Item) { x.slot(it.name).Store(it) }

// remove is called by otter as a part of each deletion.
func (x *index) remove(deleted otter.DeletionEvent[string, Entry]) {
	x.slot(deleted.Key).CompareAndSwap(deleted.Value.item(), nil)
	if deleted.Cause == otter.CauseOverflow {
		x.off.Store(true)
	}
}

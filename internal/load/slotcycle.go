package load

import "sync"

// The loaders of two caches with MaxLoads may read each other. Each could then have all its slots taken
// by loaders that wait for a slot of the other. So the Coordinators record which of them wait for which,
// and a flight that would close such a cycle runs on the slot of the loader that is waiting for it.

// slotWaitsMu guards Coordinator.slotWaits of all Coordinators. Only a flight that finds no slot takes it.
var slotWaitsMu sync.Mutex

// beginSlotWait records that the loaders above f will wait for a slot of its cache. It reports false,
// and records nothing, if the loaders of that cache are already waiting for theirs.
func (f *flight) beginSlotWait() (mayWait bool) {
	var blocked []*Coordinator
	for outer := f.outer; outer != nil; outer = outer.outer {
		if outer.co.slots != nil && !isClosed(outer.loaded) {
			blocked = append(blocked, outer.co)
		}
	}
	if len(blocked) == 0 {
		return true
	}
	slotWaitsMu.Lock()
	defer slotWaitsMu.Unlock()
	for _, co := range blocked {
		if f.co.waitsForLocked(co) {
			return false
		}
	}
	for _, co := range blocked {
		co.slotWaits[f.co]++
	}
	f.blocked = blocked
	return true
}

// endSlotWait undoes [flight.beginSlotWait].
func (f *flight) endSlotWait() {
	if len(f.blocked) == 0 {
		return
	}
	slotWaitsMu.Lock()
	defer slotWaitsMu.Unlock()
	for _, co := range f.blocked {
		co.slotWaits[f.co]--
		if co.slotWaits[f.co] == 0 {
			delete(co.slotWaits, f.co)
		}
	}
}

// waitsForLocked reports whether co is other, or waits for it through any number of caches. The search
// ends, because no wait that would close a cycle is ever recorded.
func (co *Coordinator) waitsForLocked(other *Coordinator) bool {
	for next := range co.slotWaits {
		if next.waitsForLocked(other) {
			return true
		}
	}
	return co == other
}

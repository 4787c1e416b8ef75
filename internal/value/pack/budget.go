package pack

import (
	"reflect"

	"github.com/typedcache/typedcache/internal/errs"
)

// A byte of input can stand for a struct of any size, and MessagePack states a list's
// length first, so that all of its memory would be taken at once. A decoding may
// therefore build baseBudget bytes, and budgetPerByte more for each byte of its input.
// The text of strings and byte slices is not counted: it is no longer than the input.
const (
	baseBudget    = 128 << 20
	budgetPerByte = 4
)

var errSpent = errs.Safef(nil, "the value would take more memory than one decoding may: %d MiB, plus %d times its encoded size", baseBudget>>20, budgetPerByte)

// budget is what one decoding may still build.
type budget struct{ left uint64 }

func budgetFor(inputSize int) budget { return budget{baseBudget + budgetPerByte*uint64(inputSize)} }

// spend takes the cost of count values of the given size, before they are made.
func (b *budget) spend(count int, size uintptr) error {
	// The first test keeps the product in the second from overflowing.
	if uint64(size) > 1<<31 || uint64(count)*uint64(size) > b.left {
		return errSpent
	}
	b.left -= uint64(count) * uint64(size)
	return nil
}

// What the runtime takes for a map, roughly.
const (
	mapHeader   = 48
	mapMinSlots = 8   // a map with any entries has room for this many
	mapMaxSlot  = 144 // of larger entries a map holds only pointers
)

// spendOnMap takes the cost of a map of type t with count entries.
func (b *budget) spendOnMap(t reflect.Type, count int) error {
	if count == 0 {
		return b.spend(1, mapHeader)
	}
	entry := t.Key().Size() + t.Elem().Size() + 1
	if err := b.spend(count, entry); err != nil {
		return err
	}
	// A large map is up to half empty.
	spareSlots := max(count, mapMinSlots)
	return b.spend(spareSlots, min(entry, mapMaxSlot))
}

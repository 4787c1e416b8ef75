// Package budget limits the memory that one decoding may build. A byte of input
// can stand for a struct of any size, so a limit on the input is not enough.
package budget

import (
	"reflect"

	"github.com/typedcache/typedcache/internal/errs"
)

// A decoding may build Base bytes, and PerByte more for each byte of its input.
// The text of strings and byte slices is not counted: it is no longer than the input.
const (
	Base    = 128 << 20
	PerByte = 4
)

// ErrSpent is the error of a decoding that would go over its limit.
var ErrSpent = errs.Safef(nil, "the value would take more memory than one decoding may: %d MiB, plus %d times its encoded size", Base>>20, PerByte)

// Budget is what one decoding may still build.
type Budget struct{ left uint64 }

// For returns the budget for an input of that many bytes.
func For(inputSize int) Budget { return Budget{Base + PerByte*uint64(inputSize)} }

// Spend takes the cost of count values of the given size, before they are made.
func (b *Budget) Spend(count int, size uintptr) error {
	// The first test keeps the product in the second from overflowing.
	if uint64(size) > 1<<31 || uint64(count)*uint64(size) > b.left {
		return ErrSpent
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

// SpendOnMap takes the cost of a map of type t with count entries.
func (b *Budget) SpendOnMap(t reflect.Type, count int) error {
	if count == 0 {
		return b.Spend(1, mapHeader)
	}
	entry := t.Key().Size() + t.Elem().Size() + 1
	if err := b.Spend(count, entry); err != nil {
		return err
	}
	// A large map is up to half empty.
	spareSlots := max(count, mapMinSlots)
	return b.Spend(spareSlots, min(entry, mapMaxSlot))
}

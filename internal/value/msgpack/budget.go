package msgpack

import (
	"math"
	"reflect"

	"github.com/typedcache/typedcache/internal/errs"
)

// One byte of input can stand for a struct of any size, and MessagePack states a list's length
// first, so a short input could make the decoder allocate a huge amount at once. A decoding may
// therefore allocate only baseBudget bytes, plus budgetPerByte for each byte of its input. The
// content of strings and byte slices is not counted, because it is no longer than the input.
const (
	baseBudget    = 128 << 20
	budgetPerByte = 4
)

var errSpent = errs.Safef(nil, "the value would take more memory than one decoding may: %d MiB, plus %d times its encoded size", baseBudget>>20, budgetPerByte)

var errWouldOverspend = errs.Safef(errs.ErrTooLarge, "the value is too large to be read back, because one decoding may take only %d MiB of memory, "+
	"plus %d times the encoded size", baseBudget>>20, budgetPerByte)

// budget is the memory that one decoding may still allocate. The encoder spends the same amounts
// from an unlimited budget, so that it can refuse a value that the decoder would refuse.
type budget struct{ left uint64 }

func budgetFor(inputSize int) budget { return budget{baseBudget + budgetPerByte*uint64(inputSize)} }

const unlimited = math.MaxUint64

// checkSpent returns an error if b, which began as unlimited, has spent more than a decoding of
// inputSize bytes may.
func (b *budget) checkSpent(inputSize int) error {
	if unlimited-b.left > budgetFor(inputSize).left {
		return errWouldOverspend
	}
	return nil
}

// spendOnZero subtracts the cost of clearing a value of type t. Only a large one counts: hostile input
// could repeat a key to have it cleared over and over.
func (b *budget) spendOnZero(t reflect.Type) error {
	const maxFree = 4096
	if size := t.Size(); size > maxFree {
		return b.spend(1, size)
	}
	return nil
}

// spend subtracts the cost of count values of the given size. Call it before allocating them.
func (b *budget) spend(count int, size uintptr) error {
	// The first test keeps the product in the second from overflowing.
	if uint64(size) > 1<<31 || uint64(count)*uint64(size) > b.left {
		return errSpent
	}
	b.left -= uint64(count) * uint64(size)
	return nil
}

// These are rough figures for the memory that the runtime uses for a map.
const (
	mapHeader   = 48
	mapMinSlots = 8   // A map with any entries has room for this many.
	mapMaxSlot  = 144 // A map keeps only pointers to larger entries.
)

// spendOnMap subtracts the cost of a map of type t with count entries.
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

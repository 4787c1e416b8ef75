package local

import (
	"reflect"
	"sync/atomic"

	"github.com/typedcache/typedcache/internal/store"
	"github.com/typedcache/typedcache/internal/value"
)

// Values keeps values of one type in a Tier, in the form that is quickest to hand out.
// The zero value, whose Tier is nil, holds nothing.
type Values[T any] struct {
	*Tier
	tokens *Tier // nil without tags
	coder  *value.Coder[T]
	copier *Copier[T] // nil if the tier holds payloads
	sizer  Sizer[T]
}

// held is a value, as a payload or decoded, or a remembered not-found.
type held[T any] struct {
	Item
	stamp     localStamp
	confirmed atomic.Uint64 // see holdsTokens
	notFound  bool
	value     T
	payload   string
}

// NewValues returns Values on tier, which are valid while tokens holds the tokens of their
// tags. If shared is set, all callers get the same value.
func NewValues[T any](tier, tokens *Tier, coder *value.Coder[T], shared bool) Values[T] {
	v := Values[T]{Tier: tier, tokens: tokens, coder: coder, sizer: SizerFor[T](coder.BuildsTrees())}
	switch copier := CopierFor[T](); {
	case shared:
		v.copier = &Copier[T]{}
	case copier != nil && (copier.Assigns() || coder.BuildsTrees()):
		v.copier = copier
	}
	return v
}

// Lookup returns store.Value after it has set *value, or store.NotFound, or store.Absent.
func (v *Values[T]) Lookup(key string, value *T) store.Kind {
	h, ok := v.Get(key).(*held[T])
	switch {
	case !ok, !v.tokens.holdsTokens(h.stamp, &h.confirmed):
		return store.Absent
	case h.notFound:
		return store.NotFound
	case v.copier != nil:
		v.copier.Copy(value, &h.value)
		return store.Value
	}
	decoded, err := v.coder.Decode(h.payload)
	if err != nil {
		return store.Absent // Redis's copy gives the same error, and reports it
	}
	*value = decoded
	return store.Value
}

// Keep holds what a read has found: a not-found, or a value with its decoding.
func (v *Values[T]) Keep(ticket Ticket, key string, e *store.Entry, value T) {
	// After a redirect the entry came from a node that the ticket's link does not watch.
	if !ticket.Valid() || e.Redirected {
		return
	}
	h := &held[T]{notFound: e.Kind == store.NotFound, stamp: localStampOf(e.Stamp)}
	size := len(e.Payload)
	switch {
	case h.notFound:
	case v.copier == nil:
		h.payload = e.Payload
	default:
		size = max(size, v.copyInto(h, value, e.Payload))
	}
	v.Fill(ticket, key, h, size+len(e.Stamp)+len(h.stamp)+int(reflect.TypeFor[held[T]]().Size()), e.Life)
}

// copyInto returns the size of the copy, which may be far larger than its payload.
func (v *Values[T]) copyInto(h *held[T], value T, payload string) int {
	if v.coder.BuildsTrees() {
		v.copier.Copy(&h.value, &value)
	} else {
		v.copier.Isolate(&h.value, &value)
	}
	return v.sizer.Size(&h.value, func() *T {
		twin, _ := v.coder.Decode(payload)
		return &twin
	})
}

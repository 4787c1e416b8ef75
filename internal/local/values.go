package local

import (
	"reflect"
	"sync/atomic"
	"time"

	"github.com/typedcache/typedcache/internal/store/entry"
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
	v := Values[T]{Tier: tier, tokens: tokens, coder: coder, sizer: SizerFor[T](coder.DecodesWithoutSharing())}
	switch copier := CopierFor[T](); {
	case shared:
		v.copier = &Copier[T]{}
	case copier != nil && (copier.Assigns() || coder.DecodesWithoutSharing()):
		v.copier = copier
	}
	return v
}

// Answer is what a tier has under a key.
type LookupStatus uint8

// The answers of Lookup.
const (
	Miss LookupStatus = iota
	Hit
	NotFound // a remembered one
)

// Lookup sets *value if it answers Value. An entry that lacks one of tags is Nothing.
func (v *Values[T]) Lookup(key string, tags []string, value *T) LookupStatus {
	h, ok := v.Get(key).(*held[T])
	switch {
	case !ok, !v.tokens.holdsTokens(h.stamp, &h.confirmed), h.stamp.lacks(tags):
		return Miss
	case h.notFound:
		return NotFound
	case v.copier != nil:
		v.copier.Copy(value, &h.value)
		return Hit
	}
	decoded, err := v.coder.Decode(h.payload)
	if err != nil {
		return Miss // Redis's copy gives the same error, and reports it
	}
	*value = decoded
	return Hit
}

// Holds reports whether Lookup would answer. It does not count as a use of the entry.
func (v *Values[T]) Contains(key string) bool {
	if v.Tier == nil {
		return false
	}
	found, _ := v.items.GetEntryQuietly(key)
	h, ok := found.Value.(*held[T])
	return ok && v.watch.Hears(h.epoch, key) && v.tokens.holdsTokens(h.stamp, &h.confirmed)
}

// Found is what a read has found in Redis: a not-found, or a payload with its decoding.
type Fetched[T any] struct {
	NotFound   bool
	Value      T
	Payload    string
	TagTokens  entry.TagTokens
	TTL        time.Duration
	Redirected bool // as in conn.Reply
}

// Keep holds e, unless the ticket, which must be Valid, has been voided.
func (v *Values[T]) Store(ticket Version, key string, e Fetched[T]) {
	// After a redirect the entry came from a node that the ticket's link does not watch.
	if e.Redirected {
		return
	}
	h := &held[T]{notFound: e.NotFound, stamp: localStampOf(e.TagTokens)}
	size := len(e.Payload)
	switch {
	case h.notFound:
	case v.copier == nil:
		h.payload = e.Payload
	default:
		size = max(size, v.copyInto(h, e.Value, e.Payload))
	}
	v.Fill(ticket, key, h, size+len(e.TagTokens)+len(h.stamp)+int(reflect.TypeFor[held[T]]().Size()), e.TTL)
}

// copyInto returns the size of the copy, which may be far larger than its payload.
func (v *Values[T]) copyInto(h *held[T], value T, payload string) int {
	if v.coder.DecodesWithoutSharing() {
		v.copier.Copy(&h.value, &value)
	} else {
		v.copier.Isolate(&h.value, &value)
	}
	return v.sizer.Size(&h.value, func() *T {
		twin, _ := v.coder.Decode(payload)
		return &twin
	})
}

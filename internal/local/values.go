package local

import (
	"reflect"
	"sync/atomic"
	"time"

	"github.com/typedcache/typedcache/internal/store/entry"
	"github.com/typedcache/typedcache/internal/value"
)

// Values keeps values of one type in a [Tier], in the form that is quickest to return.
// The zero value, whose Tier is nil, is always empty.
type Values[T any] struct {
	*Tier
	tokens *Tier // It is nil in a cache without tags.
	coder  *value.Coder[T]
	copier *Copier[T] // It is nil if the tier keeps payloads instead of decoded values.
	sizer  sizer[T]
}

// valueEntry is a decoded value, a payload or a cached ErrNotFound.
type valueEntry[T any] struct {
	entryMeta
	tagTokens namedTokens
	checked   atomic.Uint64 // See [Tier.hasTokens].
	notFound  bool
	value     T
	payload   string
}

// NewValues returns Values that are kept in tier. A value with tags is served only while the
// tier tokens has the same tokens for them. If shared is set, all callers get the same value
// instead of copies.
func NewValues[T any](tier, tokens *Tier, coder *value.Coder[T], shared bool) Values[T] {
	copier := plainCopier[T](coder.DecodesWithoutSharing())
	v := Values[T]{Tier: tier, tokens: tokens, coder: coder, copier: copier, sizer: sizer[T]{plain: copier != nil}}
	if shared {
		v.copier = &Copier[T]{}
	}
	return v
}

// LookupStatus says what [Values.Lookup] has found.
type LookupStatus uint8

const (
	// Miss means that the caller must ask Redis.
	Miss LookupStatus = iota
	// Hit means that the tier had a value.
	Hit
	// NotFound means that the tier had a cached ErrNotFound.
	NotFound
)

// Lookup sets *value if it returns [Hit]. An entry that lacks one of tags is a [Miss].
func (v *Values[T]) Lookup(key string, tags []string, value *T) LookupStatus {
	found, now := v.get(key)
	e, ok := found.(*valueEntry[T])
	switch {
	case !ok, !v.tokens.hasTokens(e.tagTokens, &e.checked, now), e.tagTokens.lacks(tags):
		return Miss
	case e.notFound:
		return NotFound
	case v.copier != nil:
		v.copier.Copy(value, &e.value)
		return Hit
	}
	decoded, err := v.coder.Decode(e.payload)
	if err != nil {
		return Miss // The read from Redis meets the same error, and reports it.
	}
	*value = decoded
	return Hit
}

// Contains reports whether [Values.Lookup] would find key. It does not count as a use of the entry.
func (v *Values[T]) Contains(key string) bool {
	if v.Tier == nil {
		return false
	}
	found, _ := v.entries.GetEntryQuietly(key)
	e, ok := found.Value.(*valueEntry[T])
	now := time.Now()
	return ok && v.valid(e.meta(), key, now) && v.tokens.hasTokens(e.tagTokens, &e.checked, now)
}

// Fetched is what a read has found in Redis: either a cached ErrNotFound, or a payload and its decoded value.
type Fetched[T any] struct {
	NotFound   bool
	Value      T
	Payload    string
	TagTokens  entry.TagTokens
	TTL        time.Duration
	Redirected bool // The reply came from another Cluster node than the client expected.
}

// Store keeps what a read has fetched, unless key has changed since its version was taken.
// The version must be valid.
func (v *Values[T]) Store(version Version, key string, fetched Fetched[T]) {
	// After a redirect, the entry came from a node that the version's epoch does not track.
	if fetched.Redirected {
		return
	}
	e := &valueEntry[T]{notFound: fetched.NotFound, tagTokens: namedTokensOf(fetched.TagTokens)}
	size := len(fetched.Payload)
	switch {
	case e.notFound:
	case v.copier == nil:
		e.payload = fetched.Payload
	default:
		size = max(size, v.copyInto(e, fetched.Value, fetched.Payload))
	}
	size += len(fetched.TagTokens) + len(e.tagTokens) + int(reflect.TypeFor[valueEntry[T]]().Size())
	v.add(version, key, e, size, fetched.TTL)
}

// copyInto copies value into e. It returns the size of the copy, which may be far larger than the payload.
func (v *Values[T]) copyInto(e *valueEntry[T], value T, payload string) int {
	if v.coder.DecodesWithoutSharing() {
		v.copier.Copy(&e.value, &value)
	} else {
		v.copier.Isolate(&e.value, &value)
	}
	return v.sizer.size(&e.value, func() *T {
		twin, _ := v.coder.Decode(payload)
		return &twin
	})
}

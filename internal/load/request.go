package load

import (
	"context"
	"time"

	"github.com/typedcache/typedcache/internal/events"
	"github.com/typedcache/typedcache/internal/store"
	"github.com/typedcache/typedcache/internal/store/entry"
	"github.com/typedcache/typedcache/internal/work"
)

// Caller is the typed side of one GetOrLoad or GetManyOrLoad. The protocol calls it to run the
// user's loader and to hand over the answers. loadCall in package engine implements it.
type Caller interface {
	// Load runs the user's loader, and returns an encoded Output for each ref. After an error, only
	// their Private field counts. It runs on another goroutine, and may outlive the call.
	Load(ctx context.Context, refs []store.Ref) ([]Output, error)
	// PanicError returns the error for a loader that panicked with value.
	PanicError(value any, stack []byte) error

	// CheckShape returns errs.ErrMiss if a stored value has another shape and should be loaded
	// again. It returns another error if the value may be the only copy, and so must stay.
	CheckShape(shape entry.Shape) error
	// ReceiveStored decodes a payload that was read from Redis, and makes it the answer for ref.
	ReceiveStored(ref store.Ref, payload string) error
	// ReceiveLoaded makes a value that a flight loaded the answer for ref. own is true if the
	// flight ran this Caller's Load.
	ReceiveLoaded(ref store.Ref, output *Output, own bool) error
	// ReceiveNotFound records that the source has no such thing. err is or wraps errs.ErrNotFound.
	ReceiveNotFound(err error)
	// DependOn is called with the dependencies of each answer, for the sake of an outer loader.
	DependOn(Dependencies)
}

// Request is one call that has missed one or more entries.
type Request struct {
	Caller Caller
	Call   events.Call
	// Began is what [Coordinator.Now] returned before the call's first read.
	Began work.Tick
	// IfKeyExists takes no lease, and stores nothing, in a hash that has no unexpired value.
	IfKeyExists bool
	// RequiredTags are the tags that an entry must have to be an answer. They are sorted.
	RequiredTags []entry.Tag
	// Disabled is true if the cache is switched off. The entries have not been read, and are given as held.
	Disabled bool
}

// Dependencies describe what an answer depends on. If a loader uses that answer, the loader's own
// result has the same dependencies.
type Dependencies struct {
	Tags      []entry.Tag     // They are sorted.
	TagTokens entry.TagTokens // The tags whose tokens were seen, with those tokens.
	// MaybeOld is true if the answer may be older than a removal, so it must not be stored.
	MaybeOld bool
	// Unverifiable is true if no check of its tags can show that the answer is still valid. Only
	// callers who began before its loader did may then receive it.
	Unverifiable bool
	// Private is true if the answer is only for one caller, so it must not be stored or shared.
	Private bool
}

// OutputKind says what a loader returned for one entry.
type OutputKind uint8

// These are the kinds of an [Output].
const (
	Failed OutputKind = iota
	Found
	NotFound
)

// Output is what a loader returned for one entry, encoded and ready to be stored.
type Output struct {
	Kind    OutputKind
	Err     error // It is set unless Kind is Found.
	Payload string
	Shape   entry.Shape
	// Value is the decoded value. Only the [Caller] knows its type.
	Value any
	// Uncopyable is true if the value can neither be encoded nor copied, so only one caller can have it.
	Uncopyable bool

	// TTL is how long to store the output. Zero stores nothing.
	TTL        time.Duration
	NeverStale bool // See [store.Item].
	// Dependencies are those of the loader's result. Their Tags include the tags of their TagTokens.
	Dependencies
}

// Package load is the protocol by which, of all the callers in all processes, one
// loads a missing entry while the others wait. It deals in bytes, and sends no
// command itself. docs/architecture.md has a diagram and the glossary.
//
// A call goes in rounds (call.go). In each it looks at what it last saw of each entry,
// and next.go says what follows: an answer, a flight of its own (flight.go), joining
// one of this process, or polling another's lease (poll.go). When a flight ends, after.go
// says what its result is worth to each waiter.
package load

import (
	"context"
	"crypto/rand"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/sync/singleflight"

	"github.com/typedcache/typedcache/internal/events"
	"github.com/typedcache/typedcache/internal/store"
	"github.com/typedcache/typedcache/internal/store/entry"
	"github.com/typedcache/typedcache/internal/work"
)

// Store is what the protocol needs of a store.Store.
type Store interface {
	ReadMany(ctx context.Context, refs []store.Ref, detail store.ReadMode, hints ...entry.Tag) []store.ReadReply
	AcquireLeases(ctx context.Context, terms store.LeaseOptions, requests []store.LeaseRequest) []store.WriteReply
	UpdateLeases(ctx context.Context, settlements []store.LeaseUpdate) []store.WriteReply
	Unavailable(ref store.Ref, err error) bool
	RoundTrip(ref store.Ref) time.Duration
}

// Config describes a Loader. Its durations and MaxLoads are the cache's options.
type Config struct {
	Store  Store
	Events *events.Recorder
	Tags   *store.Tags // nil if the cache has none
	// Tasks ends the Loader's work when it is closed.
	Tasks *work.Group
	// CheckSize refuses a stored payload that is too large to decode.
	CheckSize func(payload string) error
	// Misfit gives errs.ErrMiss for a value of another shape that a load is to replace, and
	// another error for one that fails the call.
	Misfit func(entry.Shape) error
	// PanicError makes the error of a loader that panicked.
	PanicError func(value any, stack []byte) error

	Timeout, LoadTimeout time.Duration
	Windows
	StaleAfter time.Duration
	MaxLoads   int
}

// Windows say for how long after its TTL a value may be served.
type Windows struct{ WhileRevalidate, IfError time.Duration }

// Request is one call that may load, for one entry or for many.
type Request struct {
	Call events.Call
	// Began is Loader.Now from before the call's first read.
	Began Moment
	// IfLive takes no lease in a hash that is not live, and stores nothing there.
	IfLive bool
	// Required are the tags that an entry must have to be an answer. They are sorted.
	Required []entry.Tag
	// Load runs the loader and encodes. It returns a Result for each ref. After an error only
	// their Private counts. It runs on another goroutine, and may outlive the call.
	Load func(ctx context.Context, refs []store.Ref) ([]Result, error)
	// Decode gives the caller its own value of a payload.
	Decode func(ref store.Ref, payload string) error
	// NotFound tells the caller that the source has no such thing.
	NotFound func(err error)
	// RestsOn is told the Basis of each answer.
	RestsOn func(Basis)
}

// Basis is what a value or a not-found rests on, and so does any result that is built on it.
type Basis struct {
	Tags    []entry.Tag     // sorted
	Stamp   entry.TagTokens // the tokens that were seen of tags
	Unsure  bool            // it may be older than a removal, and so must not be stored
	Private bool            // it is only for one caller
}

// Verdict is what a loader said of one entry.
type Verdict uint8

// The verdicts of a Result.
const (
	Failed Verdict = iota
	Found
	NotFound
)

// Result is what a load brought for one entry.
type Result struct {
	Verdict    Verdict
	Payload    string
	Shape      entry.Shape
	Err        error         // unless Found
	Life       time.Duration // for how long to store it; 0 stores nothing
	NeverStale bool          // as in store.Item
	Basis                    // whose Tags include those of its Stamp
	BadTags    bool          // the loader gave tags that no entry can have, so nothing shows whether it is outdated
	// HandOver, if set, takes the place of Decode for the caller whose Load it was.
	HandOver func()
}

// Moment orders the starts of calls and of loads in one process.
type Moment uint64

// Loader runs the loads of one cache.
type Loader struct {
	Config
	id      string // begins each of our tokens
	tokens  atomic.Uint64
	clock   atomic.Uint64
	turns   *semaphore.Weighted // nil without MaxLoads
	shared  singleflight.Group  // runs the flights, under their tokens
	poller  *poller
	orphans *work.RetryQueue[orphan]

	mu sync.Mutex
	// flights are named after their tokens, never after a key. By key, this could happen:
	//  1. A starts a flight, and reads v1 from the source.
	//  2. B writes v2 to the source, and deletes the key.
	//  3. C misses, joins A's flight and receives v1.
	//
	// By token, C can join A only while A's lease is still in Redis.
	flights    map[string]*flight
	queued     map[queueKey]*flight  // with MaxLoads, the latest flight that asks or has asked for an entry's lease
	unleased   map[store.Ref]*flight // the latest flight that loads an entry without a lease
	refreshing map[store.Ref]bool
	refreshes  int  // flights
	leases     int  // that the flights hold or will ask for
	renewalSet bool // a timer will call renewLeases
}

// New returns a Loader, which runs no goroutine while nothing loads.
func New(config Config) *Loader {
	l := &Loader{
		Config:     config,
		id:         rand.Text()[:16],
		flights:    map[string]*flight{},
		queued:     map[queueKey]*flight{},
		unleased:   map[store.Ref]*flight{},
		refreshing: map[store.Ref]bool{},
	}
	if config.MaxLoads > 0 {
		l.turns = semaphore.NewWeighted(int64(config.MaxLoads))
	}
	l.poller = &poller{config: &l.Config, firstSeen: map[string]time.Time{}}
	l.orphans = work.NewRetryQueue(l.releaseOrphans, func(o orphan) int { return len(o.Key) + len(o.Field) })
	return l
}

// Close must follow that of Tasks. It tries once more to release the leases that are left.
func (l *Loader) Close() {
	_ = l.orphans.Close() // they lapse by themselves
}

// Now is for Request.Began.
func (l *Loader) Now() Moment { return Moment(l.clock.Load()) }

// tick returns a Moment that is later than every Now so far.
func (l *Loader) tick() Moment { return Moment(l.clock.Add(1)) }

// Forget keeps later callers out of a load of ref that has no lease to lose.
func (l *Loader) Forget(ref store.Ref) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.unleased, ref)
}

// ForgetWhere is Forget for every ref that matches.
func (l *Loader) ForgetWhere(match func(store.Ref) bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for ref := range l.unleased {
		if match(ref) {
			delete(l.unleased, ref)
		}
	}
}

// HalfTime limits ctx to half of its remaining time, so that a silent
// Redis leaves the loader the other half.
func (l *Loader) HalfTime(ctx context.Context) (context.Context, context.CancelFunc) {
	deadline, _ := ctx.Deadline()
	return l.halfTimeUntil(ctx, deadline)
}

func (l *Loader) halfTimeUntil(ctx context.Context, deadline time.Time) (context.Context, context.CancelFunc) {
	if deadline.IsZero() {
		return ctx, func() {}
	}
	half := time.Until(deadline) / 2
	if half >= l.Timeout {
		return ctx, func() {}
	}
	return context.WithTimeout(ctx, half)
}

func (l *Loader) newToken() string { return l.id + strconv.FormatUint(l.tokens.Add(1), 36) }

func (l *Loader) owns(token string) bool { return strings.HasPrefix(token, l.id) }

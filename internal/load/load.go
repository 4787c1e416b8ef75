// Package load implements the lease protocol, by which one caller loads a missing entry while all
// the others, in every process, wait for it. It works with bytes, and sends no command itself.
//
// Two words recur. A lease is a random token in Redis that gives one load the right to store its
// result. A flight is one run of a loader in this process, which any number of callers can join.
//
// [Coordinator.Resolve] works in rounds, and is the place to start reading:
//
//  1. For each entry, the function next (next.go) decides what to do about Redis's latest reply.
//  2. startRound (round.go) starts a flight, joins one, or polls another process's lease (poll.go).
//  3. A flight (flight.go) takes the leases, runs the loader, and stores the results (lease.go).
//  4. When a flight ends, the function after (after.go) decides what each waiting caller does.
//  5. Entries that still have no answer go into the next round.
//
// docs/architecture.md has a diagram, and both decisions as tables.
package load

import (
	"context"
	"crypto/rand"
	"maps"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/sync/singleflight"

	"github.com/typedcache/typedcache/internal/events"
	"github.com/typedcache/typedcache/internal/local"
	"github.com/typedcache/typedcache/internal/retry"
	"github.com/typedcache/typedcache/internal/store"
	"github.com/typedcache/typedcache/internal/store/entry"
	"github.com/typedcache/typedcache/internal/store/tags"
	"github.com/typedcache/typedcache/internal/work"
)

// Store is the part of [store.Store] that the protocol uses. The tests have a second implementation.
type Store interface {
	ReadMany(ctx context.Context, refs []store.Ref, mode store.ReadMode, hints ...entry.Tag) []store.ReadReply
	AcquireLeases(ctx context.Context, opts store.LeaseOptions, requests []store.LeaseRequest) []store.WriteReply
	UpdateLeases(ctx context.Context, updates []store.LeaseUpdate) []store.WriteReply
	Unavailable(ref store.Ref, err error) bool
	BeingRemoved(ref store.Ref, tags []entry.Tag) bool
	RoundTrip(ref store.Ref) time.Duration
}

// Config describes a [Coordinator]. Its durations and MaxLoads are the cache's options.
type Config struct {
	Store  Store
	Events *events.Recorder
	Tags   *tags.Group // It is nil if the cache has no tags.
	Tasks  *work.Group // Closing it ends all the Coordinator's work.
	// OutageMemory keeps outputs while Redis is unavailable. It is nil without the option OutageTTL.
	OutageMemory *local.Untracked[Kept]

	Timeout, LoadTimeout time.Duration
	StaleWindows
	StaleAfter time.Duration
	MaxLoads   int
}

// StaleWindows say for how long after its TTL a value may be served.
type StaleWindows struct{ WhileRevalidate, IfError time.Duration }

// Coordinator runs the loads of one cache.
type Coordinator struct {
	Config
	id           string // Each of this Coordinator's tokens begins with it.
	tokens       atomic.Uint64
	clock        work.Clock           // It orders the starts of calls and of loads.
	slots        *semaphore.Weighted  // It enforces MaxLoads, and is nil without that option.
	singleflight singleflight.Group   // It runs the flights, keyed by their tokens.
	slotWaits    map[*Coordinator]int // How many waits its loaders have for each other cache's slots. See slotcycle.go.
	poller       *poller
	orphans      *retry.Queue[orphan]

	mu sync.Mutex
	// flights has the flights by their tokens. A call that begins after a flight has got its lease may
	// find that flight only here. If it could find it by its key:
	//  1. A starts a flight, and reads v1 from the source.
	//  2. B writes v2 to the source, and deletes the key.
	//  3. C misses, joins A's flight, and receives the old v1.
	//
	// As it is, C can join A only while A's lease is still in Redis.
	flights map[string]*flight
	// leasing has the latest flight that will ask or has asked for an entry's lease. Callers who miss at
	// the same moment share that request. [resolver.mayShareLeaseRequestLocked] keeps later callers out.
	leasing map[leasingKey]*flight
	// unleased has the latest flight that loads an entry without a lease.
	unleased         map[store.Ref]*flight
	refreshing       map[store.Ref]bool
	refreshFlights   int
	leases           int // How many leases the running flights have, or are about to ask for.
	renewalScheduled bool
}

// New returns a Coordinator. It runs no goroutine while nothing is loading.
func New(config Config) *Coordinator {
	co := &Coordinator{
		Config:     config,
		id:         rand.Text()[:16],
		flights:    map[string]*flight{},
		leasing:    map[leasingKey]*flight{},
		unleased:   map[store.Ref]*flight{},
		refreshing: map[store.Ref]bool{},
		slotWaits:  map[*Coordinator]int{},
	}
	if config.MaxLoads > 0 {
		co.slots = semaphore.NewWeighted(int64(config.MaxLoads))
	}
	co.poller = &poller{config: &co.Config, clock: &co.clock, firstSeen: map[string]time.Time{}}
	co.orphans = retry.NewQueue(co.releaseOrphans, orphan.Size)
	return co
}

// Close tries once more to release the leases that are left. Close Config.Tasks first.
func (co *Coordinator) Close() {
	_ = co.orphans.Close() // A lease that cannot be released expires by itself.
	co.OutageMemory.Close()
}

// Now returns the Tick for Request.Began.
func (co *Coordinator) Now() work.Tick { return co.clock.Now() }

// Forget keeps later callers from joining a running load of ref that has no lease, and from finding
// an earlier output in the OutageMemory. A write or a delete calls it. A load that has a lease needs
// no such help, because it loses the lease.
func (co *Coordinator) Forget(ref store.Ref) {
	co.OutageMemory.Drop(ref.Key)
	co.mu.Lock()
	defer co.mu.Unlock()
	delete(co.unleased, ref)
}

// ForgetWhere is [Coordinator.Forget] for every ref that matches.
func (co *Coordinator) ForgetWhere(match func(store.Ref) bool) {
	co.OutageMemory.DropAll()
	co.mu.Lock()
	defer co.mu.Unlock()
	maps.DeleteFunc(co.unleased, func(ref store.Ref, _ *flight) bool { return match(ref) })
}

// HalfTime limits ctx to half of its remaining time. Use it for a command, so that the loader
// still has the other half if Redis does not answer.
func (co *Coordinator) HalfTime(ctx context.Context) (context.Context, context.CancelFunc) {
	deadline, _ := ctx.Deadline()
	return co.halfTimeUntil(ctx, deadline)
}

func (co *Coordinator) halfTimeUntil(ctx context.Context, deadline time.Time) (context.Context, context.CancelFunc) {
	if deadline.IsZero() {
		return ctx, func() {}
	}
	// The limit needs a timer, which is not worth having if the round trips' own limits add up to less.
	half, longest := time.Until(deadline)/2, co.Timeout
	if co.Tags != nil {
		longest *= 2
	}
	if half >= longest {
		return ctx, func() {}
	}
	return context.WithTimeout(ctx, half)
}

func (co *Coordinator) newToken() string { return co.id + strconv.FormatUint(co.tokens.Add(1), 36) }

func (co *Coordinator) ownsToken(token string) bool { return strings.HasPrefix(token, co.id) }

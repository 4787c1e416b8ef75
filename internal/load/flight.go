package load

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/typedcache/typedcache/internal/errs"
	"github.com/typedcache/typedcache/internal/events"
	"github.com/typedcache/typedcache/internal/load/detach"
	"github.com/typedcache/typedcache/internal/local"
	"github.com/typedcache/typedcache/internal/store"
	"github.com/typedcache/typedcache/internal/store/entry"
	"github.com/typedcache/typedcache/internal/work"
)

// flight is one run of a loader, for one entry or for a batch. It waits for a MaxLoads slot, takes
// the leases, runs the loader, and stores the outputs or releases the leases.
//
// It runs under singleflight, with its token as the key. The loader has another goroutine, because
// it may never return, and LoadTimeout and Close must be able to abandon it.
type flight struct {
	co          *Coordinator
	token       string
	caller      Caller      // The call that started the flight, and whose loader it runs.
	call        events.Call // It names the flight in errors.
	detached    *detach.Context
	outer       *flight // The flight whose loader started this one, or nil.
	ifKeyExists bool
	tags        []entry.Tag    // The RequiredTags of its caller.
	background  bool           // It is a refresh of stale values, which no caller waits for.
	urgent      bool           // Its caller could not wait any longer, so it needs no slot. See [resolver.giveUp].
	blocked     []*Coordinator // The caches whose loaders wait while it waits for a slot.
	givenUpOn   sync.Map       // The set of each [obstacle] for which its loader's calls have waited in vain.

	refs     []store.Ref
	requests []store.LeaseRequest // They are for the first refs. The other refs load without a lease.
	indexes  map[store.Ref]int    // It finds a ref in refs, and is nil if there is only one.

	// loaded is closed once the outputs are known, before they are stored. singleflight reports only
	// the end of the flight, and a caller with a deadline must not lose its value to a slow store.
	loaded chan struct{}

	// Waiters may read these fields once loaded is closed.
	items          []flightItem // There is one for each ref.
	loadsNothing   bool         // The flight got no lease, so its loader did not run.
	callerFailed   bool         // The failure was caused by the context of the flight's own caller.
	tagClockAtLoad work.Tick    // What [tags.Group.Now] returned before the loader ran.
	// storeBegan is a Tick from before the tags of the outputs were checked. Waiters may read it
	// once the flight has finished.
	storeBegan work.Tick

	// co.mu guards these fields.
	waiters       int
	wanted        bool               // A caller has left with a stale value, and still wants the load.
	stopWaiting   context.CancelFunc // It is set while the flight waits for a slot.
	hasSlot       bool
	began         work.Tick // When the flight got its slot, or started if it needs none.
	leaseAnswered work.Tick // When its requests for leases were answered.
	renewAt       time.Time // It is zero while there is no lease to renew, or a renewal is being sent.
}

// flightItem is the state of one entry in a flight.
type flightItem struct {
	lease        store.WriteReply // The reply to the request for the lease, if there was one.
	stored       store.WriteReply // The reply to the last update. Read it once the flight has finished.
	doneWaiting  bool             // Its caller will wait for no further lease of another process.
	oldTags      []entry.Tag      // See [Pending].
	readErr      error            // Why the entry is loaded without a lease, if Redis has failed.
	version      local.Version    // The entry's version in the OutageMemory, from before the loader ran.
	next         *flight          // The callers who could not use this load share that one. co.mu guards it.
	toLoad       bool
	wasStored    bool
	storedTokens entry.TagTokens // The tokens that the output was checked with. Read them once the flight has finished.
	answered     bool            // Output is set. Otherwise lease says what the flight found instead.
	Output
}

func (r *resolver) newFlight(refs []store.Ref, requests []store.LeaseRequest) *flight {
	f := &flight{
		co: r.co, token: r.co.newToken(), caller: r.Caller, call: r.Call, detached: r.detached, outer: r.outer, ifKeyExists: r.IfKeyExists,
		tags: r.RequiredTags, refs: refs, requests: requests, items: make([]flightItem, len(refs)),
		loaded: make(chan struct{}),
	}
	if len(refs) > 1 {
		f.indexes = make(map[store.Ref]int, len(refs))
		for i, ref := range refs {
			f.indexes[ref] = i
		}
	}
	return f
}

// itemFor returns the flight's item for ref. It returns a zero item for an entry that is not part of
// the flight, such as a key to which somebody has copied a lease.
func (f *flight) itemFor(ref store.Ref) *flightItem {
	i := f.indexes[ref]
	if f.refs[i] != ref {
		return &flightItem{}
	}
	return &f.items[i]
}

// startLocked starts the flight, unless it is a refresh and no slot is free. The flight is registered
// before its token reaches Redis, so that whoever reads the token can join it.
func (f *flight) startLocked(nested bool) (finished <-chan singleflight.Result) {
	co := f.co
	if !co.Tasks.Enter() {
		return nil // The cache is closed, which the waiters notice for themselves.
	}
	slotCtx, admitted := f.admitLocked(nested)
	if !admitted {
		co.Tasks.Leave()
		return nil
	}
	f.registerLocked()
	return co.singleflight.DoChan(f.token, func() (any, error) {
		f.run(slotCtx)
		f.finish()
		return nil, nil
	})
}

// joinLocked adds a waiter to a flight that has been started.
func (f *flight) joinLocked(role role) wait {
	f.waiters++
	// singleflight calls this function only if the flight has already finished.
	finished := f.co.singleflight.DoChan(f.token, func() (any, error) { return nil, nil })
	return wait{flight: f, role: role, loaded: f.loaded, finished: finished}
}

// run fills in the flight's items. If slotCtx is not nil, it first waits for a slot.
func (f *flight) run(slotCtx context.Context) {
	if slotCtx != nil {
		if err := f.awaitSlot(slotCtx); err != nil {
			for i := range f.items {
				f.items[i] = flightItem{answered: true, Output: Output{Err: err}}
			}
			return
		}
	}
	f.load(slotCtx != nil)
}

// load takes the leases and runs the loader. The flight has its slot, if it needs one.
func (f *flight) load(waitedForSlot bool) {
	refs := f.acquireLeases(waitedForSlot)
	if len(refs) == 0 {
		f.loadsNothing = true
		return
	}
	if f.co.Tags != nil {
		f.tagClockAtLoad = f.co.Tags.Now()
	}
	for i, ref := range f.refs {
		f.items[i].version = f.co.OutageMemory.Version(ref.Key)
	}
	ctx := context.WithValue(f.detached, flightKey{}, f)
	ctx, observed := f.co.Events.BeginLoad(ctx, len(refs), f.background)
	riskyReads := f.detached.RiskyReads()
	outputs, err := f.runLoader(ctx, refs)
	if f.detached.MayHaveMisread(riskyReads) {
		outputs, err = nil, f.call.Wrap(onlyRef(refs), detach.ErrReused)
		f.callerFailed = true
	}
	observed.End(f.recordOutputs(outputs, err))
}

var errNotReturned = errors.New("the loader has not returned")

// runLoader returns when the loader does, or earlier at LoadTimeout or Close.
func (f *flight) runLoader(ctx context.Context, refs []store.Ref) ([]Output, error) {
	ctx, cancel := context.WithTimeout(ctx, f.co.LoadTimeout)
	defer cancel()
	var outputs []Output
	returned := make(chan error, 1)
	go func() {
		// Under singleflight, a panic would end the process, and Goexit would leave the waiters waiting.
		err := errNotReturned
		defer func() {
			if err == errNotReturned { //nolint:errorlint // No loader can wrap it.
				err = f.caller.PanicError(recover(), debug.Stack())
			}
			returned <- err
		}()
		outputs, err = f.caller.Load(ctx, refs)
	}()
	select {
	case err := <-returned:
		if err == nil {
			return outputs, nil
		}
		return outputs, f.loaderError(ctx, err)
	case <-ctx.Done():
	case <-f.co.Tasks.Context().Done():
	}
	return nil, f.loaderError(ctx, ctx.Err())
}

// loaderError returns the error for the callers of a loader that failed with err, and sets
// f.callerFailed. If we cancelled the loader, it says why. The context's own error would make
// callers think that their own deadline had passed.
func (f *flight) loaderError(ctx context.Context, err error) error {
	deadline, _ := ctx.Deadline()
	switch {
	case f.co.Tasks.Context().Err() != nil:
		return f.call.Wrap(events.NoRef, errs.ErrClosed)
	case !time.Now().Before(deadline): // A socket's deadline can fire before the context's timer.
		return f.call.Wrap(onlyRef(f.refs), fmt.Errorf("the loader outlasted LoadTimeout (%v): %w", f.co.LoadTimeout, context.DeadlineExceeded))
	}
	f.callerFailed = f.detached.CausedByCaller(err)
	return err
}

// recordOutputs puts the loader's outputs into the items, and returns the first failure among them.
func (f *flight) recordOutputs(outputs []Output, err error) (failure error) {
	for i := range f.items {
		item := &f.items[i]
		if !item.toLoad {
			continue
		}
		item.answered = true
		if len(outputs) > 0 {
			item.Output, outputs = outputs[0], outputs[1:]
		}
		if err != nil {
			item.Output = Output{Kind: Failed, Err: err, Dependencies: Dependencies{Private: item.Private}}
		} else if both, err := entry.Union(item.Tags, item.oldTags); err == nil {
			item.Tags = both
		}
		if item.Kind == Failed && failure == nil {
			failure = item.Err
		}
	}
	return failure
}

// finish wakes the waiters, stores the outputs or releases the leases, and unregisters the flight.
func (f *flight) finish() {
	co := f.co
	defer co.Tasks.Leave()
	for i, ref := range f.refs {
		f.keepDuringOutage(ref, &f.items[i], f.items[i].readErr)
	}
	co.mu.Lock()
	f.releaseSlotLocked()
	f.hideLocked()
	unheard := f.waiters == 0 && (f.began != 0 || f.wanted) // No caller would see a failure.
	close(f.loaded)
	co.mu.Unlock()

	f.storeOrRelease()
	f.countNotStored()
	f.reportFailure(unheard)

	co.mu.Lock()
	defer co.mu.Unlock()
	f.unregisterLocked()
}

// registerLocked lets other callers find the flight, by its token and by its entries.
func (f *flight) registerLocked() {
	co := f.co
	co.flights[f.token] = f
	for _, request := range f.requests {
		co.leasing[leasingKey{request.Ref, f.ifKeyExists}] = f
	}
	for _, ref := range f.refs[len(f.requests):] {
		co.unleased[ref] = f
	}
	if f.background {
		co.refreshFlights++
		for _, ref := range f.refs {
			co.refreshing[ref] = true
		}
	}
}

// hideLocked keeps later callers from finding the flight by its entries. They can still find it by
// its token.
func (f *flight) hideLocked() {
	co := f.co
	for _, request := range f.requests {
		if key := (leasingKey{request.Ref, f.ifKeyExists}); co.leasing[key] == f {
			delete(co.leasing, key)
		}
	}
	for _, ref := range f.refs[len(f.requests):] {
		if co.unleased[ref] == f {
			delete(co.unleased, ref)
		}
	}
}

func (f *flight) unregisterLocked() {
	co := f.co
	delete(co.flights, f.token)
	if f.began != 0 {
		co.leases -= len(f.requests)
	}
	if f.background {
		co.refreshFlights--
		for _, ref := range f.refs {
			delete(co.refreshing, ref)
		}
	}
}

// countNotStored counts the outputs that are not in Redis, except an ErrNotFound that the cache does
// not want to store.
func (f *flight) countNotStored() {
	for i := range f.items {
		if item := &f.items[i]; !item.wasStored && (item.Kind == Found || item.Kind == NotFound && item.TTL > 0) {
			f.call.CountNotStored()
		}
	}
}

// reportFailure passes a failure to OnError if no caller will see it. A reused context is always
// reported, because the callers who joined the flight load again and never see that error.
func (f *flight) reportFailure(unheard bool) {
	for i := range f.items {
		item := &f.items[i]
		failed := item.answered && item.Kind == Failed && !errors.Is(item.Err, errs.ErrClosed)
		if failed && (unheard || errors.Is(item.Err, detach.ErrReused)) {
			f.call.With("in the background").Report(f.detached, f.refs[i], item.Err)
			return
		}
	}
}

// onlyRef returns the Ref for an error about all of refs, which is [events.NoRef] if there are several.
func onlyRef(refs []store.Ref) store.Ref {
	if len(refs) != 1 {
		return events.NoRef
	}
	return refs[0]
}

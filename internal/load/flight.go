package load

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/typedcache/typedcache/internal/errs"
	"github.com/typedcache/typedcache/internal/events"
	"github.com/typedcache/typedcache/internal/store"
	"github.com/typedcache/typedcache/internal/store/entry"
)

// flight is one run of a loader, from the wait for its turn to the settling of its leases.
//
// It runs under singleflight, with its token for a name. A loader may never return, so that
// has a goroutine of its own, which LoadTimeout and Close abandon.
type flight struct {
	*Loader
	token      string
	call       events.Call // names it in errors
	load       func(context.Context, []store.Ref) ([]Result, error)
	loan       *loan
	outer      *flight // whose loader started this one
	ifLive     bool
	background bool

	refs     []store.Ref
	requests []store.LeaseRequest // for the first refs; the others load without a lease
	indexes  map[store.Ref]int    // of refs, if there are several

	// Waiters may read these once loaded is closed.
	results      []flightResult // one for each ref
	loadsNothing bool
	disowned     bool // the loader's failure is its caller's own trouble
	beganForTags store.Moment
	checked      Moment // before the results' tags were checked; read it once the flight has landed

	loaded chan struct{} // closed once the results are known, before they are stored

	// The Loader's lock guards the rest.
	waiters   int
	wanted    bool               // by a caller who has left with a stale value
	stopQueue context.CancelFunc // set while it waits for a turn
	hasTurn   bool
	began     Moment    // when its turn came
	leased    Moment    // when its requests for leases were answered
	renewAt   time.Time // zero while it has no lease to renew, or a renewal is under way
}

// flightResult is what a flight has for one entry.
type flightResult struct {
	lease     store.WriteReply // the answer to the LeaseRequest, if there was one
	settled   store.WriteReply // what came of the lease; read it once the flight has landed
	outwaited bool             // its caller will wait for no other process's lease
	oldTags   []entry.Tag      // as in Pending
	toLoad    bool
	answered  bool // by Result; if not, lease has what was there instead
	Result
}

func (c *call) newFlight(refs []store.Ref, requests []store.LeaseRequest) *flight {
	f := &flight{
		Loader: c.Loader, token: c.newToken(), call: c.Call, load: c.Load, loan: c.loan, outer: c.outer, ifLive: c.IfLive,
		refs: refs, requests: requests, results: make([]flightResult, len(refs)),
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

// resultFor gives a zero result for an entry that is none of the flight's, such as a
// key to which somebody has copied a lease.
func (f *flight) resultFor(ref store.Ref) *flightResult {
	i := f.indexes[ref]
	if f.refs[i] != ref {
		return &flightResult{}
	}
	return &f.results[i]
}

// launch starts a flight, unless it is a refresh that finds no free turn. The flight is
// registered before its token reaches Redis, so whoever reads the token can join it.
// It needs the lock.
func (l *Loader) launch(f *flight, nested bool) (landed <-chan singleflight.Result) {
	if !l.Tasks.Enter() {
		return nil // waiters see the Close for themselves
	}
	queue, admitted := l.admit(f, nested)
	if !admitted {
		l.Tasks.Leave()
		return nil
	}
	l.flights[f.token] = f
	if l.turns != nil {
		for _, request := range f.requests {
			l.queued[queueKey{request.Ref, f.ifLive}] = f
		}
	}
	for _, ref := range f.refs[len(f.requests):] {
		l.unleased[ref] = f
	}
	if f.background {
		l.refreshes++
		for _, ref := range f.refs {
			l.refreshing[ref] = true
		}
	}
	return l.shared.DoChan(f.token, func() (any, error) {
		f.fly(queue)
		f.land()
		return nil, nil
	})
}

// join adds a waiter to a flight that has been launched. It needs the lock.
func (f *flight) join(role role) wait {
	f.waiters++
	// singleflight calls this function only if the flight has landed already.
	landed := f.shared.DoChan(f.token, func() (any, error) { return nil, nil })
	return wait{flight: f, role: role, loaded: f.loaded, landed: landed}
}

// fly fills in the flight's results.
func (f *flight) fly(queue context.Context) {
	if queue != nil {
		if err := f.awaitTurn(queue); err != nil {
			for i := range f.results {
				f.results[i] = flightResult{answered: true, Result: Result{Err: err}}
			}
			return
		}
	}
	refs := f.acquire(queue != nil)
	if len(refs) == 0 {
		f.loadsNothing = true
		return
	}
	if f.Tags != nil {
		f.beganForTags = f.Tags.Now()
	}
	ctx := context.WithValue(f.loan, flightKey{}, f)
	ctx, observed := f.Events.BeginLoad(ctx, len(refs), f.background)
	risks := f.loan.risks.Load()
	results, err := f.runLoader(ctx, refs)
	if f.loan.misledSince(risks) {
		results, err = nil, f.call.Wrap(placeOf(refs), errReusedContext)
		f.disowned = true
	}
	observed.End(f.record(results, err))
}

// runLoader returns when the loader does, or at LoadTimeout or Close.
func (f *flight) runLoader(ctx context.Context, refs []store.Ref) ([]Result, error) {
	ctx, cancel := context.WithTimeout(ctx, f.LoadTimeout)
	defer cancel()
	var results []Result
	returned := make(chan error, 1)
	go func() {
		// Under singleflight a panic would end the process, and Goexit would leave the waiters waiting.
		err := errNotReturned
		defer func() {
			if err == errNotReturned { //nolint:errorlint // No loader can wrap it.
				err = f.PanicError(recover(), debug.Stack())
			}
			returned <- err
		}()
		results, err = f.load(ctx, refs)
	}()
	select {
	case err := <-returned:
		if err == nil {
			return results, nil
		}
		return results, f.explain(ctx, err)
	case <-ctx.Done():
	case <-f.Tasks.Context().Done():
	}
	return nil, f.explain(ctx, ctx.Err())
}

var errNotReturned = errors.New("the loader has not returned")

// explain returns a loader's error as it is, unless the loader was cut short. Its
// context's bare error would tell callers that their own time is up. It also sets disowned.
func (f *flight) explain(ctx context.Context, err error) error {
	deadline, _ := ctx.Deadline()
	switch {
	case f.Tasks.Context().Err() != nil:
		return f.call.Wrap(events.Ref{}, errs.ErrClosed)
	case !time.Now().Before(deadline): // a socket's deadline can fire before the context's timer
		return f.call.Wrap(placeOf(f.refs), fmt.Errorf("the loader outlasted LoadTimeout (%v): %w", f.LoadTimeout, context.DeadlineExceeded))
	}
	f.disowned = f.loan.isEnd(err)
	return err
}

// record takes in the loader's results, and returns the first failure among them.
func (f *flight) record(results []Result, err error) (failure error) {
	for i := range f.results {
		r := &f.results[i]
		if !r.toLoad {
			continue
		}
		r.answered = true
		if len(results) > 0 {
			r.Result, results = results[0], results[1:]
		}
		if err != nil {
			r.Result = Result{Verdict: Failed, Err: err, Basis: Basis{Private: r.Private}}
		} else if both, err := entry.Union(r.Tags, r.oldTags); err == nil {
			r.Tags = both
		}
		if r.Verdict == Failed && failure == nil {
			failure = r.Err
		}
	}
	return failure
}

// land frees the waiters, settles the leases and ends the flight's task.
func (f *flight) land() {
	defer f.Tasks.Leave()
	f.mu.Lock()
	f.releaseTurn()
	f.withdraw()
	unheard := f.waiters == 0 && (f.began != 0 || f.wanted) // no caller hears of a failure
	close(f.loaded)
	f.mu.Unlock()

	f.settle()
	f.reportFailure(unheard)

	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.flights, f.token)
	if f.began != 0 {
		f.leases -= len(f.requests)
	}
	if f.background {
		f.refreshes--
		for _, ref := range f.refs {
			delete(f.refreshing, ref)
		}
	}
}

// withdraw keeps later callers from finding the flight by its entries. It needs the Loader's lock.
func (f *flight) withdraw() {
	for _, request := range f.requests {
		if key := (queueKey{request.Ref, f.ifLive}); f.queued[key] == f {
			delete(f.queued, key)
		}
	}
	for _, ref := range f.refs[len(f.requests):] {
		if f.unleased[ref] == f {
			delete(f.unleased, ref)
		}
	}
}

// reportFailure always reports a reused context, of which joiners hear nothing.
func (f *flight) reportFailure(unheard bool) {
	for i := range f.results {
		r := &f.results[i]
		failed := r.answered && r.Verdict == Failed && !errors.Is(r.Err, errs.ErrClosed)
		if failed && (unheard || errors.Is(r.Err, errReusedContext)) {
			f.call.With("in the background").Report(f.loan, events.Ref(f.refs[i]), r.Err)
			return
		}
	}
}

// placeOf is the entry that an error about all of refs is about, if there is just one.
func placeOf(refs []store.Ref) events.Ref {
	if len(refs) != 1 {
		return events.Ref{}
	}
	return events.Ref(refs[0])
}

type flightKey struct{}

// flightOf returns the flight whose loader was given ctx, or nil.
func flightOf(ctx context.Context) *flight {
	f, _ := ctx.Value(flightKey{}).(*flight)
	return f
}

// insideLoader reports whether the call comes from a running loader of this cache.
func (c *call) insideLoader() bool {
	for f := c.outer; f != nil; f = f.outer {
		if f.Loader == c.Loader && !isClosed(f.loaded) {
			return true
		}
	}
	return false
}

// isLoading reports whether the call comes from a loader of ref, or from the holder of
// token, who would wait for itself.
func (c *call) isLoading(ref store.Ref, token string) bool {
	for f := c.outer; f != nil; f = f.outer {
		if !isClosed(f.loaded) && (f.token == token || f.Loader == c.Loader && f.resultFor(ref).toLoad) {
			return true
		}
	}
	return false
}

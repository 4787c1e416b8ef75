package typedcache

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/typedcache/typedcache/internal/store"
	"github.com/typedcache/typedcache/internal/tasks"
)

const (
	leaseLife = 3 * time.Second
	// leasePerKey lengthens the leases of a large batch by the time that taking,
	// renewing or settling them all may need.
	leasePerKey = 100 * time.Microsecond
)

// job is what a flight sets out to load.
type job struct {
	leases     []store.Claim
	claims     []claim // to load without a lease, and so not to store
	background bool    // no caller waits
}

// landing is what a flight shares with all who waited for it.
type landing struct {
	outcomes map[store.Ref]*outcome
	settled  chan struct{} // closed once the results are stored and the leases gone
	verdict  error         // after settled: why IfKeyExists was not met at the store
}

// outcome is a result if won is set, and else what to look at next.
type outcome struct {
	won      bool
	payload  string
	err      error
	notFound bool // err says that the source has no such thing

	flight string // the token that holds the claim
	seen   store.Entry
}

// flight is one run of a loader, from taking the leases to settling them.
type flight[T any] struct {
	*cache[T]
	loading
	request *request[T]
	job     job
	caller  context.Context
	ctx     context.Context // the caller's values alone
	land    *landing

	refs      []store.Ref // to load: first those that are leased
	leased    int
	leaseLife time.Duration
	unsure    []store.Ref // whose lease was asked for and may or may not be held
}

// fly returns once the results are known. Storing them goes on behind it.
func (c *cache[T]) fly(caller context.Context, token string, j job, r *request[T]) *landing {
	land := &landing{outcomes: make(map[store.Ref]*outcome, len(j.leases)+len(j.claims)), settled: make(chan struct{})}
	if !c.tasks.Enter() {
		return land
	}
	tasks.GrowStack()
	f := &flight[T]{cache: c, request: r, job: j, caller: caller, ctx: context.WithoutCancel(caller), land: land}
	f.outer, f.owner, f.token, f.outcomes = loadingOf(caller), c.flights, token, land.outcomes
	f.leaseLife = leaseLife + (time.Duration(len(j.leases)) * leasePerKey).Truncate(10*time.Millisecond)
	f.acquire()
	if len(f.refs) > 0 {
		f.run()
	} else {
		go f.settle()
	}
	return land
}

func (f *flight[T]) acquire() {
	if len(f.job.leases) > 0 {
		ctx, cancel := f.halfTime(f.ctx, f.caller)
		defer cancel()
		for i, e := range f.store.Acquire(ctx, f.token, f.leaseLife, f.request.settings.has(ifKeyExists), f.job.leases) {
			ref := f.job.leases[i].Ref
			f.outcomes[ref] = &outcome{won: e.State == store.Done, seen: e}
			switch {
			case e.State == store.Done:
				f.refs = append(f.refs, ref)
			case errors.Is(e.Err, ErrUnavailable):
				// This flight must not load it: a lease that arrives late, after a
				// delete, would let new callers join a load that began before.
				f.unsure = append(f.unsure, ref)
			}
			if e.State == store.Failed && f.job.background && i == 0 {
				f.report(f.ctx, f.request.op, f.redisError(f.request.op, e.Err))
			}
		}
	}
	f.leased = len(f.refs)
	for _, k := range f.job.claims {
		holder := f.flights.claim(k, f.token)
		f.outcomes[k.Ref] = &outcome{won: holder == f.token, flight: holder}
		if holder == f.token {
			f.refs = append(f.refs, k.Ref)
		}
	}
}

// run calls the loader on a goroutine of its own, so that one that ignores its
// context holds up neither the waiters nor Close.
func (f *flight[T]) run() {
	ctx, cancel := context.WithTimeout(context.WithValue(f.ctx, loadingKey{}, &f.loading), f.opts.LoadTimeout)
	defer cancel()
	start, known := time.Now(), make(chan struct{})
	f.stats.loads.Add(1)

	// The first of the loader, the time limit and Close to call end decides.
	end := func(results []outcome, err error) {
		if !f.over.CompareAndSwap(false, true) {
			return
		}
		f.stats.loadTime.Add(int64(time.Since(start)))
		f.record(results, err)
		f.flights.unclaim(f.job.claims, f.token)
		close(known)
		f.settle()
	}
	go f.callLoader(ctx, end)

	renew := time.NewTicker(f.leaseLife / 3)
	defer renew.Stop()
	for {
		var err error
		select {
		case <-known:
			return
		case <-renew.C:
			f.tasks.Go(func() { f.settleAll(f.refs[:f.leased], store.Renew, f.leaseLife) })
			continue
		case <-ctx.Done():
			err = fmt.Errorf("the loader outlasted LoadTimeout (%v): %w", f.opts.LoadTimeout, ctx.Err())
		case <-f.tasks.Context().Done():
			err = ErrClosed
		}
		go end(nil, f.wrap(f.request.op, err))
		<-known
		return
	}
}

func (f *flight[T]) callLoader(ctx context.Context, end func([]outcome, error)) {
	tasks.GrowStack() // for settle
	var outcomes []outcome
	var err error
	returned := false
	defer func() {
		if !returned {
			err = &PanicError{Value: recover(), Stack: debug.Stack()}
		}
		end(outcomes, err)
	}()
	results, err := f.request.load(ctx, f.refs)
	if err == nil {
		outcomes = make([]outcome, len(results))
		for i, r := range results {
			o := &outcomes[i]
			if o.err, o.notFound = r.notFound, r.notFound != nil; !o.notFound {
				o.payload, _, o.err = f.coder.EncodeLoaded(ctx, r.value)
				o.err = f.wrap(f.request.op, o.err)
			}
		}
	}
	returned = true
}

func (f *flight[T]) record(results []outcome, err error) {
	failed := false
	for i, ref := range f.refs {
		o := f.outcomes[ref]
		if o.err = err; err == nil {
			o.payload, o.err, o.notFound = results[i].payload, results[i].err, results[i].notFound
		}
		failed = failed || o.err != nil && !o.notFound
	}
	if failed {
		f.stats.loadErrors.Add(1)
	}
}

// settle stores the results or gives up the leases, and ends the flight's task.
func (f *flight[T]) settle() {
	defer f.tasks.Leave()
	op := f.request.op
	var untold error
	settlements := make([]store.Settlement, 0, f.leased)
	for i, ref := range f.refs {
		st, err := f.settlement(ref)
		if i < f.leased {
			settlements = append(settlements, st)
		}
		if untold == nil {
			untold = err
		}
	}
	var refused []store.Ref
	var failure error
	for i, e := range f.store.Settle(f.ctx, f.token, f.request.settings.has(ifKeyExists), settlements) {
		switch {
		case e.State == store.Dead:
			f.land.verdict = ErrMiss
		case e.State == store.Failed && errors.Is(e.Err, ErrUnavailable):
			failure, f.land.verdict = e.Err, f.wrap(op, e.Err)
		case e.State == store.Failed:
			failure, refused = e.Err, append(refused, settlements[i].Ref)
		}
	}
	// A server that is too full for the value still deletes the lease.
	f.settleAll(refused, store.Remove, 0)
	for _, err := range []error{untold, f.redisError(op, failure)} {
		if err != nil {
			f.report(f.ctx, op, err)
		}
	}
	close(f.land.settled)
	f.settleAll(f.unsure, store.Release, refreshPause)
}

// settlement decides what becomes of a lease. Its error is one that no caller hears of.
func (f *flight[T]) settlement(ref store.Ref) (store.Settlement, error) {
	o, override := f.outcomes[ref], f.override.Load()
	st := store.Settlement{Item: store.Item{Ref: ref}, Action: store.Remove}
	switch {
	case o.err != nil && !o.notFound:
		st.Action, st.Life = store.Release, refreshPause
		if (f.job.background || f.caller.Err() != nil) && !errors.Is(o.err, ErrClosed) {
			return st, f.wrap(f.request.op+" in the background", o.err)
		}
	case override != nil && *override <= 0, o.notFound && f.opts.NotFoundTTL == 0:
	case o.notFound:
		st.Action, st.Life = store.StoreNotFound, f.opts.jittered(f.opts.NotFoundTTL)
		if override != nil {
			st.Life = min(*override, f.opts.NotFoundTTL)
		}
	default:
		life := f.request.settings.life(&f.opts)
		if override != nil {
			life = *override
		}
		if err := errors.Join(f.coder.CheckSize(o.payload), checkTTL("OverrideTTL", life)); err != nil {
			return st, f.wrap(f.request.op+" did not store a value", err)
		}
		st.Action, st.Payload, st.Life = store.StoreValue, o.payload, life
	}
	return st, nil
}

// settleAll ignores failures: the leases then lapse by themselves.
func (f *flight[T]) settleAll(refs []store.Ref, action store.Action, life time.Duration) {
	settlements := make([]store.Settlement, len(refs))
	for i, ref := range refs {
		settlements[i] = store.Settlement{Item: store.Item{Ref: ref, Life: life}, Action: action}
	}
	f.store.Settle(f.ctx, f.token, false, settlements)
}

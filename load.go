package typedcache

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/typedcache/typedcache/internal/store"
)

// patience is how many leases a caller sees end without a value before it loads
// without one. Failing loads would otherwise queue process behind process.
const patience = 2

var errSelfLoad = errors.New("a loader asked for the key that it is loading")

// request is one call that may load, for one entry or for many.
type request[T any] struct {
	op       string
	settings settings
	// load returns a result for each ref, or fails as a whole.
	load     func(ctx context.Context, refs []store.Ref) ([]result[T], error)
	found    func(ref store.Ref, value T)
	notFound func(err error)
}

type result[T any] struct {
	value    T
	notFound error
}

// want is an entry that a request still lacks.
type want struct {
	store.Ref
	seen     store.Entry // what Redis last said of it
	flight   string      // a load without a lease to join
	gone     string      // a token of ours whose flight has ended
	outlived int         // leases that ended without a value
	after    string      // the last of them
	wasStale bool
}

// trip is a flight that a request waits for.
type trip struct {
	arrival <-chan singleflight.Result
	token   string
	wants   []*want
}

func (c *cache[T]) getOrLoad(ctx context.Context, ref store.Ref, load func(context.Context) (T, error), opts []Option) (value T, err error) {
	const op = "GetOrLoad"
	s, err := c.readyToLoad(ctx, op, opts, load == nil, ref.Key, ref.Field)
	if err != nil {
		return value, err
	}
	if ok, err := c.getLocal(ref.Key, &value); ok {
		return value, err
	}
	readCtx, cancel := c.halfTime(ctx, ctx)
	value, e := c.read(readCtx, ref, store.Loose, true)
	cancel()
	if e.State == store.Value {
		return value, nil
	}
	return c.loadOne(ctx, &want{Ref: ref, seen: e}, load, s)
}

func (c *cache[T]) loadOne(ctx context.Context, w *want, load func(context.Context) (T, error), s settings) (value T, notFound error) {
	if s.has(ifKeyExists) && (w.seen.State == store.Lease || w.seen.State == store.NotFound) {
		w.seen = store.Entry{} // only asking for the lease shows whether the hash is live
	}
	err := c.resolve(ctx, []*want{w}, &request[T]{
		op:       "GetOrLoad",
		settings: s,
		load: func(ctx context.Context, _ []store.Ref) ([]result[T], error) {
			loaded, err := load(ctx)
			if errors.Is(err, ErrNotFound) {
				return []result[T]{{notFound: err}}, nil
			}
			return []result[T]{{value: loaded}}, err
		},
		found:    func(_ store.Ref, v T) { value = v },
		notFound: func(err error) { notFound = err },
	})
	if err != nil {
		var zero T
		return zero, err
	}
	return value, notFound
}

func (c *cache[T]) readyToLoad(ctx context.Context, op string, opts []Option, nilLoader bool, names ...string) (settings, error) {
	if nilLoader {
		return settings{}, c.wrap(op, errors.New("the loader is nil"))
	}
	return c.readyWith(ctx, op, opts, withTTL, names...)
}

// halfTime limits ctx to half of what remains of caller's time, so that a
// silent Redis leaves the loader the other half.
func (c *cache[T]) halfTime(ctx, caller context.Context) (context.Context, context.CancelFunc) {
	if deadline, ok := caller.Deadline(); ok {
		if half := time.Until(deadline) / 2; half < c.conn.Timeout() {
			return context.WithTimeout(ctx, half)
		}
	}
	return ctx, noCancel
}

// noCancel spares every hit the closure that a literal in a generic method would be.
func noCancel() {}

// resolve is the load protocol. Each round looks at what was last seen of each
// entry, sets off or joins the flights that this calls for, and takes in what
// they bring: a result, or something new to look at.
func (c *cache[T]) resolve(ctx context.Context, wants []*want, r *request[T]) error {
	for len(wants) > 0 {
		if err := c.ready(ctx, r.op); err != nil {
			return err
		}
		var p plan
		for _, w := range wants {
			if err := c.decide(ctx, w, r, &p); err != nil {
				return err
			}
		}
		if p.trouble != nil {
			c.report(ctx, r.op, c.explain(r.op, p.trouble))
		}
		wants = nil
		for _, t := range c.depart(ctx, &p, r) {
			again, err := c.await(ctx, t, r)
			if err != nil {
				return err
			}
			wants = append(wants, again...)
		}
	}
	return nil
}

// plan sorts the wants of one round by what happens to them next.
type plan struct {
	load    job
	loaders []*want            // the wants in load
	joins   map[string][]*want // by the token of a flight in this process
	polls   []*want
	refresh []store.Ref
	trouble *store.Entry // the first that was Failed or Corrupt
}

func (c *cache[T]) decide(ctx context.Context, w *want, r *request[T], p *plan) error {
	if c.flights.isLoading(ctx, w.Ref, w.seen.Token) {
		return c.wrap(r.op, errSelfLoad)
	}
	if w.flight != "" {
		p.join(w.flight, w)
		return nil
	}
	if c.serve(w, r, p) {
		return nil
	}
	switch e := &w.seen; {
	case e.State == store.Dead:
		return ErrMiss
	case e.State == store.Failed:
		// A hash that refuses the lease for lack of memory has been found live.
		unchecked := r.settings.has(ifKeyExists) && !errors.Is(e.Err, ErrOutOfMemory)
		if unchecked || errors.Is(e.Err, store.ErrNoFieldExpiry) {
			return c.redisError(r.op, e.Err)
		}
		p.note(e)
		p.withoutLease(w, "")
	case !leased(e):
		if e.Err != nil {
			p.note(e)
		}
		p.withLease(w)
	case c.flights.owns(e.Token) && w.gone != e.Token:
		p.join(e.Token, w)
	case w.outlived >= patience:
		p.withoutLease(w, w.after)
	default:
		p.polls = append(p.polls, w)
	}
	return nil
}

// serve answers w from what was seen, if it can.
func (c *cache[T]) serve(w *want, r *request[T], p *plan) bool {
	e := &w.seen
	stale := e.State == store.Stale
	w.wasStale = w.wasStale || stale
	if c.servesStale(e) {
		e.State = store.Value
	}
	value := c.open(e)
	switch e.State {
	case store.NotFound:
		r.notFound(ErrNotFound)
		return true
	case store.Value:
		if stale {
			c.stats.staleHits.Add(1)
			if !e.Held {
				p.refresh = append(p.refresh, w.Ref)
			}
		}
		r.found(w.Ref, value)
		return true
	}
	return false
}

// leased reports whether someone is loading e.
func leased(e *store.Entry) bool {
	return e.State == store.Lease || e.State == store.Stale && e.Held && e.Token != ""
}

func (p *plan) note(e *store.Entry) {
	if p.trouble == nil {
		p.trouble = e
	}
}

func (p *plan) join(token string, w *want) {
	if p.joins == nil {
		p.joins = map[string][]*want{}
	}
	p.joins[token] = append(p.joins[token], w)
}

func (p *plan) withLease(w *want) {
	claim := store.Claim{Ref: w.Ref, Vacant: w.seen.State == store.Absent}
	// A stale value that is held here is in its pause after a failed refresh, and too old to serve.
	if w.seen.State == store.Corrupt || w.seen.Held {
		claim.Replace = w.seen.Digest()
	}
	p.load.leases, p.loaders = append(p.load.leases, claim), append(p.loaders, w)
}

func (p *plan) withoutLease(w *want, after string) {
	p.load.claims, p.loaders = append(p.load.claims, claim{w.Ref, after}), append(p.loaders, w)
}

// depart starts everything at once. A request's own load thus never waits for
// another's, and overlapping batches cannot deadlock.
func (c *cache[T]) depart(ctx context.Context, p *plan, r *request[T]) []trip {
	var trips []trip
	if len(p.loaders) > 0 {
		// The flight exists before its token reaches Redis, so whoever reads the token can join it.
		token, job := c.flights.newToken(), p.load
		trips = append(trips, trip{c.flights.do(token, func() *landing { return c.fly(ctx, token, job, r) }), token, p.loaders})
	}
	for token, wants := range p.joins {
		trips = append(trips, trip{c.flights.do(token, func() *landing { return &landing{} }), token, wants})
	}
	if len(p.polls) > 0 {
		trips = append(trips, trip{c.startPoll(ctx, p.polls), "", p.polls})
	}
	if len(p.refresh) > 0 {
		c.startRefresh(ctx, p.refresh, r)
	}
	return trips
}

// await takes in a flight's outcomes, and returns the wants that are still open.
func (c *cache[T]) await(ctx context.Context, t trip, r *request[T]) (again []*want, err error) {
	land, err := receive(ctx, c, r.op, t.arrival)
	if err != nil {
		return nil, err
	}
	landed := land.Val.(*landing)
	var loaded []*want
	for _, w := range t.wants {
		switch o := landed.outcomes[w.Ref]; {
		case o == nil:
			w.flight, w.gone = "", t.token
		case o.won:
			loaded = append(loaded, w)
			continue
		case o.flight != "":
			w.flight = o.flight
		default:
			if t.token == "" {
				w.outlived, w.after = w.outlived+1, w.seen.Token
			}
			w.flight, w.seen = "", o.seen
		}
		again = append(again, w)
	}
	if len(loaded) > 0 {
		err = c.deliver(ctx, landed, loaded, r)
	}
	return again, err
}

// receive waits for ch, the caller's deadline or Close.
func receive[V, T any](ctx context.Context, c *cache[T], op string, ch <-chan V) (v V, err error) {
	select {
	case v = <-ch:
		return v, nil
	case <-ctx.Done():
		return v, ctx.Err()
	case <-c.tasks.Context().Done():
		return v, c.wrap(op, ErrClosed)
	}
}

// deliver gives a request its own copies of what a flight loaded.
func (c *cache[T]) deliver(ctx context.Context, land *landing, wants []*want, r *request[T]) error {
	if r.settings.has(ifKeyExists) {
		if _, err := receive(ctx, c, r.op, land.settled); err != nil {
			return err
		}
		if land.verdict != nil {
			return land.verdict
		}
	} else {
		// The next read should hit, but a slow store is no reason to lose the value.
		waitCtx, cancel := c.halfTime(ctx, ctx)
		_, _ = receive(waitCtx, c, r.op, land.settled)
		cancel()
	}
	var failed []*want
	var failure error
	for _, w := range wants {
		switch o := land.outcomes[w.Ref]; {
		case o.notFound:
			r.notFound(o.err)
		case o.err != nil:
			failed, failure = append(failed, w), o.err
		default:
			value, err := c.coder.Decode(o.payload)
			if err != nil {
				return c.wrap(r.op, err)
			}
			r.found(w.Ref, value)
		}
	}
	if failure != nil && !c.serveAfterError(ctx, failed, r, failure) {
		return failure
	}
	return nil
}

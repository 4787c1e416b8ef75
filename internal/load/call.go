package load

import (
	"context"
	"errors"
	"time"

	"github.com/typedcache/typedcache/internal/errs"
	"github.com/typedcache/typedcache/internal/events"
	"github.com/typedcache/typedcache/internal/store"
	"github.com/typedcache/typedcache/internal/store/entry"
)

var (
	errSelfLoad = errors.New("a loader asked for the key that it is loading")
	errOverdue  = errors.New("taking over a lease that has outlasted LoadTimeout")
)

// Pending is an entry that a call still lacks.
type Pending struct {
	store.Ref
	// Seen is what Redis last said of it. Resolve drops the payload before it waits.
	Seen store.ReadReply

	undecodable  bool   // the payload of Seen
	goneToken    string // a lease that nobody will store under
	leasesMissed int
	oldTags      []entry.Tag // of an entry that lacked the caller's, which its replacement keeps
	alone        bool        // a load that it joined was private, and so its own may be
	wasStale     bool        // so StaleIfError may have an answer
	counted      bool        // among the cache's reads
	missed       bool        // as a miss
}

func (p *Pending) place() events.Ref { return events.Ref(p.Ref) }

// see takes in something new to look at.
func (p *Pending) see(reading store.ReadReply) {
	p.Seen = reading
	p.undecodable = false
}

// call is one run of Resolve.
type call struct {
	*Loader
	*Request
	ctx      context.Context
	loan     *loan
	outer    *flight   // whose loader makes the call
	nested   bool      // it comes from inside a loader of this cache
	staleAt  time.Time // when to stop waiting and serve stale values; zero means never
	failures events.BatchReporter
}

// plan sorts the entries of one round by what they do next.
type plan struct {
	leases   []*Pending
	requests []store.LeaseRequest // one for each of leases
	unleased []*Pending
	joins    []join
	polls    map[string][]*Pending // by the lease's token
	refresh  []store.Ref
}

type join struct {
	flight  *flight
	pending *Pending
}

// Resolve answers each of pendings through the request's Decode or NotFound, or fails.
// It counts each as a read.
func (l *Loader) Resolve(ctx context.Context, request *Request, pendings []Pending) error {
	c := &call{Loader: l, Request: request, ctx: ctx, outer: flightOf(ctx), staleAt: l.staleTime(ctx, pendings)}
	c.nested, c.loan = c.insideLoader(), lend(ctx, c.outer)
	defer c.loan.end()
	c.failures.Call = request.Call
	open := make([]*Pending, len(pendings))
	for i := range pendings {
		open[i] = &pendings[i]
		c.countFirstRead(open[i])
	}
	defer func() {
		for i := range pendings {
			c.count(&pendings[i], events.Miss)
		}
	}()
	for len(open) > 0 {
		waits, err := c.beginRound(open)
		if err != nil {
			return err
		}
		open, err = c.await(waits)
		if err != nil {
			return err
		}
	}
	return nil
}

// beginRound answers what it can, and starts or joins what will answer the rest.
func (c *call) beginRound(open []*Pending) ([]wait, error) {
	if c.Tasks.Context().Err() != nil {
		return nil, c.closedError()
	}
	if err := c.ctx.Err(); err != nil {
		return nil, err
	}
	var plan plan
	for _, p := range open {
		if c.isLoading(p.Ref, p.Seen.Token) {
			return nil, c.Call.Wrap(p.place(), errSelfLoad)
		}
		if err := c.decide(p, &plan); err != nil {
			return nil, err
		}
		p.Seen.Payload, p.Seen.TagTokens, p.Seen.Shape = "", "", entry.Shape{} // all are parts of the stored bytes
	}
	return c.startRound(&plan), nil
}

// decide takes p's next step, or adds it to the plan.
func (c *call) decide(p *Pending, plan *plan) error {
	if p.Seen.State == store.Malformed && !p.undecodable {
		c.noteUndecodable(p, store.ErrMalformed)
	}
	if err := c.judgeShape(&p.Seen.Contents); err != nil {
		c.Call.CountDecodeError()
		return c.Call.Wrap(p.place(), err)
	}
	c.judgeTags(p)
	p.wasStale = p.wasStale || staleWithin(&p.Seen.Contents, c.IfError)
	holder, flight := c.holderOf(p)
	step := next(situation{p.Seen, p.undecodable, holder, c.outwaited(p), p.alone, c.IfLive}, c.Windows)
	switch step {
	case serveValue, serveStale, serveStaleAndRefresh:
		served := c.serve(p)
		if !served {
			return c.decide(p, plan) // now as undecodable
		}
		if step == serveStaleAndRefresh {
			plan.refresh = append(plan.refresh, p.Ref)
		}
	case serveNotFound:
		c.countJoined(p)
		c.RestsOn(Basis{Stamp: p.Seen.TagTokens})
		c.NotFound(errs.ErrNotFound)
	case takeLease:
		plan.lease(p, store.ReplaceNothing, "")
	case replaceEntry:
		plan.lease(p, store.ReplaceDigest, p.Seen.Digest())
	case takeOverLease:
		plan.lease(p, store.ReplaceToken, p.Seen.Token)
	case endPause:
		plan.lease(p, store.ReplacePause, "")
	case joinFlight:
		plan.joins = append(plan.joins, join{flight, p})
	case pollLease:
		plan.poll(p)
	case loadWithoutLease:
		if p.Seen.Err != nil {
			c.failures.RedisFailed(c.ctx, p.place(), p.Seen.Err)
		}
		plan.unleased = append(plan.unleased, p)
	case fail:
		return c.Call.RedisError(p.place(), p.Seen.Err)
	}
	return nil
}

// judgeShape makes e Reshaped if a load is to replace it, or gives the error of a value that must stay.
func (c *call) judgeShape(e *store.Contents) error {
	if e.State != store.Value && e.State != store.Stale || e.HeaderOnly {
		return nil
	}
	err := c.Misfit(e.Shape)
	if errors.Is(err, errs.ErrMiss) || err != nil && e.State == store.Stale {
		e.State = store.OtherShape
		return nil
	}
	return err
}

// judgeTags makes an entry Invalidated if it lacks one of the caller's tags, which may well have been.
func (c *call) judgeTags(p *Pending) {
	e := &p.Seen.Contents
	if e.MayBeServed() && e.TagTokens.Lacks(c.Required) {
		e.State, p.oldTags = store.Invalidated, e.TagTokens.Tags()
	}
}

// outwaited reports whether p has missed as many leases as it will.
func (c *call) outwaited(p *Pending) bool {
	return p.leasesMissed >= maxLeasesMissed || c.Tags != nil && p.leasesMissed >= maxLeasesMissedWithTags
}

func (plan *plan) lease(p *Pending, displace store.Replace, which string) {
	request := store.LeaseRequest{Ref: p.Ref, WasAbsent: p.Seen.State == store.Absent, Replace: displace, Expected: which}
	plan.leases = append(plan.leases, p)
	plan.requests = append(plan.requests, request)
}

func (plan *plan) poll(p *Pending) {
	if plan.polls == nil {
		plan.polls = map[string][]*Pending{}
	}
	plan.polls[p.Seen.Token] = append(plan.polls[p.Seen.Token], p)
}

// holderOf also returns the flight, if that is of this cache and running.
func (c *call) holderOf(p *Pending) (holder, *flight) {
	token := p.Seen.Token
	switch {
	case !p.Seen.Leased():
		return nobody, nil
	case token == p.goneToken:
		return gone, nil
	case !c.owns(token):
		return elsewhere, nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if f := c.flights[token]; f != nil {
		return thisCache, f
	}
	return gone, nil
}

// serve gives the caller the stored value that p has seen, unless that is undecodable.
func (c *call) serve(p *Pending) (served bool) {
	err := c.CheckSize(p.Seen.Payload)
	if err == nil {
		err = c.Decode(p.Ref, p.Seen.Payload)
	}
	switch {
	case err != nil:
		c.noteUndecodable(p, err)
		return false
	case p.Seen.State == store.Stale:
		c.count(p, events.StaleHit)
	default:
		c.countJoined(p)
	}
	c.RestsOn(Basis{Stamp: p.Seen.TagTokens, Unsure: p.Seen.State == store.Stale})
	return true
}

func (c *call) noteUndecodable(p *Pending, err error) {
	p.undecodable = true
	c.Call.CountDecodeError()
	c.failures.KeyFailed(c.ctx, p.place(), err)
}

// countFirstRead leaves a stale value for later, when it is known whether it was served.
func (c *call) countFirstRead(p *Pending) {
	switch {
	case p.Seen.Err != nil:
		c.count(p, events.Bypassed)
	case !staleWithin(&p.Seen.Contents, max(c.WhileRevalidate, c.IfError)):
		c.count(p, events.Miss)
	}
}

// count counts p's read, unless that has been done.
func (c *call) count(p *Pending, answer events.ReadKind) {
	if !p.counted {
		p.counted, p.missed = true, answer == events.Miss
		c.Call.Count(answer)
	}
}

// countJoined follows an answer that came of another caller's load.
func (c *call) countJoined(p *Pending) {
	c.count(p, events.Miss)
	if p.missed {
		c.Call.Count(events.Joined)
	}
}

func (c *call) closedError() error { return c.Call.Wrap(events.Ref{}, errs.ErrClosed) }

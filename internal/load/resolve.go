package load

import (
	"context"
	"errors"
	"time"

	"github.com/typedcache/typedcache/internal/errs"
	"github.com/typedcache/typedcache/internal/events"
	"github.com/typedcache/typedcache/internal/load/detach"
	"github.com/typedcache/typedcache/internal/store"
	"github.com/typedcache/typedcache/internal/store/entry"
)

var (
	// ErrSelfLoad is the error of a call that would wait for, or recurse into, the loader that makes it.
	ErrSelfLoad = errors.New("a loader asked for the key that it is loading")
	errOverdue  = errors.New("taking over a lease that has outlasted LoadTimeout")
)

// Pending is an entry for which a call has no answer yet.
type Pending struct {
	store.Ref
	// Seen is Redis's latest reply about the entry. Resolve drops its payload before it waits.
	Seen store.ReadReply

	undecodable  bool        // The payload of Seen cannot be decoded.
	deadToken    string      // No load will store under the lease with this token.
	leasesMissed int         // How many leases the call has seen end without a usable value.
	oldTags      []entry.Tag // The entry lacked the caller's tags. Its replacement keeps these too.
	tooEarly     *flightItem // The call has waited for this load, which began too early for it to use.
	alone        bool        // A load that the call joined was private, so its own load may be too.
	gaveUp       bool        // The call waits for no load that began before it did. See [resolver.giveUp].
	wasStale     bool        // StaleIfError may be able to answer.
	counted      bool        // The read has been counted in Stats.
	missed       bool        // It was counted as a miss.
}

// see replaces Seen with a newer reply.
func (p *Pending) see(reply store.ReadReply) {
	p.Seen = reply
	p.undecodable = false
}

// resolver is the state of one call of [Coordinator.Resolve].
type resolver struct {
	*Request
	co       *Coordinator
	ctx      context.Context
	detached *detach.Context // The context for this call's flights.
	outer    *flight         // The flight whose loader is making this call, or nil.
	nested   bool            // The call comes from a running loader of the same cache.
	staleAt  time.Time       // When to stop waiting and serve stale values. Zero means never.
	// blockingUntil is when the call stops waiting for other callers' loads, because it comes from a
	// loader that blocks other keys. It is zero for any other call.
	blockingUntil time.Time
	reporter      events.BatchReporter
}

// Resolve gives the request's [Caller] an answer for each of pendings, or returns an error. It
// counts each of them as a read.
func (co *Coordinator) Resolve(ctx context.Context, request *Request, pendings []Pending) error {
	r := &resolver{Request: request, co: co, ctx: ctx, outer: flightOf(ctx), staleAt: co.staleTime(ctx, pendings)}
	r.nested = r.insideLoader()
	if r.beneath((*flight).blocksOthers) {
		r.blockingUntil = time.Now().Add(maxBlockingWait)
	}
	r.reporter.Call = request.Call
	r.detached = detach.New(ctx)
	defer r.detached.CallerReturns()

	open := make([]*Pending, len(pendings))
	for i := range pendings {
		open[i] = &pendings[i]
		r.countFirstRead(open[i])
	}
	defer func() {
		for i := range pendings {
			r.count(&pendings[i], events.Miss)
		}
	}()
	for len(open) > 0 {
		plan, err := r.planRound(open)
		if err != nil {
			return err
		}
		open, err = r.await(r.startRound(&plan))
		if err != nil {
			return err
		}
		if err := r.deliverKept(plan.kept); err != nil {
			return err
		}
	}
	return nil
}

// planRound answers the entries that it can, and returns what to do about the others.
func (r *resolver) planRound(open []*Pending) (plan roundPlan, _ error) {
	if r.co.Tasks.Context().Err() != nil {
		return plan, r.closedError()
	}
	if err := r.ctx.Err(); err != nil {
		return plan, err
	}
	for _, p := range open {
		if r.isLoading(p.Ref, p.Seen.Token) {
			return plan, r.Call.Wrap(p.Ref, ErrSelfLoad)
		}
		if err := r.decide(p, &plan); err != nil {
			return plan, err
		}
		// These are all substrings of the stored bytes, which a waiting call should not keep in memory.
		p.Seen.Payload, p.Seen.TagTokens, p.Seen.Shape = "", "", entry.Shape{}
	}
	return plan, nil
}

// decide asks [next] what to do about p. It either answers p at once, or adds it to the plan.
func (r *resolver) decide(p *Pending, plan *roundPlan) error {
	if p.Seen.State == store.Malformed && !p.undecodable {
		r.noteUndecodable(p, errs.ErrMalformed)
	}
	if err := r.checkShape(&p.Seen.Contents); err != nil {
		r.Call.CountDecodeError()
		return r.Call.Wrap(p.Ref, err)
	}
	r.checkRequiredTags(p)
	p.wasStale = p.wasStale || staleWithin(&p.Seen.Contents, r.co.IfError)
	owner, flight := r.leaseOwnerOf(p)
	step := next(situation{p.Seen, p.undecodable, owner, r.doneWaiting(p), p.alone || p.gaveUp, r.IfKeyExists}, r.co.StaleWindows)
	switch step {
	case serveValue, serveStale, serveStaleAndRefresh:
		served := r.serve(p)
		if !served {
			return r.decide(p, plan) // The entry is now known to be undecodable.
		}
		if step == serveStaleAndRefresh {
			plan.refresh = append(plan.refresh, p.Ref)
		}
	case serveNotFound:
		r.countJoined(p)
		r.Caller.DependOn(Dependencies{TagTokens: p.Seen.TagTokens})
		r.Caller.ReceiveNotFound(errs.ErrNotFound)
	case takeLease:
		plan.addLease(p, store.ReplaceNothing, "")
	case replaceEntry:
		plan.addLease(p, store.ReplaceDigest, p.Seen.Digest())
	case takeOverLease:
		plan.addLease(p, store.ReplaceToken, p.Seen.Token)
	case endPause:
		plan.addLease(p, store.ReplacePause, "")
	case joinFlight:
		plan.joins = append(plan.joins, plannedJoin{flight, p})
	case pollLease:
		plan.addPoll(p)
	case loadWithoutLease:
		if p.Seen.Err != nil {
			r.reporter.RedisFailed(r.ctx, p.Ref, p.Seen.Err)
		}
		plan.unleased = append(plan.unleased, p)
	case fail:
		return r.Call.RedisError(p.Ref, p.Seen.Err)
	}
	return nil
}

// checkShape marks a value as OtherShape if a load should replace it. It returns an error for a
// value of another shape that must stay.
func (r *resolver) checkShape(c *store.Contents) error {
	if c.State != store.Value && c.State != store.Stale || c.HeaderOnly {
		return nil
	}
	err := r.Caller.CheckShape(c.Shape)
	if errors.Is(err, errs.ErrMiss) || err != nil && c.State == store.Stale {
		c.State = store.OtherShape
		return nil
	}
	return err
}

// checkRequiredTags marks an entry as Invalidated if it lacks one of the caller's tags, because an
// invalidation of that tag would not have reached it.
func (r *resolver) checkRequiredTags(p *Pending) {
	c := &p.Seen.Contents
	if c.MayBeServed() && c.TagTokens.Lacks(r.RequiredTags) {
		c.State, p.oldTags = store.Invalidated, c.TagTokens.Tags()
	}
}

// doneWaiting reports whether the call will wait for no further lease of another process on p.
func (r *resolver) doneWaiting(p *Pending) bool {
	return p.leasesMissed >= maxLeasesMissed || r.co.Tags != nil && p.leasesMissed >= maxLeasesMissedWithTags
}

// leaseOwnerOf says whose lease p has seen. If that is a running flight of this cache, it returns
// the flight too.
func (r *resolver) leaseOwnerOf(p *Pending) (leaseOwner, *flight) {
	token := p.Seen.Token
	switch {
	case !p.Seen.Leased():
		return nobody, nil
	case token == p.deadToken:
		return endedLoad, nil
	case !r.co.ownsToken(token):
		return otherProcess, nil
	}
	r.co.mu.Lock()
	defer r.co.mu.Unlock()
	if f := r.co.flights[token]; f != nil {
		return runningFlight, f
	}
	return endedLoad, nil
}

// serve gives the caller the stored value that p has seen. It reports false if that cannot be decoded.
func (r *resolver) serve(p *Pending) (served bool) {
	switch err := r.Caller.ReceiveStored(p.Ref, p.Seen.Payload); {
	case err != nil:
		r.noteUndecodable(p, err)
		return false
	case p.Seen.State == store.Stale:
		r.count(p, events.StaleHit)
	default:
		r.countJoined(p)
	}
	r.Caller.DependOn(Dependencies{TagTokens: p.Seen.TagTokens, MaybeOld: p.Seen.State == store.Stale})
	return true
}

func (r *resolver) noteUndecodable(p *Pending, err error) {
	p.undecodable = true
	r.Call.CountDecodeError()
	r.reporter.KeyFailed(r.ctx, p.Ref, err)
}

// countFirstRead counts the read of p, unless it found a stale value. That is counted later, when
// we know whether it was served.
func (r *resolver) countFirstRead(p *Pending) {
	switch {
	case p.Seen.Err != nil, r.Disabled:
		r.count(p, events.Bypassed)
	case !staleWithin(&p.Seen.Contents, max(r.co.WhileRevalidate, r.co.IfError)):
		r.count(p, events.Miss)
	}
}

// count counts the read of p, unless it has been counted already.
func (r *resolver) count(p *Pending, kind events.ReadKind) {
	if !p.counted {
		p.counted, p.missed = true, kind == events.Miss
		r.Call.Count(kind)
	}
}

// countJoined counts a miss that another caller's load has answered.
func (r *resolver) countJoined(p *Pending) {
	r.count(p, events.Miss)
	if p.missed {
		r.Call.Count(events.Joined)
	}
}

func (r *resolver) closedError() error { return r.Call.Wrap(events.NoRef, errs.ErrClosed) }

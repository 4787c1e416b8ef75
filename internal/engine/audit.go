package engine

import (
	"context"
	"maps"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/typedcache/typedcache/internal/errs"
	"github.com/typedcache/typedcache/internal/events"
	"github.com/typedcache/typedcache/internal/load"
	"github.com/typedcache/typedcache/internal/load/detach"
	"github.com/typedcache/typedcache/internal/store"
	"github.com/typedcache/typedcache/internal/store/entry"
	"github.com/typedcache/typedcache/internal/value"
	"github.com/typedcache/typedcache/internal/work"
)

const (
	// auditGrace is how long an audit waits for the Delete that follows a commit, in addition to SourceLag.
	auditGrace = time.Second
	// auditTTLSlack allows for a server whose clock is coarse.
	auditTTLSlack = 200 * time.Millisecond
)

// audit compares some cached entries with the source, in the background. It finds the writes that
// nobody has invalidated for.
type audit[T any] struct {
	cache   *Cache[T]
	caller  *loadCall[T]
	call    events.Call
	ctx     *detach.Context
	entries map[Ref]*auditedEntry[T]
}

// auditedEntry is one entry of an audit.
type auditedEntry[T any] struct {
	cached             decoded[T]
	readFrom, readTo   time.Time   // The read of cached began and ended at these times.
	source             load.Output // What the first load returned.
	path               string      // Where the two differ.
	changedByThisCache atomic.Bool
}

// mayAudit reports whether the hits of a call may start an audit.
func (c *Cache[T]) mayAudit(s scope) bool {
	return c.config.Audit > 0 && s.change == nil && c.audit.Load() == nil
}

// sampleHit audits a hit of GetOrLoad, with the probability of the option Audit.
func (c *Cache[T]) sampleHit(ctx context.Context, s scope, ref Ref, loader func(context.Context) (T, error), opts CallOptions) {
	if c.mayAudit(s) && rand.Float64() < c.config.Audit {
		c.startAudit(ctx, &loadCall[T]{cache: c, opts: opts, tags: opts.hashedTags(), loadOne: loader}, []Ref{ref})
	}
}

// sampleHits does the same for each hit of a batch. The hits are the keys that are not among missed.
func (l *loadCall[T]) sampleHits(ctx context.Context, keys []string, missed []load.Pending) {
	c := l.cache
	if !c.mayAudit(l.scope) {
		return
	}
	sampled := map[Ref]bool{}
	for _, key := range keys {
		if rand.Float64() < c.config.Audit {
			sampled[Ref{Key: key}] = true
		}
	}
	for i := range missed {
		delete(sampled, missed[i].Ref)
	}
	if len(sampled) > 0 {
		c.startAudit(ctx, &loadCall[T]{cache: c, opts: l.opts, tags: l.tags, loadMany: l.loadMany}, slices.Collect(maps.Keys(sampled)))
	}
}

// startAudit audits refs with the loader of caller, unless an audit is already running. It does not wait.
func (c *Cache[T]) startAudit(ctx context.Context, caller *loadCall[T], refs []Ref) {
	a := &audit[T]{cache: c, caller: caller, call: c.events.Named("audit"), entries: map[Ref]*auditedEntry[T]{}}
	for _, ref := range refs {
		a.entries[ref] = new(auditedEntry[T])
	}
	if !c.audit.CompareAndSwap(nil, a) {
		return
	}
	caller.call = a.call
	a.ctx = detach.New(ctx)
	a.ctx.CallerReturns()
	c.tasks.Go(func() {
		defer c.audit.Store(nil)
		a.run(refs)
	})
}

// noteChange keeps the audit from reporting ref, which this cache has just written or removed. a may be nil.
func (a *audit[T]) noteChange(ref Ref) {
	if a != nil && a.entries[ref] != nil {
		a.entries[ref].changedByThisCache.Store(true)
	}
}

// run narrows refs down step by step, and reports those that are left.
func (a *audit[T]) run(refs []Ref) {
	// The entries are read again, because a hit may have come from the local tier, and its caller may
	// have changed the value since.
	refs = a.filterByEntry(refs, func(e *auditedEntry[T], d decoded[T], from, to time.Time) bool {
		e.cached, e.readFrom, e.readTo = d, from, to
		return d.isHit()
	})
	refs = a.filterBySource(refs, func(e *auditedEntry[T], source load.Output) (differs bool) {
		a.call.CountAudit()
		e.source = source
		e.path, differs = a.difference(e.cachedOutput(), source)
		return differs
	})
	if len(refs) == 0 || work.Sleep(a.cache.tasks.Context(), auditGrace+a.cache.config.SourceLag) != nil {
		return
	}
	// If the source's answer has changed again, it is being written, or has something like a timestamp in it.
	refs = a.filterByEntry(refs, (*auditedEntry[T]).isUnchanged)
	refs = a.filterBySource(refs, func(e *auditedEntry[T], source load.Output) bool {
		_, differs := a.difference(e.source, source)
		return !differs
	})
	reporter := events.BatchReporter{Call: a.call}
	for _, ref := range a.filterByEntry(refs, (*auditedEntry[T]).isUnchanged) {
		a.call.CountMismatch()
		reporter.KeyFailed(a.ctx, ref, errs.Safef(errs.ErrMismatch, "%v: %s", errs.ErrMismatch, a.entries[ref].path))
	}
}

// filterByEntry reads refs from Redis, and returns those that keep accepts.
func (a *audit[T]) filterByEntry(refs []Ref, keep func(e *auditedEntry[T], d decoded[T], from, to time.Time) bool) (kept []Ref) {
	from := time.Now()
	replies := a.cache.store.ReadMany(a.cache.tasks.Context(), refs, store.ReadForLocalTier)
	to := time.Now()
	for i, reply := range replies {
		if keep(a.entries[refs[i]], a.cache.decode(reply, query{purpose: forLoad}), from, to) {
			kept = append(kept, refs[i])
		}
	}
	return kept
}

// filterBySource loads refs, and returns those that keep accepts. It leaves out any result that the cache
// would not have stored, because that cannot be compared with one that it has.
func (a *audit[T]) filterBySource(refs []Ref, keep func(e *auditedEntry[T], source load.Output) bool) (kept []Ref) {
	if len(refs) == 0 {
		return nil
	}
	for i, out := range a.cache.loads.LoadAside(a.ctx, a.caller, a.call, refs) {
		usable := out.Kind == load.NotFound || out.Kind == load.Found && out.TTL > 0
		if usable && !out.Private && !out.MaybeOld && keep(a.entries[refs[i]], out) {
			kept = append(kept, refs[i])
		}
	}
	return kept
}

func (e *auditedEntry[T]) cachedOutput() load.Output {
	if !e.cached.isValue() {
		return load.Output{Kind: load.NotFound}
	}
	return load.Output{Kind: load.Found, Value: &value.Loaded[T]{Value: e.cached.value}}
}

// difference says where a cached result differs from the source's. It never quotes a value.
func (a *audit[T]) difference(cached, source load.Output) (where string, differs bool) {
	switch {
	case cached.Kind == load.NotFound:
		return "the cache has ErrNotFound, but the source has a value", source.Kind != load.NotFound
	case source.Kind == load.NotFound:
		return "the cache has a value, but the source returned ErrNotFound", true
	}
	x, y := cached.Value.(*value.Loaded[T]).Value, source.Value.(*value.Loaded[T]).Value
	path, differs := a.cache.coder.Difference(x, y)
	// A short list in random order often comes out the same twice, so order alone is never reported.
	return "the first difference is at " + path, differs && !value.DifferOnlyInOrder(x, y)
}

// isUnchanged reports whether d, which was read between from and to, is still the entry that the audit
// began with. The same bytes are not enough, because the source may have changed and changed back, and
// the entry been loaded again. Its TTL shows that.
func (e *auditedEntry[T]) isUnchanged(d decoded[T], from, to time.Time) bool {
	if !d.isHit() || d.State != e.cached.State || d.Digest() != e.cached.Digest() || e.changedByThisCache.Load() {
		return false
	}
	if d.TTL == e.cached.TTL {
		return true // It has NoExpiry, or the server's clock stands still, as in a test.
	}
	aged := e.cached.TTL - d.TTL
	return d.TTL != entry.NoExpiry && aged > from.Sub(e.readTo)-auditTTLSlack && aged < to.Sub(e.readFrom)+auditTTLSlack
}

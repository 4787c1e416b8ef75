package typedcache

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/typedcache/typedcache/internal/store"
)

const (
	// refreshPause follows a failed refresh, in all processes.
	refreshPause = time.Second
	// maxRefreshes bounds the background refreshes of one cache. A stale value
	// that finds no room is served all the same, and a later read tries again.
	maxRefreshes = 16
)

// servesStale reports whether GetOrLoad may return e without waiting for a load.
func (c *cache[T]) servesStale(e *store.Entry) bool {
	justFailed := e.Held && e.Token == ""
	return staleWithin(e, c.opts.StaleWhileRevalidate) || justFailed && staleWithin(e, c.opts.StaleIfError)
}

func staleWithin(e *store.Entry, window time.Duration) bool {
	return e.State == store.Stale && -e.Life < window
}

// startRefresh reloads stale entries in the background, unless this process is
// at it already.
func (c *cache[T]) startRefresh(ctx context.Context, refs []store.Ref, r *request[T]) {
	select {
	case c.flights.refreshes <- struct{}{}:
	default:
		return
	}
	token := c.flights.newToken()
	j := job{background: true}
	var claims []claim
	for _, ref := range refs {
		if k := (claim{ref, "refresh"}); c.flights.claim(k, token) == token {
			j.leases, claims = append(j.leases, store.Claim{Ref: ref}), append(claims, k)
		}
	}
	if len(claims) == 0 {
		<-c.flights.refreshes
		return
	}
	// r.found belongs to a call that is about to return.
	own := &request[T]{op: "refresh", settings: r.settings, load: r.load}
	c.flights.do(token, func() *landing {
		defer func() { <-c.flights.refreshes }()
		defer c.flights.unclaim(claims, token)
		return c.fly(context.WithoutCancel(ctx), token, j, own)
	})
}

// serveAfterError answers all of wants with stale values, or reports false. It
// reads them anew, so that none is served that was invalidated during the load.
func (c *cache[T]) serveAfterError(ctx context.Context, wants []*want, r *request[T], failure error) bool {
	if c.opts.StaleIfError == 0 || errors.Is(failure, ErrClosed) || slices.ContainsFunc(wants, func(w *want) bool { return !w.wasStale }) {
		return false
	}
	entries := c.store.ReadMany(ctx, refsOf(wants), store.WithLife)
	var stale uint64
	for i := range entries {
		e := &entries[i]
		if staleWithin(e, c.opts.StaleIfError) {
			e.State = store.Value
			stale++
		}
		value := c.open(e)
		if e.State != store.Value {
			return false
		}
		r.found(wants[i].Ref, value)
	}
	c.stats.staleHits.Add(stale)
	c.report(ctx, r.op, c.wrap(r.op+" served a stale value", failure))
	return true
}

func refsOf(wants []*want) []store.Ref {
	refs := make([]store.Ref, len(wants))
	for i, w := range wants {
		refs[i] = w.Ref
	}
	return refs
}

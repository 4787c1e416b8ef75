package typedcache

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/typedcache/typedcache/internal/store"
	"github.com/typedcache/typedcache/internal/tasks"
)

const (
	firstPoll   = time.Millisecond
	slowestPoll = 25 * time.Millisecond
)

var errOverdue = errors.New("taking over a lease that has outlasted LoadTimeout")

// startPoll waits for other processes' leases on wants to end. All the callers
// who wait for one lease on one entry share a poller.
func (c *cache[T]) startPoll(ctx context.Context, wants []*want) <-chan singleflight.Result {
	refs, tokens := refsOf(wants), make([]string, len(wants))
	for i, w := range wants {
		tokens[i] = w.seen.Token
	}
	name := c.flights.newToken()
	if len(wants) == 1 {
		name = tokens[0] + "\x00" + refs[0].Key + "\x00" + refs[0].Field
	}
	return c.flights.do(name, func() *landing { return c.poll(context.WithoutCancel(ctx), refs, tokens) })
}

func (c *cache[T]) poll(ctx context.Context, refs []store.Ref, tokens []string) *landing {
	land := &landing{outcomes: make(map[store.Ref]*outcome, len(refs))}
	if !c.tasks.Enter() {
		return land
	}
	defer c.tasks.Leave()
	start := time.Now()
	for pause := firstPoll; len(refs) > 0 && tasks.Sleep(c.tasks.Context(), pause) == nil; pause = min(2*pause, slowestPoll) {
		// A stray EXPIRE or PERSIST could otherwise keep a dead holder's lease for good.
		overdue := time.Since(start)-leaseLife > c.opts.LoadTimeout
		open := 0
		for i, e := range c.store.ReadMany(ctx, refs, store.Loose) {
			if leased(&e) && e.Token == tokens[i] {
				if !overdue {
					refs[open], tokens[open] = refs[i], tokens[i]
					open++
					continue
				}
				e.State, e.Err = store.Corrupt, errOverdue
			}
			land.outcomes[refs[i]] = &outcome{seen: e}
		}
		refs = refs[:open]
	}
	return land
}

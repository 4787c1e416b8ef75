package engine

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/typedcache/typedcache/internal/conn"
	"github.com/typedcache/typedcache/internal/errs"
	"github.com/typedcache/typedcache/internal/events"
	"github.com/typedcache/typedcache/internal/store"
	"github.com/typedcache/typedcache/internal/work"
)

const (
	// minHoldTTL is how long a hold outlasts a process that has died.
	minHoldTTL = 10 * time.Second
	// holdTTLPerItem lengthens all the holds of a Change for each item that it has removed. Renewing
	// many thousands of them takes time, in which the first must not expire.
	holdTTLPerItem = time.Millisecond
	// holdRenewal is the pause between renewals. It leaves time for several of them to fail.
	holdRenewal = 2 * time.Second
	// skipCheck is how often a Change that waits for its last removals checks whether they have timed out.
	skipCheck = 20 * time.Millisecond
)

var errHoldLapsed = errors.New("a hold was not renewed in time, so an old value may have been stored before the commit; " +
	"it is removed again when the Change ends")

// anyChangePart is a [changePart], whatever the type of its items.
type anyChangePart interface {
	// removeAgain starts to remove all the items again, and returns a function that waits for that.
	// If last is true, that also releases the holds.
	removeAgain(last bool) (wait func())
}

// changePart is everything that one Change has removed through one remover.
//
// Its goroutine renews the holds and, at the end, releases them. The release waits for the renewals, so
// that none can arrive after it. The goroutine keeps sending even while the breaker is open. Only the
// user's goroutine stops waiting for a server that does not answer.
type changePart[Item comparable] struct {
	change  *change
	remover *remover[Item]
	wakeup  chan struct{}

	renewals sync.WaitGroup

	mu sync.Mutex
	// items are in the order in which they were removed. Renewing them in a fixed order gives each hold
	// the same time between renewals.
	items []Item
	seen  map[Item]bool
	// heldUntil is a time before which none of the holds can expire.
	heldUntil time.Time
	// requests has a channel for each caller who waits for the next removal of all the items. It is
	// closed when that removal ends.
	requests []chan struct{}
	// returnedAt is when the last call of Change returned. Once it is set, the next removal releases the holds.
	returnedAt time.Time
	ended      bool // The goroutine has taken its last request.
}

// partOf returns the part of ch that uses r, and starts one if there is none.
func partOf[Item comparable](ch *change, r *remover[Item]) *changePart[Item] {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	for _, other := range ch.parts {
		if p, ok := other.(*changePart[Item]); ok && p.remover == r {
			return p
		}
	}
	p := &changePart[Item]{change: ch, remover: r, wakeup: make(chan struct{}, 1), seen: map[Item]bool{}}
	p.heldUntil = time.Now().Add(minHoldTTL)
	ch.parts = append(ch.parts, p)
	go p.run()
	return p
}

// hold returns the Hold that adds the change's name, or renews it.
func (ch *change) hold() store.Hold {
	return store.Hold{Name: ch.name, TTL: minHoldTTL + (time.Duration(ch.items.Load()) * holdTTLPerItem).Truncate(time.Second)}
}

// release returns the Hold that takes the change's name out.
func (ch *change) release() store.Hold {
	if ch.mayStillCommit.Load() {
		return store.Hold{Name: ch.name, Linger: minHoldTTL}
	}
	return store.Hold{Name: ch.name}
}

// remove removes items on the user's goroutine, and adds them to the part.
func (p *changePart[Item]) remove(ctx context.Context, items []Item) (Ref, error) {
	p.mu.Lock()
	before := len(p.items)
	for _, item := range items {
		if !p.seen[item] {
			p.seen[item] = true
			p.items = append(p.items, item)
		}
	}
	p.change.items.Add(int64(len(p.items) - before))
	p.remover.target.CountChanging(1, p.items[before:])
	hold := p.change.hold()
	if before == 0 {
		p.heldUntil = time.Now().Add(hold.TTL)
	}
	p.mu.Unlock()

	ref, err := p.remover.target.Send(ctx, items, hold)
	if errors.Is(err, errs.ErrUnavailable) {
		work.Notify(p.wakeup) // The hold may be missing, so it must not wait for the next renewal.
	}
	return ref, err
}

func (p *changePart[Item]) removeAgain(last bool) (wait func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ended {
		return func() {} // A call that returned after this one has released everything.
	}
	done, items := make(chan struct{}), p.items
	p.requests = append(p.requests, done)
	if last {
		p.returnedAt = time.Now()
	}
	work.Notify(p.wakeup)
	return func() { p.await(done, items) }
}

// await returns when done is closed, or as soon as a server of the items is known not to answer.
func (p *changePart[Item]) await(done <-chan struct{}, items []Item) {
	r := p.remover
	for !r.target.Skips(p.change.timeouts, items) {
		select {
		case <-done:
			return
		case <-time.After(skipCheck):
		}
	}
	// The removal continues in the background. Until it ends, reads in this process must miss, and writes
	// must wait for it.
	unreserve := r.target.Reserve(items)
	finish := func() {
		<-done
		unreserve()
	}
	if !r.tasks.Go(finish) {
		finish() // The cache has been closed, so nobody else would wait for it.
	}
}

func (p *changePart[Item]) run() {
	// The renewals' timeouts count for the whole change, as if it were still running.
	ctx := conn.IgnoringBreaker(changeContext{p.change.detached, &changeCall{change: p.change}})
	for last := false; !last; {
		select {
		case <-p.wakeup:
		case <-time.After(holdRenewal):
		}
		p.mu.Lock()
		items, requests := p.items, p.requests
		last = !p.returnedAt.IsZero()
		p.ended, p.requests = last, nil
		p.mu.Unlock()

		switch {
		case len(requests) > 0:
			p.sendAtReturn(ctx, items, last)
		case p.remover.leavesHolds:
			p.renew(ctx, items)
		}
		if last {
			p.remover.target.CountChanging(-1, items)
		}
		for _, done := range requests {
			close(done)
		}
	}
}

// renew renews the holds of items, and waits for that for at most half of their TTL. With a long Timeout,
// one renewal on a dead connection would otherwise delay the next until the holds had expired.
func (p *changePart[Item]) renew(ctx context.Context, items []Item) {
	hold, done := p.change.hold(), make(chan struct{})
	p.renewals.Go(func() {
		defer close(done)
		_ = p.send(ctx, p.remover.events.Named("Change"), items, hold) // It has been reported.
	})
	select {
	case <-done:
	case <-time.After(hold.TTL / 2):
	}
}

// sendAtReturn removes the items because a call of Change returns. The Observer sees that as an operation.
func (p *changePart[Item]) sendAtReturn(ctx context.Context, items []Item, last bool) {
	var err error
	ctx, call := p.remover.events.Begin(ctx, "Change", len(items))
	defer call.End(&err)
	hold := p.change.hold()
	if last {
		p.renewals.Wait()
		hold = p.change.release()
	}
	err = p.send(ctx, call, items, hold)
	p.remover.afterLag.schedule(ctx, call, items)
	if err != nil && hold.Linger > 0 {
		// The retry will leave no hold, so a load could still store the old value just before a late commit.
		p.remover.afterLinger.schedule(ctx, call, items)
	}
}

// send removes items with hold, and reports a failure or a lapse.
func (p *changePart[Item]) send(ctx context.Context, call events.Call, items []Item, hold store.Hold) error {
	start := time.Now()
	ref, err := p.remover.target.Send(ctx, items, hold)
	if p.remover.leavesHolds && p.checkLapse(start, hold, err == nil) {
		call.Report(ctx, events.NoRef, errHoldLapsed)
	}
	if err != nil {
		call.ReportRedisError(ctx, ref, err)
	}
	return call.Wrap(ref, err)
}

// checkLapse follows a send that began at start. It reports whether a hold may have expired while the
// change still needed it, which it does once for each such gap.
func (p *changePart[Item]) checkLapse(start time.Time, hold store.Hold, succeeded bool) (lapsed bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	neededUntil := cmp.Or(p.returnedAt, time.Now())
	lapsed = !p.heldUntil.IsZero() && neededUntil.After(p.heldUntil)
	switch {
	case succeeded && start.Add(hold.TTL).After(p.heldUntil):
		p.heldUntil = start.Add(hold.TTL)
	case lapsed:
		p.heldUntil = time.Time{}
	}
	return lapsed
}

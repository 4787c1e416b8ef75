package conn

import (
	"context"
	"runtime"
	"time"
)

const (
	// A lane is one exchange in flight. With two, the server works on one shared
	// exchange while the callers of the other decode their replies.
	usualSharedLanes = 2
	maxSharedLanes   = 16
	// Requests that travel alone get as many lanes as plain go-redis has connections, or this many.
	minAloneLanes = 16
	// A wrapper may batch what it is given, as an AutoPipeliner does.
	minWrapperLanes = 128

	// A distant server gets a lane for each laneGap of its round trip, which is then about
	// how long a call waits for one.
	laneGap = 100 * time.Microsecond
	// When the shared line has not moved for a stallCheck, one more lane opens, so that
	// a slow connection delays nobody for long.
	stallCheck = 2 * time.Millisecond
)

// line is the requests of one kind that wait for a node, oldest first, and the lanes that serve them.
type line struct {
	usualLanes  int // more open for a distant or stalled server
	maxLanes    int
	lanes       int  // in use
	gathering   bool // a lane is about to take what waits
	moved       bool // an exchange has left since the last look for a stall
	first, last *request
}

func (l *line) push(r *request) {
	if l.first == nil {
		l.first = r
	} else {
		l.last.next = r
	}
	l.last = r
}

func (l *line) pop() {
	r := l.first
	l.first, r.next = r.next, nil
	if l.first == nil {
		l.last = nil
	}
}

// addLanes sees to it that what waits in l will leave. It needs the lock.
func (n *node) addLanes(l *line) {
	if l.first == nil {
		return
	}
	forDistance := int(n.roundTrip / laneGap)
	if !l.gathering && l.lanes < max(l.usualLanes, forDistance) {
		n.openLane(l)
	}
	if !n.stallWatched && l.lanes < l.maxLanes && l == &n.shared {
		n.stallWatched, l.moved = true, false
		time.AfterFunc(stallCheck, n.checkStall)
	}
}

func (n *node) checkStall() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.stallWatched = false
	if l := &n.shared; l.first != nil && !l.moved && !l.gathering {
		n.openLane(l)
	}
	n.addLanes(&n.shared)
}

// openLane needs the lock.
func (n *node) openLane(l *line) {
	if l.lanes < l.maxLanes {
		l.lanes++
		l.gathering = true
		go n.drain(l)
	}
}

// sendHere sends r on its caller's goroutine, in a lane that the caller has taken.
func (n *node) sendHere(l *line, r *request) {
	x := n.hub.newExchange()
	var took time.Duration
	// Deferred, since one of the user's hooks may panic.
	defer func() {
		n.hub.spareExchanges.Put(x.emptied())
		n.mu.Lock()
		defer n.mu.Unlock()
		n.timeRoundTrip(took, l.first == nil)
		l.lanes--
		n.addLanes(l)
	}()
	x.add(r, false)
	took = n.run(r.ctx, x)
}

// drain is a lane that serves l until nothing waits there.
func (n *node) drain(l *line) {
	x := n.hub.newExchange()
	defer n.hub.spareExchanges.Put(x)
	for took := time.Duration(0); ; x.emptied() {
		// Callers come in bursts, and those just woken often come straight back: let them fill the exchange.
		runtime.Gosched()
		if !n.gather(l, x, took) {
			return
		}
		// Nobody's cancellation ends the exchange, and one that is shared carries nobody's values.
		ctx := context.Background()
		if len(x.requests) == 1 {
			ctx = context.WithoutCancel(x.requests[0].ctx)
		}
		took = n.run(ctx, x)
		// Those who come straight back are to wait for this lane, rather than open others.
		n.mu.Lock()
		l.gathering = true
		n.mu.Unlock()
		for _, r := range x.requests {
			bell := r.bell // once r is answered, its caller may use it again
			r.answered.Store(true)
			bell.rung.raise()
		}
	}
}

// gather moves the oldest requests of l into x, or gives up the lane if there are none. They are
// weighed only now, so that what the last replies have shown of their sizes counts. No request
// joins later, so nobody gets the reply to a command that was sent before their call began.
func (n *node) gather(l *line, x *exchange, lastTook time.Duration) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.timeRoundTrip(lastTook, l.first == nil)
	shared, now := l == &n.shared, time.Now()
	for r := l.first; r != nil; r = l.first {
		// Nothing is sent for a caller who has left.
		if r.left || r.ctx.Err() != nil {
			l.pop()
			continue
		}
		if len(x.requests) > 0 && (!shared || !x.hasRoom(r)) {
			break
		}
		l.pop()
		n.depart(r, now)
		x.add(r, shared)
	}
	l.gathering, l.moved = false, true
	if len(x.requests) == 0 {
		l.lanes--
		return false
	}
	n.addLanes(l)
	return true
}

// timeRoundTrip takes in the time of an exchange, or 0 if there is none. It needs the lock.
func (n *node) timeRoundTrip(took time.Duration, idle bool) {
	switch {
	case took == 0:
	case n.roundTrip == 0 || took < n.roundTrip:
		n.roundTrip = took
	case idle:
		// Under load a longer time is more likely a wait for a core than for the network.
		n.roundTrip += min(took-n.roundTrip, n.roundTrip) / 64
	}
}

package conn

import (
	"runtime"
	"time"
)

// When shared batches have not moved for a stallCheck, one more lane opens, so that
// a slow command delays nobody for long.
const stallCheck = 500 * time.Microsecond

// ending is how a lane's last exchange went. The zero value stands for none.
type ending struct {
	charge int
	took   time.Duration // 0 if nothing was sent
	failed bool
}

// next books the end of a lane's exchange. It returns the lane's next batch, or gives up the lane.
func (n *node) next(l *line, last ending) *batch {
	q := &n.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	if last.took > 0 && !last.failed {
		q.timeRoundTrip(last.took, l.first == nil)
	}
	spare := max(n.conn.timeout-q.roundTrip, 1)
	if last.took > 0 {
		l.refund(last.charge, float64(last.took-q.roundTrip)/float64(spare))
	} else {
		l.charged -= last.charge
	}
	b := l.pop()
	if b == nil {
		l.lanes--
		return nil
	}
	// The bytes that came free may be enough for several batches.
	for opened := true; opened && l.lanes < l.minLanes; {
		opened = n.openLane(l, last.failed)
	}
	return b
}

func (q *queue) timeRoundTrip(took time.Duration, idle bool) {
	switch {
	case q.roundTrip == 0 || took < q.roundTrip:
		q.roundTrip = took
	case idle:
		// Under load a longer time is more likely a wait for a core than for the network.
		q.roundTrip += min(took-q.roundTrip, q.roundTrip) / 64
	}
}

// drain is a lane: it serves b, if there is one, and then the line.
func (n *node) drain(l *line, b *batch, afterFailure bool) {
	last := ending{failed: afterFailure}
	for {
		if b != nil {
			start := time.Now()
			last.charge, last.took = b.charge, 0
			if n.serve(b, n.deadlineOf(b, start, last.failed)) {
				last.took, last.failed = time.Since(start), b.err != nil
			}
			b.finish()
		}
		// Callers come in bursts, and those just woken often come straight back: let them fill the next batch.
		runtime.Gosched()
		b = n.next(l, last)
		if b == nil {
			return
		}
	}
}

// deadlineOf gives a batch its whole Timeout however long it has waited, as long as
// the node keeps answering: failing it would only move its load to the source.
// Time in which the node answered nobody counts, so a frozen node holds no call
// for much more than Timeout.
func (n *node) deadlineOf(b *batch, now time.Time, afterFailure bool) time.Time {
	if !afterFailure {
		return now.Add(n.conn.timeout)
	}
	silence := min(now.Sub(b.since), n.breaker.sinceAnswer())
	return now.Add(n.conn.timeout - silence)
}

func (n *node) watchStalls() {
	q := &n.queue
	if q.stallsWatched {
		return
	}
	q.stallsWatched, q.shared.moved = true, false
	if q.stallTimer == nil {
		q.stallTimer = time.AfterFunc(stallCheck, n.checkStall)
	} else {
		q.stallTimer.Reset(stallCheck)
	}
}

func (n *node) checkStall() {
	q := &n.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	q.stallsWatched = false
	if l := &q.shared; !l.moved && l.lanes < l.maxLanes {
		n.openLane(l, false)
	}
	for _, l := range q.lines() {
		if l.last == nil {
			continue
		}
		if time.Since(l.last.since) > n.conn.timeout/8 {
			l.last.sealed = true // a batch's deadline can count from its first call, and a later call deserves a later one
		}
		n.watchStalls()
	}
}

// openLane starts one more lane, if a batch can leave.
func (n *node) openLane(l *line, afterFailure bool) (opened bool) {
	b := l.pop()
	if b == nil {
		return false
	}
	l.lanes++
	go n.drain(l, b, afterFailure)
	return true
}

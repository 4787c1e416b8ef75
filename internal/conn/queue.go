package conn

import (
	"context"
	"runtime"
	"sync"
	"time"
)

// A node has four queues. Plain reads are apart from writes and scripts, because a server that has
// paused its writes stops a connection at the first of those. Requests that need a pipeline to
// themselves, such as large ones, are apart from those that share, so that they delay no small one.
const (
	sharedReads = iota
	sharedWrites
	soloReads
	soloWrites
	queueCount
)

const (
	// With two senders, the server works on one shared pipeline while the callers of the other
	// decode their replies.
	usualSharedSenders = 2
	maxSharedSenders   = 16
	// A distant server gets one sender for each senderInterval of its round trip. That is then
	// about how long a call waits for one.
	senderInterval = 100 * time.Microsecond
	// When a shared queue has not moved for stallInterval, it gets one more sender, so that a
	// slow connection delays nobody for long.
	stallInterval = 2 * time.Millisecond
	// goodBatch is a number of requests for which a round trip costs little more than their own work.
	goodBatch = 32
)

// queue has the requests of one kind that wait for a node, oldest first. A sender is a goroutine
// that sends one pipeline at a time, and so occupies one connection. The node's lock guards the queue.
type queue struct {
	index          int
	shared, writes bool
	usualSenders   int // A distant or stalled server gets more.
	maxSenders     int

	first, last  *request
	length       int
	senders      int
	quickBytes   int  // This is [pipeline.quickBytes] of the last pipeline.
	gathering    bool // A sender is about to take the requests that wait.
	moved        bool // A pipeline has left since the last look for a stall.
	stallWatched bool // A timer will call checkStall.
}

func (n *node) initQueues() {
	// Writes and scripts, or large reads, leave a quarter of the pool to plain reads and to the
	// program's own commands.
	most := max(1, n.poolSize-max(1, n.poolSize/4))
	n.maxWriters = most
	for i := range n.queues {
		q := &n.queues[i]
		q.index, q.shared, q.writes = i, i == sharedReads || i == sharedWrites, i == sharedWrites || i == soloWrites
		switch {
		case !q.shared && n.state.wrapped:
			q.usualSenders, q.maxSenders = n.poolSize, n.poolSize // A wrapper's calls are all solo.
		case !q.shared:
			q.usualSenders, q.maxSenders = most, most
		case n.state.single:
			q.usualSenders, q.maxSenders = usualSharedSenders, maxSharedSenders
		default:
			// The other nodes keep the process busy, and fewer senders make larger pipelines.
			q.usualSenders, q.maxSenders = 1, maxSharedSenders
		}
	}
}

func (n *node) queueFor(r *request) *queue {
	solo := r.solo || n.state.wrapped || n == n.state.masterless ||
		len(r.cmds) > maxSharedCmdsOfOneCall || r.conn.estimate(r.size) >= largeRequest
	switch reads := r.kind == plainRead; {
	case solo && reads:
		return &n.queues[soloReads]
	case solo:
		return &n.queues[soloWrites]
	case reads:
		return &n.queues[sharedReads]
	}
	return &n.queues[sharedWrites]
}

func (q *queue) push(r *request) {
	if q.first == nil {
		q.first = r
	} else {
		q.last.next = r
	}
	q.last = r
	q.length++
}

func (q *queue) pop() {
	r := q.first
	q.first, r.next = r.next, nil
	q.length--
	if q.first == nil {
		q.last = nil
	}
}

// hasConnLocked reports whether a connection is left for one more sender of q. Without one, a
// pipeline would use up its Timeout while it waited in go-redis's pool.
func (n *node) hasConnLocked(q *queue) bool {
	return n.senders < n.poolSize && q.senders < q.maxSenders && (!q.writes || n.writers < n.maxWriters)
}

// acquireLocked counts one more sender of q, and reports false if no connection is left for it.
func (n *node) acquireLocked(q *queue) bool {
	if !n.hasConnLocked(q) {
		return false
	}
	n.senders++
	q.senders++
	if q.writes {
		n.writers++
	}
	return true
}

// releaseLocked undoes acquireLocked. It offers the connection to the other queues in rotation,
// so that no queue can keep a small pool to itself.
func (n *node) releaseLocked(q *queue) {
	n.senders--
	q.senders--
	if q.writes {
		n.writers--
	}
	for i := 1; i < queueCount; i++ {
		n.dispatchLocked(&n.queues[(q.index+i)%queueCount])
	}
}

// occupy counts the connections of commands that are in no queue. A negative argument releases them.
func (n *node) occupy(senders, writers int) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.senders += senders
	n.writers += writers
	for i := range n.queues {
		n.dispatchLocked(&n.queues[i])
	}
}

// isShortOfSendersLocked reports whether q has fewer senders than usual. The two shared queues count their
// senders together, because more senders would only make the pipelines smaller. Each queue may always have
// one, and writes that have stalled take none from the reads.
func (n *node) isShortOfSendersLocked(q *queue) bool {
	reads, writes := n.queues[sharedReads].senders, n.queues[sharedWrites].senders
	if q.shared && reads > 0 && writes > 0 && time.Since(n.writeAnsweredAt) < stallInterval {
		return reads+writes < q.usualSenders
	}
	return q.senders < q.usualSenders
}

// dispatchLocked makes sure that the requests in q will be sent.
func (n *node) dispatchLocked(q *queue) {
	if q.first == nil {
		return
	}
	forDistance := int(n.roundTrip / senderInterval)
	if !q.gathering && (n.isShortOfSendersLocked(q) || q.senders < forDistance) {
		n.startSenderLocked(q)
	}
	if q.shared && !q.stallWatched && n.hasConnLocked(q) {
		q.stallWatched, q.moved = true, false
		time.AfterFunc(stallInterval, func() { n.checkStall(q) })
	}
}

func (n *node) checkStall(q *queue) {
	n.mu.Lock()
	defer n.mu.Unlock()
	q.stallWatched = false
	if q.first != nil && !q.moved && !q.gathering {
		n.startSenderLocked(q)
	}
	n.dispatchLocked(q)
}

func (n *node) startSenderLocked(q *queue) {
	if n.acquireLocked(q) {
		q.gathering = true
		go n.drain(q)
	}
}

// sendDirectly sends r on its caller's goroutine, which has been counted as a sender of q.
func (n *node) sendDirectly(q *queue, r *request) {
	p := n.state.newPipeline(q)
	// This is deferred because one of the user's hooks may call runtime.Goexit.
	defer func() {
		n.mu.Lock()
		n.finishLocked(q, p)
		n.dispatchLocked(q)
		n.mu.Unlock()
		n.state.sparePipelines.Put(p.reset())
	}()
	p.addAlone(r)
	n.run(r.ctx, p, r.start)
}

// drain is a sender that serves q until it is empty, or until another queue gets the connection.
func (n *node) drain(q *queue) {
	p := n.state.newPipeline(q)
	defer n.state.sparePipelines.Put(p)
	var resumed sync.WaitGroup
	for more := true; more; p.reset() {
		// Callers come in bursts, and those that were just woken often come straight back. Let them fill the pipeline.
		runtime.Gosched()
		start, gathered := n.gather(q, p)
		if !gathered {
			return
		}
		// No caller's cancellation ends the pipeline, and a shared one has no caller's context values.
		ctx := context.Background()
		if len(p.requests) == 1 {
			ctx = context.WithoutCancel(p.requests[0].ctx)
		}
		n.run(ctx, p, start)

		n.mu.Lock()
		n.finishLocked(q, p)
		more = n.acquireLocked(q)
		// Callers that come straight back are to wait for this sender, and not start others.
		q.gathering = q.gathering || more
		if more && q.shared && q.length < goodBatch {
			// Otherwise they would leave in many small pipelines. With a distant server those use up the
			// senders, and a call then waits for a whole round trip before it is sent.
			p.countWaitersLocked(&resumed)
		}
		n.mu.Unlock()
		for _, r := range p.requests {
			wakeup := r.wakeup // Once r is answered, its caller may reuse it.
			r.answered.Store(true)
			wakeup.wake()
		}
		resumed.Wait()
	}
}

// gather moves the oldest requests of q into p, and returns when it did so. If there are none, it
// releases the sender's connection and reports false.
//
// The requests' sizes are estimated only now, so that the latest replies count. No request joins
// p later, so nobody gets the reply to a command that was sent before their call began.
func (n *node) gather(q *queue, p *pipeline) (now time.Time, gathered bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	now = time.Now()
	// Half of a long queue is left for another sender, so that the server and the callers work at the same time.
	most := max(goodBatch, q.length/2)
	for r := q.first; r != nil; r = q.first {
		// Nothing is sent for a caller that has left.
		if r.left || r.ctx.Err() != nil {
			q.pop()
			continue
		}
		if len(p.requests) > 0 && (!q.shared || p.distinctRequests() >= most || !p.hasRoom(r)) {
			break
		}
		q.pop()
		n.fixDeadlineLocked(r, now)
		if q.shared {
			p.addShared(r)
		} else {
			p.addAlone(r)
		}
	}
	q.gathering, q.moved = false, true
	if len(p.requests) == 0 {
		n.releaseLocked(q)
		return now, false
	}
	n.dispatchLocked(q)
	return now, true
}

// finishLocked records the outcome of p, and releases its connection.
func (n *node) finishLocked(q *queue, p *pipeline) {
	q.quickBytes = p.quickBytes()
	if p.answeredAt.IsZero() {
		n.failedAt = time.Now()
	} else if q.writes {
		n.writeAnsweredAt = p.answeredAt
	}
	n.recordRoundTripLocked(p.took, q.first == nil)
	n.releaseLocked(q)
}

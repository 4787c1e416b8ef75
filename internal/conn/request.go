package conn

import (
	"context"
	"hash/maphash"
	"sync"
	"sync/atomic"
	"time"
)

// maxQueueTime bounds the wait for a server that answers, but more slowly than calls arrive.
// go-redis waits about as long for its pool, including its retries.
const maxQueueTime = 30 * time.Second

// request is one try of a call.
type request struct {
	attempt
	conn    *Conn
	ctx     context.Context
	cmds    []Cmd
	hashes  []uint64 // A pipeline finds equal reads by these hashes of the commands' keys.
	size    cmdSize
	indexes []int // These are the commands' positions in their pipeline.
	replies []Reply

	answered atomic.Bool // The replies have been filled in.
	wakeup   *wakeup

	// The node's lock guards the remaining fields.
	deadline time.Time // It is zero until the request is sent.
	left     bool      // Its caller has stopped waiting.
	next     *request
	// resumed, if it is set, is how the sender waits for the caller to run. It does not change once answered is true.
	resumed *sync.WaitGroup
}

// submit fills in the replies to cmds, and returns the deadline that they had. The commands are
// sent on this goroutine if the node is not busy. Otherwise they wait for the next pipeline.
func (n *node) submit(ctx context.Context, c *Conn, a attempt, cmds []Cmd, replies []Reply) time.Time {
	r := n.state.newRequest(ctx, c, a, cmds)
	q := n.queueFor(r)

	n.mu.Lock()
	n.watchSilenceLocked(cmds[0].Key, c.timeout, a.start)
	if n.maySendDirectlyLocked(ctx, q) && n.acquireLocked(q) {
		r.deadline = r.start.Add(c.timeout)
		n.mu.Unlock()
		n.sendDirectly(q, r)
	} else {
		q.push(r)
		n.dispatchLocked(q)
		n.mu.Unlock()
		if deadline, err := n.await(r); err != nil {
			failAll(replies, err)
			return deadline // A sender may still use r, so it is not recycled.
		}
	}

	copy(replies, r.replies)
	deadline := r.deadline
	n.state.recycle(r)
	return deadline
}

func (n *node) maySendDirectlyLocked(ctx context.Context, q *queue) bool {
	if !n.isShortOfSendersLocked(q) || q.first != nil || q.gathering {
		return false
	}
	// go-redis closes a connection whose read was cut short, and the next caller then pays for a
	// handshake. A caller with little time therefore leaves the sending to another goroutine.
	deadline, ok := ctx.Deadline()
	return !ok || time.Until(deadline) > 2*n.roundTrip
}

// lastAnswerLocked returns when the node last showed that it serves calls like r. A write counts
// only answers to writes, or it would outwait a pause of them.
func (n *node) lastAnswerLocked(r *request) time.Time {
	if r.kind == plainRead {
		return n.breaker.lastAnswer()
	}
	return n.writeAnsweredAt
}

// deadlineLocked returns when r's time is up. For a cache, that time moves with each answer of the
// node until r is sent.
func (n *node) deadlineLocked(r *request) time.Time {
	if !r.deadline.IsZero() {
		return r.deadline
	}
	if !r.conn.outwaitsBursts {
		return r.start.Add(r.conn.timeout)
	}
	waited := min(max(n.lastAnswerLocked(r).Sub(r.start), 0), maxQueueTime)
	return r.start.Add(waited).Add(r.conn.timeout)
}

// fixDeadlineLocked sets the deadline of r, which is leaving its queue. A cache gets its whole
// Timeout, unless a pipeline has failed since the last answer: a frozen node must not keep a call
// much longer than one Timeout. A pipeline of any queue counts, since r may have waited for its connection.
func (n *node) fixDeadlineLocked(r *request, now time.Time) {
	if r.conn.outwaitsBursts && !n.failedAt.After(n.lastAnswerLocked(r)) {
		r.deadline = now.Add(r.conn.timeout)
	} else {
		r.deadline = n.deadlineLocked(r)
	}
}

// await returns a nil error once r has its replies. With an error, it also returns r's deadline.
func (n *node) await(r *request) (deadline time.Time, err error) {
	defer func() {
		if r.resumed != nil {
			r.resumed.Done()
		}
	}()
	deadline = r.start.Add(r.conn.timeout)
	for err == nil {
		r.wakeup.wait(r.ctx, deadline)
		if r.answered.Load() {
			return deadline, nil
		}
		deadline, err = n.leaveIfDue(r)
	}
	return deadline, err
}

// leaveIfDue returns an error if r's caller is to stop waiting.
func (n *node) leaveIfDue(r *request) (deadline time.Time, err error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	deadline, err = n.deadlineLocked(r), r.ctx.Err()
	sent := !r.deadline.IsZero()
	switch {
	case err != nil:
	case time.Until(deadline) > 0:
		return deadline, nil
	case sent:
		err = context.DeadlineExceeded
	default:
		err = errNotSent
	}
	r.left = true
	if !sent {
		r.cmds, r.ctx = nil, nil // Otherwise its values would stay in memory until it reaches the front.
		n.dropLeftLocked()
	}
	return deadline, err
}

// dropLeftLocked removes the requests at the front of each queue whose callers have left. A queue
// whose connections are all stuck has no sender that would do so.
func (n *node) dropLeftLocked() {
	for i := range n.queues {
		for q := &n.queues[i]; q.first != nil && q.first.left; {
			q.pop()
		}
	}
}

func (s *clientState) newRequest(ctx context.Context, c *Conn, a attempt, cmds []Cmd) *request {
	r, _ := s.spareRequests.Get().(*request)
	if r == nil {
		r = &request{wakeup: newWakeup()}
	}
	r.attempt, r.conn, r.ctx, r.cmds = a, c, ctx, append(r.cmds, cmds...)
	for i := range cmds {
		r.hashes = append(r.hashes, maphash.String(s.seed, cmds[i].Key))
		r.size.add(&cmds[i])
	}
	return r
}

func (s *clientState) recycle(r *request) {
	*r = request{cmds: emptied(r.cmds), hashes: r.hashes[:0], indexes: r.indexes[:0], replies: emptied(r.replies), wakeup: r.wakeup}
	s.spareRequests.Put(r)
}

// emptied returns s without its elements, and with its capacity.
func emptied[E any](s []E) []E {
	clear(s)
	return s[:0]
}

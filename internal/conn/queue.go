package conn

import (
	"context"
	"hash/maphash"
	"sync/atomic"
	"time"
)

// maxQueueTime bounds the wait behind a server that answers, but more slowly than
// calls arrive. go-redis waits about as long for its pool, retries included.
const maxQueueTime = 30 * time.Second

// request is one try of a call.
type request struct {
	terms
	conn    *Conn
	ctx     context.Context
	cmds    []Cmd
	ids     []uint64 // a hash of each command's key, by which an exchange finds equal reads
	cargo   cargo    // of cmds
	slots   []int    // where each command is in its exchange
	replies []Reply

	answered atomic.Bool // replies are filled in
	bell     *bell

	// The node's lock guards the rest.
	deadline time.Time // zero until it is sent
	left     bool      // its caller has stopped waiting
	next     *request
}

// send fills in the replies to cmds, and returns the deadline that they had. The commands go
// out on this goroutine if a lane is free, and else join the next exchange.
func (n *node) send(ctx context.Context, c *Conn, t terms, cmds []Cmd, replies []Reply) time.Time {
	r := n.hub.newRequest(ctx, c, t, cmds)
	l := &n.shared
	if t.alone || !n.hub.shares || len(cmds) > maxShared || c.weigh(r.cargo) >= large {
		l = &n.alone
	}

	n.mu.Lock()
	n.watchSilence(cmds[0].Key, c.timeout, t.start)
	if n.isFree(ctx, l) {
		l.lanes++
		r.deadline = r.start.Add(c.timeout)
		n.mu.Unlock()
		n.sendHere(l, r)
	} else {
		l.push(r)
		n.addLanes(l)
		n.mu.Unlock()
		if deadline, err := n.await(r); err != nil {
			failAll(replies, err)
			return deadline // a lane may still use r, which therefore is not used again
		}
	}

	copy(replies, r.replies)
	deadline := r.deadline
	n.hub.recycle(r)
	return deadline
}

// isFree reports whether a request can leave at once. It needs the lock.
func (n *node) isFree(ctx context.Context, l *line) bool {
	if l.lanes >= l.usualLanes || l.first != nil || l.gathering {
		return false
	}
	// go-redis closes a connection whose read was cut short, and the next caller then pays
	// for a handshake. On another goroutine, the exchange ends without the caller.
	deadline, ok := ctx.Deadline()
	return !ok || time.Until(deadline) > 2*n.roundTrip
}

// deadlineOf is when r's time is up. For a patient user that moves on with each answer of the
// node, until r is sent. It needs the lock.
func (n *node) deadlineOf(r *request) time.Time {
	if !r.deadline.IsZero() {
		return r.deadline
	}
	if !r.conn.patient {
		return r.start.Add(r.conn.timeout)
	}
	waited := min(max(n.breaker.lastAnswer().Sub(r.start), 0), maxQueueTime)
	return r.start.Add(waited).Add(r.conn.timeout)
}

// depart fixes the deadline of r, which has waited. A patient user gets its whole Timeout, unless
// the node's last exchange failed: a frozen node must hold no call for much longer than that.
// It needs the lock.
func (n *node) depart(r *request, now time.Time) {
	if r.conn.patient && !n.failing.Load() {
		r.deadline = now.Add(r.conn.timeout)
	} else {
		r.deadline = n.deadlineOf(r)
	}
}

// await returns nil once r has its replies. Otherwise it also returns r's deadline.
func (n *node) await(r *request) (deadline time.Time, err error) {
	deadline = r.start.Add(r.conn.timeout)
	for err == nil {
		r.bell.wait(r.ctx, deadline)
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
	deadline, err = n.deadlineOf(r), r.ctx.Err()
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
		r.cmds, r.ctx = nil, nil // or its values would be held until its turn
	}
	return deadline, err
}

func (h *hub) newRequest(ctx context.Context, c *Conn, t terms, cmds []Cmd) *request {
	r, _ := h.spareRequests.Get().(*request)
	if r == nil {
		r = &request{bell: &bell{rung: make(signal, 1)}}
	}
	r.terms, r.conn, r.ctx, r.cmds = t, c, ctx, append(r.cmds, cmds...)
	for i := range cmds {
		r.ids = append(r.ids, maphash.String(h.seed, cmds[i].Key))
		r.cargo.add(&cmds[i])
	}
	return r
}

func (h *hub) recycle(r *request) {
	*r = request{cmds: emptied(r.cmds), ids: r.ids[:0], slots: r.slots[:0], replies: emptied(r.replies), bell: r.bell}
	h.spareRequests.Put(r)
}

// emptied keeps the room of s, and lets go of what it held.
func emptied[E any](s []E) []E {
	clear(s)
	return s[:0]
}

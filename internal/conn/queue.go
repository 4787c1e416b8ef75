package conn

import (
	"context"
	"slices"
	"sync"
	"time"
)

// maxQueueTime bounds the wait behind a server that answers, but more slowly than
// calls arrive. go-redis waits about as long for its pool, retries included.
const maxQueueTime = 30 * time.Second

// queue decides when the calls for one node leave. A call that finds a free lane
// is sent on its own goroutine. The others wait in batches, first come first served.
type queue struct {
	mu        sync.Mutex
	roundTrip time.Duration // about the shortest of late; 0 until one is measured

	// Each kind has its own line, so that light calls never wait behind heavy ones.
	shared line // light commands, which travel with those of other callers
	own    line // one caller's light pipeline, or any light command of a wrapper
	heavy  line // one caller's exchange of bulky weight or more

	stallTimer     *time.Timer
	stallsWatched  bool // stallTimer is set
	silenceWatched bool
}

// do sends one command, after its stand-ins if it needs any.
func (n *node) do(ctx context.Context, cmd Cmd) Reply {
	n.prepare(&cmd)
	reply := n.doOnce(ctx, &cmd)
	if reply.measured {
		return n.doAfterStandIn(ctx, &cmd, reply)
	}
	return reply
}

// prepare weighs a command that may share an exchange.
func (n *node) prepare(cmd *Cmd) {
	n.conn.sizes.estimate(cmd)
	n.conn.sizes.estimateWork(cmd)
	preferPeek(cmd)
}

// doAfterStandIn sends cmd, of whose size reply has told.
func (n *node) doAfterStandIn(ctx context.Context, cmd *Cmd, reply Reply) Reply {
	// STRLEN and GETRANGE refuse a key of another type, so after them an MGET's nil is a true miss.
	typeChecked := false
	for reply.measured {
		measure(cmd, &reply)
		typeChecked = reply.Err == nil
		reply = n.doOnce(ctx, cmd)
	}
	reply.Merged = reply.Merged && !typeChecked
	return reply
}

func (n *node) doOnce(ctx context.Context, cmd *Cmd) Reply {
	q, weight := &n.queue, cmd.weight()
	l := q.lineFor(weight, n.conn.shares)
	q.mu.Lock()
	if q.isFree(ctx, l, weight) {
		replies, _ := n.sendNow(ctx, l, weight, []Cmd{*cmd})
		return replies[0]
	}
	b, i := n.place(ctx, l, cmd, weight)
	q.mu.Unlock()
	if err := n.await(ctx, b, i, 1, cmd.Key); err != nil {
		return Reply{Err: err}
	}
	return b.replies[i]
}

// doAll sends one caller's commands in one exchange. Its error means that the node answered none of them.
func (n *node) doAll(ctx context.Context, cmds []Cmd, weight int) ([]Reply, error) {
	q := &n.queue
	l := q.lineFor(weight, false)
	q.mu.Lock()
	if q.isFree(ctx, l, weight) {
		return n.sendNow(ctx, l, weight, cmds)
	}
	b := newBatch(false)
	b.sealed = true
	for i := range cmds {
		b.add(ctx, &cmds[i])
	}
	n.enqueue(l, b)
	q.mu.Unlock()
	if err := n.await(ctx, b, 0, len(cmds), cmds[0].Key); err != nil {
		return slices.Repeat([]Reply{{Err: err}}, len(cmds)), err
	}
	return b.replies, b.err
}

func (q *queue) lineFor(weight int, mayShare bool) *line {
	switch {
	case weight >= bulky:
		return &q.heavy
	case mayShare:
		return &q.shared
	}
	return &q.own
}

// isFree reports whether an exchange can leave at once, on its caller's goroutine.
func (q *queue) isFree(ctx context.Context, l *line, weight int) bool {
	if l.lanes >= l.minLanes || l.first != nil || !l.fits(weight) {
		return false
	}
	// go-redis closes a connection whose read was cut short, and the next caller
	// then pays for a handshake. From a batch, the exchange ends without the caller.
	deadline, ok := ctx.Deadline()
	return !ok || time.Until(deadline) > 2*q.roundTrip
}

// sendNow takes a lane, releases the queue's lock, and sends cmds.
func (n *node) sendNow(ctx context.Context, l *line, weight int, cmds []Cmd) (replies []Reply, err error) {
	l.lanes++
	charge := l.charge(weight)
	if l.lanes >= failuresToOpen || l == &n.queue.heavy {
		n.watchSilence(cmds[0].Key)
	}
	n.queue.mu.Unlock()

	start := time.Now()
	defer func() {
		// The caller leaves with its reply, while its lane serves those who queued behind it.
		if b := n.next(l, ending{charge, time.Since(start), err != nil}); b != nil {
			go n.drain(l, b, err != nil)
		}
	}()
	return n.exchangeOwn(ctx, start.Add(n.conn.timeout), cmds)
}

// place puts cmd in the line's last batch, or in a new one.
func (n *node) place(ctx context.Context, l *line, cmd *Cmd, weight int) (b *batch, index int) {
	b = l.last
	if b != nil && !b.sealed {
		if i := b.join(ctx, cmd); i >= 0 {
			return b, i
		}
		if b.hasRoom(1, weight, l) {
			return b, b.add(ctx, cmd)
		}
	}
	b = newBatch(l == &n.queue.shared)
	index = b.add(ctx, cmd)
	n.enqueue(l, b)
	return b, index
}

func (n *node) enqueue(l *line, b *batch) {
	q := &n.queue
	l.push(b)
	forDistance := int(q.roundTrip / laneGap)
	if l.lanes < min(max(l.minLanes, forDistance), l.maxLanes) && l.fits(l.first.weight) {
		l.lanes++
		go n.drain(l, nil, false)
	}
	n.watchStalls()
	n.watchSilence(b.cmds[0].Key)
}

// await waits for the replies to count commands of b. The batch's deadline stands
// in for a timer in every call.
func (n *node) await(ctx context.Context, b *batch, first, count int, key string) error {
	if ctx.Done() == nil {
		<-b.done
		return nil
	}
	select {
	case <-b.done:
		return nil
	case <-ctx.Done():
	}
	n.queue.mu.Lock()
	if !b.left {
		b.dropLeft(first, count)
	}
	n.queue.mu.Unlock()
	n.failed(ctx, key, ctx.Err())
	return n.conn.explain(ctx, ctx.Err())
}

func (q *queue) lines() [3]*line { return [3]*line{&q.shared, &q.own, &q.heavy} }

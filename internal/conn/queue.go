package conn

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/typedcache/typedcache/internal/tasks"
)

const (
	// A lane is one exchange in flight. With two, the server works on one batch
	// while the callers of the other decode theirs.
	minLanes = 2
	maxLanes = 16
	// A distant server gets a lane for each laneGap of its round trip, which is
	// then about how long a call waits for one.
	laneGap = 100 * time.Microsecond
	// When waiting calls have not moved for a stallCheck, one more lane opens, so
	// that a slow command delays nobody for long.
	stallCheck = 500 * time.Microsecond

	maxBatch   = 256
	maxWaiting = 64 // batches
)

// queue holds the calls that arrived while a node's lanes were busy.
type queue struct {
	mu        sync.Mutex
	roundTrip time.Duration // about the shortest of late; 0 until one is measured
	busy      int           // lanes in use
	waiting   []*batch      // oldest first; only the last takes more calls

	watch   *time.Timer
	watched bool // watch is set
	moved   bool // a batch was taken since watch was set
}

// batch is the calls of one exchange. It takes no call once it has left the
// queue, so no caller sees the reply to a command sent before its call began.
type batch struct {
	*calls
	deadline time.Time
	sealed   bool

	done    chan struct{}
	replies []Reply
}

// calls is the part of a batch that can be used again once it is served.
type calls struct {
	cmds    []Cmd
	callers []context.Context
}

var spareCalls = sync.Pool{New: func() any { return new(calls) }}

func (n *node) do(ctx context.Context, cmd Cmd) Reply {
	q := &n.queue
	q.mu.Lock()
	if q.busy < minLanes && len(q.waiting) == 0 {
		q.busy++
		q.mu.Unlock()
		start := time.Now()
		defer n.handOver(start)
		return n.alone(ctx, start, cmd)
	}
	b := n.openBatch()
	if b == nil {
		q.mu.Unlock()
		return n.alone(ctx, time.Now(), cmd) // and wait for the client's pool
	}
	i := len(b.cmds)
	b.cmds, b.callers = append(b.cmds, cmd), append(b.callers, ctx)
	if i == 0 && q.busy < min(int(q.roundTrip/laneGap), maxLanes) {
		q.busy++
		go n.drain(nil)
	}
	q.mu.Unlock()

	// The batch's deadline stands in for a timer in every call.
	if ctx.Done() == nil {
		<-b.done
		return b.replies[i]
	}
	select {
	case <-b.done:
		return b.replies[i]
	case <-ctx.Done():
		n.failed(ctx, cmd.Key)
		return Reply{Err: n.conn.explain(ctx, ctx.Err())}
	}
}

// openBatch returns a batch with room, or nil if the queue is full.
func (n *node) openBatch() *batch {
	q := &n.queue
	if len(q.waiting) > 0 {
		if last := q.waiting[len(q.waiting)-1]; len(last.cmds) < maxBatch && !last.sealed {
			return last
		}
	}
	if len(q.waiting) == maxWaiting {
		return nil
	}
	b := &batch{calls: spareCalls.Get().(*calls), deadline: time.Now().Add(n.conn.timeout), done: make(chan struct{})}
	q.waiting = append(q.waiting, b)
	n.watchQueue()
	return b
}

func (n *node) watchQueue() {
	q := &n.queue
	if q.watched {
		return
	}
	q.watched, q.moved = true, false
	if q.watch == nil {
		q.watch = time.AfterFunc(stallCheck, n.checkStall)
	} else {
		q.watch.Reset(stallCheck)
	}
}

func (n *node) checkStall() {
	q := &n.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	q.watched = false
	if len(q.waiting) == 0 {
		return
	}
	if !q.moved && q.busy < maxLanes {
		q.busy++
		go n.drain(q.take())
	} else if last := q.waiting[len(q.waiting)-1]; time.Until(last.deadline) < n.conn.timeout*7/8 {
		last.sealed = true // a later call deserves a later deadline
	}
	n.watchQueue()
}

func (q *queue) take() *batch {
	b := q.waiting[0]
	q.waiting = slices.Delete(q.waiting, 0, 1)
	q.moved = true
	return b
}

// next returns the next batch for a lane, or gives up the lane. took is the time
// of its last exchange, or 0.
func (q *queue) next(took time.Duration) *batch {
	q.mu.Lock()
	defer q.mu.Unlock()
	if took > 0 && (q.roundTrip == 0 || took < q.roundTrip) {
		q.roundTrip = took
	} else if took > 0 && len(q.waiting) == 0 {
		// Under load a longer time is more likely a wait for a core than for the network.
		q.roundTrip += min(took-q.roundTrip, q.roundTrip) / 64
	}
	if len(q.waiting) == 0 {
		q.busy--
		return nil
	}
	return q.take()
}

// handOver lets a caller leave with its reply while its lane serves those who
// queued behind it.
func (n *node) handOver(start time.Time) {
	if b := n.queue.next(time.Since(start)); b != nil {
		go n.drain(b)
	}
}

// drain serves b, if there is one, and then the queue.
func (n *node) drain(b *batch) {
	tasks.GrowStack()
	for {
		var took time.Duration
		if b != nil {
			start := time.Now()
			n.serve(b)
			took = time.Since(start)
			b.finish()
		}
		// Callers come in bursts, and those just woken often come straight back: let them fill the next batch.
		runtime.Gosched()
		if b = n.queue.next(took); b == nil {
			return
		}
	}
}

func (b *batch) finish() {
	close(b.done)
	clear(b.cmds)
	clear(b.callers)
	b.cmds, b.callers = b.cmds[:0], b.callers[:0]
	spareCalls.Put(b.calls)
}

func (n *node) serve(b *batch) {
	// Nothing is sent for a caller who has left.
	var left []int
	var first context.Context
	cmds := b.cmds[:0]
	for i, ctx := range b.callers {
		if ctx.Err() != nil {
			left = append(left, i)
			continue
		}
		if cmds = append(cmds, b.cmds[i]); first == nil {
			first = ctx
		}
	}
	if first != nil {
		// Hooks see the first caller's values; nobody's cancellation ends a shared exchange.
		b.replies, _ = n.exchange(context.WithoutCancel(first), b.deadline, cmds)
	}
	for _, i := range left {
		b.replies = slices.Insert(b.replies, i, Reply{Err: n.conn.explain(b.callers[i], b.callers[i].Err())})
	}
}

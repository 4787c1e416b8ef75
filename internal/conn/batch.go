package conn

import (
	"context"
	"slices"
	"sync"
	"time"
)

// maxBatch is how many commands of different callers share one exchange.
const maxBatch = 256

// batch is the commands of one exchange that had to wait. It takes no call once it
// has left its line, so no caller sees the reply to a command sent before its call began.
type batch struct {
	*calls
	next   *batch
	since  time.Time // of its first call
	weight int
	charge int  // what it holds of the line's budget, once it has left
	shared bool // its commands are of different callers
	sealed bool // it takes no more calls
	left   bool

	done    chan struct{}
	replies []Reply
	err     error // the node answered none of them
}

// calls is the part of a batch that can be used again once it is served.
type calls struct {
	cmds    []Cmd
	callers []context.Context
	ids     []uint64 // those of cmds, close together for a quick search
}

var spareCalls = sync.Pool{New: func() any { return new(calls) }}

func newBatch(shared bool) *batch {
	return &batch{calls: spareCalls.Get().(*calls), since: time.Now(), shared: shared, done: make(chan struct{})}
}

// hasRoom reports whether b can take so many more commands of other callers.
func (b *batch) hasRoom(count, weight int, l *line) bool {
	return b.shared && !b.sealed && len(b.cmds)+count <= maxBatch && b.weight+weight <= l.maxExchange()
}

// add appends a command and returns its index.
func (b *batch) add(ctx context.Context, cmd *Cmd) int {
	b.cmds = append(b.cmds, *cmd)
	b.callers = append(b.callers, ctx)
	b.ids = append(b.ids, cmd.id)
	b.weight += cmd.weight()
	return len(b.cmds) - 1
}

// join returns the index of a read whose reply answers cmd too, or -1.
func (b *batch) join(ctx context.Context, cmd *Cmd) int {
	i := slices.Index(b.ids, cmd.id)
	if i < 0 || !sameRead(&b.cmds[i], cmd) {
		return -1
	}
	if b.callers[i].Done() != nil {
		// The read must now be sent even if its first caller leaves.
		b.callers[i] = context.WithoutCancel(ctx)
	}
	return i
}

// dropLeft frees the values of callers who have left, which would otherwise be
// held until the batch's turn.
func (b *batch) dropLeft(first, count int) {
	for i := first; i < first+count; i++ {
		if b.callers[i].Err() != nil {
			b.cmds[i] = Cmd{}
		}
	}
}

func (b *batch) finish() {
	close(b.done)
	clear(b.cmds)
	clear(b.callers)
	b.cmds, b.callers, b.ids = b.cmds[:0], b.callers[:0], b.ids[:0]
	spareCalls.Put(b.calls)
}

// serve sends a batch and fills in its replies. It reports false if nothing was sent.
func (n *node) serve(b *batch, deadline time.Time) (sent bool) {
	if time.Since(b.since) > max(maxQueueTime, n.conn.timeout) {
		b.replies, b.err = slices.Repeat([]Reply{{Err: errOverloaded}}, len(b.cmds)), errOverloaded
		return false
	}
	// Nothing is sent for a caller who has left.
	var left []int
	var first context.Context
	cmds := b.cmds[:0]
	for i, ctx := range b.callers {
		if ctx.Err() != nil {
			left = append(left, i)
			continue
		}
		cmds = append(cmds, b.cmds[i])
		if first == nil {
			first = ctx
		}
	}
	if first != nil {
		// Hooks see the first caller's values; nobody's cancellation ends a shared exchange.
		ctx := context.WithoutCancel(first)
		if b.shared && len(cmds) > 1 {
			b.replies, b.err = n.exchangeShared(ctx, deadline, cmds)
		} else {
			b.replies, b.err = n.exchangeOwn(ctx, deadline, cmds)
		}
	}
	for _, i := range left {
		b.replies = slices.Insert(b.replies, i, Reply{Err: n.conn.explain(b.callers[i], b.callers[i].Err())})
	}
	return first != nil
}

// exchangeOwn sends the commands of one caller as they are.
func (n *node) exchangeOwn(ctx context.Context, deadline time.Time, cmds []Cmd) ([]Reply, error) {
	replies, err := n.exchange(ctx, deadline, cmds)
	for i := range cmds {
		n.conn.sizes.learn(&cmds[i], &replies[i])
	}
	return replies, err
}

// exchangeShared sends stand-ins for the reads of unknown size, any of which could
// otherwise fill the server's memory, or be too slow for all the callers.
func (n *node) exchangeShared(ctx context.Context, deadline time.Time, cmds []Cmd) ([]Reply, error) {
	sizes, sent := n.conn.sizes, cmds
	if slices.ContainsFunc(cmds, func(cmd Cmd) bool { return cmd.knowledge != known }) {
		sizes.startRemembering()
		sent = slices.Clone(cmds)
		for i := range sent {
			if cmds[i].knowledge != known {
				sent[i] = standIn(&cmds[i])
			}
		}
	}
	replies, err := n.exchange(ctx, deadline, sent)
	for i := range cmds {
		cmd, reply := &cmds[i], &replies[i]
		switch {
		case unavailable(reply.Err):
			sizes.forget(cmd) // a value may have grown since it was last read
		case cmd.knowledge == known, peeked(cmd, reply):
			sizes.learn(cmd, reply)
		default:
			reply.measured = true
		}
	}
	return replies, err
}

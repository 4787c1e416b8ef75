package conn

import (
	"context"
	"slices"
)

// maxFew is the most commands of one caller that travel with those of others.
const maxFew = 32

// DoFew is DoMany for a handful of light commands, which may share their round trip with
// those of other calls. inOrder says that one server ran them in their order, or at once.
// Other goroutines get only copies of cmds, which can thus be on the caller's stack.
func (c *Conn) DoFew(ctx context.Context, cmds []Cmd) (replies []Reply, inOrder bool) {
	if len(cmds) < 2 || len(cmds) > maxFew || !c.shares {
		return c.DoMany(ctx, slices.Clone(cmds)), false
	}
	if c.single {
		return c.root.doFew(ctx, cmds)
	}
	return c.doFewOnEachNode(ctx, slices.Clone(cmds)), false
}

func (c *Conn) doFewOnEachNode(ctx context.Context, cmds []Cmd) []Reply {
	replies := make([]Reply, len(cmds))
	c.onEachNode(cmds, func(n *node, indexes []int) {
		part := make([]Cmd, len(indexes))
		for j, i := range indexes {
			part[j] = cmds[i]
		}
		got, _ := n.doFew(ctx, part)
		for j, i := range indexes {
			replies[i] = got[j]
		}
	})
	return replies
}

// doFew may change cmds.
func (n *node) doFew(ctx context.Context, cmds []Cmd) (replies []Reply, inOrder bool) {
	err := ctx.Err()
	if err == nil {
		err = n.admit(ctx, cmds[0].Flags)
	}
	if err != nil {
		return slices.Repeat([]Reply{{Err: err}}, len(cmds)), false
	}
	weight := 0
	for i := range cmds {
		n.prepare(&cmds[i])
		weight += cmds[i].weight()
	}
	if weight >= bulky {
		for i := range cmds {
			cmds[i].replySize, cmds[i].knowledge, cmds[i].work = 0, known, 0
		}
		return n.conn.DoMany(ctx, slices.Clone(cmds)), false
	}
	// A batch sends its MGET last, so only commands that can be merged may follow one that is.
	inOrder = n.merges.Load() && cmds[len(cmds)-1].Flags&Merge != 0
	replies = n.doTogether(ctx, cmds, weight)
	for i := range replies {
		if replies[i].measured {
			replies[i], inOrder = n.doAfterStandIn(ctx, &cmds[i], replies[i]), false
		}
	}
	return replies, inOrder
}

// doTogether sends cmds in one shared exchange.
func (n *node) doTogether(ctx context.Context, cmds []Cmd, weight int) []Reply {
	q := &n.queue
	l := &q.shared
	q.mu.Lock()
	if q.isFree(ctx, l, weight) {
		replies, _ := n.sendNow(ctx, l, weight, cmds)
		return replies
	}
	b := l.last
	isNew := b == nil || !b.hasRoom(len(cmds), weight, l)
	if isNew {
		b = newBatch(true)
	}
	first := len(b.cmds)
	var indexes [maxFew]int
	for i := range cmds {
		indexes[i] = b.join(ctx, &cmds[i])
		if indexes[i] < 0 {
			indexes[i] = b.add(ctx, &cmds[i])
		}
	}
	added := len(b.cmds) - first
	if isNew {
		n.enqueue(l, b)
	}
	q.mu.Unlock()

	err := n.await(ctx, b, first, added, cmds[0].Key)
	replies := make([]Reply, len(cmds))
	for i := range replies {
		if err != nil {
			replies[i].Err = err
		} else {
			replies[i] = b.replies[indexes[i]]
		}
	}
	return replies
}

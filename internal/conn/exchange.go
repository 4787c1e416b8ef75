package conn

import (
	"context"
	"time"
)

const (
	// The bounds of an exchange that callers share. More values would be no quicker, and
	// would put more at stake when small ones give way to large.
	maxShared      = 32
	maxSharedCmds  = 128
	maxSharedBytes = 32 << 10
	// large is the weight from which a request waits in a line of its own, so that it delays no light one.
	large = 64 << 10
)

// exchange is the requests of one round trip.
type exchange struct {
	requests []*request
	cmds     []*Cmd   // theirs, with equal reads once
	ids      []uint64 // those of cmds, close together for a quick search
	replies  []Reply  // to cmds
	fetches  int      // among cmds
	weight   int
	deadline time.Time // the latest of the requests'
}

func (h *hub) newExchange() *exchange {
	if x, ok := h.spareExchanges.Get().(*exchange); ok {
		return x
	}
	return new(exchange)
}

func (x *exchange) emptied() *exchange {
	*x = exchange{requests: emptied(x.requests), cmds: emptied(x.cmds), ids: x.ids[:0], replies: emptied(x.replies)}
	return x
}

func (x *exchange) hasRoom(r *request) bool {
	return x.fetches+r.cargo.fetches <= maxShared && len(x.cmds)+len(r.cmds) <= maxSharedCmds &&
		x.weight+r.conn.weigh(r.cargo) <= maxSharedBytes
}

// add takes r along. With shareReads, a read that is there already answers an equal one of r's.
func (x *exchange) add(r *request, shareReads bool) {
	x.requests = append(x.requests, r)
	if r.deadline.After(x.deadline) {
		x.deadline = r.deadline
	}
	var spared cargo // of the reads that are there already
	for i := range r.cmds {
		cmd, slot := &r.cmds[i], -1
		if shareReads {
			slot = x.find(cmd, r.ids[i])
		}
		if slot < 0 {
			slot = len(x.cmds)
			x.cmds, x.ids = append(x.cmds, cmd), append(x.ids, r.ids[i])
		} else {
			spared.add(cmd)
		}
		r.slots = append(r.slots, slot)
	}
	added := cargo{bytes: r.cargo.bytes - spared.bytes, fetches: r.cargo.fetches - spared.fetches}
	x.fetches += added.fetches
	x.weight += r.conn.weigh(added)
}

func (x *exchange) find(cmd *Cmd, id uint64) int {
	for slot := range x.ids {
		if x.ids[slot] == id && sameRead(x.cmds[slot], cmd) {
			return slot
		}
	}
	return -1
}

// run fills in the replies of x's requests. It returns how long the node took, or 0 if it did not answer.
func (n *node) run(ctx context.Context, x *exchange) (took time.Duration) {
	start := time.Now()
	x.replies = n.pipeline(ctx, x.deadline, x.cmds, x.replies)
	for _, r := range x.requests {
		for i, slot := range r.slots {
			reply := x.replies[slot]
			r.replies = append(r.replies, reply)
			if r.cmds[i].Flags&ReturnsValues != 0 && reply.Err == nil {
				r.conn.fetched.add(sizeOf(reply.Val))
			}
		}
	}
	failed := silence(x.replies) != nil
	n.failing.Store(failed)
	if failed {
		return 0
	}
	n.breaker.answered()
	return time.Since(start)
}

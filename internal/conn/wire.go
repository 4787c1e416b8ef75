package conn

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"
)

// minArgumentLimit is the lowest value that a server's proto-max-bulk-len can have.
const minArgumentLimit = 1 << 20

// send sends p's commands once, and fills in p's replies. It returns when ctx's deadline has
// passed at the latest. start is about the current time.
func (n *node) send(ctx context.Context, p *pipeline, start time.Time) {
	if n.state.mayCache {
		// The client-side cache of go-redis learns of a delete only some time after the delete has returned.
		ctx = redis.WithoutCache(ctx)
	}
	// go-redis would make all the callers of a shared pipeline wait while it follows a redirect
	// for one of them. Cancelling its context at the first redirect makes it return the replies.
	sendCtx, stop := ctx, context.CancelFunc(nil)
	if n.state.cluster != nil && p.queue != nil && p.queue.shared {
		sendCtx, stop = context.WithCancel(ctx)
		defer stop()
	}
	merged := n.buildWires(sendCtx, p, stop)

	pool := poolFor(p.wires)
	if n.idle.due(pool, start.Sub(n.state.created)) {
		n.checkIdleConns(ctx, p)
		start = time.Now()
	}
	if err := n.process(ctx, sendCtx, p, start); err != nil {
		p.replies = append(p.replies, slices.Repeat([]Reply{{Err: err}}, len(p.cmds))...)
	} else {
		n.readReplies(p, &merged)
	}
	if stop != nil && ctx.Err() == nil {
		markUnsent(p.replies)
	}

	// Whatever closed this connection may have closed the others too.
	if slices.ContainsFunc(p.replies, func(r Reply) bool { return r.Err != nil && hungUp(r.Err) }) {
		n.idle.suspectAll()
	}
	if slices.ContainsFunc(p.replies, func(r Reply) bool { return r.Err == nil }) {
		n.endOutage()
	}
	if noAnswerIn(p.replies) == nil {
		p.took = time.Since(start)
		p.answeredAt = start.Add(p.took)
		n.breaker.recordAnswer(p.answeredAt)
		n.idle.markUsed(pool, p.answeredAt.Sub(n.state.created))
	}
}

// process hands p's wires to go-redis with sendCtx, and waits for them until ctx ends. After an
// error they may still be in use, and must not be read.
func (n *node) process(ctx, sendCtx context.Context, p *pipeline, now time.Time) error {
	if n.state.keepsDeadlines() {
		return processOn(sendCtx, n.state.currentCopy(now), p.wires)
	}
	wires := slices.Clone(p.wires)
	abandoned, err := handOff(ctx, func() error { return processOn(sendCtx, n.state.user, wires) })
	if abandoned != nil && p.queue != nil && p.queue.writes {
		// The write keeps its connection until the client's own timeout. If that were not counted,
		// one write after another would use up the pool while the server pauses them.
		n.occupy(1, 1)
		go func() {
			<-abandoned
			n.occupy(-1, -1)
		}()
	}
	return err
}

// markUnsent finds the commands that go-redis had not sent yet when a redirect stopped their pipeline.
func markUnsent(replies []Reply) {
	for i := range replies {
		if errors.Is(replies[i].Err, context.Canceled) {
			replies[i].Err = errNotSent
		}
	}
}

// buildWires fills in p.wires. It returns the merger of the GETs that travel in an MGET instead.
func (n *node) buildWires(ctx context.Context, p *pipeline, stop context.CancelFunc) merger {
	merged := n.mergerFor(p.cmds)
	for _, cmd := range p.cmds {
		if cmd.Flags&WithTTL != 0 {
			pttl := Cmd{Name: "pttl", Key: cmd.Key, Flags: cmd.Flags & (ReadOnly | withSource)}
			p.wires = append(p.wires, n.newWire(ctx, &pttl, stop))
		}
		if !merged.add(cmd) {
			p.wires = append(p.wires, n.newWire(ctx, cmd, stop))
		}
	}
	p.wires = merged.appendWires(ctx, p.wires)
	// A server that refuses an argument as too long replies, and then hangs up. If that reply were the last
	// of the pipeline, go-redis would give the dying connection to the next caller.
	if last := p.cmds[len(p.cmds)-1]; sizeOfAll(last.Args) >= minArgumentLimit {
		p.wires = append(p.wires, n.newWire(ctx, &Cmd{Name: "exists", Key: last.Key}, stop))
	}
	return merged
}

// readReplies fills in p.replies from the wires that buildWires made.
func (n *node) readReplies(p *pipeline, merged *merger) {
	if err := merged.read(); HasCode(err, "CROSSSLOT", unknownCommand) {
		n.merges.Store(false) // The server is a proxy in front of several others.
	}
	wires := p.wires
	for _, cmd := range p.cmds {
		var pttl, reply Reply
		if cmd.Flags&WithTTL != 0 {
			pttl, wires = wires[0].(*wireCmd).reply(), wires[1:]
		}
		if merged.takes(cmd) {
			reply = merged.next(cmd)
		} else {
			reply, wires = wires[0].(*wireCmd).reply(), wires[1:]
		}
		reply.TTL, _ = pttl.Val.(int64)
		if reply.Err == nil {
			reply.Err = pttl.Err
		}
		reply.Redirected = reply.Redirected || pttl.Redirected
		// ASK comes from the master of a migrating slot, so that slot has a master.
		if reply.Redirected && reply.Err != nil && n.state.cluster != nil && !HasCode(reply.Err, "ASK") {
			n.state.suspectSlots()
			if wrongNode(reply.Err) && (p.queue == nil || !p.queue.shared) {
				// go-redis has followed the redirects, and none led to a server that has the key.
				reply.Err = fmt.Errorf("%w: %s", errNoMaster, reply.Err.Error())
			}
		}
		p.replies = append(p.replies, reply)
	}
}

func (n *node) newWire(ctx context.Context, cmd *Cmd, stop context.CancelFunc) *wireCmd {
	script := cmd.Script
	if script == nil && n.state.readsReplicas && cmd.Flags&(ReadOnly|Keyless) == ReadOnly {
		script = asScript(cmd.Name)
	}
	w := &wireCmd{stop: stop}
	args := w.shortArgs[:0]
	if rest := len(cmd.MoreKeys) + len(cmd.Args); script != nil || rest > 0 {
		args = make([]any, 0, 4+rest)
	}
	switch {
	case script == nil:
		args = append(args, boxedName(cmd.Name))
	case cmd.Flags&withSource != 0 || n.firstUse(script):
		args = append(args, "eval", script.source, 1+len(cmd.MoreKeys))
	default:
		args = append(args, "evalsha", script.sha, 1+len(cmd.MoreKeys))
	}
	keyPos := 0
	if cmd.Flags&Keyless == 0 {
		keyPos = len(args)
		args = append(args, cmd.Key)
	}
	for _, key := range cmd.MoreKeys {
		args = append(args, key)
	}
	w.Cmd = *redis.NewCmd(ctx, append(args, cmd.Args...)...)
	w.SetFirstKeyPos(int8(keyPos))
	return w
}

// boxedName converts name to an interface. For the commands of a hit it uses constants, which need no allocation.
func boxedName(name string) any {
	switch name {
	case "get":
		return "get"
	case "pttl":
		return "pttl"
	case "hget":
		return "hget"
	}
	return name
}

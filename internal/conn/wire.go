package conn

import (
	"context"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"
)

// pipeline sends cmds once, and appends their replies. It returns by the deadline.
func (n *node) pipeline(ctx context.Context, deadline time.Time, cmds []*Cmd, replies []Reply) []Reply {
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	if n.hub.mayCache {
		// go-redis's own cache hears of a delete only some time after the delete has returned.
		ctx = redis.WithoutCache(ctx)
	}

	merged := n.mergerFor(cmds)
	var wires []redis.Cmder
	for _, cmd := range cmds {
		if cmd.Flags&WithTTL != 0 {
			wires = append(wires, n.newWire(ctx, &Cmd{Name: "pttl", Key: cmd.Key, Flags: cmd.Flags & (ReadOnly | withSource)}))
		}
		if !merged.add(cmd) {
			wires = append(wires, n.newWire(ctx, cmd))
		}
	}
	wires = merged.appendWires(ctx, wires)

	if err := n.hub.process(ctx, wires); err != nil {
		return append(replies, slices.Repeat([]Reply{{Err: err}}, len(cmds))...)
	}

	if err := merged.read(); HasCode(err, "CROSSSLOT", unknownCommand) {
		n.merges.Store(false) // a proxy in front of several servers
	}
	for _, cmd := range cmds {
		var pttl, reply Reply
		if cmd.Flags&WithTTL != 0 {
			pttl, wires = wires[0].(*wire).reply(), wires[1:]
		}
		if merged.takes(cmd) {
			reply = merged.next(cmd)
		} else {
			reply, wires = wires[0].(*wire).reply(), wires[1:]
		}
		reply.TTL, _ = pttl.Val.(int64)
		if reply.Err == nil {
			reply.Err = pttl.Err
		}
		replies = append(replies, reply)
	}
	return replies
}

func (n *node) newWire(ctx context.Context, cmd *Cmd) *wire {
	script := cmd.Script
	if script == nil && n.hub.readsReplicas && cmd.Flags&(ReadOnly|Keyless) == ReadOnly {
		script = asScript(cmd.Name)
	}
	args := make([]any, 0, 4+len(cmd.MoreKeys)+len(cmd.Args))
	switch {
	case script == nil:
		args = append(args, cmd.Name)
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
	w := &wire{Cmd: *redis.NewCmd(ctx, append(args, cmd.Args...)...)}
	w.SetFirstKeyPos(int8(keyPos))
	return w
}

package conn

import (
	"context"
	"errors"
	"slices"

	"github.com/redis/go-redis/v9"
)

func newWire(ctx context.Context, cmd *Cmd, withSource bool) *wire {
	args := make([]any, 0, 4+len(cmd.MoreKeys)+len(cmd.Args))
	switch {
	case cmd.Flags&usageFirst != 0:
		args = append(args, cmd.Name, "usage")
	case cmd.Script == nil:
		args = append(args, cmd.Name)
	case withSource:
		args = append(args, "eval", cmd.Script.source, 1+len(cmd.MoreKeys))
	default:
		args = append(args, "evalsha", cmd.Script.sha, 1+len(cmd.MoreKeys))
	}
	keyPos := 0
	if cmd.Flags&Keyless == 0 {
		keyPos = len(args)
		args = append(args, cmd.Key)
	}
	for _, key := range cmd.MoreKeys {
		args = append(args, key)
	}
	w := &wire{Cmd: *redis.NewCmd(ctx, append(args, cmd.Args...)...), noResend: cmd.Flags&NoResend != 0}
	w.SetFirstKeyPos(int8(keyPos))
	return w
}

// run sends cmds in one round trip, and in a second those that failed through
// no fault of their own.
func (n *node) run(ctx context.Context, client redis.UniversalClient, cmds []Cmd) []Reply {
	replies := n.roundTrip(ctx, client, cmds, false)
	sendAgain(ctx, cmds, replies,
		func(i int) bool { return replies[i].Err != nil && deservesAnother(cmds, i, replies[i]) },
		func(again []Cmd) []Reply { return n.roundTrip(ctx, client, again, true) })
	return replies
}

// sendAgain replaces the replies of the chosen commands, if there is time for that.
func sendAgain(ctx context.Context, cmds []Cmd, replies []Reply, chosen func(i int) bool, send func([]Cmd) []Reply) {
	var indexes []int
	var again []Cmd
	for i := range cmds {
		if chosen(i) {
			indexes, again = append(indexes, i), append(again, cmds[i])
		}
	}
	if len(again) == 0 || ctx.Err() != nil || expired(ctx) {
		return
	}
	for j, reply := range send(again) {
		replies[indexes[j]] = reply
	}
}

func deservesAnother(cmds []Cmd, i int, failed Reply) bool {
	if silent(failed.Err) {
		// One command that must run once keeps go-redis from retrying its whole pipeline.
		once := func(cmd Cmd) bool { return cmd.Flags&NoResend != 0 }
		return !once(cmds[i]) && slices.ContainsFunc(cmds, once)
	}
	// One forbidden key fails a whole MGET.
	return failed.Merged || HasCode(failed.Err, "NOSCRIPT")
}

// roundTrip sends cmds once. With plain set it merges nothing and sends every
// script's source.
func (n *node) roundTrip(ctx context.Context, client redis.UniversalClient, cmds []Cmd, plain bool) []Reply {
	merged := 0
	if !plain && n.merges.Load() {
		for i := range cmds {
			if cmds[i].Flags&Merge != 0 {
				merged++
			}
		}
	}
	inMGET := func(cmd *Cmd) bool { return merged > 1 && cmd.Flags&Merge != 0 }

	var wires []redis.Cmder
	var keys []any
	if merged > 1 {
		keys = append(make([]any, 0, 1+merged), "mget")
	}
	for i := range cmds {
		cmd := &cmds[i]
		if cmd.Flags&WithTTL != 0 {
			wires = append(wires, redis.NewIntCmd(ctx, "pttl", cmd.Key))
		}
		if inMGET(cmd) {
			keys = append(keys, cmd.Key)
		} else {
			wires = append(wires, newWire(ctx, cmd, cmd.Script != nil && (plain || n.firstUse(cmd.Script))))
		}
	}
	var mget *redis.SliceCmd
	if keys != nil {
		mget = redis.NewSliceCmd(ctx, keys...)
		wires = append(wires, mget)
	}
	process(ctx, client, wires)

	var values []any
	var failure error
	if mget != nil {
		values, failure = n.mgetValues(mget, merged)
	}
	replies := make([]Reply, len(cmds))
	for i := range cmds {
		var pttl *redis.IntCmd
		if cmds[i].Flags&WithTTL != 0 {
			pttl, wires = wires[0].(*redis.IntCmd), wires[1:]
		}
		switch {
		case !inMGET(&cmds[i]):
			replies[i], wires = wires[0].(*wire).reply(), wires[1:]
		case failure != nil:
			replies[i] = Reply{Err: failure, Merged: true}
		default:
			replies[i], values = mergedReply(values[0]), values[1:]
		}
		if pttl != nil && replies[i].Err == nil {
			replies[i].TTL, replies[i].Err = pttl.Result()
		}
	}
	return replies
}

// mergedReply reads one element of an MGET's reply, where a proxy puts the error of that key's server.
func mergedReply(value any) Reply {
	if err, ok := value.(error); ok {
		return Reply{Err: err}
	}
	return Reply{Val: value, Merged: true}
}

func (n *node) mgetValues(mget *redis.SliceCmd, want int) ([]any, error) {
	values, err := mget.Result()
	if err == nil && len(values) != want {
		err = errors.New("MGET returned the wrong number of values")
	}
	if HasCode(err, "CROSSSLOT", unknownCommand) {
		n.merges.Store(false) // a proxy in front of several servers
	}
	return values, err
}

func process(ctx context.Context, client redis.UniversalClient, wires []redis.Cmder) {
	var err error
	if len(wires) == 1 {
		err = client.Process(ctx, wires[0])
	} else {
		pipe := client.Pipeline()
		if err = pipe.BatchProcess(ctx, wires...); err == nil {
			_, err = pipe.Exec(ctx)
		}
	}
	// A hook or a wrapper can refuse commands without marking them, which would read as misses.
	if err != nil && !slices.ContainsFunc(wires, func(w redis.Cmder) bool { return w.Err() != nil }) {
		for _, w := range wires {
			w.SetErr(err)
		}
	}
}

package conn

import (
	"context"
	"slices"
	"time"
)

// A server builds all the replies of a batch before it sends any, so the bytes in
// flight can be bounded only if a read's size is known before it is sent. Most
// are known from the last read of their key. A read of unknown size never shares
// an exchange: a stand-in with a bounded reply takes its place.
//
//   - For a GET that is a GETRANGE, which for a small value is the answer itself.
//   - After a run of misses it is an EXISTS, which for an absent key is the answer itself.
//   - Otherwise it asks for the length, and the read then queues again.

// knowledge is what a Cmd's replySize rests on.
type knowledge uint8

const (
	known    knowledge = iota
	peeking            // a guess; the stand-in asks for that many bytes
	guessing           // a guess; the stand-in asks for the length
	doubting           // the key is probably absent; the stand-in asks whether it is
)

// exchangeShared sends stand-ins for the reads of unknown size, any of which could
// otherwise fill the server's memory, or be too slow for all the callers.
func (n *node) exchangeShared(ctx context.Context, deadline time.Time, cmds []Cmd) ([]Reply, error) {
	sizes := n.conn.sizes
	if !slices.ContainsFunc(cmds, func(cmd Cmd) bool { return cmd.knowledge != known }) {
		replies, err := n.exchange(ctx, deadline, cmds)
		for i := range cmds {
			sizes.settle(&cmds[i], &replies[i])
		}
		return replies, err
	}
	sizes.startRemembering()
	sent, places := n.withStandIns(cmds)
	got, err := n.exchange(ctx, deadline, sent)
	replies := make([]Reply, len(cmds))
	for i := range cmds {
		replies[i] = got[places[i]]
		sizes.settle(&cmds[i], &replies[i])
	}
	return replies, err
}

// withStandIns returns what to send for cmds, and for each its place in that.
func (n *node) withStandIns(cmds []Cmd) (sent []Cmd, places []int) {
	sent, places = make([]Cmd, 0, len(cmds)), make([]int, len(cmds))
	exists := -1 // the place of the one EXISTS that asks for all the doubted keys
	for i := range cmds {
		cmd := &cmds[i]
		if cmd.knowledge == doubting && exists >= 0 {
			sent[exists].MoreKeys = append(sent[exists].MoreKeys, cmd.Key)
			places[i] = exists
			continue
		}
		if cmd.knowledge == doubting && n.merges.Load() {
			exists = len(sent)
		}
		places[i] = len(sent)
		sent = append(sent, standIn(cmd))
	}
	return sent, places
}

// standIn returns the command that takes the place of cmd, which is cmd if its size is known.
func standIn(cmd *Cmd) Cmd {
	switch {
	case cmd.knowledge == known:
		return *cmd
	case cmd.knowledge == peeking:
		return Cmd{Name: "getrange", Key: cmd.Key, Args: []any{0, cmd.replySize - 1}, Flags: ReadOnly | cmd.Flags&WithTTL}
	case cmd.knowledge == doubting:
		return Cmd{Name: "exists", Key: cmd.Key, Flags: ReadOnly}
	case cmd.Measure != nil:
		return Cmd{Script: cmd.Measure, Key: cmd.Key, Args: cmd.Args, Flags: ReadOnly}
	case cmd.Returns == KeyValue:
		return Cmd{Name: "strlen", Key: cmd.Key, Flags: ReadOnly}
	case cmd.Returns == FieldValue:
		return Cmd{Name: "hstrlen", Key: cmd.Key, Args: []any{cmd.Field}, Flags: ReadOnly}
	}
	return Cmd{Name: "memory", Key: cmd.Key, Args: []any{"samples", hashSamples}, Flags: ReadOnly | usageFirst}
}

// settle makes the reply to cmd's stand-in the answer to cmd, or else marks it as measured.
func (s *sizes) settle(cmd *Cmd, reply *Reply) {
	switch {
	case unavailable(reply.Err):
		s.forget(cmd) // a value may have grown since it was last read
	case cmd.knowledge == known, peeked(cmd, reply):
		s.learn(cmd, reply)
	case cmd.knowledge == doubting && reply.Val == int64(0):
		*reply = Reply{TTL: NoKey}
	default:
		reply.measured = true
	}
}

// peeked reports whether the reply to cmd's stand-in is the whole value. An empty
// one is not, since GETRANGE gives that for an absent key too.
func peeked(cmd *Cmd, reply *Reply) bool {
	size := sizeOfOne(reply.Val)
	return cmd.knowledge == peeking && size > 0 && size < cmd.replySize
}

// measure takes in the reply to cmd's stand-in, for cmd's next turn.
func (s *sizes) measure(cmd *Cmd, reply *Reply) {
	length, _ := reply.Val.(int64)
	switch {
	case cmd.knowledge == doubting: // this key exists, or another of those that were asked for with it
		s.missRun.Store(0)
		cmd.replySize, cmd.knowledge = int(s.latest.Load()), guessing
		preferPeek(cmd)
	case reply.Err != nil:
		// The server may lack or forbid the stand-in. Travelling alone is safe at any size.
		cmd.replySize, cmd.knowledge = bulky, known
	case sizeOfOne(reply.Val) > 0:
		cmd.knowledge = guessing // the value is longer than the peek
	default:
		cmd.replySize, cmd.knowledge = int(length), known
	}
}

// chooseStandIn gives a GET of unknown size the stand-in that is likely to answer it.
func (s *sizes) chooseStandIn(cmd *Cmd) {
	switch {
	case cmd.knowledge != guessing || cmd.Flags&Merge == 0:
	case s.missRun.Load() >= longMissRun:
		cmd.replySize, cmd.knowledge = 0, doubting
	default:
		preferPeek(cmd)
	}
}

// preferPeek makes the stand-in of a GET a GETRANGE, if values have been small of late.
func preferPeek(cmd *Cmd) {
	if peek := max(2*cmd.replySize, minPeek); peek < bulky/2 {
		cmd.replySize, cmd.knowledge = peek, peeking
	}
}

package store

import (
	"context"
	"slices"

	"github.com/typedcache/typedcache/internal/conn"
)

// extraCmds are commands about tags, which save a round trip by being sent together with
// commands about entries.
type extraCmds struct {
	cmds    []conn.Cmd
	replies []conn.Reply // It is nil until the commands have been sent.
	ranLast bool         // The server ran them after all the commands about entries.
}

// send is like [conn.Conn.DoMany], but also sends extra if that has not been done yet. extra may be nil.
func (s *Store) send(ctx context.Context, cmds []conn.Cmd, extra *extraCmds) []conn.Reply {
	if extra == nil || len(extra.cmds) == 0 || len(cmds) == 0 {
		return s.conn.DoMany(ctx, cmds)
	}
	if extra.replies != nil {
		extra.ranLast = false
		return s.conn.DoMany(ctx, cmds)
	}
	replies, inOrder := s.conn.DoInOrder(ctx, slices.Concat(cmds, extra.cmds))
	extra.replies, extra.ranLast = replies[len(cmds):], inOrder
	return replies[:len(cmds)]
}

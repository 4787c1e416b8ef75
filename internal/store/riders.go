package store

import (
	"context"
	"slices"

	"github.com/typedcache/typedcache/internal/conn"
)

// riders are commands about tags that save a round trip by travelling with those about entries.
type riders struct {
	cmds    []conn.Cmd
	replies []conn.Reply
	last    bool // they ran after all the commands about entries
}

// send is DoMany that takes along r, which may be nil, if that has not been sent.
func (s *Store) send(ctx context.Context, cmds []conn.Cmd, r *riders) []conn.Reply {
	if r == nil || len(r.cmds) == 0 || len(cmds) == 0 {
		return s.conn.DoMany(ctx, cmds)
	}
	if r.replies != nil {
		r.last = false
		return s.conn.DoMany(ctx, cmds)
	}
	replies, inOrder := s.conn.DoInOrder(ctx, slices.Concat(cmds, r.cmds))
	r.replies, r.last = replies[len(cmds):], inOrder
	return replies[:len(cmds)]
}

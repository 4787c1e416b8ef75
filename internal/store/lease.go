package store

import (
	"context"
	"time"

	"github.com/typedcache/typedcache/internal/conn"
	"github.com/typedcache/typedcache/internal/entry"
)

// Claim asks for the lease on an entry.
type Claim struct {
	Ref
	Vacant  bool   // nothing was there a moment ago
	Replace string // the Digest of an entry that is of no use, if one was seen
}

// Acquire returns Done for each lease that it took, and else the entry that is there.
func (s *Store) Acquire(ctx context.Context, token string, life time.Duration, ifLive bool, claims []Claim) []Entry {
	var frame, ms any = leaseFrame(token), millis(life)
	setIfAbsent := []any{frame, "px", ms, "nx"}
	return s.briskly(ctx, len(claims),
		func(i int) (conn.Cmd, bool) {
			return conn.Cmd{Name: "set", Key: s.Prefix + claims[i].Key, Args: setIfAbsent}, claims[i].Vacant
		},
		func(i int) conn.Cmd {
			return s.call(s.scripts.acquire, claims[i].Ref, ifLive, 0, frame, ms, claims[i].Replace)
		})
}

func leaseFrame(token string) string { return entry.Entry{Kind: entry.Lease, Token: token}.Encode() }

// briskly spares n entries their full script where a brief command will do: on a
// key with nothing in the way. One that answers nil instead of
// OK has changed nothing, and leaves the decision to the full script.
func (s *Store) briskly(ctx context.Context, n int, brief func(i int) (conn.Cmd, bool), full func(i int) conn.Cmd) []Entry {
	entries, cmds, indexes := make([]Entry, n), make([]conn.Cmd, 0, n), make([]int, 0, n)
	for i := 0; i < n && s.Layout == Keys; i++ {
		if cmd, ok := brief(i); ok {
			cmds, indexes = append(cmds, cmd), append(indexes, i)
		}
	}
	for j, reply := range s.conn.DoMany(ctx, cmds) {
		if reply.Err != nil {
			entries[indexes[j]] = failed(reply.Err)
		} else if reply.Val != nil {
			entries[indexes[j]].State = Done
		}
	}
	cmds, indexes = cmds[:0], indexes[:0]
	for i := range entries {
		if entries[i].State == Absent {
			cmds, indexes = append(cmds, full(i)), append(indexes, i)
		}
	}
	for j, reply := range s.conn.DoMany(ctx, cmds) {
		entries[indexes[j]] = s.report(reply)
	}
	return entries
}

// Action is what the holder of a lease does with it.
type Action uint8

// The actions of a Settlement.
const (
	Release       Action = iota // keep a stale value, and allow no refresh for Life
	Remove                      // a stale value too
	Renew                       // for Life
	StoreValue                  // for Life
	StoreNotFound               // for Life
)

var actionNames = [...]any{"release", "remove", "renew", "store", "store"}

// Settlement is an Action on one lease.
type Settlement struct {
	Item
	Action Action
}

// Settle returns Done for each lease that token still held, else Absent or Dead.
func (s *Store) Settle(ctx context.Context, token string, ifLive bool, settlements []Settlement) []Entry {
	if len(settlements) == 0 {
		return nil
	}
	var boxed, frame any = token, leaseFrame(token)
	return s.briskly(ctx, len(settlements),
		func(i int) (conn.Cmd, bool) {
			// With a stale window the lease may ride beside an old value.
			st := &settlements[i]
			if st.Action != StoreValue || s.Window > 0 {
				return conn.Cmd{}, false
			}
			set := s.setCmd(&st.Item)
			return conn.Cmd{Script: swapScript, Key: set.Key, Args: append([]any{frame}, set.Args...)}, true
		},
		func(i int) conn.Cmd {
			st, raw := &settlements[i], ""
			switch st.Action {
			case StoreValue:
				raw, _ = s.encode(entry.Value, st.Payload, st.Life)
			case StoreNotFound:
				raw, _ = s.encode(entry.NotFound, "", st.Life)
			}
			return s.call(s.scripts.settle, st.Ref, ifLive, 0, boxed, actionNames[st.Action], millis(st.Life), raw)
		})
}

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
	Replace string // the Digest of an entry that is of no use, if one was seen
}

// Acquire returns Done for each lease that it took, and else the entry that is there.
func (s *Store) Acquire(ctx context.Context, token string, life time.Duration, ifLive bool, claims []Claim) []Entry {
	var frame, ms any = entry.Entry{Kind: entry.Lease, Token: token}.Encode(), millis(life)
	cmds := make([]conn.Cmd, len(claims))
	for i, claim := range claims {
		cmds[i] = s.call(s.scripts.acquire, claim.Ref, ifLive, 0, frame, ms, claim.Replace)
	}
	return s.reports(s.conn.DoMany(ctx, cmds))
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
	var boxed any = token
	cmds := make([]conn.Cmd, len(settlements))
	for i, st := range settlements {
		var raw string
		switch st.Action {
		case StoreValue:
			raw, _ = s.encode(entry.Value, st.Payload, st.Life)
		case StoreNotFound:
			raw, _ = s.encode(entry.NotFound, "", st.Life)
		}
		cmds[i] = s.call(s.scripts.settle, st.Ref, ifLive, 0, boxed, actionNames[st.Action], millis(st.Life), raw)
	}
	return s.reports(s.conn.DoMany(ctx, cmds))
}

package store

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/typedcache/typedcache/internal/conn"
	"github.com/typedcache/typedcache/internal/errs"
	"github.com/typedcache/typedcache/internal/store/entry"
)

// Displace says what a lease may take the place of. It can always take that of
// nothing or of a Foreign entry, and go beside a stale value with NoRefresh.
type Replace string

// The values are those of lua/acquire.lua.
const (
	ReplaceNothing Replace = "nothing"
	ReplaceDigest  Replace = "digest" // the undecodable or invalidated entry whose Digest is Which
	ReplaceToken   Replace = "token"  // the lease whose token is Which
	ReplacePause   Replace = "pause"  // the pause after a failed refresh
)

// LeaseRequest asks for the lease on an entry.
type LeaseRequest struct {
	Ref
	WasAbsent bool // nothing was there a moment ago
	Replace   Replace
	Expected  string
}

// Terms are what the leases of one load have in common.
type LeaseOptions struct {
	Token       string
	TTL         time.Duration
	IfKeyExists bool
}

// Acquire returns Done for each lease that it took, and else the entry that is there. It sends
// nothing twice: a second run could land after a delete, and bring the lease back.
func (s *Store) AcquireLeases(ctx context.Context, terms LeaseOptions, requests []LeaseRequest) []WriteReply {
	if s.Tags != nil {
		return s.acquireTagged(ctx, terms, requests)
	}
	return s.acquireUnchecked(ctx, terms, requests, nil)
}

func (s *Store) acquireUnchecked(ctx context.Context, terms LeaseOptions, requests []LeaseRequest, along *riders) []WriteReply {
	var frame, ms any = leaseFrame(terms.Token), entry.Millis(terms.TTL)
	setIfAbsent := []any{frame, "px", ms, "nx"}
	return s.tryFastThenScript(ctx, len(requests), along,
		func(i int) (conn.Cmd, bool) {
			return conn.Cmd{Name: "set", Key: s.Prefix + requests[i].Key, Args: setIfAbsent}, requests[i].WasAbsent
		},
		func(i int) conn.Cmd {
			r := &requests[i]
			return s.call(s.scripts.acquire, r.Ref, terms.IfKeyExists, 0, frame, ms, string(r.Replace), r.Expected)
		})
}

func leaseFrame(token string) string { return entry.Entry{Kind: entry.Lease, Token: token}.Encode() }

// tryFastThenScript spares n entries their full script where a short command will do:
// on a key with nothing in the way. One that answers nil has changed nothing, and
// leaves the decision to the script.
func (s *Store) tryFastThenScript(
	ctx context.Context, n int, along *riders, fast func(i int) (conn.Cmd, bool), script func(i int) conn.Cmd,
) []WriteReply {
	results := make([]WriteReply, n)
	cmds, indexes := make([]conn.Cmd, 0, n), make([]int, 0, n)
	for i := 0; i < n && s.Layout == entry.Keys; i++ {
		if cmd, ok := fast(i); ok {
			cmds, indexes = append(cmds, cmd), append(indexes, i)
		}
	}
	for j, reply := range s.send(ctx, cmds, along) {
		switch {
		case refusesIfEq(&cmds[j], reply.Err):
			s.ifEqRefused.Store(true)
		case reply.Err != nil:
			results[indexes[j]].ReadReply = failed(reply.Err)
		case reply.Val != nil:
			results[indexes[j]].Status = Done
		}
		if reply.Val == int64(1) && !s.hasIfEq.Load() {
			s.hasIfEq.Store(true)
		}
	}
	cmds, indexes = cmds[:0], indexes[:0]
	for i := range results {
		if results[i].Status != Done && results[i].Err == nil {
			cmds, indexes = append(cmds, script(i)), append(indexes, i)
		}
	}
	for j, reply := range s.send(ctx, cmds, along) {
		results[indexes[j]] = s.result(reply)
	}
	return results
}

// refusesIfEq goes by any error reply but those that would meet the script too.
func refusesIfEq(cmd *conn.Cmd, err error) bool {
	if errs.NilOrContext(err) || WrongType(err) || errors.Is(err, errs.ErrUnavailable) || errors.Is(err, errs.ErrOutOfMemory) {
		return false
	}
	return cmd.Script == nil && cmd.Args[len(cmd.Args)-2] == "ifeq"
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

var actionNames = [...]any{Release: "release", Remove: "remove", Renew: "renew", StoreValue: "store", StoreNotFound: "store"}

// Settlement is an Action on the lease of one token.
type LeaseUpdate struct {
	Item
	Token       string
	Action      Action
	LogPosition *LogPosition // that came with the lease
	IfKeyExists bool
	WasAbsent   bool // as in the LeaseRequest, so the lease is probably all that the key holds
}

// Settle returns Done for each lease that its token still held, and stamps what it stores. A
// result with a tag that is held, or was invalidated since its Mark, is Outdated, and its lease is removed.
// Settlements with tags must have one Mark. Settle may change them.
func (s *Store) UpdateLeases(ctx context.Context, settlements []LeaseUpdate) []WriteReply {
	tagged := slices.IndexFunc(settlements, func(st LeaseUpdate) bool { return len(st.Tags) > 0 })
	if tagged < 0 {
		return s.settleUnchecked(ctx, settlements)
	}
	verdicts := s.stampAndCheck(ctx, settlements, settlements[tagged].LogPosition)
	for i, verdict := range verdicts {
		if verdict.Status != Done {
			settlements[i].Action = Remove
		}
	}
	results := s.settleUnchecked(ctx, settlements)
	for i, verdict := range verdicts {
		if verdict.Status != Done {
			results[i].Status = verdict.Status
			results[i].Err = cmp.Or(verdict.Err, results[i].Err)
		}
	}
	return results
}

// settleUnchecked may run its commands twice, since they act only while the key holds their token.
func (s *Store) settleUnchecked(ctx context.Context, settlements []LeaseUpdate) []WriteReply {
	for i := range settlements {
		// The load may have read the source before the change that the delete is about.
		if st := &settlements[i]; s.deleting(st.Ref) {
			st.Action = Remove
		}
	}
	return s.tryFastThenScript(ctx, len(settlements), nil,
		func(i int) (conn.Cmd, bool) { return s.fastSettleCmd(&settlements[i]) },
		func(i int) conn.Cmd { return s.settleCmd(&settlements[i]) })
}

func (s *Store) fastSettleCmd(st *LeaseUpdate) (cmd conn.Cmd, ok bool) {
	cmd = conn.Cmd{Script: ifHoldsScript, Key: s.Prefix + st.Key, Flags: conn.Repeatable}
	switch {
	case !st.WasAbsent:
		return cmd, false
	case st.Action == StoreValue && s.hasIfEq.Load() && !s.ifEqRefused.Load():
		cmd.Name, cmd.Script = "set", nil
		cmd.Args = append(s.appendSetArgs(make([]any, 0, 5), &st.Item), "ifeq", leaseFrame(st.Token))
	case st.Action == StoreValue:
		cmd.Args = s.appendSetArgs(append(make([]any, 0, 5), leaseFrame(st.Token), "set"), &st.Item)
	case st.Action == Renew:
		cmd.Args = []any{leaseFrame(st.Token), "pexpire", entry.Millis(st.TTL)}
	}
	return cmd, cmd.Args != nil
}

func (s *Store) settleCmd(st *LeaseUpdate) conn.Cmd {
	var raw string
	switch st.Action {
	case StoreValue:
		raw, _ = s.encode(entry.Value, &st.Item, st.TTL)
	case StoreNotFound:
		raw, _ = s.encode(entry.NotFound, &st.Item, st.TTL)
	}
	return s.call(s.scripts.settle, st.Ref, st.IfKeyExists, conn.Repeatable, st.Token, actionNames[st.Action], entry.Millis(st.TTL), raw)
}

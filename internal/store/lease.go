package store

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/typedcache/typedcache/internal/conn"
	"github.com/typedcache/typedcache/internal/errs"
	"github.com/typedcache/typedcache/internal/store/entry"
	"github.com/typedcache/typedcache/internal/store/scripts"
	"github.com/typedcache/typedcache/internal/store/tags"
)

// Replace says what else a lease may replace. A lease can always be put into an empty key, in
// place of an entry with another schema, or beside a stale value that nobody is refreshing.
type Replace string

// These are the values that lua/acquire_lease.lua accepts.
const (
	ReplaceNothing Replace = "nothing"
	ReplaceDigest  Replace = "digest" // The unusable entry whose Digest is LeaseRequest.Expected.
	ReplaceToken   Replace = "token"  // The lease whose token is LeaseRequest.Expected.
	ReplacePause   Replace = "pause"  // The pause that follows a failed refresh.
)

// LeaseRequest asks for the lease on an entry. A lease is a token in Redis that gives one load the
// right to store its result. Any delete or write removes it.
type LeaseRequest struct {
	Ref
	WasAbsent bool // The key was empty a moment ago, so SET NX will probably succeed.
	Replace   Replace
	Expected  string
}

// LeaseOptions are the settings that all the leases of one load share.
type LeaseOptions struct {
	Token       string
	TTL         time.Duration
	IfKeyExists bool
	Tags        []entry.Tag // The results will have at least these tags.
}

// AcquireLeases replies Done for each lease that it took, and otherwise returns what it found.
//
// It never resends a command that may have run. A second run could arrive after a delete, and would
// bring the lease back.
func (s *Store) AcquireLeases(ctx context.Context, opts LeaseOptions, requests []LeaseRequest) []WriteReply {
	if s.Tags != nil {
		return s.acquireTagged(ctx, opts, requests)
	}
	return s.acquireIgnoringTags(ctx, opts, requests, nil)
}

func (s *Store) acquireIgnoringTags(ctx context.Context, opts LeaseOptions, requests []LeaseRequest, extra *extraCmds) []WriteReply {
	var lease, ttl any = encodeLease(opts.Token), entry.Millis(opts.TTL)
	setIfAbsent := []any{lease, "px", ttl, "nx"}
	return s.tryFastThenScript(ctx, len(requests), extra,
		func(i int) (conn.Cmd, bool) {
			return conn.Cmd{Name: "set", Key: s.Prefix + requests[i].Key, Args: setIfAbsent, Flags: conn.Optional}, requests[i].WasAbsent
		},
		func(i int) conn.Cmd {
			r := &requests[i]
			return s.scriptCmd(s.scripts.AcquireLease, r.Ref, opts.IfKeyExists, conn.Optional, lease, ttl, string(r.Replace), r.Expected)
		})
}

func encodeLease(token string) string { return entry.Entry{Kind: entry.Lease, Token: token}.Encode() }

// tryFastThenScript acts on n entries. Where fast returns a command, that is tried first, because
// it is much cheaper than the full script. A fast command that replies nil has changed nothing,
// and the script then decides.
func (s *Store) tryFastThenScript(
	ctx context.Context, n int, extra *extraCmds, fast func(i int) (conn.Cmd, bool), script func(i int) conn.Cmd,
) []WriteReply {
	replies := make([]WriteReply, n)
	cmds, indexes := make([]conn.Cmd, 0, n), make([]int, 0, n)
	for i := 0; i < n && s.Layout == entry.Keys; i++ {
		if cmd, ok := fast(i); ok {
			cmds, indexes = append(cmds, cmd), append(indexes, i)
		}
	}
	for j, reply := range s.send(ctx, cmds, extra) {
		switch {
		case refusesIfEq(&cmds[j], reply.Err):
			s.ifEqRefused.Store(true)
		case reply.Err != nil:
			replies[indexes[j]] = failedWrite(reply.Err)
		case reply.Val != nil:
			replies[indexes[j]].Status = Done
		}
		if reply.Val == int64(1) && !s.hasIfEq.Load() { // See the reply of lua/ifequal.lua.
			s.hasIfEq.Store(true)
		}
	}
	cmds, indexes = cmds[:0], indexes[:0]
	for i := range replies {
		if replies[i].Status != Done && replies[i].Err == nil {
			cmds, indexes = append(cmds, script(i)), append(indexes, i)
		}
	}
	for j, reply := range s.send(ctx, cmds, extra) {
		replies[indexes[j]] = s.parseReply(reply)
	}
	return replies
}

// refusesIfEq reports whether cmd is a SET with IFEQ that the server refused. Servers word that
// differently, so any error counts, except those that the script would get as well.
func refusesIfEq(cmd *conn.Cmd, err error) bool {
	if errs.NilOrContext(err) || WrongType(err) || errors.Is(err, errs.ErrUnavailable) || errors.Is(err, errs.ErrOutOfMemory) {
		return false
	}
	return cmd.Script == nil && cmd.Args[len(cmd.Args)-2] == "ifeq"
}

// Action is what a load does with its lease.
type Action uint8

// These are the actions of a [LeaseUpdate].
const (
	Release       Action = iota // Remove the lease. A stale value stays, and is not refreshed for TTL.
	Remove                      // Remove the lease, and any stale value with it.
	Renew                       // Keep the lease for TTL.
	StoreValue                  // Replace the lease with a value.
	StoreNotFound               // Replace the lease with a cached ErrNotFound.
)

var actionNames = [...]any{Release: "release", Remove: "remove", Renew: "renew", StoreValue: "store", StoreNotFound: "store"}

// LeaseUpdate applies an [Action] to the lease with one token.
type LeaseUpdate struct {
	Item
	Token       string
	Action      Action
	LoadStart   *tags.LoadStart // It came with the lease.
	IfKeyExists bool
	WasAbsent   bool // As in the [LeaseRequest]. The key then probably contains only the lease.
}

// UpdateLeases replies Done for each update whose token was still in Redis.
//
// It sets the TagTokens of each update. If one of a result's tags is held, or has been invalidated
// since its LoadStart, the reply is Outdated, and no valid entry is stored. All the updates
// that have tags must have the same LoadStart. UpdateLeases may change updates.
func (s *Store) UpdateLeases(ctx context.Context, updates []LeaseUpdate) []WriteReply {
	if i := slices.IndexFunc(updates, func(u LeaseUpdate) bool { return len(u.Tags) > 0 }); i >= 0 {
		return s.updateTaggedLeases(ctx, updates, updates[i].LoadStart)
	}
	return s.updateLeasesIgnoringTags(ctx, updates, nil)
}

// updateLeasesIgnoringTags may send its commands twice, because they act only while the key has their token.
func (s *Store) updateLeasesIgnoringTags(ctx context.Context, updates []LeaseUpdate, extra *extraCmds) []WriteReply {
	for i := range updates {
		// The load may have read the source before the change that caused the queued delete.
		if u := &updates[i]; s.removalQueued(u.Ref) {
			u.Action = Remove
		}
	}
	return s.tryFastThenScript(ctx, len(updates), extra,
		func(i int) (conn.Cmd, bool) { return s.fastUpdateCmd(&updates[i]) },
		func(i int) conn.Cmd { return s.updateCmd(&updates[i]) })
}

func (s *Store) fastUpdateCmd(u *LeaseUpdate) (cmd conn.Cmd, ok bool) {
	cmd = conn.Cmd{Script: scripts.IfEqual, Key: s.Prefix + u.Key, Flags: conn.Repeatable}
	switch {
	case !u.WasAbsent:
		return cmd, false
	case u.Action == StoreValue && s.hasIfEq.Load() && !s.ifEqRefused.Load():
		cmd.Name, cmd.Script = "set", nil
		cmd.Args = append(s.appendSetArgs(make([]any, 0, 5), &u.Item), "ifeq", encodeLease(u.Token))
	case u.Action == StoreValue:
		cmd.Args = s.appendSetArgs(append(make([]any, 0, 5), encodeLease(u.Token), "set"), &u.Item)
	case u.Action == Renew:
		cmd.Args = []any{encodeLease(u.Token), "pexpire", entry.Millis(u.TTL)}
	}
	return cmd, cmd.Args != nil
}

func (s *Store) updateCmd(u *LeaseUpdate) conn.Cmd {
	var raw string
	switch u.Action {
	case StoreValue:
		raw, _ = s.encode(entry.Value, &u.Item, u.TTL)
	case StoreNotFound:
		raw, _ = s.encode(entry.NotFound, &u.Item, u.TTL)
	}
	return s.scriptCmd(s.scripts.UpdateLease, u.Ref, u.IfKeyExists, conn.Repeatable, u.Token, actionNames[u.Action], entry.Millis(u.TTL), raw)
}

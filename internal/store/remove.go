package store

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/typedcache/typedcache/internal/conn"
	"github.com/typedcache/typedcache/internal/store/entry"
)

// removal is the flags of a delete or an invalidation. A second run can only cause a miss, while
// one that is left out leaves an old value.
const removal = conn.IgnoreBreaker | conn.Repeatable

// fieldsPerRemoval keeps a command within the arguments that hosted servers take.
const fieldsPerRemoval = 1000

// Removal is an entry to remove, or a whole hash.
type Removal struct {
	Ref
	Whole bool
}

// Hold is what a removal does to the holds of its entries. The zero value only spares them.
type Hold struct {
	Name string        // of a Change
	TTL  time.Duration // of the name, without the source's lag; 0 takes it off
}

// args are those of lua/hold.lua, up to the fields.
func (h Hold) args(layout entry.Layout, lag, kept time.Duration) []any {
	life := entry.Millis(h.TTL)
	if life > 0 {
		life += entry.Millis(lag)
	}
	return []any{string(layout), h.Name, life, entry.Millis(lag), entry.Millis(kept)}
}

// onKey returns the removal of one key. There is a command for each, since one
// of several keys is an error on a Cluster and silently partial on a Ring.
func (h Hold) onKey(key string, lag, kept time.Duration) conn.Cmd {
	if h.Name == "" && lag == 0 {
		return conn.Cmd{Script: deleteScript, Key: key, Flags: removal}
	}
	return conn.Cmd{Script: keyScripts.hold, Key: key, Args: append(h.args(entry.Keys, lag, kept), ""), Flags: removal}
}

// Remove sends removals even if ctx has ended, and returns the first that failed. It keeps
// trying those, without the hold, and until that succeeds they read as Deleting.
func (s *Store) Remove(ctx context.Context, removals []Removal, hold Hold) (Removal, error) {
	var needless error
	first, err := s.removals.Send(removals, func() (failures []error) {
		failures, needless = s.sendRemovals(context.WithoutCancel(ctx), removals, hold)
		return failures
	})
	if err == nil && needless != nil {
		return removals[0], needless
	}
	return first, err
}

// RemoveLater is Remove for after a failure, when the caller should not wait for another.
func (s *Store) RemoveLater(cause error, removals []Removal) error {
	return s.removals.Add(cause, removals...)
}

// Close tries the queued removals once more.
func (s *Store) Close() error { return s.removals.Close() }

func (s *Store) retryRemovals(ctx context.Context, removals []Removal) []error {
	failures, _ := s.sendRemovals(ctx, removals, Hold{})
	return failures
}

// sendRemovals returns an error or nil for each removal. An error that every read
// would meet too leaves no old value to serve, so it needs no retry and comes apart.
func (s *Store) sendRemovals(ctx context.Context, removals []Removal, hold Hold) (failures []error, needless error) {
	cmds, cmdOf := s.removalCmds(removals, hold)
	replies := s.conn.DoMany(ctx, cmds)
	failures = make([]error, len(removals))
	for i := range removals {
		switch err := failed(replies[cmdOf[i]].Err).Err; {
		case WrongType(err), errors.Is(err, ErrNoFieldExpiry):
			needless = err
		default:
			failures[i] = err
		}
	}
	return failures, needless
}

// removalCmds also returns, for each removal, the index of its command.
func (s *Store) removalCmds(removals []Removal, hold Hold) (cmds []conn.Cmd, cmdOf []int) {
	if s.Layout == entry.Keys {
		for i, r := range removals {
			cmds, cmdOf = append(cmds, hold.onKey(s.Prefix+r.Key, s.SourceLag, 0)), append(cmdOf, i)
		}
		return cmds, cmdOf
	}
	args := hold.args(s.Layout, s.SourceLag, 0)
	latest := map[string]int{} // by hash, the command that its next field joins
	for _, r := range removals {
		if r.Whole {
			cmds, cmdOf = append(cmds, conn.Cmd{Name: "del", Key: s.Prefix + r.Key, Flags: removal}), append(cmdOf, len(cmds))
			continue
		}
		i, known := latest[r.Key]
		if !known || len(cmds[i].Args) == len(args)+fieldsPerRemoval {
			i = len(cmds)
			latest[r.Key] = i
			cmds = append(cmds, conn.Cmd{Script: s.scripts.hold, Key: s.Prefix + r.Key, Args: slices.Clone(args), Flags: removal})
		}
		cmds[i].Args = append(cmds[i].Args, s.FieldPrefix+r.Field)
		cmdOf = append(cmdOf, i)
	}
	return cmds, cmdOf
}

func wholeHash(key string) Removal { return Removal{Ref: Ref{Key: key}, Whole: true} }

// deleting must be asked before a read: a retry that got through between the read and the
// question would leave us with the old value and an empty queue.
func (s *Store) deleting(ref Ref) bool {
	return s.removals.Has(Removal{Ref: ref}) || s.removals.Has(wholeHash(ref.Key))
}

// deletingReading stands for a read of ref while it is in the queue.
func (s *Store) deletingReading(ref Ref) ReadReply {
	return ReadReply{Contents: Contents{State: Deleting, Unavailable: s.Unavailable(ref, s.removals.Failure())}}
}

// flushRemovals comes before a write of items, which a later retry would undo.
func (s *Store) flushRemovals(ctx context.Context, items ...Item) error {
	var queued []Removal
	for i := range items {
		if ref := items[i].Ref; s.deleting(ref) {
			queued = append(queued, Removal{Ref: ref}, wholeHash(ref.Key))
		}
	}
	return s.removals.Flush(ctx, queued...)
}

func failuresOf(replies []conn.Reply) []error {
	failures := make([]error, len(replies))
	for i, reply := range replies {
		failures[i] = reply.Err
	}
	return failures
}

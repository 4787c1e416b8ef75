package store

import (
	"context"
	"errors"
	"slices"

	"github.com/typedcache/typedcache/internal/conn"
	"github.com/typedcache/typedcache/internal/errs"
	"github.com/typedcache/typedcache/internal/retry"
	"github.com/typedcache/typedcache/internal/store/entry"
	"github.com/typedcache/typedcache/internal/store/scripts"
)

// fieldsPerRemoval keeps a command within the number of arguments that hosted servers accept.
const fieldsPerRemoval = 1000

// Removal names an entry to remove, or a whole hash.
type Removal struct {
	Ref
	WholeHash bool
}

// Hold says what a removal does to the hold on an entry.
type Hold = scripts.Hold

// Remove sends removals even if ctx has ended, and returns the first one that failed.
//
// Failed removals are retried in the background, without the hold. Until a retry succeeds, reads
// of this Store report the entry as [Deleting].
func (s *Store) Remove(ctx context.Context, removals []Removal, hold Hold) (Removal, error) {
	var permanent error
	first, err := s.removals.Send(removals, func() (failures []error) {
		failures, permanent = s.sendRemovals(context.WithoutCancel(ctx), removals, hold)
		return failures
	})
	if err == nil && permanent != nil {
		return removals[0], permanent
	}
	return first, err
}

// QueueRemovals queues removals for the background without trying them first. It is for a caller
// whose last command has just failed with cause, and who should not wait for another.
func (s *Store) QueueRemovals(cause error, removals []Removal) error {
	return s.removals.Add(cause, removals...)
}

// ReserveRemovals queues removals that the caller will send in the background. See [retry.Queue.Reserve].
func (s *Store) ReserveRemovals(removals []Removal) (done func()) {
	return s.removals.Reserve(errs.ErrUnavailable, removals)
}

// Skips reports whether a write of ref would fail at once, without being sent.
func (s *Store) Skips(ctx context.Context, ref Ref) bool { return s.conn.Skips(ctx, s.Prefix+ref.Key) }

// PendingRemovals returns how many removals are waiting for a retry, including those of the tags.
func (s *Store) PendingRemovals() int {
	if s.Tags == nil {
		return s.removals.Len()
	}
	return s.removals.Len() + s.Tags.Pending()
}

// CountChanging adds delta to the number of running Changes that have made each of removals.
func (s *Store) CountChanging(delta int, removals []Removal) { s.changing.Add(delta, removals...) }

// BeingRemoved reports whether this process has begun to remove ref or one of its tags, and has not
// finished. The removal is either queued, or belongs to a running Change.
func (s *Store) BeingRemoved(ref Ref, tags []entry.Tag) bool {
	return s.changing.Has(Removal{Ref: ref}) || s.removalQueued(ref) || len(tags) > 0 && s.Tags.BeingInvalidated(tags)
}

// WillRetry reports whether everything that a removal failed to do with err is queued for a retry.
func WillRetry(err error) bool { return !isPermanent(err) && !errors.Is(err, retry.ErrQueueFull) }

func isPermanent(err error) bool { return WrongType(err) || errors.Is(err, ErrNoFieldExpiry) }

func (s *Store) retryRemovals(ctx context.Context, removals []Removal) []error {
	failures, _ := s.sendRemovals(ctx, removals, Hold{})
	return failures
}

// sendRemovals returns an error or nil for each removal. It returns a permanent error, such as
// WRONGTYPE, separately. That needs no retry: every read fails in the same way, so no old value
// can be served.
func (s *Store) sendRemovals(ctx context.Context, removals []Removal, hold Hold) (failures []error, permanent error) {
	cmds, cmdIndexes := s.removalCmds(removals, hold)
	replies := s.conn.DoMany(ctx, cmds)
	failures = make([]error, len(removals))
	for i := range removals {
		if err := translate(replies[cmdIndexes[i]].Err); isPermanent(err) {
			permanent = err
		} else {
			failures[i] = err
		}
	}
	return failures, permanent
}

// removalCmds returns the commands for removals, and for each removal the index of its command.
func (s *Store) removalCmds(removals []Removal, hold Hold) (cmds []conn.Cmd, cmdIndexes []int) {
	if s.Layout == entry.Keys {
		for i, r := range removals {
			cmds, cmdIndexes = append(cmds, hold.RemoveKey(s.Prefix+r.Key, s.SourceLag, 0)), append(cmdIndexes, i)
		}
		return cmds, cmdIndexes
	}
	args := hold.Args(s.Layout, s.SourceLag, 0)
	latest := map[string]int{} // For each hash, the index of the command that takes its next field.
	for _, r := range removals {
		if r.WholeHash {
			cmdIndexes = append(cmdIndexes, len(cmds))
			cmds = append(cmds, conn.Cmd{Name: "del", Key: s.Prefix + r.Key, Flags: conn.Repeatable})
			continue
		}
		i, ok := latest[r.Key]
		if !ok || len(cmds[i].Args) == len(args)+fieldsPerRemoval {
			i = len(cmds)
			latest[r.Key] = i
			cmds = append(cmds, conn.Cmd{Script: s.scripts.Hold, Key: s.Prefix + r.Key, Args: slices.Clone(args), Flags: conn.Repeatable})
		}
		cmds[i].Args = append(cmds[i].Args, s.FieldPrefix+r.Field)
		cmdIndexes = append(cmdIndexes, i)
	}
	return cmds, cmdIndexes
}

func wholeHash(key string) Removal { return Removal{Ref: Ref{Key: key}, WholeHash: true} }

// removalQueued reports whether a removal of ref is waiting for a retry. Call it before the read.
// In the other order, a retry could succeed in between, and we would see both the old value and an
// empty queue.
func (s *Store) removalQueued(ref Ref) bool {
	return s.removals.Has(Removal{Ref: ref}) || s.removals.Has(wholeHash(ref.Key))
}

// deletingReply is the reply to a read of ref while its removal is queued.
func (s *Store) deletingReply(ref Ref) ReadReply {
	return ReadReply{Contents: Contents{State: Deleting, Unavailable: s.Unavailable(ref, s.removals.Failure())}}
}

// flushRemovals sends the queued removals of items. A write calls it first, because a later retry
// would remove what it writes.
func (s *Store) flushRemovals(ctx context.Context, items ...Item) error {
	var queued []Removal
	for i := range items {
		if ref := items[i].Ref; s.removalQueued(ref) {
			queued = append(queued, Removal{Ref: ref}, wholeHash(ref.Key))
		}
	}
	return s.removals.Flush(ctx, s.conn.Timeout(), queued...)
}

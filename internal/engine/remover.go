package engine

import (
	"context"
	"errors"

	"github.com/typedcache/typedcache/internal/events"
	"github.com/typedcache/typedcache/internal/retry"
	"github.com/typedcache/typedcache/internal/store"
	"github.com/typedcache/typedcache/internal/work"
)

// removalTarget removes one kind of item from Redis: entries, tags, or the keys under a prefix.
type removalTarget[Item comparable] interface {
	// Send removes items, and returns the Ref and the error of the first failure.
	Send(ctx context.Context, items []Item, hold store.Hold) (Ref, error)
	// Skips reports whether Send would fail at once for some of the items, without reaching their server.
	Skips(ctx context.Context, items []Item) bool
	// Reserve makes this process treat items as removed until a send in the background has ended, which
	// the caller signals by calling done.
	Reserve(items []Item) (done func())
	// CountChanging adds delta to the number of running Changes that have removed each of items.
	CountChanging(delta int, items []Item)
}

// remover performs one kind of removal for one cache or [Tags].
type remover[Item comparable] struct {
	target removalTarget[Item]
	events *events.Recorder
	tasks  *work.Group // Close waits for these.
	// leavesHolds is true if the target leaves holds in place of the items, inside a Change and for SourceLag.
	leavesHolds bool
	// retries is true if the target retries what has failed.
	retries bool
	// afterLag repeats the removals that leave no hold. It is nil unless there is a SourceLag.
	afterLag *lagRepeater[Item]
	// afterLinger repeats the removals of a Change that may still commit, if their holds could not be
	// left in place. It is nil unless leavesHolds is true.
	afterLinger *lagRepeater[Item]
}

// remove removes items. If ctx belongs to a Change, the Change removes them again at its end.
func (r *remover[Item]) remove(ctx context.Context, call events.Call, items []Item) error {
	var ref Ref
	var err error
	if ch := scopeOf(ctx).change; ch != nil && len(items) > 0 && ch.removals.Enter() {
		defer ch.removals.Leave()
		ref, err = partOf(ch.change, r).remove(ctx, items)
	} else {
		ref, err = r.target.Send(ctx, items, store.Hold{})
		r.afterLag.schedule(ctx, call, items)
	}
	switch {
	case err == nil:
		return nil
	case errors.Is(err, retry.ErrQueueFull):
		// Callers may ignore the error because they rely on the retry, so OnError must hear of this.
		call.Report(ctx, events.NoRef, retry.ErrQueueFull)
	case r.retries && store.WillRetry(err) && isBestEffort(ctx):
		call.ReportRedisError(ctx, ref, err)
		return nil
	}
	return call.RedisError(ref, err)
}

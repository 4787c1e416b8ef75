package engine

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/typedcache/typedcache/internal/conn"
	"github.com/typedcache/typedcache/internal/events"
	"github.com/typedcache/typedcache/internal/retry"
	"github.com/typedcache/typedcache/internal/store"
	"github.com/typedcache/typedcache/internal/work"
)

var errTooManyRepeats = fmt.Errorf("the removal will not be repeated, because too many are waiting (%d or %d MiB)",
	retry.MaxItems, retry.MaxBytes>>20)

// lagRepeater repeats removals once, after a fixed time. It is for removals that have left no hold while
// the source may still have the old value, such as a DeleteKey with SourceLag. Until the repeat, a load
// can read that old value and store it.
type lagRepeater[Item comparable] struct {
	target removalTarget[Item]
	call   events.Call
	tasks  *work.Group
	lag    time.Duration
	size   func(Item) int

	mu      sync.Mutex
	waiting []laggedItem[Item] // The earliest is first. A goroutine runs while there are any.
	bytes   int
}

type laggedItem[Item comparable] struct {
	item Item
	due  time.Time
}

// newRepeater returns a lagRepeater for the target of r. size returns an item's size in bytes.
func (r *remover[Item]) newRepeater(lag time.Duration, size func(Item) int) *lagRepeater[Item] {
	return &lagRepeater[Item]{target: r.target, call: r.events.Named("repeating a removal"), tasks: r.tasks, lag: lag, size: size}
}

// schedule arranges for items to be removed again. l may be nil.
func (l *lagRepeater[Item]) schedule(ctx context.Context, call events.Call, items []Item) {
	if l == nil {
		return
	}
	for _, item := range items {
		if !l.add(item) {
			call.Report(ctx, events.NoRef, errTooManyRepeats)
			return
		}
	}
}

func (l *lagRepeater[Item]) add(item Item) (fits bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.waiting) == retry.MaxItems || l.bytes+l.size(item) > retry.MaxBytes {
		return false
	}
	l.waiting = append(l.waiting, laggedItem[Item]{item, time.Now().Add(l.lag)})
	l.bytes += l.size(item)
	if len(l.waiting) == 1 {
		due := l.waiting[0].due
		l.tasks.Go(func() { l.run(due) })
	}
	return true
}

func (l *lagRepeater[Item]) run(due time.Time) {
	for !due.IsZero() {
		// Close does not wait for the lag to pass. Removing early is the most that it can do.
		closing := work.Sleep(l.tasks.Context(), time.Until(due)) != nil
		var items []Item
		items, due = l.takeDue(closing)
		ctx := conn.IgnoringBreaker(context.Background())
		if ref, err := l.target.Send(ctx, items, store.Hold{}); err != nil {
			l.call.ReportRedisError(ctx, ref, err)
		}
	}
}

// takeDue returns the items that are due, or all of them, each once. It also returns when the next one
// is due, or the zero time if none is left.
func (l *lagRepeater[Item]) takeDue(all bool) (items []Item, next time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for ; len(l.waiting) > 0; l.waiting = l.waiting[1:] {
		first := l.waiting[0]
		if !all && time.Until(first.due) > 0 {
			return distinct(items), first.due
		}
		items = append(items, first.item)
		l.bytes -= l.size(first.item)
	}
	l.waiting = nil
	return distinct(items), time.Time{}
}

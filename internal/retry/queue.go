// Package retry keeps sending, in the background, what must reach Redis in the end: a delete, an
// invalidation or the release of a lease.
package retry

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/typedcache/typedcache/internal/errs"
	"github.com/typedcache/typedcache/internal/work"
)

// These are the limits of a [Queue].
const (
	MaxItems = 100_000
	MaxBytes = 64 << 20
)

// ErrQueueFull means that there was no room for some items, so they will not be retried.
var ErrQueueFull = fmt.Errorf("the queue of retries is full (%d items or %d MiB)", MaxItems, MaxBytes>>20)

var errStillSending = fmt.Errorf("%w: an earlier removal is still being sent: %w", errs.ErrUnavailable, os.ErrDeadlineExceeded)

// Queue retries items until they succeed.
//
// An item stays queued until a send of it has succeeded and no other retry of it is in progress.
// If it left as soon as one send succeeded, this could happen:
//  1. A Delete fails, and its retry is sent, but is slow.
//  2. The program repeats the Delete, which succeeds.
//  3. The program calls Set, which finds nothing queued.
//  4. The retry arrives, and removes the new value.
type Queue[Item comparable] struct {
	send  func(context.Context, []Item) []error
	size  func(Item) int
	tasks *work.Group

	count atomic.Int64 // It is len(items), so that readers need no lock while the queue is empty.
	clock work.Clock

	mu        sync.RWMutex
	items     map[Item]progress
	bytes     int
	running   bool          // The goroutine that retries is running.
	failure   error         // Why the latest attempt failed.
	sendEnded chan struct{} // It is closed and replaced whenever a retry ends.
}

// progress is the state of one queued item.
type progress struct {
	added     work.Tick // When it was last added. Only a command that is sent later can complete it.
	sending   int       // How many retries of it are in progress.
	succeeded bool
}

// NewQueue returns an empty Queue. send returns an error or nil for each item, and size returns an
// item's size in bytes. The Queue runs a goroutine only while it has items and the client is open.
func NewQueue[Item comparable](send func(context.Context, []Item) []error, size func(Item) int) *Queue[Item] {
	return &Queue[Item]{send: send, size: size, tasks: work.NewGroup(), sendEnded: make(chan struct{})}
}

// Add queues items that have just failed with cause. It returns [ErrQueueFull] unless all of them fit.
func (q *Queue[Item]) Add(cause error, items ...Item) error {
	if len(items) == 0 {
		return nil
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.addLocked(cause, items)
}

func (q *Queue[Item]) addLocked(cause error, items []Item) (err error) {
	if q.items == nil {
		q.items = map[Item]progress{}
	}
	if len(q.items) == 0 {
		q.failure = cause
	}
	now := q.clock.Advance()
	for _, item := range items {
		p, queued := q.items[item]
		if !queued && (len(q.items) >= MaxItems || q.bytes+q.size(item) > MaxBytes) {
			err = ErrQueueFull
			continue
		}
		if !queued {
			q.bytes += q.size(item)
		}
		q.items[item] = progress{added: now, sending: p.sending}
	}
	q.count.Store(int64(len(q.items)))
	if !q.running {
		q.running = q.tasks.Go(q.run)
	}
	return err
}

// Reserve queues items that the caller will send in the background. They stay queued at least until
// it calls done, so that a write waits for that send too.
func (q *Queue[Item]) Reserve(cause error, items []Item) (done func()) {
	q.mu.Lock()
	defer q.mu.Unlock()
	_ = q.addLocked(cause, items) // The caller sends them anyway, and reports it if that fails.
	reserved := q.beginSendingLocked(items)
	return func() { q.endSending(reserved) }
}

// Send calls send, which tries items at once, and queues those that fail. It returns the first of
// those with its error. That also matches [ErrQueueFull] if some of them did not fit.
func (q *Queue[Item]) Send(items []Item, send func() []error) (first Item, err error) {
	failed, err := q.attempt(items, send)
	if err == nil {
		return first, nil
	}
	if full := q.Add(err, failed...); full != nil {
		err = fmt.Errorf("%w; %w", err, full)
	}
	return failed[0], err
}

// Flush sends those of items that are queued, and returns the first error. Once it has returned nil,
// no retry of them is in progress, so none can undo what the caller writes next. It waits for other
// retries only until timeout has passed since it began.
func (q *Queue[Item]) Flush(ctx context.Context, timeout time.Duration, items ...Item) error {
	if !slices.ContainsFunc(items, q.Has) {
		return nil
	}
	deadline := time.After(timeout)
	if err := q.retry(ctx, items); err != nil {
		return err
	}
	for {
		q.mu.RLock()
		sending := slices.ContainsFunc(items, func(item Item) bool { return q.items[item].sending > 0 })
		sendEnded := q.sendEnded
		q.mu.RUnlock()
		if !sending {
			return nil
		}
		select {
		case <-sendEnded:
		case <-deadline:
			return errStillSending
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Has reports whether item is queued.
func (q *Queue[Item]) Has(item Item) bool {
	if q.count.Load() == 0 {
		return false
	}
	q.mu.RLock()
	defer q.mu.RUnlock()
	_, queued := q.items[item]
	return queued
}

// Len returns how many items are queued.
func (q *Queue[Item]) Len() int { return int(q.count.Load()) }

// Where returns the queued items that match.
func (q *Queue[Item]) Where(match func(Item) bool) (found []Item) {
	if q.count.Load() == 0 {
		return nil
	}
	q.mu.RLock()
	defer q.mu.RUnlock()
	for item := range q.items {
		if match(item) {
			found = append(found, item)
		}
	}
	return found
}

// Failure returns the error that explains why there are items in the queue.
func (q *Queue[Item]) Failure() error {
	q.mu.RLock()
	defer q.mu.RUnlock()
	return q.failure
}

// retry sends those of items that are queued and have not succeeded yet.
func (q *Queue[Item]) retry(ctx context.Context, items []Item) error {
	q.mu.Lock()
	items = q.beginSendingLocked(slices.DeleteFunc(slices.Clone(items), func(item Item) bool { return q.items[item].succeeded }))
	q.mu.Unlock()
	if len(items) == 0 {
		return nil
	}
	defer q.endSending(items)
	_, err := q.attempt(items, func() []error { return q.send(ctx, items) })
	return err
}

// attempt calls send, and records which items have succeeded. It returns the others with the first error.
func (q *Queue[Item]) attempt(items []Item, send func() []error) (failed []Item, err error) {
	sentAt := q.clock.Now()
	for i, failure := range send() {
		if failure == nil {
			q.markSucceeded(items[i], sentAt)
			continue
		}
		failed = append(failed, items[i])
		err = cmp.Or(err, failure)
	}
	return failed, err
}

// markSucceeded does nothing if item was added after the command was sent. That command may have run
// before the write that the item is meant to undo.
func (q *Queue[Item]) markSucceeded(item Item, sentAt work.Tick) {
	if !q.Has(item) {
		return
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if p, queued := q.items[item]; queued && p.added <= sentAt {
		p.succeeded = true
		q.updateLocked(item, p)
	}
}

// beginSendingLocked records a send of those of items that are queued, and returns them.
func (q *Queue[Item]) beginSendingLocked(items []Item) (queued []Item) {
	for _, item := range items {
		if p, ok := q.items[item]; ok {
			p.sending++
			q.items[item] = p
			queued = append(queued, item)
		}
	}
	return queued
}

func (q *Queue[Item]) endSending(items []Item) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, item := range items {
		if p, queued := q.items[item]; queued { // Close may have emptied the queue.
			p.sending--
			q.updateLocked(item, p)
		}
	}
	close(q.sendEnded)
	q.sendEnded = make(chan struct{})
}

// updateLocked stores the progress of item, or removes item if it is finished.
func (q *Queue[Item]) updateLocked(item Item, p progress) {
	if !p.succeeded || p.sending > 0 {
		q.items[item] = p
		return
	}
	delete(q.items, item)
	q.bytes -= q.size(item)
	q.count.Store(int64(len(q.items)))
}

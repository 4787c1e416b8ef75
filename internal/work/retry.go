package work

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

// The bounds of a Queue.
const (
	MaxItems = 100_000
	MaxBytes = 64 << 20
)

const (
	firstPause   = 20 * time.Millisecond
	longestPause = 320 * time.Millisecond
	// pausePerItem is a few times what a try costs, so a long queue takes only a share of one core.
	pausePerItem = 10 * time.Microsecond
)

// ErrFull means that some items found no room, and will not be tried again.
var ErrQueueFull = fmt.Errorf("the queue of retries is full (%d items or %d MiB)", MaxItems, MaxBytes>>20)

// Queue keeps trying, in the background, what must reach Redis in the end: a delete, an
// invalidation or the release of a lease.
type RetryQueue[Item comparable] struct {
	send  func(context.Context, []Item) []error
	size  func(Item) int
	tasks *Group

	count   atomic.Int64 // of items, so that an empty queue costs readers no lock
	clock   atomic.Uint64
	sending chan struct{} // holds a value during each send

	mu      sync.RWMutex
	items   map[Item]moment // when each was last added
	bytes   int
	running bool
	failure error // of the latest try
}

// moment orders the adding of an item and the sending of a command.
type moment uint64

// NewQueue returns an empty Queue. send gives an error or nil for each item, and size an
// item's bytes. A goroutine runs only while there are items and the client is open.
func NewRetryQueue[Item comparable](send func(context.Context, []Item) []error, size func(Item) int) *RetryQueue[Item] {
	return &RetryQueue[Item]{send: send, size: size, tasks: NewGroup(), sending: make(chan struct{}, 1)}
}

// Add queues items that have just failed with cause, as many as there is room for.
func (q *RetryQueue[Item]) Add(cause error, items ...Item) (err error) {
	if len(items) == 0 {
		return nil
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.items == nil {
		q.items = map[Item]moment{}
	}
	if len(q.items) == 0 {
		q.failure = cause
	}
	now := moment(q.clock.Add(1))
	for _, item := range items {
		_, queued := q.items[item]
		if !queued && (len(q.items) >= MaxItems || q.bytes+q.size(item) > MaxBytes) {
			err = ErrQueueFull
			continue
		}
		if !queued {
			q.bytes += q.size(item)
		}
		q.items[item] = now
	}
	q.count.Store(int64(len(q.items)))
	if !q.running {
		q.running = q.tasks.Go(q.run)
	}
	return err
}

// Send tries items now, by the caller's own send, and queues those that fail. It returns the
// first of those with its error, which also matches ErrFull if some found no room.
func (q *RetryQueue[Item]) Send(items []Item, send func() []error) (first Item, err error) {
	failed, err := q.attempt(items, send)
	if err == nil {
		return first, nil
	}
	if full := q.Add(err, failed...); full != nil {
		err = fmt.Errorf("%w; %w", err, full)
	}
	return failed[0], err
}

// attempt takes the items that succeed off the queue, and returns the others with the first error.
func (q *RetryQueue[Item]) attempt(items []Item, send func() []error) (failed []Item, err error) {
	sent := moment(q.clock.Load())
	for i, failure := range send() {
		if failure == nil {
			q.remove(items[i], sent)
			continue
		}
		failed = append(failed, items[i])
		err = cmp.Or(err, failure)
	}
	return failed, err
}

// Where returns the queued items that match.
func (q *RetryQueue[Item]) Where(match func(Item) bool) (found []Item) {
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

// Has reports whether item is queued.
func (q *RetryQueue[Item]) Has(item Item) bool {
	if q.count.Load() == 0 {
		return false
	}
	q.mu.RLock()
	defer q.mu.RUnlock()
	_, queued := q.items[item]
	return queued
}

// Failure says why there are items in the queue.
func (q *RetryQueue[Item]) Failure() error {
	q.mu.RLock()
	defer q.mu.RUnlock()
	return q.failure
}

// remove takes item off, unless it was added after the command was sent: that
// command may have run before whatever the item is to undo.
func (q *RetryQueue[Item]) remove(item Item, sent moment) {
	if !q.Has(item) {
		return
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	added, queued := q.items[item]
	if !queued || added > sent {
		return
	}
	delete(q.items, item)
	q.bytes -= q.size(item)
	q.count.Store(int64(len(q.items)))
}

// Flush sends those of items that are queued, and returns the first failure. Once it
// has returned nil no retry of them is under way, so none can undo what the caller sends next.
func (q *RetryQueue[Item]) Flush(ctx context.Context, items ...Item) error {
	if !slices.ContainsFunc(items, q.Has) {
		return nil
	}
	return q.try(ctx, slices.Clone(items))
}

// Close ends the retries after one more round, and returns what still fails.
func (q *RetryQueue[Item]) Close() error {
	q.tasks.Close()
	err := q.round(context.Background())
	q.mu.Lock()
	defer q.mu.Unlock()
	left := len(q.items)
	q.items, q.bytes = nil, 0
	q.count.Store(0)
	if err != nil {
		return fmt.Errorf("gave up %d retries: %w", left, err)
	}
	return nil
}

func (q *RetryQueue[Item]) run() {
	ctx := q.tasks.Context()
	// The first try is at once: the cause may have been only one broken connection.
	for pause := time.Duration(0); ; pause = min(max(2*pause, firstPause), longestPause) {
		err := Sleep(ctx, pause+time.Duration(q.count.Load())*pausePerItem)
		if err == nil {
			err = q.round(ctx)
		}
		if q.stops(ctx.Err() != nil || errors.Is(err, redis.ErrClosed)) {
			return
		}
	}
}

// stops reports whether the goroutine is to end, and if so lets Add start another.
func (q *RetryQueue[Item]) stops(hopeless bool) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.items) == 0 {
		q.items = nil // a map keeps its largest size
	}
	q.running = len(q.items) > 0 && !hopeless
	return !q.running
}

// round tries all the items in one send, which goes to all their nodes at once and
// waits for a silent one only once. So a node that is down holds up no other's items.
func (q *RetryQueue[Item]) round(ctx context.Context) error {
	err := q.try(ctx, q.Where(func(Item) bool { return true }))
	if err != nil {
		q.mu.Lock()
		defer q.mu.Unlock()
		q.failure = err
	}
	return err
}

// try sends those of items that are still queued. It may overwrite the slice.
func (q *RetryQueue[Item]) try(ctx context.Context, items []Item) error {
	select {
	case q.sending <- struct{}{}:
		defer func() { <-q.sending }()
	case <-ctx.Done():
		return ctx.Err()
	}
	items = slices.DeleteFunc(items, func(item Item) bool { return !q.Has(item) })
	if len(items) == 0 {
		return nil
	}
	_, err := q.attempt(items, func() []error { return q.send(ctx, items) })
	return err
}

package retry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/typedcache/typedcache/internal/conn"
	"github.com/typedcache/typedcache/internal/work"
)

const (
	// The pause between two rounds doubles from minPause to maxPause.
	minPause = 20 * time.Millisecond
	maxPause = 320 * time.Millisecond
	// pausePerItem is a few times what sending an item costs, so a long queue uses only part of one core.
	pausePerItem = 10 * time.Microsecond
	// itemsPerSend fills one pipeline. A write may have to wait for a send that includes its key, so
	// no send should take longer than that.
	itemsPerSend = 1000
)

// run retries the items until there are none left.
func (q *Queue[Item]) run() {
	ctx := q.tasks.Context()
	// The first round begins at once, because the cause may have been just one broken connection.
	for pause := time.Duration(0); ; pause = min(max(2*pause, minPause), maxPause) {
		err := work.Sleep(ctx, pause+time.Duration(q.Len())*pausePerItem)
		if err == nil {
			err = q.retryAll(ctx)
		}
		if q.shouldStop(ctx.Err() != nil || errors.Is(err, redis.ErrClosed)) {
			return
		}
	}
}

// retryAll tries each item once. Its first send ignores the breaker, and so finds out at once when a
// server is back. The later ones skip a server that has timed out, so that it delays no other's items.
func (q *Queue[Item]) retryAll(ctx context.Context) (err error) {
	ctx = conn.RememberTimeouts(ctx)
	sendCtx := conn.IgnoringBreaker(ctx)
	for items := range slices.Chunk(q.all(), itemsPerSend) {
		err = cmp.Or(err, q.retry(sendCtx, items))
		sendCtx = ctx
	}
	if err != nil {
		q.mu.Lock()
		defer q.mu.Unlock()
		q.failure = err
	}
	return err
}

func (q *Queue[Item]) all() []Item { return q.Where(func(Item) bool { return true }) }

// shouldStop reports whether the goroutine is to end. If so, the next Add starts another.
func (q *Queue[Item]) shouldStop(closed bool) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.items) == 0 {
		q.items = nil // A map never gives its memory back.
	}
	q.running = len(q.items) > 0 && !closed
	return !q.running
}

// Close tries each item once more, and then empties the queue. It returns an error if one still fails.
func (q *Queue[Item]) Close() error {
	q.tasks.Close()
	err := q.retry(conn.IgnoringBreaker(context.Background()), q.all())
	q.mu.Lock()
	defer q.mu.Unlock()
	left := len(q.items)
	q.items, q.bytes = nil, 0
	q.count.Store(0)
	if err != nil {
		return fmt.Errorf("gave up on the pending removals (%d left): %w", left, err)
	}
	return nil
}

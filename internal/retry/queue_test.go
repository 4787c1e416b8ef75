package retry_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache/internal/errs"
	"github.com/typedcache/typedcache/internal/retry"
)

var errDown = errors.New("down")

// server fails the items for which its rule has an error.
type server struct {
	mu   sync.Mutex
	rule func(item int) error
	sent int
}

func (s *server) set(rule func(int) error) (sent int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	sent, s.sent, s.rule = s.sent, 0, rule
	return sent
}

func (s *server) send(_ context.Context, items []int) []error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sent += len(items)
	failures := make([]error, len(items))
	for i, item := range items {
		failures[i] = s.rule(item)
	}
	return failures
}

func always(err error) func(int) error { return func(int) error { return err } }

func withQueue(t *testing.T, itemSize int, test func(t *testing.T, s *server, q *retry.Queue[int])) {
	synctest.Test(t, func(t *testing.T) {
		s := &server{rule: always(errDown)}
		q := retry.NewQueue(s.send, func(int) int { return itemSize })
		test(t, s, q)
		_ = q.Close()
	})
}

func upTo(n int) []int {
	items := make([]int, n)
	for i := range items {
		items[i] = i
	}
	return items
}

func TestQueue_ItemsSucceedAsSoonAsTheirNodeIsBack(t *testing.T) {
	withQueue(t, 1, func(t *testing.T, s *server, q *retry.Queue[int]) {
		require.NoError(t, q.Add(context.Canceled, upTo(50_000)...))
		time.Sleep(3 * time.Second)
		assert.Equal(t, errDown, q.Failure())
		sent := s.set(func(item int) error { return map[bool]error{true: errDown}[item != 7] })
		assert.Less(t, sent, 300_000, "a long queue is tried less often")
		time.Sleep(time.Second)
		assert.Equal(t, []int{7}, slices.DeleteFunc(upTo(50_000), q.Has))
	})
}

func TestQueue_IsBoundedInCountAndBytes(t *testing.T) {
	for size, room := range map[int]int{1: retry.MaxItems, 1 << 20: retry.MaxBytes >> 20} {
		withQueue(t, size, func(t *testing.T, s *server, q *retry.Queue[int]) {
			require.NoError(t, q.Add(errDown, upTo(room)...))
			require.NoError(t, q.Add(errDown, 0), "it is there already")
			require.ErrorIs(t, q.Add(errDown, room), retry.ErrQueueFull)
			assert.False(t, q.Has(room))
			succeed(t, q, 0, func() {})
			assert.NoError(t, q.Add(errDown, room))
		})
	}
}

func TestQueue_OnlyACommandSentAfterTheLastAddRemovesAnItem(t *testing.T) {
	withQueue(t, 1, func(t *testing.T, _ *server, q *retry.Queue[int]) {
		require.NoError(t, q.Add(errDown, 1))
		succeed(t, q, 1, func() { assert.NoError(t, q.Add(errDown, 1)) })
		assert.True(t, q.Has(1))
		succeed(t, q, 1, func() {})
		assert.False(t, q.Has(1))
	})
}

func TestQueue_FlushAndCloseSendAtOnce(t *testing.T) {
	withQueue(t, 1, func(t *testing.T, s *server, q *retry.Queue[int]) {
		require.NoError(t, q.Add(errDown, 1, 2))
		synctest.Wait()
		require.ErrorIs(t, q.Flush(t.Context(), time.Second, 1), errDown)
		require.NoError(t, q.Flush(t.Context(), time.Second, 3))
		s.set(always(nil))
		require.NoError(t, q.Flush(t.Context(), time.Second, 1))
		assert.Equal(t, []bool{false, true}, []bool{q.Has(1), q.Has(2)})
		require.NoError(t, q.Close())
		assert.Equal(t, 2, s.set(nil))
	})
}

// The bubble would not end if the goroutine went on.
func TestQueue_EndsWithTheClient(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &server{rule: always(redis.ErrClosed)}
		require.NoError(t, retry.NewQueue(s.send, func(int) int { return 1 }).Add(errDown, 1))
		time.Sleep(time.Minute)
		assert.Equal(t, 1, s.set(nil))
	})
}

// succeed sends item with success, and calls meanwhile before the reply.
func succeed(t *testing.T, q *retry.Queue[int], item int, meanwhile func()) {
	_, err := q.Send([]int{item}, func() []error {
		meanwhile()
		return []error{nil}
	})
	require.NoError(t, err)
}

// withStalledRetry queues items 1 and 2, whose first retry waits until resume is closed. Every other
// send takes a second, and then succeeds.
func withStalledRetry(t *testing.T, test func(t *testing.T, q *retry.Queue[int], resume chan struct{})) {
	synctest.Test(t, func(t *testing.T) {
		resume := make(chan struct{})
		var sends atomic.Int64
		q := retry.NewQueue(func(_ context.Context, items []int) []error {
			if sends.Add(1) == 1 {
				<-resume
			} else {
				time.Sleep(time.Second)
			}
			return make([]error, len(items))
		}, func(int) int { return 1 })
		require.NoError(t, q.Add(errDown, 1, 2))
		time.Sleep(time.Millisecond)
		test(t, q, resume)
		assert.NoError(t, q.Close())
	})
}

func TestQueue_KeepsAnItemWhileARetryOfItIsInProgress(t *testing.T) {
	withStalledRetry(t, func(t *testing.T, q *retry.Queue[int], resume chan struct{}) {
		succeed(t, q, 1, func() {})
		require.True(t, q.Has(1))

		start := time.Now()
		require.ErrorIs(t, q.Flush(t.Context(), 3*time.Second, 1), errs.ErrUnavailable)
		assert.Equal(t, 3*time.Second, time.Since(start))

		time.AfterFunc(time.Second, func() { close(resume) })
		require.NoError(t, q.Flush(t.Context(), 3*time.Second, 1))
		assert.Equal(t, 4*time.Second, time.Since(start))
		assert.False(t, q.Has(1))
	})
}

func TestQueue_FlushesRunInParallelAndWaitOnlyForTheirOwnItems(t *testing.T) {
	withStalledRetry(t, func(t *testing.T, q *retry.Queue[int], resume chan struct{}) {
		defer close(resume)
		require.NoError(t, q.Add(errDown, 3, 4, 5))
		start := time.Now()
		var wg sync.WaitGroup
		for i := range 12 {
			wg.Go(func() { assert.NoError(t, q.Flush(t.Context(), time.Minute, 3+i%3)) })
		}
		wg.Wait()
		assert.Equal(t, time.Second, time.Since(start))
	})
}

func TestQueue_KeepsAReservedItemUntilItsSenderIsDone(t *testing.T) {
	withQueue(t, 1, func(t *testing.T, s *server, q *retry.Queue[int]) {
		s.set(always(nil))
		done := q.Reserve(errDown, []int{1})
		time.Sleep(time.Minute)
		assert.Equal(t, 1, s.set(always(nil)), "an item that has succeeded is not sent again")
		assert.True(t, q.Has(1))
		done()
		assert.Zero(t, q.Len())
	})
}

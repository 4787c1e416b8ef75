package work_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache/internal/work"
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

func withQueue(t *testing.T, itemSize int, test func(t *testing.T, s *server, q *work.RetryQueue[int])) {
	synctest.Test(t, func(t *testing.T) {
		s := &server{rule: always(errDown)}
		q := work.NewRetryQueue(s.send, func(int) int { return itemSize })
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

func TestRetryQueue_ItemsSucceedAsSoonAsTheirNodeIsBack(t *testing.T) {
	withQueue(t, 1, func(t *testing.T, s *server, q *work.RetryQueue[int]) {
		require.NoError(t, q.Add(context.Canceled, upTo(50_000)...))
		time.Sleep(3 * time.Second)
		assert.Equal(t, errDown, q.Failure())
		sent := s.set(func(item int) error { return map[bool]error{true: errDown}[item != 7] })
		assert.Less(t, sent, 300_000, "a long queue is tried less often")
		time.Sleep(time.Second)
		assert.Equal(t, []int{7}, slices.DeleteFunc(upTo(50_000), q.Has))
	})
}

func TestRetryQueue_IsBoundedInCountAndBytes(t *testing.T) {
	for size, room := range map[int]int{1: work.MaxItems, 1 << 20: work.MaxBytes >> 20} {
		withQueue(t, size, func(t *testing.T, s *server, q *work.RetryQueue[int]) {
			require.NoError(t, q.Add(errDown, upTo(room)...))
			require.NoError(t, q.Add(errDown, 0), "it is there already")
			require.ErrorIs(t, q.Add(errDown, room), work.ErrQueueFull)
			assert.False(t, q.Has(room))
			succeed(t, q, 0, func() {})
			assert.NoError(t, q.Add(errDown, room))
		})
	}
}

func TestRetryQueue_OnlyACommandSentAfterTheLastAddRemovesAnItem(t *testing.T) {
	withQueue(t, 1, func(t *testing.T, _ *server, q *work.RetryQueue[int]) {
		require.NoError(t, q.Add(errDown, 1))
		succeed(t, q, 1, func() { assert.NoError(t, q.Add(errDown, 1)) })
		assert.True(t, q.Has(1))
		succeed(t, q, 1, func() {})
		assert.False(t, q.Has(1))
	})
}

func TestRetryQueue_FlushAndCloseSendAtOnce(t *testing.T) {
	withQueue(t, 1, func(t *testing.T, s *server, q *work.RetryQueue[int]) {
		require.NoError(t, q.Add(errDown, 1, 2))
		synctest.Wait()
		require.ErrorIs(t, q.Flush(t.Context(), 1), errDown)
		require.NoError(t, q.Flush(t.Context(), 3))
		s.set(always(nil))
		require.NoError(t, q.Flush(t.Context(), 1))
		assert.Equal(t, []bool{false, true}, []bool{q.Has(1), q.Has(2)})
		require.NoError(t, q.Close())
		assert.Equal(t, 2, s.set(nil))
	})
}

// The bubble would not end if the goroutine went on.
func TestRetryQueue_EndsWithTheClient(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &server{rule: always(redis.ErrClosed)}
		require.NoError(t, work.NewRetryQueue(s.send, func(int) int { return 1 }).Add(errDown, 1))
		time.Sleep(time.Minute)
		assert.Equal(t, 1, s.set(nil))
	})
}

// succeed sends item with success, and calls meanwhile before the reply.
func succeed(t *testing.T, q *work.RetryQueue[int], item int, meanwhile func()) {
	_, err := q.Send([]int{item}, func() []error {
		meanwhile()
		return []error{nil}
	})
	require.NoError(t, err)
}

package work_test

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/typedcache/typedcache/internal/errs"
	"github.com/typedcache/typedcache/internal/work"
)

func TestKeyLocks_HowLongAHundredAttemptsTake(t *testing.T) {
	for name, c := range map[string]struct {
		keys        int
		takes, want time.Duration
		err         error
	}{
		"one key, in turns":        {keys: 1, takes: 100 * time.Millisecond, want: 10 * time.Second},
		"each key has its line":    {keys: 50, takes: 100 * time.Millisecond, want: 200 * time.Millisecond},
		"a slow try holds nobody":  {keys: 1, takes: time.Minute, want: time.Minute + time.Second},
		"an outage is waited once": {keys: 1, takes: 100 * time.Millisecond, err: errs.ErrUnavailable, want: 200 * time.Millisecond},
	} {
		synctest.Test(t, func(t *testing.T) {
			var lines work.KeyLocks[int]
			var wg sync.WaitGroup
			began := time.Now()
			for i := range 100 {
				wg.Go(func() {
					assert.Equal(t, c.err, lines.Do(t.Context(), i%c.keys, func() error { time.Sleep(c.takes); return c.err }))
				})
			}
			wg.Wait()
			assert.Equal(t, c.want, time.Since(began), name)
		})
	}
}

func TestKeyLocks_AttemptMayLockAgainOrGiveUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var lines work.KeyLocks[int]
		nothing := func() error { return nil }
		assert.NoError(t, lines.Do(t.Context(), 1, func() error {
			hasty, cancel := context.WithTimeout(t.Context(), time.Millisecond)
			defer cancel()
			assert.Equal(t, context.DeadlineExceeded, lines.Do(hasty, 1, nothing))
			return lines.Do(t.Context(), 1, nothing)
		}))
	})
}

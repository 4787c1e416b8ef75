package conn

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache/internal/errs"
)

func TestRememberTimeouts_WaitsOnceForAFrozenServer(t *testing.T) {
	kinds := []Cmd{get("k"), scripted("k"), set("k", 1)}
	for _, first := range kinds {
		withFake(t, time.Second, func(t *testing.T, f *fakeServer) {
			require.NoError(t, f.Do(ctx, get("k")).Err)
			f.set(func() { f.frozen = true })
			remembering := RememberTimeouts(ctx)
			derived := context.WithoutCancel(remembering)
			assert.Equal(t, derived, RememberTimeouts(derived))
			require.ErrorIs(t, f.Do(derived, first).Err, errs.ErrUnavailable)

			together(len(kinds), func(i int) { assert.ErrorIs(t, f.Do(remembering, kinds[i]).Err, errSkipped) })
			assert.True(t, f.Skips(remembering, "k"))
			assert.False(t, f.Skips(ctx, "k"), "the breaker is still closed")
			f.set(func() { f.frozen = false })
			assert.NoError(t, f.Do(IgnoringBreaker(remembering), set("k", 1)).Err)
		})
	}
}

func TestRememberTimeouts_StillReadsWhileWritesArePaused(t *testing.T) {
	withFake(t, time.Second, func(t *testing.T, f *fakeServer) {
		f.paused = true
		remembering := RememberTimeouts(ctx)
		require.ErrorIs(t, f.Do(remembering, set("k", 1)).Err, errs.ErrUnavailable)
		assert.NoError(t, f.Do(remembering, get("k")).Err)
		assert.ErrorIs(t, f.Do(remembering, set("k", 1)).Err, errSkipped)
		assert.ErrorIs(t, f.Do(remembering, scripted("k")).Err, errSkipped)
	})
}

func TestRememberTimeouts_IgnoresTheCallersOwnLimits(t *testing.T) {
	withFake(t, time.Second, func(t *testing.T, f *fakeServer) {
		f.latency = 100 * time.Millisecond
		remembering := RememberTimeouts(ctx)
		brief, stop := context.WithTimeout(remembering, 10*time.Millisecond)
		defer stop()
		require.Error(t, f.Do(brief, set("k", 1)).Err)
		cancelled, cancel := context.WithCancel(remembering)
		time.AfterFunc(10*time.Millisecond, cancel)
		require.Error(t, f.Do(cancelled, set("k", 1)).Err)
		assert.NoError(t, f.Do(remembering, set("k", 1)).Err)
	})
}

// lookupCounter counts the lookups of a timeoutMemory.
type lookupCounter struct {
	context.Context
	lookups int
}

func (c *lookupCounter) Value(key any) any {
	if key == (timeoutMemoryKey{}) || key == (ignoreBreakerKey{}) {
		c.lookups++
	}
	return nil
}

func TestRememberTimeouts_CostsAHitNoLookup(t *testing.T) {
	withFake(t, time.Second, func(t *testing.T, f *fakeServer) {
		counter := &lookupCounter{Context: ctx}
		require.NoError(t, f.Do(counter, get("k")).Err)
		require.NoError(t, f.Do(counter, scripted("k")).Err)
		assert.Zero(t, counter.lookups)
	})
}

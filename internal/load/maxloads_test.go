package load_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache/internal/errs"
	"github.com/typedcache/typedcache/internal/load"
	"github.com/typedcache/typedcache/internal/store"
)

// withOneSlot runs test on a process whose only slot is taken for the next ten seconds.
func withOneSlot(t *testing.T, config load.Config, test func(t *testing.T, f *fake, p *process)) {
	config.MaxLoads = 1
	inBubble(t, time.Hour, func(t *testing.T, f *fake) {
		makeStale(f, "stale")
		p := start(t, f, config)
		p.call(ctx, takes(10*time.Second, "v").load, "busy")
		test(t, f, p)
	})
}

func TestMaxLoads_BoundsTheLoadersAlsoWithoutRedis(t *testing.T) {
	for _, fail := range []func(string, store.Ref) error{nil, failingOp("read", errCut), failingOp("acquire", errCut)} {
		inBubble(t, 0, func(t *testing.T, f *fake) {
			f.fail = fail
			p, source := start(t, f, load.Config{MaxLoads: 3}), takes(100*time.Millisecond, "v")
			var calls []<-chan answer
			for _, key := range keys(100) {
				calls = append(calls, p.call(ctx, source.load, key))
			}
			for _, done := range calls {
				assert.Equal(t, got("v"), <-done)
			}
			assert.EqualValues(t, 3, source.most.Load())
		})
	}
}

func TestMaxLoads_CallersOfOneKeyShareAWaitWithoutALease(t *testing.T) {
	withOneSlot(t, load.Config{}, func(t *testing.T, f *fake, p *process) {
		source := takes(time.Second, "v")
		first := p.call(within(t, time.Second), source.load, "k")
		second, third := p.call(ctx, source.load, "k"), p.call(ctx, source.load, "k", "other")
		assert.Equal(t, store.Absent, f.kind("k"))
		assert.Equal(t, context.DeadlineExceeded, (<-first).err)
		assert.Equal(t, got("v"), <-second)
		assert.Equal(t, got("v"), <-third)
		assert.Equal(t, store.Value, f.kind("k"))
		assert.EqualValues(t, 2, source.runs.Load())
	})
}

func TestMaxLoads_LaterCallersGoByTheLease(t *testing.T) {
	withOneSlot(t, load.Config{}, func(t *testing.T, f *fake, p *process) {
		first := p.call(ctx, takes(5*time.Second, "old").load, "k")
		sleep(11 * time.Second)
		f.delete("k")
		assert.Equal(t, got("new"), p.get(ctx, instant("new"), "k"))
		assert.Equal(t, got("old"), <-first)
	})
}

func TestMaxLoads_CallerWhoMissedJustBeforeTheLeaseNeedsNoSlot(t *testing.T) {
	inBubble(t, 0, func(t *testing.T, f *fake) {
		p, source, resume := start(t, f, load.Config{MaxLoads: 1}), takes(time.Second, "v"), make(chan struct{})
		p.afterRead = func() { <-resume }
		late := p.call(within(t, 5*time.Second), source.load, "k")
		p.afterRead = nil
		p.call(ctx, source.load, "k")
		p.call(ctx, takes(time.Minute, "v").load, "next in line")
		close(resume)
		assert.Equal(t, got("v"), <-late)
		assert.EqualValues(t, 1, source.runs.Load())
	})
}

func TestMaxLoads_CallerWhoSharesASlotTakesNoOlderReply(t *testing.T) {
	inBubble(t, 0, func(t *testing.T, f *fake) {
		p, reply := start(t, f, load.Config{MaxLoads: 1}), make(chan struct{})
		p.afterRead = func() { f.set("k", "old", time.Hour) }
		f.afterAcquire = func() { <-reply }
		first := p.call(ctx, instant("first"), "k")
		p.afterRead = nil
		f.delete("k")
		second := p.call(ctx, instant("new"), "k")
		close(reply)
		assert.Equal(t, got("old"), <-first)
		assert.Equal(t, got("new"), <-second)
	})
}

func TestMaxLoads_CallersWhoShareASlotShareItsRefusal(t *testing.T) {
	inBubble(t, 0, func(t *testing.T, f *fake) {
		const roundTrip = time.Millisecond
		f.fail, f.unavailable = failingOp("acquire", errs.ErrOutOfMemory), true
		f.afterAcquire = func() { time.Sleep(roundTrip) }
		p, began := start(t, f, load.Config{MaxLoads: 3}), time.Now()
		var calls []<-chan answer
		for range 50 {
			calls = append(calls, p.call(ctx, instant("v"), "k"))
		}
		for _, done := range calls {
			assert.Equal(t, got("v"), <-done)
		}
		assert.LessOrEqual(t, time.Since(began), 2*roundTrip)
	})
}

func TestMaxLoads_LoadThatAllHaveLeftNeverStarts(t *testing.T) {
	config := ifError
	config.StaleAfter = time.Millisecond
	withOneSlot(t, config, func(t *testing.T, f *fake, p *process) {
		left := takes(0, "v")
		for _, key := range keys(1000) {
			p.call(within(t, time.Second), left.load, key)
		}
		assert.Equal(t, got("old"), p.get(ctx, instant("new"), "stale"))
		sleep(time.Minute)
		assert.Zero(t, left.runs.Load())
		assert.Equal(t, store.Value, f.kind("stale"), "a caller who was served a stale value still wants it")
		assert.NoError(t, p.reports())
	})
}

func TestMaxLoads_NestedLoadNeedsNoSlotAndJoinsNoneThatWaits(t *testing.T) {
	inBubble(t, 0, func(t *testing.T, f *fake) {
		p := start(t, f, load.Config{MaxLoads: 1})
		outer := p.call(ctx, func(ctx context.Context) (string, error) {
			time.Sleep(time.Second)
			inner := p.get(ctx, instant("nested"), "inner")
			return inner.value, inner.err
		}, "outer")
		waiting := p.call(ctx, instant("late"), "inner")
		assert.Equal(t, got("nested"), <-outer)
		assert.Equal(t, got("nested"), <-waiting)
	})
}

func TestMaxLoads_RefreshTakesOnlyAFreeSlot(t *testing.T) {
	withOneSlot(t, load.Config{StaleWindows: load.StaleWindows{WhileRevalidate: time.Hour}}, func(t *testing.T, f *fake, p *process) {
		assert.Equal(t, got("old"), p.get(ctx, instant("new"), "stale"))
		sleep(time.Minute)
		assert.Equal(t, store.Stale, f.kind("stale"))
		assert.Equal(t, got("old"), p.get(ctx, instant("new"), "stale"))
		sleep(0)
		assert.Equal(t, store.Value, f.kind("stale"))
	})
}

func TestMaxLoads_LoadTimeoutBoundsTheWaitAndFreesTheSlot(t *testing.T) {
	inBubble(t, 0, func(t *testing.T, f *fake) {
		p := start(t, f, load.Config{MaxLoads: 1, LoadTimeout: time.Second})
		deaf := func(context.Context) (string, error) { time.Sleep(time.Minute); return "", nil }
		p.call(ctx, deaf, "a")
		sleep(time.Millisecond)
		p.call(ctx, deaf, "b")
		err := p.get(ctx, instant("v"), "c").err
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.ErrorContains(t, err, "MaxLoads")
		assert.Equal(t, got("v"), p.get(ctx, instant("v"), "c"))
		sleep(time.Minute)
	})
}

func TestClose_EndsEveryWait(t *testing.T) {
	withOneSlot(t, load.Config{}, func(t *testing.T, f *fake, p *process) {
		start(t, f, load.Config{}).call(ctx, takes(time.Second, "v").load, "theirs")
		calls := []<-chan answer{p.call(ctx, instant("v"), "busy"), p.call(ctx, instant("v"), "queued"), p.call(ctx, instant("v"), "theirs")}
		began := time.Now()
		p.close()
		for _, done := range calls {
			require.ErrorIs(t, (<-done).err, errs.ErrClosed)
		}
		assert.Zero(t, time.Since(began))
		assert.Equal(t, store.Absent, f.kind("busy"))
	})
}

package load_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache/internal/errs"
	"github.com/typedcache/typedcache/internal/load"
	"github.com/typedcache/typedcache/internal/store"
)

func TestLease_SlowLoadKeepsItAndAnswersAllProcesses(t *testing.T) {
	inBubble(t, 0, func(t *testing.T, f *fake) {
		a, b, source := start(t, f, load.Config{}), start(t, f, load.Config{}), takes(20*time.Second, "v")
		for _, done := range []<-chan answer{a.call(ctx, source.load, "k"), a.call(ctx, source.load, "k"), b.call(ctx, source.load, "k")} {
			assert.Equal(t, got("v"), <-done)
		}
		assert.EqualValues(t, 1, source.runs.Load())
		assert.EqualValues(t, 1, a.Events.Counts().Joined)
		assert.EqualValues(t, 1, b.Events.Counts().Joined)
	})
}

func TestLease_RenewalsAreSentTogether(t *testing.T) {
	inBubble(t, 0, func(t *testing.T, f *fake) {
		p, source := start(t, f, load.Config{}), takes(10*time.Second, "v")
		for _, key := range keys(2000) {
			go p.get(ctx, source.load, key)
		}
		sleep(11 * time.Second)
		for _, key := range keys(2000) {
			require.Equal(t, store.Value, f.kind(key))
		}
		assert.Less(t, len(f.renewals), 25)
	})
}

func TestLease_ManyLoadsAreAllStored(t *testing.T) {
	inBubble(t, 0, func(t *testing.T, f *fake) {
		f.afterAcquire = func() { time.Sleep(time.Millisecond) }
		p, all := start(t, f, load.Config{}), keys(5000)
		for _, key := range all {
			go p.get(ctx, instant("v"), key)
		}
		sleep(time.Second)
		for _, key := range all {
			require.Equal(t, store.Value, f.kind(key))
		}
	})
}

func TestLease_OfADeadProcessIsTakenOverInThreeSeconds(t *testing.T) {
	inBubble(t, 0, func(t *testing.T, f *fake) {
		f.AcquireLeases(ctx, store.LeaseOptions{Token: "dead", TTL: 3 * time.Second}, []store.LeaseRequest{{Ref: store.Ref{Key: "k"}}})
		began := time.Now()
		assert.Equal(t, got("v"), start(t, f, load.Config{}).get(ctx, instant("v"), "k"))
		assert.InDelta(t, 3*time.Second, time.Since(began), float64(25*time.Millisecond))
	})
}

func TestLease_ThatNeverExpiresIsTakenOverEvenWithShortDeadlines(t *testing.T) {
	inBubble(t, 0, func(t *testing.T, f *fake) {
		f.AcquireLeases(ctx, store.LeaseOptions{Token: "dead", TTL: 1000 * time.Hour}, []store.LeaseRequest{{Ref: store.Ref{Key: "k"}}})
		p := start(t, f, load.Config{LoadTimeout: 5 * time.Second})
		assert.Equal(t, context.DeadlineExceeded, p.get(within(t, time.Second), instant("v"), "k").err)
		sleep(8 * time.Second)
		assert.Equal(t, got("v"), p.get(within(t, time.Second), instant("v"), "k"))
		assert.ErrorContains(t, p.reports(), "outlasted LoadTimeout")
	})
}

func TestLease_FailingLoadsDoNotQueueProcessBehindProcess(t *testing.T) {
	inBubble(t, 0, func(t *testing.T, f *fake) {
		source, began := failsAfter(time.Second, errSource), time.Now()
		var calls []<-chan answer
		for range 20 {
			calls = append(calls, start(t, f, load.Config{}).call(ctx, source.load, "k"))
		}
		for _, done := range calls {
			assert.Same(t, errSource, (<-done).err)
		}
		assert.Less(t, time.Since(began), 3100*time.Millisecond)
	})
}

func TestLease_WhoseStoreWasCutDelaysNobody(t *testing.T) {
	inBubble(t, 0, func(t *testing.T, f *fake) {
		p := start(t, f, load.Config{})
		f.failing(failingOp("update", errCut))
		assert.Equal(t, got("v1"), p.get(ctx, instant("v1"), keys(100)...))
		require.ErrorIs(t, p.reports(), errCut)
		sleep(time.Second)
		f.failing(nil)

		began := time.Now()
		assert.Equal(t, got("v2"), p.get(ctx, instant("v2"), "k0"))
		assert.Zero(t, time.Since(began), "its own process takes the lease over")
		assert.Equal(t, store.Lease, f.kind("k1"))
		sleep(400 * time.Millisecond)
		assert.Equal(t, store.Absent, f.kind("k1"), "and releases the others")
		assert.Equal(t, store.Value, f.kind("k0"))
	})
}

func TestLease_ThatIsUncertainIsNotLoadedUnder(t *testing.T) {
	inBubble(t, 0, func(t *testing.T, f *fake) {
		f.failing(failingOp("acquire", errCut))
		assert.Equal(t, got("v"), start(t, f, load.Config{}).get(ctx, instant("v"), "k"))
		assert.Equal(t, store.Absent, f.kind("k"))
	})
}

func TestPoll_OncePerLoadAndOnlyWhileSomebodyWaits(t *testing.T) {
	inBubble(t, 0, func(t *testing.T, f *fake) {
		start(t, f, load.Config{}).call(ctx, takes(20*time.Second, "v").load, keys(200)...)
		p := start(t, f, load.Config{})
		for range 20 {
			p.call(within(t, 2500*time.Millisecond), instant("v"), keys(200)...)
		}
		readsInASecond := func() (reads int) {
			sleep(time.Second / 2)
			f.locked(func() { f.reads = 0 })
			sleep(time.Second)
			f.locked(func() { reads = f.reads })
			return reads
		}
		assert.Equal(t, 40, readsInASecond())
		sleep(time.Second)
		assert.Zero(t, readsInASecond())
	})
}

func TestBatch_ErrNotFoundIsNotShared(t *testing.T) {
	inBubble(t, 0, func(t *testing.T, f *fake) {
		p, lacking := start(t, f, load.Config{}), fmt.Errorf("no row b: %w", errs.ErrNotFound)
		batch := p.call(ctx, failsAfter(time.Second, lacking).load, "a", "b")
		single := p.call(ctx, instant("v"), "a")
		assert.Same(t, lacking, (<-batch).err)
		assert.Equal(t, got("v"), <-single)
		assert.Equal(t, store.Value, f.kind("a"))
	})
}

func TestUnleasedLoad_IsJoinedLateOnlyWhileRedisIsUnavailable(t *testing.T) {
	for unavailable, want := range map[bool]string{false: "new", true: "old"} {
		inBubble(t, 0, func(t *testing.T, f *fake) {
			f.fail, f.unavailable = failingOp("read", errCut), unavailable
			p := start(t, f, load.Config{})
			first := p.call(ctx, takes(time.Second, "old").load, "k")
			assert.Equal(t, got(want), p.get(ctx, instant("new"), "k"))
			assert.Equal(t, got("old"), <-first)
			assert.EqualValues(t, 2, p.Events.Counts().Bypassed)
		})
	}
}

func TestUnleasedLoad_IsSharedByCallersWhoOutliveTwoLeases(t *testing.T) {
	inBubble(t, 0, func(t *testing.T, f *fake) {
		holdAs := func(token string) {
			f.locked(func() {
				f.put(store.Ref{Key: "k"}, store.Lease, "", time.Hour)
				f.entries[store.Ref{Key: "k"}].token = token
			})
			sleep(100 * time.Millisecond)
		}
		holdAs("first")
		p, source := start(t, f, load.Config{}), takes(time.Second, "v")
		calls := []<-chan answer{p.call(ctx, source.load, "k"), p.call(ctx, source.load, "k")}
		holdAs("second")
		holdAs("third")
		for _, done := range calls {
			assert.Equal(t, got("v"), <-done)
		}
		assert.EqualValues(t, 1, source.runs.Load())
	})
}

func TestLoadTimeout_IsNeverABareDeadline(t *testing.T) {
	deaf := func(context.Context) (string, error) { time.Sleep(time.Minute); return "late", nil }
	// This loader's own timer fires together with its context's, so either may come first.
	punctual := func(context.Context) (string, error) { time.Sleep(time.Second); return "", context.DeadlineExceeded }
	inBubble(t, 0, func(t *testing.T, f *fake) {
		p := start(t, f, load.Config{LoadTimeout: time.Second})
		for range 20 {
			for _, source := range []source{deaf, punctual, takes(time.Hour, "").load} {
				err := p.get(ctx, source, "k").err
				require.ErrorIs(t, err, context.DeadlineExceeded)
				require.ErrorContains(t, err, "LoadTimeout")
				require.Equal(t, store.Absent, f.kind("k"))
			}
		}
		sleep(time.Minute)
	})
}

func TestFlight_FailureThatNobodyWaitsForIsReported(t *testing.T) {
	inBubble(t, 0, func(t *testing.T, f *fake) {
		p, source := start(t, f, load.Config{}), failsAfter(time.Second, errSource)
		p.call(within(t, time.Millisecond), source.load, "heard")
		assert.Same(t, errSource, p.get(ctx, source.load, "heard").err)
		require.NoError(t, p.reports())
		p.call(within(t, time.Millisecond), source.load, "unheard")
		sleep(time.Second)
		assert.ErrorIs(t, p.reports(), errSource)
	})
}

func TestPoll_ContinuesWhenTheCallerWhoBeganItLeaves(t *testing.T) {
	inBubble(t, 0, func(t *testing.T, f *fake) {
		start(t, f, load.Config{}).call(ctx, takes(2*time.Second, "theirs").load, "a", "b")
		p := start(t, f, load.Config{})
		hasty := p.call(within(t, time.Second), instant("ours"), "a", "b")
		patient := p.call(ctx, instant("ours"), "a", "b")
		require.ErrorIs(t, (<-hasty).err, context.DeadlineExceeded)
		assert.Equal(t, got("theirs"), <-patient)
	})
}

func TestBatch_KeepsWaitingWhenOnlyThePolledLeaseIsDeleted(t *testing.T) {
	inBubble(t, 0, func(t *testing.T, f *fake) {
		start(t, f, load.Config{}).call(ctx, takes(2*time.Second, "theirs").load, "a", "b")
		waiting := start(t, f, load.Config{}).call(ctx, instant("ours"), "a", "b")
		f.delete("b")
		assert.Equal(t, got("theirs"), <-waiting)
		assert.Equal(t, store.Value, f.kind("b"))
	})
}

func TestPoll_OfATaggedEntryAnswersNoCallThatBeganAfterIt(t *testing.T) {
	inBubble(t, 0, func(t *testing.T, f *fake) {
		var delayNext atomic.Bool
		arrives := make(chan struct{})
		// This read has checked the tags long before it finds the entry, as can happen on a Cluster.
		f.afterRead = func(replies []store.ReadReply) {
			if delayNext.Swap(false) {
				<-arrives
				replies[0].Contents = store.Contents{State: store.Value, Payload: "invalidated", TagTokens: "tokens"}
			}
		}
		start(t, f, load.Config{}).call(ctx, takes(2*time.Second, "current").load, "k")
		p := start(t, f, load.Config{})
		early := p.call(ctx, instant("ours"), "k")
		delayNext.Store(true)
		sleep(time.Second)
		late := p.call(ctx, instant("ours"), "k")
		close(arrives)
		assert.Equal(t, got("invalidated"), <-early)
		assert.Equal(t, got("current"), <-late)
	})
}

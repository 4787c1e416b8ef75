package load_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache/internal/load"
	"github.com/typedcache/typedcache/internal/store"
	"github.com/typedcache/typedcache/observe"
)

var ifError = load.Config{StaleWindows: load.StaleWindows{IfError: time.Hour}}

func makeStale(f *fake, keys ...string) {
	for _, key := range keys {
		f.set(key, "old", time.Second)
	}
	sleep(time.Second)
}

func TestStaleValue_AnswersWhenTheCallersTimeIsNearlyUp(t *testing.T) {
	for deadline, want := range map[time.Duration]time.Duration{300 * time.Millisecond: 270 * time.Millisecond, 20 * time.Second: 19 * time.Second} {
		inBubble(t, time.Hour, func(t *testing.T, f *fake) {
			makeStale(f, "k")
			source := takes(25*time.Second, "new")
			owner, poller, began := start(t, f, ifError), start(t, f, ifError), time.Now()
			for _, done := range []<-chan answer{owner.call(within(t, deadline), source.load, "k"), poller.call(within(t, deadline), source.load, "k")} {
				assert.Equal(t, got("old"), <-done)
			}
			assert.Equal(t, want, time.Since(began))
			assert.EqualValues(t, 1, owner.Events.Counts().StaleHits)
			assert.Zero(t, owner.Events.Counts().Misses)
			sleep(25 * time.Second)
			assert.Equal(t, store.Value, f.kind("k"), "the load goes on and stores")
		})
	}
}

func TestStaleValue_IsReadInTimeFromADistantServer(t *testing.T) {
	inBubble(t, time.Hour, func(t *testing.T, f *fake) {
		f.distance = 40 * time.Millisecond
		makeStale(f, "k")
		began := time.Now()
		assert.Equal(t, got("old"), start(t, f, ifError).get(within(t, 300*time.Millisecond), takes(time.Second, "new").load, "k"))
		assert.Equal(t, 180*time.Millisecond, time.Since(began))
	})
}

func TestStaleValue_ThatWasDueInAnOutageComesAfterIt(t *testing.T) {
	config := ifError
	config.StaleAfter = time.Second
	inBubble(t, time.Hour, func(t *testing.T, f *fake) {
		makeStale(f, "k")
		done := start(t, f, config).call(within(t, 5*time.Second), takes(time.Minute, "new").load, "k")
		f.failing(failingOp("read", errCut))
		sleep(2 * time.Second)
		f.failing(nil)
		assert.Equal(t, got("old"), <-done)
	})
}

func TestStaleAfter_ServesTheStaleValueWhenTheLoadIsSlow(t *testing.T) {
	config := ifError
	config.StaleAfter = 50 * time.Millisecond
	inBubble(t, time.Hour, func(t *testing.T, f *fake) {
		makeStale(f, "slow", "quick", "deleted", "in a batch")
		p, slow, began := start(t, f, config), takes(time.Second, "new"), time.Now()
		assert.Equal(t, got("old"), p.get(ctx, slow.load, "slow"))
		assert.Equal(t, config.StaleAfter, time.Since(began))
		assert.Equal(t, got("new"), p.get(ctx, takes(49*time.Millisecond, "new").load, "quick"))
		assert.Equal(t, got("new"), p.get(ctx, slow.load, "in a batch", "absent"), "it must wait anyway")

		done := p.call(ctx, slow.load, "deleted")
		f.delete("deleted")
		assert.Equal(t, got("new"), <-done)
		counts := p.Events.Counts()
		assert.Equal(t, []uint64{1, 4}, []uint64{counts.StaleHits, counts.Misses})
	})
}

func TestStaleIfError_CountsTheReadOnce(t *testing.T) {
	inBubble(t, time.Hour, func(t *testing.T, f *fake) {
		makeStale(f, "k")
		p := start(t, f, ifError)
		assert.Equal(t, got("old"), p.get(ctx, failsAfter(0, errSource).load, "k"))
		assert.Equal(t, []uint64{1, 0}, []uint64{p.Events.Counts().StaleHits, p.Events.Counts().Misses})
		assert.ErrorIs(t, p.reports(), errSource)
	})
}

func TestPoll_FetchesNoPayload(t *testing.T) {
	inBubble(t, time.Hour, func(t *testing.T, f *fake) {
		makeStale(f, "k")
		source := takes(5*time.Second, "new")
		start(t, f, ifError).call(ctx, source.load, "k")
		done := start(t, f, ifError).call(ctx, source.load, "k")
		assert.Equal(t, got("new"), <-done)
		assert.Equal(t, 3, f.payloadsRead, "two first reads and the answer")
	})
}

func TestRefresh_ThatOutlastsTheWindowIsStored(t *testing.T) {
	config := load.Config{StaleWindows: load.StaleWindows{WhileRevalidate: time.Second}}
	inBubble(t, time.Second, func(t *testing.T, f *fake) {
		makeStale(f, "k")
		source := takes(10*time.Second, "new")
		assert.Equal(t, got("old"), start(t, f, config).get(ctx, source.load, "k"))
		sleep(2 * time.Second)
		assert.Equal(t, got("new"), start(t, f, config).get(ctx, source.load, "k"), "past the window the old value is not served")
		assert.EqualValues(t, 1, source.runs.Load())
	})
}

func TestRefresh_ReportsALeaseFailureOfAnyKey(t *testing.T) {
	inBubble(t, time.Hour, func(t *testing.T, f *fake) {
		makeStale(f, "a", "b")
		f.failing(func(op string, ref store.Ref) error {
			return map[bool]error{true: errCut}[op == "acquire" && ref.Key == "b"]
		})
		p := start(t, f, load.Config{StaleWindows: load.StaleWindows{WhileRevalidate: time.Hour}})
		assert.Equal(t, got("old"), p.get(ctx, instant("new"), "a", "b"))
		var failure *observe.OpError
		require.ErrorAs(t, p.reports(), &failure)
		assert.Equal(t, "refresh of b", failure.Op+" of "+failure.Key)
		assert.Equal(t, store.Value, f.kind("a"))
	})
}

func TestRefresh_OutlivesItsCallersDeadline(t *testing.T) {
	inBubble(t, time.Hour, func(t *testing.T, f *fake) {
		makeStale(f, "k")
		p := start(t, f, load.Config{StaleWindows: load.StaleWindows{WhileRevalidate: time.Hour}})
		caller, cancel := context.WithTimeout(ctx, time.Millisecond)
		assert.Equal(t, got("old"), p.get(caller, takes(time.Second, "new").load, "k"))
		cancel()
		sleep(time.Second)
		assert.Equal(t, store.Value, f.kind("k"))
	})
}

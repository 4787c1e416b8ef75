package conn

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache/internal/errs"
)

var ctx = context.Background()

func (f *fakeServer) readAll(t *testing.T, callers, size int, read func(string) Cmd, key func(int) string) {
	t.Helper()
	together(callers, func(i int) {
		reply := f.Do(ctx, read(key(i)))
		if assert.NoError(t, reply.Err) {
			assert.Equal(t, size, sizeOf(reply.Val))
		}
	})
}

// queueUp makes calls while every connection of the pool is busy, and returns their pipelines.
func (f *fakeServer) queueUp(calls ...func()) [][]string {
	f.set(func() { f.latency = 100 * time.Millisecond })
	for i := range f.state.root.poolSize {
		go f.Do(ctx, []Cmd{set("jam", 1), get("jam")}[i%2])
		time.Sleep(2 * stallInterval)
	}
	f.takeTrips()
	f.set(func() { f.latency = time.Millisecond })
	together(len(calls), func(i int) { calls[i]() })
	return f.takeTrips()
}

func TestQueue_GetsEverythingThroughASlowNetwork(t *testing.T) {
	withFake(t, time.Second, func(t *testing.T, f *fakeServer) {
		f.rate = 5 << 20
		f.readAll(t, 400, 100<<10, get, f.fill("a", 400, 100<<10))
		f.readAll(t, 2000, 10<<10, get, f.fill("b", 2000, 10<<10))
	})
}

func TestPipeline_SendsEqualReadsOnce(t *testing.T) {
	for _, read := range []func(string) Cmd{get, scripted} {
		withFake(t, time.Second, func(t *testing.T, f *fakeServer) {
			key := f.fill("k", 1, 10)
			call := func() { assert.Equal(t, "xxxxxxxxxx", f.Do(ctx, read(key(0))).Val) }
			call() // This makes its size known.
			assert.Len(t, slices.Concat(f.queueUp(slices.Repeat([]func(){call}, 2000)...)...), 1)
		})
	}
}

func TestResend_OfAReadButNotAWriteFollowsAStallOfTheProcess(t *testing.T) {
	withFake(t, time.Second, func(t *testing.T, f *fakeServer) {
		f.values["k"], f.stall = "v", 2*time.Second
		assert.Equal(t, Reply{Val: "v"}, f.Do(ctx, get("k")))
		f.set(func() { f.stall = 2 * time.Second })
		assert.ErrorIs(t, f.Do(ctx, set("k", 1)).Err, errs.ErrUnavailable)
	})
}

func TestPipeline_ThatIsTooLargeFailsAlone(t *testing.T) {
	withFake(t, 100*time.Millisecond, func(t *testing.T, f *fakeServer) {
		f.rate = 5 << 20
		small, huge := f.fill("small", 50, 100), f.fill("huge", 5, 5<<20)
		other := f.user(t, NewForCache, f.Timeout())
		together(60, func(i int) {
			for range 20 {
				switch {
				case i < 50:
					assert.NoError(t, f.Do(ctx, get(small(i))).Err)
				case i < 55:
					assert.ErrorIs(t, other.Do(ctx, get(huge(i))).Err, errs.ErrUnavailable)
				default:
					assert.ErrorIs(t, f.Do(ctx, set("k", 5<<20)).Err, errs.ErrUnavailable)
				}
			}
		})
		replies := f.DoMany(ctx, []Cmd{set("a", 1), set("b", 5<<20), set("c", 1)})
		assert.NoError(t, replies[0].Err)
		assert.Error(t, replies[1].Err)
		assert.NoError(t, replies[2].Err)
	})
}

func TestQueue_DropsOnlyTheCommandOfACallerThatLeaves(t *testing.T) {
	withFake(t, time.Second, func(t *testing.T, f *fakeServer) {
		key := f.fill("k", 1, 1)(0)
		trips := f.queueUp(
			func() { assert.Error(t, within(time.Millisecond, f, set("abandoned", 1))) },
			func() { assert.Error(t, within(time.Millisecond, f, get(key))) },
			func() {
				synctest.Wait()
				assert.Equal(t, "x", f.Do(ctx, get(key)).Val)
			})
		assert.NotContains(t, slices.Concat(trips...), "set abandoned")
	})
}

func TestMerge_KeepsAProxysErrorWithItsKey(t *testing.T) {
	withFake(t, time.Second, func(t *testing.T, f *fakeServer) {
		replies := f.DoMany(ctx, []Cmd{get(f.fill("k", 1, 1)(0)), get("unreachable")})
		assert.Equal(t, "x", replies[0].Val)
		assert.ErrorIs(t, replies[1].Err, errs.ErrUnavailable)
	})
}

func TestQueue_FirstBurstFitsANetworkThatAPoolWouldFit(t *testing.T) {
	withFake(t, time.Second, func(t *testing.T, f *fakeServer) {
		f.rate = 1 << 20
		together(300, func(i int) { assert.NoError(t, f.Do(ctx, set(fmt.Sprint(i), 15<<10)).Err) })
	})
}

func TestQueue_HasAboutAPoolOfLargeReadsInFlight(t *testing.T) {
	const size = 512 << 10
	for name, read := range map[string]func(string) Cmd{"GET": get, "script": scripted} {
		for _, keys := range []int{1, 1000} {
			t.Run(fmt.Sprint(name, keys), func(t *testing.T) {
				withFake(t, time.Second, func(t *testing.T, f *fakeServer) {
					key := f.fill("large", keys, size)
					for range 2 { // Their size is known only the second time.
						f.readAll(t, 1000, size, read, key)
					}
					assert.LessOrEqual(t, f.peak, 21*size)
				})
			})
		}
	}
}

func TestPipeline_ShrinksOnceSmallValuesGiveWayToLargeOnes(t *testing.T) {
	const size = 512 << 10
	withFake(t, time.Second, func(t *testing.T, f *fakeServer) {
		f.readAll(t, 1000, 100, get, f.fill("small", 1000, 100))
		f.set(func() { f.latency = senderInterval })
		f.readAll(t, 1, 100, get, f.fill("small", 1, 100))
		f.readAll(t, 1000, size, get, f.fill("large", 1000, size))
		assert.LessOrEqual(t, f.peak, usualSharedSenders*(maxSharedFetches+1)*size)
	})
}

func TestPipeline_OfWritesIsBoundedInBytes(t *testing.T) {
	for _, size := range []int{10 << 10, 512 << 10} {
		withFake(t, time.Second, func(t *testing.T, f *fakeServer) {
			cmd := set("k", size)
			together(2000, func(int) { assert.NoError(t, f.Do(ctx, cmd).Err) })
			assert.LessOrEqual(t, f.peak, max(maxSharedSenders*maxSharedBytes, 21*size))
			f.peak = 0
			for _, reply := range f.DoMany(ctx, slices.Repeat([]Cmd{cmd}, 2000)) {
				assert.NoError(t, reply.Err)
			}
			assert.LessOrEqual(t, f.peak, maxBatchBytes)
		})
	}
}

func TestMerge_SharesBoundedMGETsAmongAllUsers(t *testing.T) {
	withFake(t, time.Second, func(t *testing.T, f *fakeServer) {
		key := f.fill("k", 10*maxSharedFetches, 10)
		var calls []func()
		for u := range 10 {
			c := f.user(t, NewForCache, time.Second)
			require.NoError(t, c.Do(ctx, get(key(0))).Err)
			for i := range maxSharedFetches {
				calls = append(calls, func() { assert.Equal(t, "xxxxxxxxxx", c.Do(ctx, get(key(u*maxSharedFetches+i))).Val) })
			}
		}
		trips := f.queueUp(calls...)
		require.Len(t, trips, 12, "the last 128 reads go in three pipelines")
		for _, trip := range trips {
			assert.Regexp(t, "^mget", trip[0])
		}
	})
}

func TestDoMany_IsNotSlowedForLongByOneLargeValue(t *testing.T) {
	withFake(t, time.Second, func(t *testing.T, f *fakeServer) {
		f.readAll(t, 1, 1<<20, get, f.fill("large", 1, 1<<20))
		absent := make([]Cmd, 1000)
		for i := range absent {
			absent[i] = get(fmt.Sprint("absent", i))
		}
		for _, most := range []int{20, 1} {
			f.takeTrips()
			f.DoMany(ctx, absent)
			assert.LessOrEqual(t, len(f.takeTrips()), most)
		}
	})
}

func TestResend_LetsWhatTheServerHangsUpOnFailAlone(t *testing.T) {
	withFake(t, time.Second, func(t *testing.T, f *fakeServer) {
		f.poison = "k7"
		var calls []func()
		for i := range 20 {
			cmd := set(fmt.Sprint("k", i), 1)
			cmd.Flags |= Repeatable
			calls = append(calls, func() { assert.Equal(t, i == 7, f.Do(ctx, cmd).Err != nil, i) })
		}
		calls = append(calls, func() { assert.ErrorIs(t, f.Do(ctx, set("once", 1)).Err, errs.ErrUnavailable) })
		sent := slices.Concat(f.queueUp(calls...)...)
		assert.Len(t, slices.DeleteFunc(sent, func(cmd string) bool { return cmd != "set once" }), 1)
	})
}

func TestResend_IsOnlyOfTheCommandThatWasRefused(t *testing.T) {
	withFake(t, time.Second, func(t *testing.T, f *fakeServer) {
		tryAgain := refusal("TRYAGAIN Multiple keys request during rehashing of slot")
		f.refusals = map[string][]error{
			"moving":  {tryAgain, tryAgain},
			"stuck":   slices.Repeat([]error{tryAgain}, 100),
			"halfway": {refusal("ERR Script attempted to access a non local key in a cluster node script: 4cb9")},
		}
		write := func(key string, want error) func() {
			return func() { assert.ErrorIs(t, f.Do(ctx, set(key, 1)).Err, want, key) }
		}
		trips := f.queueUp(write("moving", nil), write("other", nil), write("stuck", errs.ErrUnavailable), write("halfway", errs.ErrUnavailable))
		sent := map[string]int{}
		for _, cmd := range slices.Concat(trips...) {
			sent[cmd]++
		}
		assert.Equal(t, map[string]int{"set moving": 3, "set other": 1, "set stuck": 1 + len(resendDelays), "set halfway": 1}, sent)
	})
}

func TestQueue_PlainReadsDoNotWaitForPausedWrites(t *testing.T) {
	for name, options := range map[string]redis.Options{
		"a usual pool":     {PoolSize: 20},
		"a pool of two":    {PoolSize: 2},
		"abandoned writes": {PoolSize: 8, ReadTimeout: -2},
	} {
		t.Run(name, func(t *testing.T) {
			withFakeClient(t, options, time.Second, func(t *testing.T, f *fakeServer) {
				key := f.fill("k", 1, 1)(0)
				f.paused = true
				paused, end := []Cmd{set("k", 1), set("k", largeRequest), scripted(key)}, time.Now().Add(5*time.Second)
				together(100, func(i int) {
					time.Sleep(time.Duration(i) * 7 * time.Millisecond)
					for start := time.Now(); start.Before(end); start = time.Now() {
						if i >= 10 {
							assert.ErrorIs(t, f.Do(ctx, paused[i%len(paused)]).Err, errs.ErrUnavailable)
							assert.LessOrEqual(t, time.Since(start), 2*f.Timeout())
							continue
						}
						assert.Equal(t, Reply{Val: "x"}, f.Do(ctx, get(key)))
						assert.LessOrEqual(t, time.Since(start), 3*f.latency)
						time.Sleep(20 * time.Millisecond)
					}
				})
				f.set(func() {
					assert.LessOrEqual(t, f.peakPipelines, options.PoolSize+1, "only the probe may wait in the pool")
				})
				assert.Zero(t, f.Queued(), "the calls that have left are forgotten")
			})
		})
	}
}

func TestQueue_HasNoMorePipelinesInFlightThanThePoolHasConnections(t *testing.T) {
	for _, options := range []redis.Options{{PoolSize: 1}, {PoolSize: 2}, {PoolSize: 20, MaxActiveConns: 2}} {
		withFakeClient(t, options, time.Second, func(t *testing.T, f *fakeServer) {
			f.latency = 200 * time.Millisecond
			key := f.fill("k", 320, 10)
			together(320, func(i int) {
				cmd := []Cmd{get(key(i)), scripted(key(i)), set("k", 1), set("k", largeRequest)}[i%4]
				assert.NoError(t, f.Do(ctx, cmd).Err)
			})
			assert.LessOrEqual(t, f.peakPipelines, min(options.PoolSize, 2))
		})
	}
}

func TestQueue_BusyReadersLeaveASmallPoolToWritesToo(t *testing.T) {
	withFakeClient(t, redis.Options{PoolSize: 2}, time.Second, func(t *testing.T, f *fakeServer) {
		key, end := f.fill("k", 1000, 10), time.Now().Add(100*time.Millisecond)
		together(1000, func(i int) {
			for start := time.Now(); start.Before(end); start = time.Now() {
				if i > 0 {
					assert.NoError(t, f.Do(ctx, get(key(i))).Err)
					continue
				}
				assert.NoError(t, f.Do(ctx, set("k", 1)).Err)
				assert.LessOrEqual(t, time.Since(start), 3*f.latency)
			}
		})
	})
}

func TestQueue_AnswersFiveThousandHitsInSixRoundTrips(t *testing.T) {
	for _, poolSize := range []int{10, 20} { // These are the defaults for one CPU and for two.
		for _, latency := range []time.Duration{time.Millisecond, 20 * time.Millisecond} {
			withFakeClient(t, redis.Options{PoolSize: poolSize}, time.Second, func(t *testing.T, f *fakeServer) {
				f.latency = latency
				key := f.fill("product:", 5000, 200)
				for _, state := range []string{"on a new client", "once the sizes are known"} {
					start := time.Now()
					f.readAll(t, 5000, 200, get, key)
					assert.LessOrEqual(t, time.Since(start), 6*latency, state)
				}
			})
		}
	}
}

func TestQueue_ReadsAndWritesShareTheirUsualSenders(t *testing.T) {
	const latency = 50 * time.Microsecond
	withFake(t, time.Second, func(t *testing.T, f *fakeServer) {
		f.latency = latency
		require.NoError(t, f.Do(ctx, get("k")).Err)
		require.NoError(t, f.Do(ctx, set("k", 1)).Err)
		inFlightAfter := func(cmds ...Cmd) (pipelines int) {
			for _, cmd := range cmds {
				go f.Do(ctx, cmd)
				synctest.Wait()
			}
			f.set(func() { pipelines = f.pipelines })
			time.Sleep(4 * latency)
			return pipelines
		}
		assert.Equal(t, 2, inFlightAfter(get("a"), set("a", 1), get("b"), set("b", 1)))
		assert.Equal(t, 3, inFlightAfter(set("a", 1), set("b", 1), get("a")), "a read waits for no write")

		f.set(func() { f.paused = true })
		require.Equal(t, 1, inFlightAfter(set("a", 1)))
		time.Sleep(stallInterval)
		assert.Equal(t, 3, inFlightAfter(get("a"), get("b")), "a stalled write takes no sender from the reads")
	})
}

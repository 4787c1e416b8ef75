package conn

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache/internal/errs"
)

var ctx = context.Background()

func (f *fake) readAll(t *testing.T, callers, size int, read func(string) Cmd, key func(int) string) {
	t.Helper()
	together(callers, func(i int) {
		reply := f.Do(ctx, read(key(i)))
		if assert.NoError(t, reply.Err) {
			assert.Equal(t, size, sizeOfOne(reply.Val))
		}
	})
}

// queueUp makes calls while every shared lane is taken, and returns their exchanges.
func (f *fake) queueUp(calls ...func()) [][]string {
	f.set(func() { f.latency = 100 * time.Millisecond })
	for range maxSharedLanes {
		go f.Do(ctx, set("jam", 1))
		time.Sleep(2 * time.Millisecond)
	}
	f.takeTrips()
	f.set(func() { f.latency = time.Millisecond })
	together(len(calls), func(i int) { calls[i]() })
	return f.takeTrips()
}

func TestBytesInFlightAreBoundedWhateverTheKeys(t *testing.T) {
	const large = 512 << 10
	for name, read := range map[string]func(string) Cmd{"GET": get, "script": scripted} {
		for _, keys := range []int{1, 1000} {
			for _, smallFirst := range []bool{false, true} {
				t.Run(fmt.Sprint(name, keys, smallFirst), func(t *testing.T) {
					withFake(t, time.Second, func(t *testing.T, f *fake) {
						if smallFirst {
							f.readAll(t, 1000, 100, read, f.fill("small", 1000, 100))
						}
						f.readAll(t, 1000, large, read, f.fill("large", keys, large))
						assert.LessOrEqual(t, f.peak, 20*large, "what a pool of 20 would have in flight")
					})
				})
			}
		}
	}
}

func TestWritesAndPipelinesAreBoundedInBytes(t *testing.T) {
	for _, size := range []int{10 << 10, 512 << 10} {
		withFake(t, time.Second, func(t *testing.T, f *fake) {
			cmd := set("k", size)
			together(2000, func(int) { assert.NoError(t, f.Do(ctx, cmd).Err) })
			together(4, func(int) {
				for _, reply := range f.DoMany(ctx, slices.Repeat([]Cmd{cmd}, 2000)) {
					assert.NoError(t, reply.Err)
				}
			})
			assert.LessOrEqual(t, f.peak, ownBounds.most)
		})
	}
}

func TestAWriteCorrectsTheRememberedSize(t *testing.T) {
	withFake(t, time.Second, func(t *testing.T, f *fake) {
		f.readAll(t, 500, 10, get, f.fill("k", 500, 10))
		key := f.fill("k", 500, 512<<10)
		for i := range 500 {
			require.NoError(t, f.Do(ctx, set(key(i), 512<<10)).Err)
		}
		f.readAll(t, 500, 512<<10, get, key)
		assert.LessOrEqual(t, f.peak, 10<<20)
	})
}

func TestASlowLinkCarriesEverythingInTurn(t *testing.T) {
	withFake(t, time.Second, func(t *testing.T, f *fake) {
		f.rate = 5 << 20
		f.readAll(t, 400, 100<<10, get, f.fill("a", 400, 100<<10))
		f.readAll(t, 2000, 10<<10, get, f.fill("b", 2000, 10<<10))
	})
}

func TestAReadIsSentOnceForEachBatch(t *testing.T) {
	for _, read := range []func(string) Cmd{get, scripted} {
		withFake(t, time.Second, func(t *testing.T, f *fake) {
			key := f.fill("k", 1, 10)
			call := func() { assert.Equal(t, "xxxxxxxxxx", f.Do(ctx, read(key(0))).Val) }
			assert.Len(t, slices.Concat(f.queueUp(slices.Repeat([]func(){call}, 2000)...)...), 1)
		})
	}
}

func TestKnownReadsShareAnMGETAndUnknownOnesStillTakeOneTrip(t *testing.T) {
	withFake(t, time.Second, func(t *testing.T, f *fake) {
		key := f.fill("k", 600, 10)
		var calls []func()
		for i := range 600 {
			calls = append(calls, func() { assert.Equal(t, "xxxxxxxxxx", f.Do(ctx, get(key(i))).Val) })
		}
		assert.Len(t, f.queueUp(calls...), 3)
		trips := f.queueUp(calls...)
		require.Len(t, trips, 3)
		for _, trip := range trips {
			assert.Contains(t, trip[len(trip)-1], "mget")
		}
	})
}

func TestARunOfMissesTakesOneTripAndHidesNoValue(t *testing.T) {
	withFake(t, time.Second, func(t *testing.T, f *fake) {
		f.values["7"], f.values["8"] = "", "found"
		misses := func(i int) { assert.Nil(t, f.Do(ctx, get(fmt.Sprint("absent", i))).Val) }
		together(200, misses)
		f.takeTrips()
		together(200, misses)
		assert.LessOrEqual(t, len(slices.Concat(f.takeTrips()...)), maxSharedLanes+1, "one command for each lane's batch")

		together(200, func(i int) {
			time.Sleep(time.Duration(i)) // so that the two values are asked for in a batch
			want := map[int]any{7: "", 8: "found"}[i]
			assert.Equal(t, want, f.Do(ctx, get(fmt.Sprint(i))).Val)
		})
	})
}

func TestValuesOfEverySizeSurviveTheirStandIns(t *testing.T) {
	withFake(t, time.Second, func(t *testing.T, f *fake) {
		calls := []func(){func() { assert.Equal(t, Reply{}, f.Do(ctx, get("absent"))) }}
		for _, size := range []int{0, 1, minPeek - 1, minPeek, minPeek + 1, bulky - 1, bulky, 10 * bulky} {
			key := f.fill(fmt.Sprint(size), 1, size)(0)
			calls = append(calls, func() { assert.Equal(t, strings.Repeat("x", size), f.Do(ctx, get(key)).Val) })
		}
		f.queueUp(calls...)
		f.queueUp(calls...)
	})
}

func TestCallsWaitForAsLongAsTheServerAnswers(t *testing.T) {
	withFake(t, 100*time.Millisecond, func(t *testing.T, f *fake) {
		f.latency = 70 * time.Millisecond
		start := time.Now()
		together(1000, func(int) { assert.NoError(t, f.Do(ctx, set("k", 20<<10)).Err) })
		assert.Greater(t, time.Since(start), 5*f.Timeout())
	})
}

func TestTheWaitInTheQueueIsBounded(t *testing.T) {
	withFake(t, 10*time.Second, func(t *testing.T, f *fake) {
		f.latency = 2 * time.Second
		start, cmd, failures := time.Now(), set("k", bulky), make([]error, 1000)
		together(1000, func(i int) { failures[i] = f.Do(ctx, cmd).Err })
		assert.Contains(t, failures, nil)
		assert.Contains(t, failures, errOverloaded)
		assert.LessOrEqual(t, time.Since(start), maxQueueTime+2*f.latency)
	})
}

func TestAReadOutlastsAStallOfTheProcessButAWriteIsNotResent(t *testing.T) {
	withFake(t, time.Second, func(t *testing.T, f *fake) {
		f.values["k"], f.stall = "v", 2*time.Second
		assert.Equal(t, Reply{Val: "v"}, f.Do(ctx, get("k")))
		f.set(func() { f.stall = 2 * time.Second })
		assert.ErrorIs(t, f.Do(ctx, set("k", 1)).Err, errs.ErrUnavailable)
	})
}

func TestAFrozenServerHoldsNoQueuedCallForLong(t *testing.T) {
	withFake(t, time.Second, func(t *testing.T, f *fake) {
		f.frozen = true
		together(1500, func(i int) {
			time.Sleep(time.Duration(i) * time.Millisecond)
			start := time.Now()
			assert.ErrorIs(t, f.Do(ctx, set("k", 1+i%2*bulky)).Err, errs.ErrUnavailable)
			assert.LessOrEqual(t, time.Since(start), f.Timeout()*9/8)
		})
	})
}

func TestWhatIsTooLargeToTravelFailsAlone(t *testing.T) {
	withFake(t, 100*time.Millisecond, func(t *testing.T, f *fake) {
		f.rate = 5 << 20
		small, huge := f.fill("small", 50, 100), f.fill("huge", 5, 5<<20)
		together(60, func(i int) {
			for range 20 {
				switch {
				case i < 50:
					assert.NoError(t, f.Do(ctx, get(small(i))).Err)
				case i < 55:
					assert.ErrorIs(t, f.Do(ctx, get(huge(i))).Err, errs.ErrUnavailable)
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

func TestWhatTheServerHangsUpOnFailsAlone(t *testing.T) {
	withFake(t, time.Second, func(t *testing.T, f *fake) {
		f.poison = "k7"
		once := set("once", 1)
		once.Flags = NoResend
		calls := []func(){func() { assert.ErrorIs(t, f.Do(ctx, once).Err, errs.ErrUnavailable) }}
		for i := range 100 {
			calls = append(calls, func() { assert.Equal(t, i == 7, f.Do(ctx, set(fmt.Sprint("k", i), 1)).Err != nil, i) })
		}
		sent := slices.Concat(f.queueUp(calls...)...)
		assert.Len(t, slices.DeleteFunc(sent, func(cmd string) bool { return cmd != "set once" }), 1)
	})
}

func TestACallerWhoLeavesTakesOnlyItsOwnCommandAlong(t *testing.T) {
	withFake(t, time.Second, func(t *testing.T, f *fake) {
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

func TestAProxysErrorInsideAnMGETIsThatKeysAlone(t *testing.T) {
	withFake(t, time.Second, func(t *testing.T, f *fake) {
		replies := f.DoMany(ctx, []Cmd{get(f.fill("k", 1, 1)(0)), get("unreachable")})
		assert.Equal(t, "x", replies[0].Val)
		assert.ErrorIs(t, replies[1].Err, errs.ErrUnavailable)
	})
}

func TestSizeTableKeepsTheLatestFourOfAWord(t *testing.T) {
	table := new(sizeTable)
	id := func(i int) uint64 { return uint64(i) << 5 }
	for i := range 5 {
		table.set(id(i), roundedSize(100<<i))
	}
	table.set(id(2), 0)
	table.set(id(3), roundedSize(1<<40))
	var got []int
	for i := range 5 {
		got = append(got, table.get(id(i)))
	}
	assert.Equal(t, []int{0, 256, 0, 1 << 30, 2048}, got)
}

func TestTheFirstBurstFitsALinkThatAPoolWouldFit(t *testing.T) {
	withFake(t, time.Second, func(t *testing.T, f *fake) {
		f.rate = 1 << 20
		together(300, func(i int) { assert.NoError(t, f.Do(ctx, set(fmt.Sprint(i), 15<<10)).Err) })
	})
}

func TestScriptsThatOpenValuesAreBoundedInNumber(t *testing.T) {
	withFake(t, time.Second, func(t *testing.T, f *fake) {
		cmd := scripted("k")
		cmd.Flags, cmd.Returns = OpensValue, Little
		together(5000, func(int) { assert.NoError(t, f.Do(ctx, cmd).Err) })
		for _, trip := range f.takeTrips() {
			assert.LessOrEqual(t, len(trip), sharedBounds.exchange/minWork)
		}
	})
}

package e2e_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/internal/redistest"
)

// committed is the model of what Change guarantees: the cache and its source are one register.
var committed = porcupine.Model{
	Init: func() any { return 0 },
	Step: func(state, input, _ any) (bool, any) {
		if e := input.(event); e.op == "commit" {
			return true, e.sets
		}
		return input.(event).read == state, state
	},
}

func TestChange_AmidReadsAndFaults(t *testing.T) {
	t.Parallel()
	inEachArena(t, map[string]func(*testing.T, arena){
		"histories are linearizable":          historiesWithChanges,
		"a caller after the commit":           callerAfterCommit,
		"a writer dies after a commit":        writerDies,
		"Redis is unavailable for the writer": unavailableToWriter,
	})
}

func historiesWithChanges(t *testing.T, a arena) {
	processes := []guarded{a.open(t, opts{}), a.open(t, opts{})}
	var h history
	var source atomic.Int64
	read := func(context.Context) (int, error) {
		defer time.Sleep(rand.N(time.Millisecond)) // The source is slow to answer with what it has read.
		return int(source.Load()), nil
	}
	together(6, func(i int) {
		g, random := processes[i%2], rand.New(rand.NewPCG(13, uint64(i)))
		for range 15 {
			start := h.now()
			switch random.IntN(6) {
			case 0:
				assert.NoError(t, g.remove(ctx, "k"))
			case 1:
				assert.NoError(t, typedcache.Change(ctx, func(ctx context.Context) error {
					err := g.remove(ctx, "k")
					before := h.now()
					source.Store(before)
					h.add(before, h.now(), event{op: "commit", sets: int(before)})
					return err
				}))
			default:
				got := g.load(ctx, "k", read)
				assert.NoError(t, got.err)
				h.add(start, h.now(), event{op: "read", read: got.value})
			}
		}
	})
	require.True(t, porcupine.CheckOperations(committed, h.steps), "%v", h.steps)
}

// Twenty callers arrive after the commit, while a load from before it still runs.
func callerAfterCommit(t *testing.T, a arena) {
	writer, reader := a.open(t, opts{}), a.open(t, opts{})
	for _, old := range []answer[int]{ok(1), {err: typedcache.ErrNotFound}} {
		release := beginChange(t, writer, "k")
		early, late := newGate[int](), newGate[int]()
		first := make(chan answer[int], 1)
		go func() { first <- reader.load(ctx, "k", early.load) }()
		<-early.entered
		var callers []<-chan answer[int]
		for range 20 {
			callers = append(callers, joinWith(ctx, t, func(ctx context.Context) (int, error) {
				got := reader.load(ctx, "k", late.load)
				return got.value, got.err
			}))
		}
		assert.Zero(t, late.calls.Load(), "one load at a time")
		for range callers {
			late.results <- ok(2)
		}
		early.results <- old
		assert.Equal(t, old, <-first)
		for _, caller := range callers {
			assert.Equal(t, ok(2), <-caller)
		}
		release(nil)
	}
}

// sever makes all of a client's commands fail, for as long as cut is set.
func sever(client redis.UniversalClient) (cut *atomic.Bool) {
	cut = new(atomic.Bool)
	redistest.AddHook(client, func(_ context.Context, cmds []redis.Cmder, send func() error) error {
		if cut.Load() {
			return io.ErrNoProgress
		}
		return send()
	})
	return cut
}

// To Redis, a writer that is cut off for good has died. examples/sql kills a real one.
func writerDies(t *testing.T, a arena) {
	writer, reader := a.open(t, opts{OnError: expect(t, typedcache.ErrUnavailable)}), a.open(t, opts{})
	cut := sever(writer.client)
	release := beginChange(t, writer, "k")
	finish := reader.startSlowLoad("k")
	cut.Store(true)
	release(nil)
	advanceKeepingLeases(a, "k", 11*time.Second)
	assert.Equal(t, ok(1), finish(1))
	assert.Same(t, miss, errOf(reader.Get(ctx, "k")))
	assert.True(t, reader.stores(t, "k", 2))
}

func unavailableToWriter(t *testing.T, a arena) {
	var reported reports
	writer, reader := a.open(t, opts{OnError: reported.add}), a.open(t, opts{})
	require.True(t, reader.stores(t, "k", 1))
	cut := sever(writer.client)
	cut.Store(true)
	require.NoError(t, typedcache.Change(ctx, func(ctx context.Context) error {
		require.ErrorIs(t, writer.remove(ctx, "k"), typedcache.ErrUnavailable)
		assert.Equal(t, ok(2), writer.load(ctx, "k", returning(2)))
		return nil
	}))
	// If the breaker has opened, Change has returned without waiting for its last removal.
	redistest.Eventually(t, "the failure is reported", func() bool { return strings.Contains(fmt.Sprint(reported.all()), "typedcache: Change") })
	cut.Store(false)
	redistest.Eventually(t, "the removal is made", func() bool { return errors.Is(errOf(reader.Get(ctx, "k")), miss) })
}

func TestChange_KeepsItsHoldWhileItRuns(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		kinds := guardedKinds(siteOf(s))
		all := []guarded{kinds["keys"](t, opts{}), kinds["tags"](t, opts{Prefix: "tagged:"}), kinds["fallback"](t, opts{})}
		require.NoError(t, typedcache.Change(ctx, func(in context.Context) error {
			for _, g := range all {
				require.NoError(t, g.remove(in, "k"))
			}
			for range 2 {
				s.Advance(6 * time.Second)
				before := []string{all[0].raw("k"), all[1].raw("k"), all[2].raw("k")}
				for i, g := range all {
					redistest.Eventually(t, "it is renewed", func() bool { return g.isHeld("k") && g.raw("k") != before[i] })
				}
			}
			for _, g := range all {
				assert.False(t, g.stores(t, "k", 1))
			}
			return nil
		}))
	})
}

func TestChange_KeepsATagHeldUntilTheLogHasAnswered(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		open := guardedKinds(siteOf(s))["tags"]
		writer, reader := open(t, opts{OnError: expect(t, typedcache.ErrUnavailable)}), open(t, opts{})
		release := beginChange(t, writer, "k")
		finish := reader.startSlowLoad("k")
		cutWhile(writer.client.(*redis.Client), func(cmd redis.Cmder) bool { return slices.Contains(cmd.Args(), any(logKey)) })
		release(nil)
		assert.True(t, reader.isHeld("k"))
		assert.Equal(t, ok(1), finish(1))
		assert.Same(t, miss, errOf(reader.Get(ctx, "k")))
	})
}

func TestChange_SurvivesTheRemovalOfAnEarlierLapsedHold(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		open := guardedKinds(siteOf(s))["tags"]
		writer, finder := open(t, opts{}), open(t, opts{})
		beginChange(t, writer, "k")(context.Canceled)
		s.Advance(11 * time.Second)
		var once sync.Once
		var release func(error)
		redistest.AddHook(finder.client, func(_ context.Context, cmds []redis.Cmder, send func() error) error {
			if slices.Contains(cmds[0].Args(), any("del")) {
				once.Do(func() { release = beginChange(t, writer, "k") })
			}
			return send()
		})
		assert.False(t, finder.stores(t, "k", 1))
		require.NotNil(t, release)
		release(nil)
	})
}

func TestChange_SetUnderAHeldTagIsNeverServed(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		g := guardedKinds(siteOf(s))["tags"](t, opts{})
		release := beginChange(t, g, "x")
		require.NoError(t, g.Set(ctx, "k", 1, withTags("x")))
		assert.Same(t, miss, errOf(g.Get(ctx, "k")))
		release(context.Canceled)
		s.Advance(11 * time.Second)
		require.NoError(t, g.Set(ctx, "after", 2, withTags("x")))
		assert.Equal(t, ok(2), is(g.Get(ctx, "after")), "a Set finishes a lapsed hold")
		assert.Same(t, miss, errOf(g.Get(ctx, "k")))
	})
}

func TestChange_WorksOnAFullServer(t *testing.T) {
	t.Parallel()
	redistest.EachReal(t, func(t *testing.T, s *redistest.Server) {
		for kind, open := range guardedKinds(siteOf(s)) {
			s.Do("flushall")
			g := open(t, opts{OnError: expect(t, typedcache.ErrOutOfMemory)})
			require.True(t, g.stores(t, "k", 1), kind)
			s.Do("config", "set", "maxmemory", 1)
			release := beginChange(t, g, "k", "absent")
			assert.True(t, g.isHeld("k") && g.isHeld("absent"), kind)
			assert.Equal(t, ok(2), g.load(ctx, "k", returning(2)), kind)
			release(nil)
			assert.False(t, g.isHeld("k"), kind)
			s.Do("config", "set", "maxmemory", 0)
		}
	})
}

func TestChange_WorksWhileItsSlotMigrates(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t)
	kinds := guardedKinds(site{redistest.Topology{Servers: cluster.Nodes, Client: func() redis.UniversalClient { return cluster.Client() }}})
	for kind, key := range map[string]string{"keys": "p:k", "fallback": "p:h", "tags": tagKey("k")} {
		g := kinds[kind](t, opts{})
		require.True(t, g.stores(t, "k", 1), kind)
		finishMove := cluster.BeginMove(key)
		first, second := beginChange(t, g, "k"), beginChange(t, g, "k")
		first(nil)
		assert.True(t, g.isHeld("k"), kind)
		second(nil)
		finishMove()
		assert.False(t, g.isHeld("k"), kind)
	}
}

func TestChange_LocalTierKeepsNothingFromInside(t *testing.T) {
	t.Parallel()
	redistest.EachReal(t, func(t *testing.T, s *redistest.Server) {
		c := openTagged[int](t, s.Client(), withLocal(opts{}))
		require.NoError(t, c.SetMany(ctx, map[string]int{"deleted": 1, "tagged": 1}, withTags("x")))
		awaitLocal(t, c.Typed, "deleted", 1)
		awaitLocal(t, c.Typed, "tagged", 1)
		assert.Equal(t, ok(0), is(c.GetOrLoad(typedcache.Bypass(ctx), "tagged", returning(0))))
		require.ErrorIs(t, typedcache.Change(ctx, func(in context.Context) error {
			require.NoError(t, errors.Join(c.Delete(in, "deleted"), c.tags.Invalidate(in, "x")))
			for _, key := range []string{"deleted", "tagged"} {
				assert.Equal(t, ok(2), is(c.GetOrLoad(in, key, returning(2))))
				assert.Same(t, miss, errOf(c.Get(ctx, key)))
			}
			return errSource
		}), errSource)
		assert.Equal(t, ok(map[string]int{}), is(c.GetMany(ctx, []string{"deleted", "tagged"})))
	})
}

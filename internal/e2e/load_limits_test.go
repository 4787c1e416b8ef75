package e2e_test

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/codec"
	"github.com/typedcache/typedcache/internal/redistest"
)

// cutWhile fails, without sending them, the round trips that cut says to.
func cutWhile(client *redis.Client, cut func(cmd redis.Cmder) bool) {
	redistest.AddHook(client, func(_ context.Context, cmds []redis.Cmder, send func() error) error {
		if slices.ContainsFunc(cmds, cut) {
			return io.ErrNoProgress
		}
		return send()
	})
}

func TestGetOrLoad_LeaseWhoseStoreWasCutDelaysNobody(t *testing.T) {
	t.Parallel()
	everywhere(t, func(t *testing.T, p backend) {
		var cut atomic.Bool
		client := p.Client()
		cutWhile(client, func(cmd redis.Cmder) bool { return cut.Load() && cmd.Name() != "exists" })
		c := openOn[int](t, p, client, opts{OnError: expect(t, typedcache.ErrUnavailable)})
		finishA, finishB := startLoad(t, c, "a"), startLoad(t, c, "b")
		cut.Store(true)
		assert.Equal(t, ok(1), finishA(1, nil))
		assert.Equal(t, ok(1), finishB(1, nil))
		require.NotEmpty(t, p.raw("b"))
		cut.Store(false)
		// On miniredis no lease lapses by itself.
		awaitHits(t, c, "a")
		redistest.Eventually(t, "the other lease is released", func() bool { return p.raw("b") == "" })
	})
}

func TestGetOrLoad_WaitersKeepNoStalePayload(t *testing.T) {
	// The test is serial, because it measures the process's heap.
	const waiters, size = 48, 900 << 10
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		waiters := waiters
		if s.Real() {
			waiters = 4 // The heap is measured only on miniredis.
		}
		s.HoldClock()
		o := opts{StaleIfError: time.Hour, Codec: codec.Raw{}}
		holder, other := newTyped[string](t, s.Client(), o), newTyped[string](t, s.Client(), o)
		require.NoError(t, holder.Set(ctx, "k", strings.Repeat("x", size)))
		s.Advance(61 * time.Minute)
		finish := startLoad(t, holder, "k")
		var calls []<-chan answer[string]
		for i := range waiters {
			// They join one by one, so that no two share a reply.
			calls = append(calls, join(ctx, t, []cache[string]{holder, other}[i%2], "k", forbidden[string](t)))
		}
		if !s.Real() { // This runs only once, because all the tests share the heap.
			assert.Less(t, heapSize()-heapAfter(func() { finish("new", nil) }), int64(waiters*size/2))
		} else {
			finish("new", nil)
		}
		for _, done := range calls {
			assert.Equal(t, ok("new"), <-done)
		}
	})
}

func heapAfter(fn func()) int64 {
	fn()
	return heapSize()
}

func TestIfKeyExists_IsEachCallersOwn(t *testing.T) {
	t.Parallel()
	inEachMode(t, func(t *testing.T, p backend) {
		h, guard := hashIn(t, p, opts{OnError: expect(t, typedcache.ErrOutOfMemory)}), typedcache.IfKeyExists()
		c, other := inHash[int]{h}, open[int](t, p, opts{})
		for _, joiner := range []cache[int]{c, other} {
			require.NoError(t, c.Set(ctx, "user", 1))
			finish := startLoad(t, c, "f")
			guarded := join(ctx, t, joiner, "f", returning(2), guard)
			require.NoError(t, h.DeleteKey(ctx, "h"))
			assert.Equal(t, ok(7), finish(7, nil))
			assert.Same(t, miss, (<-guarded).err)
		}

		require.NoError(t, c.Set(ctx, "user", 1))
		finish := startLoad(t, c, "f", guard)
		unguarded := join(ctx, t, c, "f", forbidden[int](t))
		require.NoError(t, h.DeleteKey(ctx, "h"))
		assert.Same(t, miss, finish(7, nil).err)
		assert.Equal(t, ok(7), <-unguarded)

		if p.Real() {
			require.NoError(t, c.Set(ctx, "user", 1))
			p.Do("config", "set", "maxmemory", 1)
			defer p.Do("config", "set", "maxmemory", 0)
			assert.Equal(t, ok(7), is(c.GetOrLoad(ctx, "f", returning(7), guard)))
			finish = startLoad(t, c, "f", guard)
			require.NoError(t, h.DeleteKey(ctx, "h"))
			assert.Same(t, miss, finish(7, nil).err, "on a full server")
		}
	})
}

func TestGetOrLoad_CallThatRanOutOfTimeJoinsNoOlderLoad(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		client := s.Client()
		redistest.AddHook(client, func(ctx context.Context, cmds []redis.Cmder, send func() error) error {
			if cmds[0].Name() == "get" {
				return context.DeadlineExceeded // This happens when half of a short deadline has passed.
			}
			return send()
		})
		c := newTyped[string](t, client, opts{OnError: expect(t, typedcache.ErrUnavailable)})
		finish := startLoad(t, c, "k")
		require.NoError(t, c.Set(ctx, "other", "the server answers"))
		require.NoError(t, newTyped[string](t, s.Client(), opts{}).Delete(ctx, "k"))
		assert.Equal(t, ok("new"), is(c.GetOrLoad(ctx, "k", returning("new"))))
		assert.Equal(t, ok("old"), finish("old", nil))
	})
}

func TestUpdate_LocksTheKeyWithinAProcess(t *testing.T) {
	t.Parallel()
	const callers = 3000
	s := redistest.Start(t, redistest.Newest(t))
	c := newTyped[int](t, s.Client(), opts{})
	var tries atomic.Int64
	together(callers, func(int) {
		assert.NoError(t, errOf(c.Update(ctx, "k", func(old int, _ bool) (int, error) {
			tries.Add(1)
			return old + 1, nil
		})))
	})
	assert.Equal(t, ok(callers), is(c.Get(ctx, "k")))
	assert.Less(t, tries.Load(), int64(2*callers))
}

func TestHashField_NameIsInNoMessage(t *testing.T) {
	t.Parallel()
	inEachMode(t, func(t *testing.T, p backend) {
		var reported reports
		h := hashIn(t, p, opts{OnError: reported.add})
		p.plant("secret", "{")
		assert.Equal(t, ok(map[string]int{}), is(h.GetAll(ctx, "h")))
		assert.Equal(t, ok(map[string]int{}), is(h.GetMany(ctx, "h", []string{"secret"})))
		err := errors.Join(reported.all(), errOf(h.Get(ctx, "h", "secret")))
		require.ErrorIs(t, err, typedcache.ErrCorrupt)
		assert.NotContains(t, err.Error(), "secret")
	})
}

func TestMaxLoads_WithStaleAfter(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		c, g := staleCache(t, s, opts{MaxLoads: 1, StaleIfError: time.Hour, StaleAfter: time.Millisecond}, "stale"), newGate[string]()
		finish := startLoad(t, c, "busy")
		assert.Equal(t, ok("old"), is(c.GetOrLoad(ctx, "stale", g.load)))
		assert.Zero(t, g.calls.Load())
		finish("v", nil)
		g.results <- ok("new")
		awaitValue(t, c, "stale", "new")
	})
}

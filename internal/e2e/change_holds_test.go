package e2e_test

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/internal/redistest"
)

func TestHold_GoldenBytes(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		g := guardedKinds(siteOf(s))["keys"](t, opts{SourceLag: time.Minute})
		s.HoldClock()
		commit := beginChange(t, g, "k")
		parts := regexp.MustCompile(`([A-Z2-7]{16}):(\d{13});`).FindStringSubmatch(g.raw("k"))
		require.NotNil(t, parts, "%q", g.raw("k"))
		deadline, _ := strconv.ParseInt(parts[2], 10, 64)
		const header = "\xc1\x01h\x00"
		name, lag := parts[0], fmt.Sprintf(":%d;", deadline-10_000)
		assert.Contains(t, []string{header + lag + name, header + name + lag}, g.raw("k"))
		commit(nil)
		assert.Equal(t, header+lag, g.raw("k"))

		s.Do("set", "p:golden", "\xc1\x01h\x00MFRGGZDFMZTWQ2LK:9999999999999;", "ex", 100)
		require.NoError(t, newTyped[int](t, s.Client(), opts{}).Delete(ctx, "golden"))
		assert.False(t, g.stores(t, "golden", 1))
	})
}

func TestHold_StaysSmallHoweverManyChangesPass(t *testing.T) {
	t.Parallel()
	s := redistest.Start(t, "")
	g := guardedKinds(siteOf(s))["tags"](t, opts{SourceLag: time.Hour})
	for range 100 {
		beginChange(t, g, "k")(nil)
		beginChange(t, g, "k")(context.Canceled)
		s.Advance(time.Hour)
	}
	assert.Less(t, len(g.raw("k")), 100)
}

func TestHold_DoesNotSatisfyIfKeyExists(t *testing.T) {
	t.Parallel()
	inEachMode(t, func(t *testing.T, p backend) {
		c := open[int](t, p, opts{})
		require.NoError(t, typedcache.Change(ctx, func(in context.Context) error {
			require.NoError(t, c.Delete(in, "user"))
			assert.Same(t, miss, c.Set(ctx, "code", 1, typedcache.IfKeyExists()))
			assert.Same(t, miss, errOf(c.GetOrLoad(ctx, "user", forbidden[int](t), typedcache.IfKeyExists())))
			assert.Same(t, miss, errOf(c.GetOrLoad(in, "code", forbidden[int](t), typedcache.IfKeyExists())))
			assert.Equal(t, ok(map[string]int{}), is(c.(inHash[int]).GetAll(ctx, "h")))
			return nil
		}))
	})
}

func TestHold_HasNoNameOfAChangeThatFailed(t *testing.T) {
	t.Parallel()
	errLock := errors.New("lock timeout")
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		s.HoldClock()
		for kind, open := range guardedKinds(siteOf(s)) {
			changes := 40
			if s.Real() && kind == "tags" {
				changes = 3000 // One script serves all kinds, and miniredis compiles it at each call.
			}
			s.Do("flushall")
			g := open(t, opts{})
			together(20, func(int) {
				for range changes / 20 {
					assert.ErrorIs(t, typedcache.Change(ctx, func(ctx context.Context) error { return errors.Join(g.remove(ctx, "k"), errLock) }), errLock)
				}
			})
			assert.Regexp(t, `\x00:\d{13};$`, g.raw("k"), kind)
			assert.Less(t, len(g.raw("k")), 50, kind)
		}
	})
}

func TestHold_LastsLongerForALargerChangeAndALapseIsReported(t *testing.T) {
	t.Parallel()
	for removed, lapses := range map[int]bool{1: true, 6000: false} {
		sim := newSimulation(redistest.Start(t, ""))
		sim.run(t, func(t *testing.T) {
			var reported reports
			writer := newHash[int](t, sim.client(), typedcache.HashFallback, "", opts{OnError: reported.add})
			reader := newHash[int](t, sim.client(), typedcache.HashFallback, "", opts{})
			require.NoError(t, typedcache.Change(ctx, func(in context.Context) error {
				require.NoError(t, errors.Join(writer.Delete(in, "h", "k"), writer.Delete(in, "other", names(removed)...)))
				time.Sleep(2500 * time.Millisecond) // A renewal gives the first hold the longer TTL too.
				sim.down.Store(true)
				time.Sleep(13 * time.Second)
				sim.down.Store(false)
				assert.Equal(t, ok(1), is(reader.GetOrLoad(ctx, "h", "k", returning(1))))
				assert.Equal(t, lapses, errOf(reader.Get(ctx, "h", "k")) == nil)
				time.Sleep(time.Second)
				assert.Equal(t, missed, is(reader.Get(ctx, "h", "k")), "the next renewal holds it again")
				return nil
			}))
			assert.Equal(t, map[bool]int{true: 1}[lapses], strings.Count(reported.all().Error(), "a hold was not renewed in time"))
		})
	}
}

func TestChange_NestedOneKeepsItsHoldsAfterTheOuterHasReturned(t *testing.T) {
	t.Parallel()
	simulateEachKind(t, func(t *testing.T, _ *simulation, open func(opts, ...redistest.Hook) guarded) {
		writer, reader := open(opts{}), open(opts{})
		proceed := make(chan struct{})
		var inner <-chan answer[int]
		var kept context.Context
		require.NoError(t, typedcache.Change(ctx, func(ctx context.Context) error {
			kept = context.WithoutCancel(ctx)
			inner = async(func() (int, error) {
				return 0, typedcache.Change(kept, func(ctx context.Context) error {
					early := writer.remove(ctx, "early")
					<-proceed
					late := writer.remove(ctx, "late")
					assert.ErrorContains(t, writer.Set(ctx, "k", 1), "inside Change")
					<-proceed
					return errors.Join(early, late)
				})
			})
			synctest.Wait()
			return errors.Join(writer.remove(ctx, "outer"), reader.set("outer", 1))
		}))
		assert.Equal(t, missed, is(reader.Get(ctx, "outer")), "the outer call repeats its removals before it returns")
		proceed <- struct{}{}
		time.Sleep(time.Minute)
		assert.False(t, reader.stores(t, "early", 1))
		assert.False(t, reader.stores(t, "late", 1))

		require.NoError(t, typedcache.Change(kept, func(ctx context.Context) error { return writer.remove(ctx, "separate") }))
		assert.True(t, reader.stores(t, "separate", 2), "a Change that begins after the outer one has returned is its own")

		proceed <- struct{}{}
		require.NoError(t, (<-inner).err)
		for _, key := range []string{"early", "late", "outer"} {
			assert.True(t, reader.stores(t, key, 2), key)
		}
	})
}

func TestErrHeld(t *testing.T) {
	t.Parallel()
	inEachArena(t, map[string]func(*testing.T, arena){
		"during a Change":            heldByAChange,
		"during the source's lag":    heldByTheLag,
		"between a read and a write": heldAmidAnUpdate,
	})
}

func assertErrHeld(t *testing.T, g guarded, key string, options ...typedcache.Option) {
	t.Helper()
	stored, err := g.SetNX(ctx, key, 7, options...)
	assert.False(t, stored)
	require.ErrorIs(t, err, typedcache.ErrHeld)
	require.ErrorIs(t, errOf(g.Update(ctx, key, add(1), options...)), typedcache.ErrHeld)
	assert.Equal(t, missed, is(g.Get(ctx, key)))
	assert.True(t, g.isHeld(key))
}

func heldByAChange(t *testing.T, a arena) {
	writer, other := a.open(t, opts{}), a.open(t, opts{})
	require.True(t, other.stores(t, "stored", 1))
	commit := beginChange(t, writer, "stored", "absent")
	for range 2 {
		assertErrHeld(t, other, "stored") // The entry's own tag is enough.
		assertErrHeld(t, other, "stored", other.labelled("stored")...)
		assertErrHeld(t, other, "absent", other.labelled("absent")...)
	}
	assert.Equal(t, ok(true), is(other.SetNX(ctx, "free", 1, other.labelled("free")...)))
	commit(nil)
	assert.Equal(t, ok(true), is(other.SetNX(ctx, "stored", 7)))
	assert.Equal(t, ok(1), is(other.Update(ctx, "absent", add(1), other.labelled("absent")...)))
	assert.Zero(t, other.Stats().RedisErrors)
}

func heldByTheLag(t *testing.T, a arena) {
	g := a.open(t, opts{SourceLag: time.Minute})
	require.True(t, g.stores(t, "a", 1) && g.stores(t, "b", 1))
	require.NoError(t, g.remove(ctx, "a", "b"))
	assertErrHeld(t, g, "a")
	a.advance(61 * time.Second)
	assert.Equal(t, ok(true), is(g.SetNX(ctx, "a", 7)))
	assert.Equal(t, ok(1), is(g.Update(ctx, "b", add(1), g.labelled("b")...)))
	assert.Equal(t, ok(2), is(g.Update(ctx, "b", add(1))))
}

func heldAmidAnUpdate(t *testing.T, a arena) {
	writer, other := a.open(t, opts{}), a.open(t, opts{})
	require.True(t, other.stores(t, "stored", 1))
	for _, key := range []string{"stored", "absent"} {
		begin := sync.OnceValue(func() func(error) { return beginChange(t, writer, key) })
		require.ErrorIs(t, errOf(other.Update(ctx, key, func(old int, _ bool) (int, error) {
			begin()
			return old + 1, nil
		}, other.labelled(key)...)), typedcache.ErrHeld, key)
		assert.True(t, other.isHeld(key))
		begin()(nil)
	}
}

// In a random order, one hold could be renewed first in one round and last in the next.
func TestHold_IsRenewedInAFixedOrder(t *testing.T) {
	t.Parallel()
	simulate(t, func(t *testing.T, sim *simulation) {
		var mu sync.Mutex
		var sent []string
		record := func(_ context.Context, cmds []redis.Cmder, send func() error) error {
			err := send()
			mu.Lock()
			defer mu.Unlock()
			for _, cmd := range cmds {
				if cmd.Err() == nil { // A server that lacks the script gets the command again.
					sent = append(sent, strings.TrimPrefix(fmt.Sprint(cmd.Args()[3]), "p:"))
				}
			}
			return err
		}
		c, keys := newTyped[int](t, sim.client(record), opts{}), names(20)
		require.NoError(t, typedcache.Change(ctx, func(ctx context.Context) error {
			defer time.Sleep(5 * time.Second)
			return c.Delete(ctx, keys...)
		}))
		assert.Equal(t, slices.Repeat(keys, 4), sent, "the removal, two renewals and the release")
	})
}

package e2e_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/internal/redistest"
)

func TestChange(t *testing.T) {
	t.Parallel()
	inEachArena(t, map[string]func(*testing.T, arena){
		"nothing is stored until it ends":     nothingStoredDuringChange,
		"a rollback leaves nothing":           rollbackLeavesNothing,
		"a loader inside it waits for nobody": loaderInsideChange,
		"two protect each other":              twoChanges,
		"a lone removal spares its hold":      loneRemovalSparesHold,
		"a commit that may still come":        commitMayStillCome,
		"an inner one joins the outer":        innerChange,
		"its context is ordinary afterwards":  contextAfterChange,
		"the source's lag":                    sourceLag,
		"a page that is built on a held one":  builtOnHeld,
	})
}

func nothingStoredDuringChange(t *testing.T, a arena) {
	writer, reader := a.open(t, opts{}), a.open(t, opts{})
	require.True(t, reader.stores(t, "k", 1))
	hits := reader.Stats().Hits
	finishEarly := reader.startSlowLoad("loading")
	commit := beginChange(t, writer, "k", "loading")
	assert.Equal(t, ok(1), finishEarly(1))
	assert.Same(t, miss, errOf(reader.Get(ctx, "loading")))
	assert.False(t, reader.stores(t, "k", 1))
	assert.Equal(t, hits, reader.Stats().Hits, "a held key is a miss")

	finishLate := reader.startSlowLoad("k")
	commit(nil)
	assert.Equal(t, ok(1), finishLate(1))
	assert.Same(t, miss, errOf(reader.Get(ctx, "k")), "that load read the source before the commit")
	assert.False(t, reader.isHeld("k"))
	assert.True(t, reader.stores(t, "k", 2))
}

func rollbackLeavesNothing(t *testing.T, a arena) {
	g := a.open(t, opts{NotFoundTTL: time.Hour})
	for name, end := range map[string]func() error{
		"error":  func() error { return errSource },
		"panic":  func() error { panic(errSource) },
		"Goexit": func() error { runtime.Goexit(); return nil },
	} {
		together(1, func(int) {
			defer func() { assert.Equal(t, name == "panic", recover() != nil) }()
			assert.Same(t, errSource, typedcache.Change(ctx, func(ctx context.Context) error {
				assert.NoError(t, g.remove(ctx, "k"))
				assert.Equal(t, ok(-1), g.load(ctx, "k", returning(-1)))
				assert.Equal(t, ok(-1), g.load(ctx, "not removed", returning(-1)))
				assert.Same(t, typedcache.ErrNotFound, g.load(ctx, "deleted row", failing[int](typedcache.ErrNotFound)).err)
				return end()
			}))
		})
		for _, key := range keysOn(a.Topology) {
			assert.Equal(t, logKey, key, name)
		}
	}
}

func loaderInsideChange(t *testing.T, a arena) {
	g := a.open(t, opts{MaxLoads: 1})
	require.True(t, g.stores(t, "fresh", 7))
	finishOutside := g.startSlowLoad("k")
	gate := newGate[int]()
	together(5, func(i int) {
		if i == 4 { // All four loaders run at once, beside the one outside.
			for range 4 {
				<-gate.entered
			}
			for range 4 {
				gate.results <- ok(2)
			}
			return
		}
		assert.NoError(t, typedcache.Change(ctx, func(ctx context.Context) error {
			assert.Equal(t, ok(7), g.load(ctx, "fresh", forbidden[int](t)))
			assert.Equal(t, ok(2), g.load(ctx, "k", gate.load))
			return nil
		}))
	})
	assert.Equal(t, ok(1), finishOutside(1))
	assert.Equal(t, ok(1), is(g.Get(ctx, "k")))
}

func twoChanges(t *testing.T, a arena) {
	first, second := a.open(t, opts{}), a.open(t, opts{})
	commitFirst, commitSecond := beginChange(t, first, "k"), beginChange(t, second, "k")
	commitFirst(nil)
	assert.False(t, first.stores(t, "k", 1))
	commitSecond(nil)
	assert.True(t, first.stores(t, "k", 2))

	// A name that has lapsed takes no other with it, and one that is put on renews no other.
	beginChange(t, first, "k")(context.DeadlineExceeded)
	a.advance(6 * time.Second)
	beginChange(t, second, "k")(context.DeadlineExceeded)
	a.advance(5 * time.Second)
	assert.False(t, first.stores(t, "k", 2))
	a.advance(6 * time.Second)
	beginChange(t, first, "other")(context.DeadlineExceeded)
	a.advance(6 * time.Second)
	beginChange(t, second, "other")(nil)
	a.advance(5 * time.Second)
	assert.True(t, first.stores(t, "k", 3))
	assert.True(t, first.stores(t, "other", 3))
}

func loneRemovalSparesHold(t *testing.T, a arena) {
	writer, other := a.open(t, opts{}), a.open(t, opts{})
	commit := beginChange(t, writer, "k")
	defer commit(nil)
	require.NoError(t, other.remove(ctx, "k"))
	assert.Same(t, miss, errOf(other.GetDel(ctx, "k")))
	assert.Same(t, miss, other.Expire(ctx, "k", time.Hour))
	assert.Same(t, miss, other.Set(ctx, "k", 1, typedcache.IfExists()))
	assert.False(t, other.stores(t, "k", 1))
}

func commitMayStillCome(t *testing.T, a arena) {
	g := a.open(t, opts{})
	ends := map[string]func(cancel func()) error{
		"cancelled": func(cancel func()) error { cancel(); return nil },
		"timeout":   func(func()) error { return fmt.Errorf("commit: %w", context.DeadlineExceeded) },
		"cut":       func(func()) error { return errors.New("conn closed") },
	}
	for key, end := range ends {
		request, cancel := context.WithCancel(ctx)
		_ = typedcache.Change(request, func(ctx context.Context) error { return errors.Join(g.remove(ctx, key), end(cancel)) })
		cancel()
		assert.False(t, g.stores(t, key, 1), key)

		finish := g.startSlowLoad(key)
		assert.True(t, g.isHeld(key))
		advanceKeepingLeases(a, key, 11*time.Second)
		assert.Equal(t, ok(1), finish(1))
		assert.Same(t, miss, errOf(g.Get(ctx, key)), "that load began under the hold")
		assert.True(t, g.stores(t, key, 2), key)
	}
}

func innerChange(t *testing.T, a arena) {
	g := a.open(t, opts{})
	require.NoError(t, typedcache.Change(ctx, func(ctx context.Context) error {
		assert.Same(t, errSource, typedcache.Change(ctx, func(ctx context.Context) error {
			assert.NoError(t, g.remove(ctx, "k"))
			return errSource
		}))
		assert.True(t, g.isHeld("k"))
		return nil
	}))
	assert.False(t, g.isHeld("k"))
}

func contextAfterChange(t *testing.T, a arena) {
	g := a.open(t, opts{})
	require.NoError(t, typedcache.Change(ctx, func(outer context.Context) error {
		var kept context.Context
		require.NoError(t, typedcache.Change(ctx, func(ctx context.Context) error {
			kept = ctx
			return g.remove(ctx, "k")
		}))
		require.NoError(t, g.remove(kept, "k"))
		assert.Equal(t, ok(1), g.load(kept, "k", returning(1)))
		assert.Equal(t, ok(1), is(g.Get(outer, "k")))
		return g.Set(kept, "k", 2)
	}))
}

func sourceLag(t *testing.T, a arena) {
	g := a.open(t, opts{SourceLag: time.Minute})
	for key, remove := range map[string]func(ctx context.Context, keys ...string) error{
		"lone": g.remove,
		"in a Change": func(ctx context.Context, keys ...string) error {
			return typedcache.Change(ctx, func(ctx context.Context) error { return g.remove(ctx, keys...) })
		},
	} {
		require.True(t, g.stores(t, key, 1))
		require.NoError(t, remove(ctx, key))
		a.advance(30 * time.Second)
		assert.False(t, g.stores(t, key, 1), key)
		finish := g.startSlowLoad(key)
		advanceKeepingLeases(a, key, 31*time.Second)
		assert.Equal(t, ok(1), finish(1))
		assert.Same(t, miss, errOf(g.Get(ctx, key)), "%s: that load began during the lag", key)
		assert.True(t, g.stores(t, key, 2), key)
	}
}

func builtOnHeld(t *testing.T, a arena) {
	g := a.open(t, opts{})
	pages := newTyped[int](t, g.client, opts{Prefix: "page:", OnError: expect(t, errOtherTags)})
	commit := beginChange(t, g, "k")
	assert.Equal(t, ok(1), is(pages.GetOrLoad(ctx, "k", func(ctx context.Context) (int, error) {
		product := g.load(ctx, "k", returning(1))
		return product.value, product.err
	})))
	commit(nil)
	assert.Same(t, miss, errOf(pages.Get(ctx, "k")))
}

func TestChange_KeepsTheHoldOnlyIfTheCommitIsInDoubt(t *testing.T) {
	t.Parallel()
	g := guardedKinds(siteOf(redistest.Start(t, "")))["keys"](t, opts{})
	for err, inDoubt := range map[error]bool{
		driver.ErrBadConn:                   true,
		io.ErrUnexpectedEOF:                 true,
		os.ErrDeadlineExceeded:              true,
		&net.OpError{Err: errSource}:        true,
		errors.New("invalid connection"):    true,
		errors.New("rpc: context canceled"): true,
		sql.ErrNoRows:                       false,
		errors.New("order is cancelled"):    false,
		errors.New("deadlock detected"):     false,
	} {
		beginChange(t, g, err.Error())(err)
		assert.Equal(t, inDoubt, g.isHeld(err.Error()), err)
	}
}

func TestSourceLag_TagsTakeThatOfTheirCaches(t *testing.T) {
	t.Parallel()
	s := redistest.Start(t, "")
	client := s.Client()
	tags := newTags(t, client, typedcache.TagOptions{})
	c := newTyped[int](t, client, opts{Tags: tags, SourceLag: time.Minute})
	require.NoError(t, tags.Invalidate(ctx, "x"))
	s.Advance(59 * time.Second)
	assert.Equal(t, ok(1), is(c.GetOrLoad(ctx, "k", returning(1), withTags("x"))))
	assert.Same(t, miss, errOf(c.Get(ctx, "k")))
}

func TestChange_RefusesOtherWrites(t *testing.T) {
	t.Parallel()
	everywhere(t, func(t *testing.T, p backend) {
		c := open[int](t, p, opts{})
		assert.Equal(t, ok(1), is(c.GetOrLoad(ctx, "k", returning(1))))
		require.NoError(t, typedcache.Change(ctx, func(in context.Context) error {
			for _, err := range []error{
				c.Set(in, "k", 2), errOf(c.SetNX(in, "new", 2)), errOf(c.Update(in, "k", add(1))),
				c.Expire(in, "k", time.Second), c.Persist(in, "k"), errOf(c.GetDel(in, "k")),
			} {
				require.ErrorContains(t, err, "write after Change has returned, or with the outer context")
			}
			assert.Equal(t, ok(1), is(c.Get(in, "k")))
			assertTTL(t, c, "k", time.Hour)
			return c.Set(ctx, "outer", 1)
		}))
		assert.Equal(t, ok(1), is(c.Get(ctx, "k")))
	})
}

func TestChange_RepeatsRemovalsWithoutHoldsAtTheEnd(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		c, h := newTyped[int](t, s.Client(), opts{}), newHash[int](t, s.Client(), typedcache.HashAuto, "", opts{Prefix: "h:"})
		fill := func() {
			require.NoError(t, errors.Join(c.Set(ctx, "k", 1), h.Set(ctx, "k", "f", 1)))
		}
		fill()
		require.NoError(t, typedcache.Change(ctx, func(in context.Context) error {
			require.NoError(t, errors.Join(c.Delete(in, "held"), c.Clear(in), h.DeleteKey(in, "k")))
			assert.Equal(t, []string{"p:held"}, s.Admin.Keys(ctx, "*").Val())
			fill()
			return c.Set(ctx, "held", 1)
		}))
		assert.Zero(t, s.Admin.DBSize(ctx).Val())
	})
}

func TestBypass_RunsTheLoaderAndTouchesNothing(t *testing.T) {
	t.Parallel()
	s := redistest.Start(t, "")
	client := s.Client()
	c := newTyped[int](t, client, opts{})
	require.NoError(t, c.Set(ctx, "k", 1))
	tap, bypass := redistest.NewTap(client), typedcache.Bypass(ctx)
	assert.Equal(t, ok(2), is(c.GetOrLoad(bypass, "k", func(ctx context.Context) (int, error) { return c.GetOrLoad(ctx, "inner", returning(2)) })))
	assert.Equal(t, ok(map[string]int{"k": 3}), is(c.GetManyOrLoad(bypass, []string{"k", "none", "k"}, func(_ context.Context, missing []string) (map[string]int, error) {
		assert.Equal(t, []string{"k", "none"}, missing)
		return map[string]int{"k": 3}, nil
	})))
	var panicked *typedcache.PanicError
	require.ErrorAs(t, errOf(c.GetOrLoad(bypass, "k", func(context.Context) (int, error) { panic("boom") })), &panicked)
	assert.Empty(t, tap.Take())
	assert.Equal(t, ok(1), is(c.Get(bypass, "k")))
	assert.Equal(t, []uint64{5, 4, 1}, []uint64{c.Stats().Bypassed, c.Stats().Loads, c.Stats().LoadErrors})
}

func TestChange_RefusesNils(t *testing.T) {
	t.Parallel()
	var none context.Context
	require.ErrorContains(t, typedcache.Change(none, func(context.Context) error { return nil }), "nil")
	require.ErrorContains(t, typedcache.Change(ctx, nil), "fn is nil")
	assert.Nil(t, typedcache.Bypass(none))
}

func TestChange_RoundTrips(t *testing.T) {
	t.Parallel()
	everywhere(t, func(t *testing.T, p backend) {
		client := p.Client()
		c := openOn[int](t, p, client, opts{})
		removing := func(keys ...string) error {
			return typedcache.Change(ctx, func(ctx context.Context) error { return c.Delete(ctx, keys...) })
		}
		require.NoError(t, errors.Join(removing("k"), c.Delete(ctx, "k"))) // This gives the server the scripts.
		tap := redistest.NewTap(client)
		require.NoError(t, removing())
		assert.Empty(t, tap.Take())
		require.NoError(t, c.Delete(ctx, "k"))
		assert.Len(t, tap.Take(), 1)
		require.NoError(t, removing("k"))
		assert.Len(t, tap.Take(), 2)
		if p.Real() { // miniredis compiles a script at each call.
			require.NoError(t, removing(names(10_000)...))
			assert.LessOrEqual(t, len(tap.Take()), 40, "20, and on a busy machine a renewal or two")
			assert.Zero(t, p.Admin.DBSize(ctx).Val())
		}
	})
}

func TestChange_IsObserved(t *testing.T) {
	t.Parallel()
	var keys, ended atomic.Int64
	c := newTyped[int](t, redistest.Start(t, "").Client(), opts{Observer: func(ctx context.Context, op typedcache.Op) (context.Context, func(typedcache.Outcome)) {
		if op.Name != "Change" {
			return ctx, func(typedcache.Outcome) {}
		}
		keys.Add(int64(op.Keys))
		return ctx, func(typedcache.Outcome) { ended.Add(1) }
	}})
	require.NoError(t, typedcache.Change(ctx, func(ctx context.Context) error { return errors.Join(c.Delete(ctx, "a", "b"), c.Delete(ctx, "a")) }))
	assert.Equal(t, []int64{2, 1}, []int64{keys.Load(), ended.Load()})
}

package e2e_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/internal/redistest"
)

func private[T any](load func(context.Context) (T, error)) func(context.Context) (T, error) {
	return func(ctx context.Context) (T, error) {
		defer typedcache.OverrideTTL(ctx, 0)
		return load(ctx)
	}
}

func TestGetOrLoad_WaitersElectOneLoaderWhenTheFirstCallersContextEndsItsLoad(t *testing.T) {
	t.Parallel()
	errSibling := errors.New("another goroutine of the request failed")
	failures := map[string]error{
		"bare":      context.Canceled,
		"wrapped":   fmt.Errorf("query: %w", context.Canceled),
		"in words":  errors.New("rpc error: code = Canceled desc = context canceled"),
		"its cause": errSibling,
	}
	everywhere(t, func(t *testing.T, p backend) {
		for key, failure := range failures {
			c, first, second := open[int](t, p, opts{}), newGate[int](), newGate[int]()
			request, hangUp := context.WithCancelCause(ctx)
			left := async(func() (int, error) { return c.GetOrLoad(request, key, first.load) })
			<-first.entered
			var joiners []<-chan answer[int]
			for range 5 {
				joiners = append(joiners, join(ctx, t, c, key, second.load))
			}
			hangUp(errSibling)
			require.Equal(t, context.Canceled, (<-left).err)
			first.results <- is(0, failure)
			second.results <- ok(2)
			for _, joiner := range joiners {
				assert.Equal(t, ok(2), <-joiner, key)
			}
			assert.EqualValues(t, 1, second.calls.Load(), key)
		}
	})
}

func TestGetOrLoad_WaitersShareALoadersOwnTimeout(t *testing.T) {
	t.Parallel()
	c := newTyped[int](t, redistest.Start(t, "").Client(), opts{})
	finish := startLoad(t, c, "k")
	joiner := join(ctx, t, c, "k", forbidden[int](t))
	assert.Equal(t, context.DeadlineExceeded, finish(0, context.DeadlineExceeded).err)
	assert.Equal(t, context.DeadlineExceeded, (<-joiner).err)
}

func TestOverrideTTL_ZeroMakesEachWaiterLoadForItself(t *testing.T) {
	t.Parallel()
	everywhere(t, func(t *testing.T, p backend) {
		c := open[int](t, p, opts{NotFoundTTL: patient})
		for _, result := range []answer[int]{ok(-1), {err: typedcache.ErrNotFound}, {err: errSource}} {
			g := newGate[int]()
			first := async(func() (int, error) { return c.GetOrLoad(ctx, "k", private(g.load)) })
			<-g.entered
			var joiners []<-chan answer[int]
			for i := range 5 {
				joiners = append(joiners, join(ctx, t, c, "k", private(returning(i))))
			}
			g.results <- result
			assert.Equal(t, result, <-first)
			for i, joiner := range joiners {
				assert.Equal(t, ok(i), <-joiner)
			}
			assert.Empty(t, p.raw("k"))
		}
	})
}

func TestAddTags_AfterTheLoaderHasReturnedIsReported(t *testing.T) {
	t.Parallel()
	var reported reports
	c := openTagged[int](t, redistest.Start(t, "").Client(), opts{OnError: reported.add})
	var late context.Context
	assert.Equal(t, ok(1), is(c.GetOrLoad(ctx, "k", func(ctx context.Context) (int, error) {
		late = ctx
		return 1, nil
	})))
	typedcache.AddTags(ctx, "outside any loader")
	require.NoError(t, reported.all())
	typedcache.AddTags(late, "x")
	typedcache.AddKeyTags(late, "k", "x")
	typedcache.OverrideTTL(late, 0)
	assert.Equal(t, 3, reported.count())
	assert.ErrorContains(t, reported.all(), `AddTags (prefix "p:"): it came after the loader had returned`)
}

func TestGetManyOrLoad_CachesNoErrNotFoundIfTheLoaderAnswersOtherKeys(t *testing.T) {
	t.Parallel()
	var reported reports
	c := newTyped[int](t, redistest.Start(t, "").Client(), opts{NotFoundTTL: patient, OnError: reported.add})
	answering := func(rows map[string]int) func(context.Context, []string) (map[string]int, error) {
		return func(context.Context, []string) (map[string]int, error) { return rows, nil }
	}
	assert.Equal(t, ok(map[string]int{"a": 1}), is(c.GetManyOrLoad(ctx, []string{"a"}, answering(map[string]int{"a": 1, "extra": 1}))))
	require.NoError(t, reported.all(), "nothing was missing")

	assert.Equal(t, ok(map[string]int{"b": 2}), is(c.GetManyOrLoad(ctx, []string{"TEA-1", "b"}, answering(map[string]int{"tea-1": 1, "b": 2}))))
	require.ErrorContains(t, reported.all(), "spell each key as it was given")
	assert.NotContains(t, reported.all().Error(), "-1")
	assert.Same(t, miss, errOf(c.Get(ctx, "TEA-1")))
	assert.Equal(t, ok(map[string]int{"b": 2}), is(c.GetMany(ctx, []string{"b", "tea-1", "extra"})))

	assert.Equal(t, ok(map[string]int{"pot": 3}), is(c.GetManyOrLoad(ctx, []string{"POT ", "pot", "none"}, answering(map[string]int{"pot": 3}))))
	assert.Same(t, miss, errOf(c.Get(ctx, "POT ")), "one row may have answered both spellings")
	assert.Same(t, typedcache.ErrNotFound, errOf(c.Get(ctx, "none")))
}

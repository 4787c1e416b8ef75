package e2e_test

import (
	"context"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/internal/redistest"
)

func always() bool { return true }

func TestDisabled_AffectsOnlyLoadingCalls(t *testing.T) {
	t.Parallel()
	everywhere(t, func(t *testing.T, p backend) {
		var off atomic.Bool
		client := p.Client()
		c, tap := openOn[int](t, p, client, opts{Disabled: off.Load}), redistest.NewTap(client)
		assert.Equal(t, ok(1), is(c.GetOrLoad(ctx, "k", returning(1))))

		off.Store(true)
		tap.Take()
		assert.Equal(t, ok(2), is(c.GetOrLoad(ctx, "k", returning(2))))
		assert.Equal(t, ok(3), is(c.GetOrLoad(ctx, "k", returning(3))))
		assert.Empty(t, tap.Take())
		assert.EqualValues(t, 2, c.Stats().Bypassed)
		assert.Equal(t, ok(1), is(c.Get(ctx, "k")))
		require.NoError(t, c.Set(ctx, "set", 4))
		require.NoError(t, c.Delete(ctx, "k"))

		off.Store(false)
		assert.Equal(t, ok(5), is(c.GetOrLoad(ctx, "k", returning(5))))
		assert.Equal(t, ok(4), is(c.GetOrLoad(ctx, "set", forbidden[int](t))))
	})
}

func TestDisabled_SkipsTheLocalTierAndAppliesToBatches(t *testing.T) {
	t.Parallel()
	redistest.EachReal(t, func(t *testing.T, s *redistest.Server) {
		var off atomic.Bool
		c := newTyped[string](t, s.Client(), opts{Disabled: off.Load, Local: typedcache.LocalOptions{MaxBytes: 1 << 20}})
		redistest.Eventually(t, "the local tier answers", func() bool {
			return errOf(c.GetOrLoad(ctx, "k", returning("cached"))) == nil && c.Stats().LocalHits > 0
		})
		off.Store(true)
		assert.Equal(t, ok("loaded"), is(c.GetOrLoad(ctx, "k", returning("loaded"))))
		assert.Equal(t, is(echo(ctx, []string{"k"})), is(c.GetManyOrLoad(ctx, []string{"k", "k"}, echo)))
	})
}

func TestDisabled_NeitherReadsNorFillsTheMemoryOfAnOutage(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		var off atomic.Bool
		c := openTagged[int](t, s.Client(), opts{Disabled: off.Load, OutageTTL: time.Hour, OnError: expect(t, typedcache.ErrUnavailable)})
		switchable(c.client).Store(true)
		assert.Equal(t, ok(1), is(c.GetOrLoad(ctx, "kept", returning(1))))
		assert.Equal(t, ok(1), is(c.GetOrLoad(ctx, "kept", forbidden[int](t))))

		off.Store(true)
		assert.Equal(t, ok(2), is(c.GetOrLoad(ctx, "kept", returning(2))))
		assert.Equal(t, ok(3), is(c.GetOrLoad(ctx, "other", returning(3))))

		off.Store(false)
		assert.Equal(t, ok(4), is(c.GetOrLoad(ctx, "other", returning(4))))
	})
}

func TestDisabled_SharesOnlyALoadThatBeganLater(t *testing.T) {
	t.Parallel()
	c := newTyped[int](t, redistest.Start(t, "").Client(), opts{Disabled: always})
	finish, load := startLoad(t, c, "k"), countingLoader()
	var later []<-chan answer[int]
	for range 500 {
		later = append(later, join(ctx, t, c, "k", load))
	}
	assert.Equal(t, ok(-1), finish(-1, nil))
	for _, done := range later {
		assert.Equal(t, ok(1), <-done)
	}
}

func TestDisabled_KeepsMaxLoads(t *testing.T) {
	t.Parallel()
	c := newTyped[int](t, redistest.Start(t, "").Client(), opts{Disabled: always, MaxLoads: 2})
	first, second, g := startLoad(t, c, "a"), startLoad(t, c, "b"), newGate[int]()
	third := join(ctx, t, c, "c", g.load)
	assert.Zero(t, g.calls.Load())
	g.results <- ok(3)
	assert.Equal(t, []answer[int]{ok(1), ok(3), ok(2)}, []answer[int]{first(1, nil), <-third, second(2, nil)})
}

func TestDisabled_PassesTagsAndPrivacyToAnOuterLoader(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		rows := openTagged[int](t, s.Client(), opts{})
		lists := newTyped[int](t, rows.client, opts{Prefix: "list:", Tags: rows.tags, Disabled: always})
		pages := newTyped[int](t, rows.client, opts{Prefix: "page:", Tags: rows.tags})
		isStored := func(key string, loadRow func(context.Context) (int, error)) bool {
			assert.Equal(t, ok(1), is(pages.GetOrLoad(ctx, key, func(ctx context.Context) (int, error) {
				return lists.GetOrLoad(ctx, key, func(ctx context.Context) (int, error) { return rows.GetOrLoad(ctx, key, loadRow) })
			})))
			return errOf(pages.Get(ctx, key)) == nil
		}

		assert.True(t, isStored("k", tagging(returning(1), "t")))
		assert.Equal(t, ok(1), is(rows.Get(ctx, "k")), "the cache that the loader reads is not disabled")
		rows.invalidate(t, "t")
		require.ErrorIs(t, errOf(pages.Get(ctx, "k")), typedcache.ErrMiss)

		assert.False(t, isStored("private", func(ctx context.Context) (int, error) {
			typedcache.OverrideTTL(ctx, 0)
			return 1, nil
		}))
		assert.False(t, isStored("deleted", func(context.Context) (int, error) { return 1, rows.Delete(ctx, "deleted") }))
	})
}

func TestDisabled_ServesNoOldValueWhileItIsSwitchedBackAndForth(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		var off atomic.Bool
		c := openTagged[int](t, s.Client(), opts{Disabled: off.Load, MaxLoads: 2})
		var source, removed atomic.Int64 // No call that begins later may see a version before removed.
		load := tagging(func(context.Context) (int, error) {
			defer runtime.Gosched()
			return int(source.Load()), nil
		}, "t")
		const versions = 150
		together(9, func(i int) {
			for version := int64(1); i == 0 && version <= versions; version++ {
				source.Store(version)
				off.Store(version%3 == 0)
				if version%2 == 0 {
					assert.NoError(t, c.Delete(ctx, "k"))
				} else {
					c.invalidate(t, "t")
				}
				removed.Store(version)
			}
			for oldest := removed.Load(); oldest < versions; oldest = removed.Load() {
				got, err := c.GetOrLoad(ctx, "k", load)
				assert.NoError(t, err)
				assert.GreaterOrEqual(t, got, int(oldest))
			}
		})
	})
}

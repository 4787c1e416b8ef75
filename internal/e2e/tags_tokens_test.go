package e2e_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/internal/redistest"
)

// tripCounter counts the round trips that a caller waits for, one after another. On a Cluster, those to
// different nodes overlap, and count as one.
type tripCounter struct {
	mu       sync.Mutex
	depth    int
	inFlight int
}

func (r *tripCounter) hook(_ context.Context, _ []redis.Cmder, send func() error) error {
	r.mu.Lock()
	if r.inFlight == 0 {
		r.depth++
	}
	r.inFlight++
	r.mu.Unlock()
	defer func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.inFlight--
	}()
	time.Sleep(5 * time.Millisecond) // The other round trips of this step begin meanwhile.
	return send()
}

// fewest returns the fewest round trips that call needs after prepare. It tries several times, because on
// a busy machine round trips that are sent together may not overlap.
func (r *tripCounter) fewest(prepare, call func()) int {
	fewest := math.MaxInt
	for range 5 {
		prepare()
		r.mu.Lock()
		r.depth = 0
		r.mu.Unlock()
		call()
		r.mu.Lock()
		fewest = min(fewest, r.depth)
		r.mu.Unlock()
	}
	return fewest
}

func TestTags_RoundTrips(t *testing.T) {
	t.Parallel()
	redistest.EachDeployment(t, func(t *testing.T, d *redistest.Deployment) {
		var trips tripCounter
		c := openTagged[int](t, d.Client(t, trips.hook), opts{})
		pages := newTyped[int](t, c.client, opts{Prefix: "page:", Tags: c.tags})
		get := func(c cache[int], key string, load func(context.Context) (int, error), o ...typedcache.Option) func() {
			return func() { assert.Equal(t, ok(1), is(c.GetOrLoad(ctx, key, load, o...))) }
		}
		given, added := get(c, "given", returning(1), withTags("a", "b")), get(c, "added", tagging(returning(1), "a", "b"))
		page := get(pages, "page", func(ctx context.Context) (int, error) {
			return c.GetOrLoad(ctx, "given", returning(1), withTags("a", "b"))
		})
		invalidated := func(fill func()) func() {
			return func() {
				fill()
				c.invalidate(t, "a")
			}
		}
		misses := 0
		miss := func(o ...typedcache.Option) func() {
			return func() {
				misses++
				get(c, fmt.Sprint(misses), returning(1), o...)()
			}
		}

		assert.Equal(t, 1, trips.fewest(given, given), "a hit with WithTags")
		assert.Equal(t, 1, trips.fewest(added, added), "a hit with AddTags")
		assert.Equal(t, 1, trips.fewest(page, page), "a hit with inherited tags")
		assert.Equal(t, 3, trips.fewest(func() {}, miss(withTags("a", "new"))), "a miss with WithTags")
		assert.Equal(t, 3, trips.fewest(func() {}, miss()), "a miss without tags")
		assert.Equal(t, 3, trips.fewest(invalidated(given), given), "a reload with WithTags")
		assert.Equal(t, 3, trips.fewest(invalidated(added), added), "a reload with AddTags")
		assert.Equal(t, 6, trips.fewest(invalidated(page), page), "a reload of a page")
		assert.Equal(t, 2, trips.fewest(func() {}, func() { c.invalidate(t, "a", "c") }), "Invalidate")
		assert.Equal(t, 3, trips.fewest(func() {}, func() {
			assert.NoError(t, typedcache.Change(ctx, func(ctx context.Context) error { return c.tags.Invalidate(ctx, "a", "c") }))
		}), "Invalidate in a Change")
		assert.Equal(t, 2, trips.fewest(func() {}, func() { assert.NoError(t, c.Set(ctx, "k", 1, withTags("a"))) }), "Set")
	})
}

// An Invalidate may come before any of the round trips of a page's load, or before either read of the source.
func TestEarlyTokens_LetNoOldValueSurviveAnInvalidateAtAnyStep(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		writer := openTagged[int](t, s.Client(), opts{})
		for _, scenario := range []struct{ pageSeenBefore, rowSeenBefore, otherReloadsRow, pageReadsSource bool }{
			{}, {true, true, false, false}, {false, true, false, false}, {true, false, false, false},
			{false, true, true, true}, {true, true, true, true}, {false, false, true, true}, {true, true, true, false},
		} {
			for step := int64(1); step <= 14; step++ {
				s.Do("flushall")
				rows := openTagged[int](t, s.Client(), opts{})
				pages := newTyped[int](t, rows.client, opts{Prefix: "page:", Tags: rows.tags})
				var source atomic.Int64
				readSource := func(context.Context) (int, error) { return int(source.Load()), nil }
				loadRow := tagging(readSource, "t")
				loadPage := func(ctx context.Context) (int, error) {
					before := int(source.Load())
					row, err := rows.GetOrLoad(ctx, "row", loadRow)
					if scenario.pageReadsSource {
						return min(before, row), err
					}
					return row, err
				}
				if scenario.pageSeenBefore {
					require.NoError(t, pages.Set(ctx, "page", 0, withTags("t")))
					require.NoError(t, errOf(pages.Get(ctx, "page")))
				}
				if scenario.rowSeenBefore {
					require.NoError(t, errOf(rows.GetOrLoad(ctx, "row", loadRow)))
				}
				writer.invalidate(t, "t")

				rows.beforeTrip(step, func() {
					source.Store(1)
					writer.invalidate(t, "t")
					if scenario.otherReloadsRow {
						assert.NoError(t, writer.Set(ctx, "row", 1, withTags("t")))
					}
				})
				require.NoError(t, errOf(pages.GetOrLoad(ctx, "page", loadPage)))
				want := int(source.Load())
				rows.around.Store(nil)
				assert.Equal(t, ok(want), is(pages.GetOrLoad(ctx, "page", loadPage)), "%+v, step %d", scenario, step)
				assert.Equal(t, ok(want), is(rows.GetOrLoad(ctx, "row", loadRow)), "%+v, step %d", scenario, step)
				require.NoError(t, errors.Join(pages.Close(), rows.Close(), rows.tags.Close(), rows.client.Close()))
			}
		}
	})
}

// The inner load skips the log, so only the token that it passes up shows that its result is old.
func TestEarlyTokens_OfANestedLoadArePassedUp(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		rows, writer := openTagged[int](t, s.Client(), opts{}), openTagged[int](t, s.Client(), opts{})
		pages := newTyped[int](t, rows.client, opts{Prefix: "page:", Tags: rows.tags})
		// This Invalidate has written to the log before the page's load begins, and deletes the token only later.
		resume, paused := make(chan struct{}), make(chan struct{})
		writer.beforeTrip(2, func() {
			close(paused)
			<-resume
		})
		finishRow := startLoad(t, rows, "row", withTags("t"))
		invalidated := async(func() (int, error) { return 0, writer.tags.Invalidate(ctx, "t") })
		<-paused

		rowRead, carryOn := make(chan struct{}), make(chan struct{})
		page := joinWith(ctx, t, func(ctx context.Context) (int, error) {
			return pages.GetOrLoad(ctx, "page", func(ctx context.Context) (int, error) {
				defer func() {
					close(rowRead)
					<-carryOn
				}()
				return rows.GetOrLoad(ctx, "row", forbidden[int](t), withTags("t"))
			})
		})
		awaitMisses(t, rows, 2)
		assert.Equal(t, ok(1), finishRow(1, nil))
		<-rowRead
		close(resume)
		require.NoError(t, (<-invalidated).err)
		close(carryOn)
		assert.Equal(t, ok(1), <-page)
		assert.ErrorIs(t, errOf(pages.Get(ctx, "page")), typedcache.ErrMiss)
	})
}

func TestEarlyTokens_StoreNothingWhileAnInvalidationIsQueued(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		tagClient := s.Client()
		down := switchable(tagClient)
		tags := newTags(t, tagClient, typedcache.TagOptions{})
		c, other := newTyped[int](t, s.Client(), opts{Tags: tags}), openTagged[int](t, s.Client(), opts{})
		finish := startLoad(t, c, "k", withTags("t"))
		// The Invalidate is written to the log, but the token stays.
		down.only.Store(new(func(cmd redis.Cmder) bool { return cmd.Args()[len(cmd.Args())-1] == tagKey("t") }))
		down.Store(true)
		require.ErrorIs(t, tags.Invalidate(ctx, "t"), typedcache.ErrUnavailable)
		assert.Equal(t, ok(1), finish(1, nil))
		assert.ErrorIs(t, errOf(other.Get(ctx, "k")), typedcache.ErrMiss)
	})
}

// A load that begins under a tag's hold has no early token for it, so the log decides.
func TestEarlyTokens_AreNotTakenFromAHold(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		writer, c := guardedKinds(siteOf(s))["tags"](t, opts{}), openTagged[int](t, s.Client(), opts{})
		commit := beginChange(t, writer, "t")
		finish := startLoad(t, c, "k", withTags("t"))
		commit(nil)
		assert.Equal(t, ok(1), finish(1, nil))
		assert.Zero(t, s.Admin.Exists(ctx, "p:k").Val(), "a row that was read before the commit is not stored")
		assert.Equal(t, ok(2), is(c.GetOrLoad(ctx, "k", returning(2), withTags("t"))))
		assert.Equal(t, ok(2), is(c.Get(ctx, "k")))
	})
}

func TestEarlyTokens_AreNotBroughtBackByTheirExtension(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		c := openTagged[int](t, s.Client(), opts{LoadTimeout: 10 * time.Minute})
		finish := startLoad(t, c, "k", withTags("t"))
		assert.Greater(t, s.Admin.PTTL(ctx, tagKey("t")).Val(), 9*time.Minute, "the token outlives the load")
		s.Do("del", tagKey("t")) // An eviction writes nothing to the log.
		assert.Equal(t, ok(1), finish(1, nil))
		assert.Zero(t, s.Admin.Exists(ctx, tagKey("t")).Val())
		assert.ErrorIs(t, errOf(c.Get(ctx, "k")), typedcache.ErrMiss)
	})
}

package e2e_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/internal/load"
	"github.com/typedcache/typedcache/internal/redistest"
)

// stampede is many callers of one key, who arrive while the first caller's loader is running.
type stampede struct {
	// leasesRefused is true if each caller first waits for a lease that it does not get.
	leasesRefused bool

	loads        atomic.Int64
	entered      chan struct{}
	first, later chan struct{} // They are closed to let the first load, and all the later ones, return.
}

func newStampede() *stampede {
	return &stampede{entered: make(chan struct{}), first: make(chan struct{}), later: make(chan struct{})}
}

// pause must be called by each loader, after it has read the source. It returns the number of the load.
func (s *stampede) pause() int {
	n := int(s.loads.Add(1))
	if n > 1 {
		<-s.later
		return n
	}
	close(s.entered)
	<-s.first
	return n
}

// run makes n calls, and runs meanwhile after the first has begun to load. No later load returns before
// every caller that is left has begun to wait as often as waits says.
func (s *stampede) run(t testing.TB, n int, waits int64, meanwhile func(), call func(ctx context.Context, i int)) {
	t.Helper()
	var callers sync.WaitGroup
	waited := make([]atomic.Int64, n)
	start := func(i int) {
		callers.Go(func() {
			defer waited[i].Add(waits)
			call(load.TraceWaits(ctx, func() { waited[i].Add(1) }), i)
		})
	}
	await := func(callers int, waits int64) {
		for i := range callers {
			redistest.Eventually(t, "each caller waits", func() bool { return waited[i].Load() >= waits })
		}
	}
	start(0)
	<-s.entered
	meanwhile()
	for i := 1; i < n; i++ {
		start(i)
		if s.leasesRefused {
			await(i+1, 2)
		}
	}
	await(n, min(waits, 1))
	close(s.first)
	await(n, waits)
	close(s.later)
	callers.Wait()
}

type article struct {
	Title  string
	Score  float64
	Date   time.Time
	Counts map[string]int
}

// unstorable has, for each reason, a change that keeps an article out of a cache with smallValues.
var unstorable = map[string]func(*article){
	"invalid UTF-8": func(a *article) { a.Title = "caf\xe9" },
	"NaN":           func(a *article) { a.Score = math.NaN() },
	"year 10000":    func(a *article) { a.Date = time.Date(10000, 1, 1, 0, 0, 0, 0, time.UTC) },
	"too large":     func(a *article) { a.Title = strings.Repeat("x", 2*smallValues) },
}

const smallValues = 200

func newArticle(changes ...func(*article)) article {
	a := article{Title: "cafe", Counts: map[string]int{"views": 1}}
	for _, change := range changes {
		change(&a)
	}
	return a
}

// assertOwnCopies compares texts, because NaN equals nothing. It changes each of got.
func assertOwnCopies(t *testing.T, want article, got []article) {
	t.Helper()
	for _, a := range got {
		require.Equal(t, fmt.Sprint(want), fmt.Sprint(a))
		a.Counts["views"]++
	}
}

func TestGetOrLoad_SharesAValueThatCannotBeStored(t *testing.T) {
	t.Parallel()
	everywhere(t, func(t *testing.T, p backend) {
		for key, spoil := range unstorable {
			var reported reports
			c := open[article](t, p, opts{MaxValueSize: smallValues, OnError: reported.add})
			s, source, got := newStampede(), newArticle(spoil), make([]article, 500)
			s.run(t, len(got), 2, func() {}, func(ctx context.Context, i int) {
				var err error
				got[i], err = c.GetOrLoad(ctx, key, func(context.Context) (article, error) {
					s.pause()
					return source, nil
				})
				assert.NoError(t, err)
			})
			assertOwnCopies(t, newArticle(spoil), append(got, source))
			assert.Equal(t, []uint64{1, 1, 499}, []uint64{c.Stats().Loads, c.Stats().NotStored, c.Stats().Joined}, key)
			assert.Empty(t, p.raw(key))
			assert.Equal(t, 1, reported.count(), key)
			assert.Equal(t, key == "too large", errors.Is(reported.all(), typedcache.ErrTooLarge), key)
			assert.Equal(t, key != "too large", errors.Is(reported.all(), typedcache.ErrLossy), key)
		}
	})
}

func TestGetManyOrLoad_StoresTheRowsBesideOneThatCannotBeStored(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, server *redistest.Server) {
		for name, spoil := range unstorable {
			c := newTyped[article](t, server.Client(), opts{
				Prefix: name, MaxValueSize: smallValues, OnError: expect(t, typedcache.ErrLossy, typedcache.ErrTooLarge),
			})
			s, keys := newStampede(), []string{"a", "bad", "z"}
			good, bad := make([]article, 500), make([]article, 500)
			s.run(t, len(good), 2, func() {}, func(ctx context.Context, i int) {
				rows, err := c.GetManyOrLoad(ctx, keys, func(context.Context, []string) (map[string]article, error) {
					s.pause()
					return map[string]article{"a": newArticle(), "bad": newArticle(spoil), "z": newArticle()}, nil
				})
				assert.NoError(t, err)
				good[i], bad[i] = rows["z"], rows["bad"]
			})
			assertOwnCopies(t, newArticle(), good)
			assertOwnCopies(t, newArticle(spoil), bad)
			assert.Equal(t, []uint64{1, 1}, []uint64{c.Stats().Loads, c.Stats().NotStored}, name)
			assert.Equal(t, ok(map[string]article{"a": newArticle(), "z": newArticle()}), is(c.GetMany(ctx, keys)), name)
		}
	})
}

func TestGetOrLoad_SharesAResultThatSawTwoTokensForOneTag(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, server *redistest.Server) {
		client := server.Client()
		products := openTagged[int](t, client, opts{})
		pages := newTyped[article](t, client, opts{Prefix: "page:", Tags: products.tags})
		s, got := newStampede(), make([]article, 500)
		page := func(in context.Context) (article, error) {
			defer s.pause()
			for _, key := range []string{"tea", "pot"} {
				assert.NoError(t, errOf(products.GetOrLoad(in, key, returning(1), withTags("category"))))
				products.invalidate(t, "category") // This hits every load, as a steady stream of them would.
			}
			return newArticle(), nil
		}
		s.run(t, len(got), 2, func() {}, func(ctx context.Context, i int) {
			var err error
			got[i], err = pages.GetOrLoad(ctx, "k", page)
			assert.NoError(t, err)
		})
		assertOwnCopies(t, newArticle(), got)
		assert.Equal(t, []uint64{2, 2}, []uint64{pages.Stats().Loads, pages.Stats().NotStored})
		assert.Same(t, miss, errOf(pages.Get(ctx, "k")))
	})
}

// loadPaths are the situations in which a call can run a loader.
var loadPaths = map[string]func(ctx context.Context, call func(context.Context) error) error{
	"plain":       func(ctx context.Context, call func(context.Context) error) error { return call(ctx) },
	"Bypass":      func(ctx context.Context, call func(context.Context) error) error { return call(typedcache.Bypass(ctx)) },
	"in a Change": typedcache.Change,
}

func TestGetOrLoad_ReturnsTheSameValueOnEveryPath(t *testing.T) {
	t.Parallel()
	type account struct {
		Extra  any
		secret string
	}
	source, want := account{Extra: 1, secret: "s"}, account{Extra: 1.0}
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		c := newTyped[account](t, s.Client(), opts{Unstored: []string{"account.secret"}})
		same := func(ctx context.Context, key string) {
			assert.Equal(t, ok(want), is(c.GetOrLoad(ctx, key, returning(source))), key)
			key += " batch"
			assert.Equal(t, ok(map[string]account{key: want}), is(c.GetManyOrLoad(ctx, []string{key}, func(context.Context, []string) (map[string]account, error) {
				return map[string]account{key: source}, nil
			})), key)
		}
		for name, path := range loadPaths {
			require.NoError(t, path(ctx, func(ctx context.Context) error {
				same(ctx, name)
				same(ctx, name) // On the plain path these are hits.
				return nil
			}))
		}
		require.NoError(t, typedcache.Change(ctx, func(in context.Context) error {
			defer same(ctx, "held")
			return c.Delete(in, "held", "held batch")
		}))
	})
}

func TestGetOrLoad_TreatsALossyValueAlikeOnEveryPath(t *testing.T) {
	t.Parallel()
	s := redistest.Start(t, "")
	for name, path := range loadPaths {
		for _, reason := range []string{"invalid UTF-8", "NaN"} {
			var reported reports
			c, strict := newTyped[article](t, s.Client(), opts{OnError: reported.add}), newTyped[article](t, s.Client(), opts{Verify: true})
			source := returning(newArticle(unstorable[reason]))
			require.ErrorIs(t, path(ctx, func(ctx context.Context) error {
				got, err := c.GetOrLoad(ctx, "k", source)
				require.NoError(t, err)
				assertOwnCopies(t, newArticle(unstorable[reason]), []article{got})
				return errOf(strict.GetOrLoad(ctx, "k", source))
			}), typedcache.ErrLossy, name)
			require.ErrorIs(t, reported.all(), typedcache.ErrLossy, name)
			assert.EqualValues(t, 1, c.Stats().NotStored, name)
		}
	}
}

func TestGetOrLoad_RefusesALoaderThatAsksForItsOwnKeyOnEveryPath(t *testing.T) {
	t.Parallel()
	everywhere(t, func(t *testing.T, p backend) {
		for name, path := range loadPaths {
			c := open[int](t, p, opts{})
			var loadA func(ctx context.Context) (int, error)
			loadB := func(ctx context.Context) (int, error) { return c.GetOrLoad(ctx, "a", loadA) }
			for _, loadA = range []func(context.Context) (int, error){
				loadB,
				func(ctx context.Context) (int, error) { return c.GetOrLoad(ctx, "b", loadB) },
				func(ctx context.Context) (int, error) { return loadB(typedcache.Bypass(ctx)) },
				func(ctx context.Context) (int, error) {
					return 0, typedcache.Change(ctx, func(ctx context.Context) error { return errOf(loadB(ctx)) })
				},
			} {
				require.ErrorContains(t, path(ctx, func(ctx context.Context) error { return errOf(loadB(ctx)) }), "the key that it is loading", name)
			}
			assert.EqualValues(t, 5, c.Stats().Loads, name)
		}
	})
}

func TestGetManyOrLoad_RefusesALoaderThatAsksForOneOfItsKeysOnEveryPath(t *testing.T) {
	t.Parallel()
	c := newTyped[string](t, redistest.Start(t, "").Client(), opts{})
	for name, path := range loadPaths {
		require.ErrorContains(t, path(ctx, func(ctx context.Context) error {
			return errOf(c.GetManyOrLoad(ctx, []string{"a", "b"}, func(ctx context.Context, _ []string) (texts, error) {
				return c.GetManyOrLoad(ctx, []string{"c", "b"}, echo)
			}))
		}), "the key that it is loading", name)
	}
}

package e2e_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/internal/redistest"
)

// nest is a cache of products, and one of pages that are built on them.
type nest struct {
	products *tagged[int]
	pages    *typedcache.Typed[int]
}

func newNest(t *testing.T, client redis.UniversalClient, inner, outer opts) nest {
	n := nest{products: openTagged[int](t, client, inner)}
	outer.Prefix, outer.Tags = "page:", n.products.tags
	n.pages = newTyped[int](t, client, outer)
	return n
}

// page loads the page "k" from the product "k", whose loader gives price.
func (n nest) page(price int) answer[int] {
	return is(n.pages.GetOrLoad(ctx, "k", func(ctx context.Context) (int, error) {
		return n.products.GetOrLoad(ctx, "k", tagging(returning(price), "x"))
	}))
}

func (n nest) storedPage() answer[int] { return is(n.pages.Get(ctx, "k")) }

var missed = answer[int]{err: miss}

func TestNestedCaches(t *testing.T) {
	t.Parallel()
	onEachSite(t, map[string]func(*testing.T, site){
		"every read passes its tags on":      everyReadPassesTagsOn,
		"tags pass through three levels":     threeLevels,
		"an absent inner row":                absentInnerRow,
		"a stale inner value is not stored":  staleInnerValue,
		"an outdated inner load":             outdatedInnerLoad,
		"a read in the midst of Invalidate":  readAmidInvalidate,
		"too many inherited tags":            tooManyInherited,
		"other Tags are not inherited":       otherTags,
		"a private inner value stays so":     privateInnerValue,
		"a joiner after an inner Invalidate": joinerAfterInnerInvalidate,
	})
}

func everyReadPassesTagsOn(t *testing.T, s site) {
	n := newNest(t, s.Client(), opts{}, opts{})
	loadAll := func(ctx context.Context, missing []string) (map[string]int, error) {
		typedcache.AddKeyTags(ctx, "k", "x")
		return map[string]int{"k": 1}, nil
	}
	reads := map[string]func(context.Context) error{
		"Get":     func(ctx context.Context) error { return errOf(n.products.Get(ctx, "k")) },
		"GetEx":   func(ctx context.Context) error { return errOf(n.products.GetEx(ctx, "k", time.Hour)) },
		"GetMany": func(ctx context.Context) error { return errOf(n.products.GetMany(ctx, []string{"k"})) },
		"a hit":   func(ctx context.Context) error { return errOf(n.products.GetOrLoad(ctx, "k", forbidden[int](t))) },
		"a load": func(ctx context.Context) error {
			return errors.Join(n.products.Delete(ctx, "k"), errOf(n.products.GetOrLoad(ctx, "k", tagging(returning(1), "x"))))
		},
		"a batch": func(ctx context.Context) error {
			return errors.Join(n.products.Delete(ctx, "k"), errOf(n.products.GetManyOrLoad(ctx, []string{"k"}, loadAll)))
		},
	}
	for name, read := range reads {
		require.NoError(t, n.products.Set(ctx, "k", 1, withTags("x")))
		assert.Equal(t, ok(1), is(n.pages.GetOrLoad(ctx, "k", func(ctx context.Context) (int, error) { return 1, read(ctx) })), name)
		assert.Equal(t, ok(1), n.storedPage(), name)
		n.products.invalidate(t, "x")
		assert.Equal(t, missed, n.storedPage(), name)
	}
}

func threeLevels(t *testing.T, s site) {
	n := newNest(t, s.Client(), opts{}, opts{})
	require.NoError(t, n.products.Set(ctx, "k", 1, withTags("x")))
	assert.Equal(t, ok(1), is(n.pages.GetOrLoad(ctx, "site", func(ctx context.Context) (int, error) {
		return n.pages.GetOrLoad(ctx, "k", func(ctx context.Context) (int, error) { return n.products.Get(ctx, "k") })
	})))
	assert.Equal(t, ok(1), is(n.pages.Get(ctx, "site")))
	s.advance(59 * time.Minute)
	assert.Equal(t, ok(1), is(n.pages.Get(ctx, "site")))
	n.products.invalidate(t, "x")
	assert.Equal(t, missed, is(n.pages.Get(ctx, "site")))
}

func absentInnerRow(t *testing.T, s site) {
	for _, notFoundTTL := range []time.Duration{0, time.Minute} {
		n := newNest(t, s.Client(), opts{NotFoundTTL: notFoundTTL}, opts{NotFoundTTL: time.Hour})
		product := func(ctx context.Context) (int, error) {
			return n.products.GetOrLoad(ctx, "k", failing[int](typedcache.ErrNotFound), withTags("x"))
		}
		for range 2 { // The second time, it may be cached.
			require.ErrorIs(t, errOf(n.pages.GetOrLoad(ctx, "k", product)), typedcache.ErrNotFound)
			assert.Equal(t, missed, n.storedPage(), "the outer cache does not store the inner ErrNotFound")
		}
		assert.Equal(t, ok(404), is(n.pages.GetOrLoad(ctx, "k", func(ctx context.Context) (int, error) {
			assert.ErrorIs(t, errOf(product(ctx)), typedcache.ErrNotFound)
			return 404, nil
		})))
		assert.Equal(t, ok(404), n.storedPage())
		n.products.invalidate(t, "x")
		assert.Equal(t, missed, n.storedPage())
	}
}

func staleInnerValue(t *testing.T, s site) {
	n := newNest(t, s.Client(), opts{TTL: time.Minute, StaleWhileRevalidate: time.Hour}, opts{})
	require.NoError(t, n.products.Set(ctx, "k", 1))
	s.advance(2 * time.Minute)
	assert.Equal(t, ok(1), n.page(2))
	assert.Equal(t, missed, n.storedPage())
	redistest.Eventually(t, "the product is refreshed", func() bool { return is(n.products.Get(ctx, "k")) == ok(2) })
	assert.Equal(t, ok(2), n.page(3))
	assert.Equal(t, ok(2), n.storedPage())
}

func outdatedInnerLoad(t *testing.T, s site) {
	n := newNest(t, s.Client(), opts{}, opts{})
	assert.Equal(t, ok(1), is(n.pages.GetOrLoad(ctx, "k", func(ctx context.Context) (int, error) {
		return n.products.GetOrLoad(ctx, "k", func(context.Context) (int, error) { return 1, n.products.Delete(ctx, "k") })
	})))
	assert.Equal(t, missed, n.storedPage())
}

// The page's load begins after the log is written, and ends after the token is deleted.
func readAmidInvalidate(t *testing.T, s site) {
	n, writer := newNest(t, s.Client(), opts{}, opts{}), openTagged[int](t, s.Client(), opts{})
	assert.Equal(t, ok(1), n.page(1))
	require.NoError(t, n.pages.Delete(ctx, "k"))
	read, invalidated := make(chan struct{}), make(chan struct{})
	var page <-chan answer[int]
	var once sync.Once
	writer.hook(func(_ context.Context, cmds []redis.Cmder, send func() error) error {
		if isRemoval(cmds[0]) {
			once.Do(func() {
				page = async(func() (int, error) {
					return n.pages.GetOrLoad(ctx, "k", func(ctx context.Context) (int, error) {
						defer func() { close(read); <-invalidated }()
						return n.products.Get(ctx, "k")
					})
				})
				<-read
			})
		}
		return send()
	})
	writer.invalidate(t, "x")
	require.NoError(t, writer.Set(ctx, "other", 1, withTags("x"))) // This gives the tag a new token.
	close(invalidated)
	assert.Equal(t, ok(1), <-page)
	assert.Equal(t, missed, n.storedPage())
}

func tooManyInherited(t *testing.T, s site) {
	var reported reports
	n := newNest(t, s.Client(), opts{}, opts{OnError: reported.add, StaleWhileRevalidate: time.Hour})
	require.NoError(t, n.products.Set(ctx, "k", 1, withTags(names(1000)...)))
	page := func(ctx context.Context) (int, error) { return n.products.Get(ctx, "k") }
	assert.Equal(t, ok(1), is(n.pages.GetOrLoad(ctx, "at the bound", page)))
	require.NoError(t, reported.all())
	assertTTL[int](t, n.pages, "at the bound", time.Hour)

	assert.Equal(t, ok(1), is(n.pages.GetOrLoad(ctx, "k", page, withTags("own"))))
	require.ErrorContains(t, reported.all(), "over 1000 tags")
	assert.Equal(t, 1, reported.count())
	s.advance(4 * time.Second)
	assert.Equal(t, ok(2), is(n.pages.GetOrLoad(ctx, "k", returning(2))), "it is not even served as stale")
}

func otherTags(t *testing.T, s site) {
	client := s.Client()
	products := openTagged[int](t, client, opts{})
	tags, err := typedcache.NewTags(client, typedcache.TagOptions{Prefix: "other:", Timeout: patient})
	require.NoError(t, err)
	closeAtEnd(t, tags)
	for i, outer := range []*typedcache.Tags{nil, tags} {
		var reported reports
		n := nest{products, newTyped[int](t, client, opts{Prefix: fmt.Sprint("page", i), Tags: outer, OnError: reported.add})}
		assert.Equal(t, ok(1), is(n.pages.GetOrLoad(ctx, "untagged", func(ctx context.Context) (int, error) {
			return products.GetOrLoad(ctx, "untagged", returning(1))
		})))
		require.NoError(t, reported.all())
		for range 3 {
			assert.Equal(t, ok(1), n.page(1))
			assert.Equal(t, ok(1), n.storedPage())
			require.NoError(t, n.pages.Delete(ctx, "k"))
		}
		require.ErrorContains(t, reported.all(), errOtherTags.Error())
		require.ErrorContains(t, reported.all(), "the same Options.Tags")
		assert.Equal(t, 1, reported.count(), "it is reported once for each cache")
	}
}

func privateInnerValue(t *testing.T, s site) {
	n := newNest(t, s.Client(), opts{}, opts{})
	assert.Equal(t, ok(1), is(n.pages.GetOrLoad(ctx, "k", func(ctx context.Context) (int, error) {
		return n.products.GetOrLoad(ctx, "k", private(returning(1)))
	})))
	assert.Equal(t, missed, n.storedPage())
}

func joinerAfterInnerInvalidate(t *testing.T, s site) {
	n := newNest(t, s.Client(), opts{}, opts{})
	require.NoError(t, n.products.Set(ctx, "k", 1, withTags("x")))
	g := newGate[int]()
	first := async(func() (int, error) {
		return n.pages.GetOrLoad(ctx, "k", func(ctx context.Context) (int, error) {
			assert.Equal(t, ok(1), is(n.products.Get(ctx, "k")))
			return g.load(ctx)
		})
	})
	<-g.entered
	n.products.invalidate(t, "x")
	joiner := join[int](ctx, t, n.pages, "k", returning(2))
	g.results <- ok(1)
	assert.Equal(t, ok(1), <-first)
	assert.Equal(t, ok(2), <-joiner)
}

func TestNestedCaches_LoaderSkipsTheLocalTier(t *testing.T) {
	t.Parallel()
	redistest.EachReal(t, func(t *testing.T, s *redistest.Server) {
		n := newNest(t, s.Client(), withLocal(opts{}), opts{})
		require.NoError(t, n.products.Set(ctx, "k", 1, withTags("x")))
		awaitLocal(t, n.products.Typed, "k", 1)
		before := n.products.Stats().LocalHits
		var kept context.Context
		assert.Equal(t, ok(1), is(n.pages.GetOrLoad(ctx, "k", func(ctx context.Context) (int, error) {
			kept = ctx
			return 1, errors.Join(errOf(n.products.Get(ctx, "k")), errOf(n.products.GetMany(ctx, []string{"k"})),
				errOf(n.products.GetOrLoad(ctx, "k", forbidden[int](t))))
		})))
		assert.Equal(t, before, n.products.Stats().LocalHits)
		redistest.Eventually(t, "a finished loader's context is an ordinary one", func() bool {
			return errOf(n.products.Get(context.WithoutCancel(kept), "k")) == nil && n.products.Stats().LocalHits > before
		})
	})
}

func TestNestedCaches_ResultBuiltOnAHashIsStoredUnlessThatIsBeingRemoved(t *testing.T) {
	t.Parallel()
	everywhere(t, func(t *testing.T, p backend) {
		client, _ := withoutRemovals(p.Server)
		inner, pages := openOn[int](t, p, client, opts{OnError: expect(t, typedcache.ErrUnavailable)}), newTyped[int](t, p.Client(), opts{Prefix: "page:"})
		page := func(ctx context.Context) (int, error) { return inner.GetOrLoad(ctx, "k", returning(1)) }
		assert.Equal(t, ok(1), is(pages.GetOrLoad(ctx, "usual", page)))
		require.Error(t, inner.Delete(ctx, "k"))
		assert.Equal(t, ok(1), is(pages.GetOrLoad(ctx, "unleased", page)))
		assert.Equal(t, ok(map[string]int{"usual": 1}), is(pages.GetMany(ctx, []string{"usual", "unleased"})))
	})
}

func TestNestedCaches_FailedLoadPassesUpItsTagsAndPrivacy(t *testing.T) {
	t.Parallel()
	n := newNest(t, redistest.Start(t, "").Client(), opts{}, opts{})
	withoutProduct := func(load func(context.Context) (int, error)) answer[int] {
		return is(n.pages.GetOrLoad(ctx, "k", func(ctx context.Context) (int, error) {
			assert.Same(t, errSource, errOf(n.products.GetOrLoad(ctx, "k", load, withTags("x"))))
			return 0, nil
		}))
	}
	assert.Equal(t, ok(0), withoutProduct(failing[int](errSource)))
	assert.Equal(t, ok(0), n.storedPage())
	require.NoError(t, n.products.tags.Invalidate(ctx, "x"))
	assert.Equal(t, missed, n.storedPage())

	assert.Equal(t, ok(0), withoutProduct(func(ctx context.Context) (int, error) {
		typedcache.OverrideTTL(ctx, 0)
		return 0, errSource
	}))
	assert.Equal(t, missed, n.storedPage())
}

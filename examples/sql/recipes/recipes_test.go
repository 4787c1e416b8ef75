package recipes_test

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/cachetest"
	"github.com/typedcache/typedcache/examples/sql/recipes"
	"github.com/typedcache/typedcache/internal/redistest"
)

var secret = bytes.Repeat([]byte{7}, 32)

// opened returns a function that checks err, closes c at the end of the test, and returns c.
func opened[C interface{ Close() error }](c C, err error) func(*testing.T) C {
	return func(t *testing.T) C {
		require.NoError(t, err)
		t.Cleanup(func() { assert.NoError(t, c.Close()) })
		return c
	}
}

func openCache[T any](t *testing.T, s *redistest.Server) *typedcache.Typed[T] {
	return opened(typedcache.New[T](s.Client(), typedcache.Options{Prefix: "cache:", TTL: 24 * time.Hour}))(t)
}

func TestTenantStore_RemovesOnlyWhatItIsAskedTo(t *testing.T) {
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		ctx, client := t.Context(), s.Client()
		tags := opened(typedcache.NewTags(client, typedcache.TagOptions{Prefix: "tag:"}))(t)
		var loaded []string
		store := &recipes.TenantStore{
			Tags:  tags,
			Cache: opened(typedcache.New[recipes.Product](client, typedcache.Options{Prefix: "product:", TTL: time.Hour, Tags: tags}))(t),
			Query: func(_ context.Context, tenant, id string) (recipes.Product, error) {
				loaded = append(loaded, tenant+" "+id)
				return recipes.Product{ID: id, Category: tenant}, nil
			},
		}
		// Without JoinKey, the last two would have the same key.
		loadsOfReadingAll := func() []string {
			loaded = nil
			for _, want := range []recipes.Product{{Category: "a", ID: "1"}, {Category: "a", ID: "b:1"}, {Category: "a:b", ID: "1"}} {
				got, err := store.Product(ctx, want.Category, want.ID)
				require.NoError(t, err)
				assert.Equal(t, want, got)
			}
			return loaded
		}
		assert.Len(t, loadsOfReadingAll(), 3)
		require.NoError(t, store.ProductChanged(ctx, "a", "1"))
		assert.Equal(t, []string{"a 1"}, loadsOfReadingAll())
		require.NoError(t, store.TenantChanged(ctx, "a"))
		assert.Equal(t, []string{"a 1", "a b:1"}, loadsOfReadingAll())
		require.NoError(t, store.EraseTenant(ctx, "a"))
		assert.Equal(t, []string{"product:a%3Ab:1"}, s.Admin.Keys(ctx, "product:*").Val())
	})
}

func TestProfiles_ShowRedisNeitherAddressNorValue(t *testing.T) {
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		ctx := t.Context()
		profiles := recipes.ByHashedEmail(opened(recipes.NewProfiles(s.Client(), secret))(t), []byte("another secret"))
		want := recipes.Profile{Name: "A customer", Address: "1 Example Street"}
		require.NoError(t, profiles.Set(ctx, "customer@example.com", want))
		got, err := profiles.Get(ctx, "customer@example.com")
		require.NoError(t, err)
		assert.Equal(t, want, got)

		keys := s.Admin.Keys(ctx, "*").Val()
		require.Len(t, keys, 1)
		assert.Regexp(t, `^profile:[0-9a-f]{64}$`, keys[0])
		assert.NotContains(t, s.Admin.Get(ctx, keys[0]).Val(), want.Address)
	})
}

func TestToken_IsFetchedOncePerLifetimeAndOncePerOutage(t *testing.T) {
	server := cachetest.New(t)
	fetches := 0
	provider := &recipes.Provider{
		Tokens: opened(recipes.NewTokens(server.Client(), secret))(t),
		FetchToken: func(context.Context, string) (string, time.Duration, error) {
			fetches++
			return "token" + strconv.Itoa(fetches), time.Hour, nil
		},
	}
	expect := func(want string) {
		t.Helper()
		for range 100 {
			token, err := provider.Token(t.Context(), "shop")
			require.NoError(t, err)
			require.Equal(t, want, token)
		}
	}
	expect("token1")
	server.Advance(53 * time.Minute)
	expect("token1")
	server.Advance(time.Minute)
	expect("token2")
	server.Down()
	expect("token3")
	server.Up()
}

func TestWarm_LoadsOnlyWhatIsMissing(t *testing.T) {
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		options := typedcache.Options{Prefix: "product:", TTL: time.Hour, Timeout: time.Minute}
		products := opened(typedcache.New[recipes.Product](s.Client(), options))(t)
		ids := make([]string, 600)
		for i := range ids {
			ids[i] = strconv.Itoa(i)
		}
		var batches []int
		load := func(_ context.Context, missing []string) (map[string]recipes.Product, error) {
			batches = append(batches, len(missing))
			found := map[string]recipes.Product{}
			for _, id := range missing {
				found[id] = recipes.Product{ID: id}
			}
			return found, nil
		}
		require.NoError(t, recipes.Warm(t.Context(), products, ids[:10], load))
		require.NoError(t, recipes.Warm(t.Context(), products, ids, load))
		assert.Equal(t, []int{10, 490, 100}, batches)
		cached, err := products.GetMany(t.Context(), ids)
		require.NoError(t, err)
		assert.Len(t, cached, len(ids))
	})
}

func TestRefresh_ServesTheOldValueUntilTheNewOneIsStored(t *testing.T) {
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		products := opened(recipes.NewRefreshingCache(s.Client()))(t)
		read := func(inSource int) int {
			p, err := products.GetOrLoad(t.Context(), "teapot", func(context.Context) (recipes.Product, error) {
				return recipes.Product{Cents: inSource}, nil
			})
			require.NoError(t, err)
			return p.Cents
		}
		require.NoError(t, recipes.Refresh(t.Context(), products, "teapot"))
		require.Equal(t, 100, read(100))
		require.NoError(t, recipes.Refresh(t.Context(), products, "teapot"))
		s.Advance(time.Second)
		assert.Equal(t, 100, read(200))
		redistest.Eventually(t, "the refresh has ended", func() bool { return read(200) == 200 })
	})
}

func TestOnce_RunsWorkOnceForEachKey(t *testing.T) {
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		attempts := openCache[recipes.Attempt](t, s)
		once := func(work func() (string, error)) (string, error) {
			return recipes.Once(t.Context(), attempts, "key", work)
		}
		unwanted := func() (string, error) { return "", errors.New("the work ran again") }

		errDeclined := errors.New("declined")
		_, err := once(func() (string, error) { return "", errDeclined })
		require.ErrorIs(t, err, errDeclined)
		_, err = once(unwanted)
		require.ErrorIs(t, err, recipes.ErrInProgress)

		s.Advance(time.Minute)
		response, err := once(func() (string, error) {
			_, err := once(unwanted)
			assert.ErrorIs(t, err, recipes.ErrInProgress)
			return "receipt", nil
		})
		require.NoError(t, err)
		assert.Equal(t, "receipt", response)

		s.Advance(time.Hour)
		response, err = once(unwanted)
		require.NoError(t, err)
		assert.Equal(t, "receipt", response)
	})
}

func TestCounters_LoseNoIncrement(t *testing.T) {
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		var downloadSum, viewSum atomic.Int64
		var callers sync.WaitGroup
		for range 2 {
			downloads, client := openCache[int](t, s), s.Client()
			for range 10 {
				callers.Go(func() {
					n, err := recipes.CountDownload(t.Context(), downloads, "7")
					assert.NoError(t, err)
					downloadSum.Add(int64(n))
					views, err := recipes.CountView(t.Context(), client, "home")
					assert.NoError(t, err)
					viewSum.Add(views)
				})
			}
		}
		callers.Wait()
		// Each count from 1 to 20 has been returned once.
		assert.EqualValues(t, 210, downloadSum.Load())
		assert.EqualValues(t, 210, viewSum.Load())
	})
}

func TestRegistry_ReportsHealthAndClosesEveryCache(t *testing.T) {
	server := cachetest.New(t)
	caches, err := recipes.OpenCaches(server.Client())
	require.NoError(t, err)
	health := func() string {
		w := httptest.NewRecorder()
		caches.Health(w, nil)
		require.Equal(t, http.StatusOK, w.Code)
		return w.Body.String()
	}
	assert.JSONEq(t, `{"list":"ok","product":"ok","user":"ok"}`, health())
	require.NoError(t, caches.Users.Set(t.Context(), "7", recipes.User{ID: "7"}))
	server.Down()
	require.NoError(t, caches.Users.Delete(typedcache.BestEffort(t.Context()), "7"))
	assert.JSONEq(t, `{"list":"ok","product":"ok","user":"degraded"}`, health())

	all := []*typedcache.Typed[int]{}
	for i := range 9 {
		all = append(all, recipes.Open[int](caches.Registry, "count"+strconv.Itoa(i), time.Hour))
	}
	require.NoError(t, caches.Err)
	server.Up()
	require.NoError(t, caches.Close())
	assert.Zero(t, server.Client().Exists(t.Context(), "shop:user:7").Val(), "the failed Delete has been sent")
	for _, cache := range all {
		assert.ErrorIs(t, cache.Set(t.Context(), "key", 1), typedcache.ErrClosed)
	}
}

func TestOpen_CollectsErrors(t *testing.T) {
	r := opened(recipes.NewRegistry(cachetest.New(t).Client()), nil)(t)
	assert.Nil(t, recipes.Open[int](r, "count", 0))
	assert.NotNil(t, recipes.Open[string](r, "name", time.Hour))
	assert.ErrorIs(t, r.Err, typedcache.ErrInvalidTTL)
}

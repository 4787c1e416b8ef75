package e2e_test

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"testing"
	"time"
	"weak"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/internal/redistest"
	"github.com/typedcache/typedcache/ratelimit"
	"github.com/typedcache/typedcache/session"
)

func TestClose_DisturbsNoOtherCacheOfTheClient(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		client := s.Client()
		closed, kept := newTyped[int](t, client, opts{Prefix: "closed:"}), newTyped[int](t, client, opts{})
		require.NoError(t, kept.Set(ctx, "k", 1))
		finish := startLoad(t, kept, "loading")
		read := func(ctx context.Context, _ int) { assert.Equal(t, ok(1), is(kept.Get(ctx, "k"))) }
		jammed(t, client, kept, 20, read, func() { assert.NoError(t, closed.Close()) })
		assert.Equal(t, ok(2), finish(2, nil))
		assert.Equal(t, ok(2), is(kept.Get(ctx, "loading")))

		// Only the client's probe ends an outage for those who are skipped, so it must still run.
		proxy, distant := s.Proxy()
		brief := opts{Timeout: 50 * time.Millisecond}
		closed, kept = newTyped[int](t, distant, brief), newTyped[int](t, distant, brief)
		proxy.Silence(true)
		for range 4 {
			require.ErrorIs(t, errOf(closed.Get(ctx, "k")), typedcache.ErrUnavailable)
		}
		require.NoError(t, closed.Close())
		require.ErrorIs(t, errOf(kept.Get(ctx, "k")), typedcache.ErrUnavailable)
		proxy.Silence(false)
		redistest.Eventually(t, "the other cache reads again", func() bool { return is(kept.Get(ctx, "k")) == ok(1) })
	})
}

// useEverything uses each kind of a client's users once, and closes none of them.
func useEverything(t *testing.T, client *redis.Client) {
	ignore := func(context.Context, error) {} // A tracking connection may outlive the test that would get its report.
	tags, err := typedcache.NewTags(client, typedcache.TagOptions{Prefix: "tag:", Timeout: patient, OnError: ignore})
	require.NoError(t, err)
	c, cacheErr := typedcache.New[int](client, withTestDefaults(t, withLocal(opts{Tags: tags, OnError: ignore})))
	h, hashErr := typedcache.NewHashField[int](client, typedcache.HashOptions{Prefix: "h:", TTL: time.Hour, Timeout: patient})
	sessions, sessionErr := session.New(client, session.Options{Prefix: "s:", Timeout: patient})
	limiter, limiterErr := ratelimit.New(client, ratelimit.Options{Prefix: "r:", Timeout: patient, Limits: []ratelimit.Limit{ratelimit.PerHour(1000)}})
	require.NoError(t, errors.Join(cacheErr, hashErr, sessionErr, limiterErr))

	require.NoError(t, c.Delete(ctx, "k"))
	require.Equal(t, ok(1), is(c.GetOrLoad(ctx, "k", returning(1), withTags("a"))))
	awaitLocal(t, c, "k", 1)
	require.NoError(t, errors.Join(h.Set(ctx, "h", "f", 1), errOf(limiter.Allow(ctx, "ann"))))
	loggedIn(t, sessions, "")
}

// The test is serial, because it collects garbage again and again.
func TestDroppedClients_LeaveNoMemoryAndNoGoroutine(t *testing.T) {
	s := redistest.Start(t, redistest.Newest(t))
	var running func() int
	var clients []weak.Pointer[redis.Client]
	t.Run("use", func(t *testing.T) {
		running = redistest.LabelGoroutines(t)
		for i := range 10 {
			client := redis.NewClient(&redis.Options{Addr: s.Addr})
			useEverything(t, client)
			clients = append(clients, weak.Make(client))
			if i%2 == 0 {
				require.NoError(t, client.Close())
			}
		}
	})
	redistest.Eventually(t, "the clients are collected", func() bool {
		runtime.GC()
		return !slices.ContainsFunc(clients, func(client weak.Pointer[redis.Client]) bool { return client.Value() != nil })
	})
	redistest.Eventually(t, "their goroutines and tracking connections have ended", func() bool { return running() == 0 && trackingConnsTo(s) == 0 })
}

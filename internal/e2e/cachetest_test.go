package e2e_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/cachetest"
	"github.com/typedcache/typedcache/ratelimit"
	"github.com/typedcache/typedcache/session"
)

// acrossOutages fails call more often than opens a breaker, and expects the very next one to work.
func acrossOutages(t *testing.T, server *cachetest.Server, call func() error) {
	t.Helper()
	for range 2 {
		server.Down()
		for range 10 {
			require.ErrorIs(t, call(), typedcache.ErrUnavailable)
		}
		server.Up()
		require.NoError(t, call())
	}
}

func TestCachetest_DownAndUpReachCaches(t *testing.T) {
	t.Parallel()
	server := cachetest.New(t)
	s := newObservedSet(t, server.Client(), typedcache.ErrUnavailable)
	acrossOutages(t, server, func() error { return s.typed.Set(ctx, "k", 1) })
	acrossOutages(t, server, func() error { return errOf(s.typed.Get(ctx, "k")) })
	acrossOutages(t, server, func() error { return s.hash.Set(ctx, "h", "f", 1) })
	acrossOutages(t, server, func() error { return errOf(s.hash.Get(ctx, "h", "f")) })
	acrossOutages(t, server, func() error { return s.tags.Invalidate(ctx, "tag") })

	server.Down()
	assert.Equal(t, ok(2), is(s.typed.GetOrLoad(ctx, "k", returning(2))))
	assert.ErrorIs(t, server.Client().Ping(ctx).Err(), typedcache.ErrUnavailable, "a client made meanwhile")
	server.Up()
	assert.Equal(t, ok(1), is(s.typed.GetOrLoad(ctx, "k", forbidden[int](t))))
}

func TestCachetest_DownAndUpReachSessions(t *testing.T) {
	t.Parallel()
	server := cachetest.New(t)
	sessions, err := session.New(server.Client(), session.Options{Prefix: "s:", Timeout: patient, OnError: expect(t)})
	require.NoError(t, err)
	s := sessions.Open("")
	acrossOutages(t, server, func() error { return s.Login(ctx, "ann", session.LoginOptions{}) })
	acrossOutages(t, server, func() error { return errOf(sessions.Open(s.Token()).User(ctx)) })
	acrossOutages(t, server, func() error { return session.Field[int]{Name: "n"}.Set(ctx, s, 1) })
	acrossOutages(t, server, func() error { return sessions.RevokeAll(ctx, "ann") })
}

func TestCachetest_DownAndUpReachTheLimiter(t *testing.T) {
	t.Parallel()
	server := cachetest.New(t)
	opts := ratelimit.Options{
		Prefix: "l:", Limits: []ratelimit.Limit{ratelimit.PerMinute(100)}, Timeout: patient,
	}
	strict, err := ratelimit.New(server.Client(), opts)
	require.NoError(t, err)
	acrossOutages(t, server, func() error { return errOf(strict.Allow(ctx, "k")) })

	opts.FallbackShare = 0.5
	lenient, err := ratelimit.New(server.Client(), opts)
	require.NoError(t, err)
	isDegraded := func() bool {
		result, err := lenient.Allow(ctx, "k")
		require.NoError(t, err)
		return result.Degraded
	}
	server.Down()
	assert.True(t, isDegraded())
	server.Up()
	assert.False(t, isDegraded())
}

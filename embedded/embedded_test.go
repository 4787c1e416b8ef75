package embedded_test

import (
	"context"
	"fmt"
	"net"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/embedded"
	"github.com/typedcache/typedcache/internal/redistest"
	"github.com/typedcache/typedcache/ratelimit"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func Example() {
	server, err := embedded.Start()
	if err != nil {
		panic(err)
	}
	defer server.Close()

	greetings, err := typedcache.New[string](server.Client(), typedcache.Options{Prefix: "greeting:", TTL: time.Hour})
	if err != nil {
		panic(err)
	}
	defer greetings.Close()

	ctx := context.Background()
	fmt.Println(greetings.Set(ctx, "fr", "bonjour"))
	fmt.Println(greetings.Get(ctx, "fr"))
	// Output:
	// <nil>
	// bonjour <nil>
}

func start(t *testing.T) *embedded.Server {
	server, err := embedded.Start()
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, server.Close()) })
	return server
}

func TestServer_ExpiresKeysAndFieldsOnRealTime(t *testing.T) {
	ctx, client := t.Context(), start(t).Client()
	fields, err := typedcache.NewHashField[int](client, typedcache.HashOptions{TTL: time.Hour, Timeout: redistest.Patience})
	require.NoError(t, err)
	defer fields.Close()
	require.NoError(t, client.Set(ctx, "long", 1, time.Hour).Err())
	require.NoError(t, client.Set(ctx, "short", 1, 30*time.Millisecond).Err())
	require.NoError(t, fields.Set(ctx, "h", "long", 1))
	require.NoError(t, fields.Set(ctx, "h", "short", 1, typedcache.WithTTL(30*time.Millisecond)))

	redistest.Eventually(t, "the short TTLs have run out", func() bool {
		return client.Exists(ctx, "short").Val() == 0 && client.HLen(ctx, "h").Val() == 1
	})
	assert.EqualValues(t, 1, client.Exists(ctx, "long").Val())
	_, err = fields.Get(ctx, "h", "long")
	assert.NoError(t, err)
}

func TestServer_RefillsLimitsOnRealTime(t *testing.T) {
	limiter, err := ratelimit.New(start(t).Client(), ratelimit.Options{
		Prefix: "l:", Limits: []ratelimit.Limit{{Rate: 1, Period: 30 * time.Millisecond}}, Timeout: redistest.Patience,
	})
	require.NoError(t, err)
	for range 3 {
		redistest.Eventually(t, "a call is allowed", func() bool {
			result, err := limiter.Allow(t.Context(), "k")
			require.NoError(t, err)
			return result.Allowed
		})
	}
}

func TestClient_ReachesTheSameServerOnLoopback(t *testing.T) {
	ctx, server := t.Context(), start(t)
	client := server.Client()
	require.NoError(t, client.Set(ctx, "k", "v", 0).Err())
	require.NoError(t, client.Close())
	assert.Equal(t, "v", server.Client().Get(ctx, "k").Val())
	assert.ErrorIs(t, start(t).Client().Get(ctx, "k").Err(), redis.Nil, "another server")

	host, _, err := net.SplitHostPort(client.Options().Addr)
	require.NoError(t, err)
	assert.True(t, net.ParseIP(host).IsLoopback())
}

func TestClose_ClosesEveryClient(t *testing.T) {
	server := start(t)
	before := server.Client()
	require.NoError(t, before.Ping(t.Context()).Err())
	require.NoError(t, server.Close())
	assert.ErrorIs(t, before.Ping(t.Context()).Err(), redis.ErrClosed)
	assert.ErrorIs(t, server.Client().Ping(t.Context()).Err(), redis.ErrClosed)
}

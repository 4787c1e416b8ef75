package otelcache_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/cachetest"
	"github.com/typedcache/typedcache/internal/redistest"
	"github.com/typedcache/typedcache/ratelimit"
)

func TestObserver_ServesCacheAndLimiter(t *testing.T) {
	tel, client := newTelemetry(t), cachetest.New(t).Client()
	require.NoError(t, newCache(t, client, tel.observer, typedcache.Options{}).Set(ctx, "k", "v"))
	limiter, err := ratelimit.New(client, ratelimit.Options{
		Prefix: "rl:", Limits: []ratelimit.Limit{ratelimit.PerHour(2)}, Timeout: redistest.Patience, FallbackShare: 0.5,
		Observer: tel.observer, OnError: redistest.OnError(t, ratelimit.ErrUnavailable),
	})
	require.NoError(t, err)
	allowThrice := func() {
		for range 3 {
			_, err := limiter.Allow(ctx, "secret")
			require.NoError(t, err)
		}
	}
	allowThrice()
	require.NoError(t, client.Close())
	allowThrice()

	assert.Equal(t, map[string]int{
		"degraded=false,prefix=rl:,result=allowed": 2,
		"degraded=false,prefix=rl:,result=denied":  1,
		"degraded=true,prefix=rl:,result=allowed":  1,
		"degraded=true,prefix=rl:,result=denied":   2,
	}, tel.counts("typedcache.decisions"))
	tel.span("typedcache.Set")
	spans := tel.spans("typedcache.Allow")
	require.Len(t, spans, 6)
	assert.Equal(t, "allowed=1,keys=1,operation.name=Allow,prefix=rl:", text(spans[0].Attributes))
	assert.Equal(t, "decided_locally=1,denied=1,keys=1,operation.name=Allow,prefix=rl:", text(spans[5].Attributes))
}

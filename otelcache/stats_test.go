package otelcache_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/internal/redistest"
)

func TestStats_OfAuditsAreReported(t *testing.T) {
	t.Parallel()
	tel := newTelemetry(t)
	cache := newCache(t, redistest.Start(t, "").Client(), tel.observer, typedcache.Options{Audit: 1, OnError: redistest.OnError(t, typedcache.ErrMismatch)})
	require.NoError(t, cache.Set(ctx, "k", "old"))
	_, err := cache.GetOrLoad(ctx, "k", loadV)
	require.NoError(t, err)
	redistest.Eventually(t, "the audit ends", func() bool { return cache.Stats().Mismatches == 1 })
	assert.Equal(t, map[string]int{"prefix=p:": 1}, tel.counts("typedcache.audits"))
	assert.Equal(t, map[string]int{"prefix=p:": 1}, tel.counts("typedcache.mismatches"))
}

func TestStats_OfAnOutageAreReportedUntilClose(t *testing.T) {
	t.Parallel()
	tel := newTelemetry(t)
	proxy, client := redistest.Start(t, "").Proxy()
	cache := newCache(t, client, tel.observer, typedcache.Options{OnError: redistest.OnError(t, typedcache.ErrUnavailable)})
	require.NoError(t, cache.Set(ctx, "k", "v"))
	assert.Equal(t, map[string]int{"prefix=p:": 0}, tel.counts("typedcache.unavailable"))

	proxy.HangUp()
	_, err := cache.GetOrLoad(ctx, "k", loadV)
	require.NoError(t, err)
	redistest.Eventually(t, "the breaker opens", func() bool { return cache.Delete(ctx, "a", "b") != nil && cache.Stats().Unavailable })
	assert.Equal(t, map[string]int{"prefix=p:": 1}, tel.counts("typedcache.unavailable"))
	assert.Equal(t, map[string]int{"prefix=p:": 2}, tel.counts("typedcache.pending_removals"))
	assert.Equal(t, map[string]int{"prefix=p:": 1}, tel.counts("typedcache.not_stored"))

	require.ErrorIs(t, cache.Close(), typedcache.ErrUnavailable)
	assert.Empty(t, tel.counts("typedcache.unavailable"))
}

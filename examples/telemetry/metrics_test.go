package telemetry_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/cachetest"
	"github.com/typedcache/typedcache/examples/telemetry"
	"github.com/typedcache/typedcache/internal/redistest"
)

func TestServeMetrics_HasEveryDocumentedSeries(t *testing.T) {
	mux, server := http.NewServeMux(), cachetest.New(t)
	observer, err := telemetry.ServeMetrics(mux)
	require.NoError(t, err)
	cache := newCache(t, server.Client(), observer, typedcache.ErrUnavailable)
	for range 3 {
		_, err = cache.GetOrLoad(t.Context(), secret, loadSecret)
		require.NoError(t, err)
	}
	server.Down()
	_, err = cache.GetOrLoad(t.Context(), secret, loadSecret)
	require.NoError(t, err)
	require.Error(t, cache.Delete(t.Context(), secret))
	_, endJoin := observer(context.Background(), typedcache.Op{Name: "GetOrLoad", Prefix: "p:"})
	endJoin(typedcache.Outcome{Misses: 1, Joined: 1})

	w := httptest.NewRecorder()
	mux.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	page := w.Body.String()
	assert.Regexp(t, `typedcache_reads_total{.*typedcache_prefix="p:",typedcache_result="hit",typedcache_tier="redis"} 2\n`, page)
	assert.Regexp(t, `typedcache_reads_total{.*typedcache_result="bypassed".*} 1\n`, page)
	assert.Regexp(t, `typedcache_operation_duration_seconds_count{error_type="unavailable",.*"Delete".*} 1\n`, page)
	assert.NotContains(t, page, secret)

	docs, err := os.ReadFile("../../docs/observability.md")
	require.NoError(t, err)
	names := regexp.MustCompile(`typedcache_\w+`).FindAllString(string(docs), -1)
	require.NotEmpty(t, names)
	for _, name := range names {
		assert.Regexp(t, `\b`+name+`\b`, page)
	}
}

const secret = "s3cret"

func loadSecret(context.Context) (string, error) { return secret, nil }

func newCache(t *testing.T, client *redis.Client, observer typedcache.Observer, expectedReports ...error) *typedcache.Typed[string] {
	cache, err := typedcache.New[string](client, typedcache.Options{
		Prefix: "p:", TTL: time.Hour, Timeout: redistest.Patience, LoadTimeout: time.Hour,
		Observer: observer, OnError: redistest.OnError(t, expectedReports...),
	})
	require.NoError(t, err)
	t.Cleanup(func() { _ = cache.Close() })
	return cache
}

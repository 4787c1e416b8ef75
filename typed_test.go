package typedcache_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/cachetest"
	"github.com/typedcache/typedcache/internal/redistest"
)

// These tests are a tour. The suites that run on every server are in internal/e2e.

func newPrices(t *testing.T, opts typedcache.Options) (*typedcache.Typed[int], *cachetest.Server) {
	server := cachetest.New(t)
	opts.Prefix, opts.TTL = "price:", time.Hour
	if opts.OnError == nil {
		opts.OnError = redistest.OnError(t)
	}
	prices, err := typedcache.New[int](server.Client(), opts)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, prices.Close()) })
	return prices, server
}

func TestGetOrLoad_LoadsOnceAndKeepsTheValueForItsTTL(t *testing.T) {
	prices, server := newPrices(t, typedcache.Options{})
	for range 3 {
		price, err := prices.GetOrLoad(ctx, "tea", func(context.Context) (int, error) { return 240, nil })
		require.NoError(t, err)
		assert.Equal(t, 240, price)
	}
	assert.EqualValues(t, 1, prices.Stats().Loads)

	server.Advance(time.Hour)
	_, err := prices.Get(ctx, "tea")
	assert.ErrorIs(t, err, typedcache.ErrMiss)
}

func TestDelete_WinsOverARunningLoad(t *testing.T) {
	prices, _ := newPrices(t, typedcache.Options{})
	_, err := prices.GetOrLoad(ctx, "tea", func(context.Context) (int, error) {
		oldPrice := 240
		return oldPrice, prices.Delete(ctx, "tea") // The price changes just after the query.
	})
	require.NoError(t, err)

	_, err = prices.Get(ctx, "tea")
	assert.ErrorIs(t, err, typedcache.ErrMiss, "the old price was not stored")
}

func TestStaleIfError_ServesWhileTheSourceFails(t *testing.T) {
	prices, server := newPrices(t, typedcache.Options{StaleIfError: time.Hour, OnError: redistest.OnError(t, assert.AnError)})
	require.NoError(t, prices.Set(ctx, "tea", 240))
	server.Advance(61 * time.Minute)

	price, err := prices.GetOrLoad(ctx, "tea", func(context.Context) (int, error) { return 0, assert.AnError })
	require.NoError(t, err)
	assert.Equal(t, 240, price)
}

package cachetest_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache/cachetest"
)

func TestAdvance_MovesTheClockAlsoDuringAnOutage(t *testing.T) {
	ctx, server := t.Context(), cachetest.New(t)
	client := server.Client()
	start := client.Time(ctx).Val()
	require.NoError(t, client.Set(ctx, "long", 1, time.Hour).Err())
	require.NoError(t, client.Set(ctx, "short", 1, time.Minute).Err())
	server.Down()
	server.Advance(time.Minute)
	server.Up()
	assert.Equal(t, time.Minute, client.Time(ctx).Val().Sub(start))
	assert.Equal(t, 59*time.Minute, client.PTTL(ctx, "long").Val())
	assert.Equal(t, []string{"long"}, client.Keys(ctx, "*").Val())
}

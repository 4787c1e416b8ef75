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

func TestHashField_FieldsExpireOneByOneAndGoTogether(t *testing.T) {
	server := cachetest.New(t)
	signups, err := typedcache.NewHashField[string](server.Client(), typedcache.HashOptions{
		Prefix: "signup:", TTL: time.Hour, OnError: redistest.OnError(t),
	})
	require.NoError(t, err)
	defer signups.Close()
	require.NoError(t, signups.Set(ctx, "7", "step", "confirm"))
	require.NoError(t, signups.Set(ctx, "7", "code", "314159", typedcache.WithTTL(time.Minute)))

	server.Advance(time.Minute)
	fields, err := signups.GetAll(ctx, "7")
	require.NoError(t, err)
	assert.Equal(t, map[string]string{"step": "confirm"}, fields)

	require.NoError(t, signups.DeleteKey(ctx, "7"))
	err = signups.Set(ctx, "7", "step", "done", typedcache.IfKeyExists())
	assert.ErrorIs(t, err, typedcache.ErrMiss, "a late write does not bring the hash back")
}

func TestHashField_FieldNamedTwiceIsReadOnce(t *testing.T) {
	server := cachetest.New(t)
	client, reports := server.Client(), 0
	scores, err := typedcache.NewHashField[int](client, typedcache.HashOptions{
		TTL: time.Hour, OnError: func(context.Context, error) { reports++ },
	})
	require.NoError(t, err)
	defer scores.Close()
	require.NoError(t, client.HSet(ctx, "room", "good", "1", "corrupt", "{").Err())
	fields := []string{"good", "corrupt", "good", "corrupt"}

	found, err := scores.GetMany(ctx, "room", fields)
	require.NoError(t, err)
	assert.Equal(t, map[string]int{"good": 1}, found)
	assert.Equal(t, 1, reports)
	assert.Equal(t, []string{"good", "corrupt", "good", "corrupt"}, fields, "the slice is the caller's")

	server.Down()
	_, err = scores.GetMany(ctx, "room", fields)
	require.ErrorIs(t, err, typedcache.ErrUnavailable)
	assert.Equal(t, typedcache.Stats{Hits: 1, Misses: 1, DecodeErrors: 1, Bypassed: 2, RedisErrors: 1}, scores.Stats())
}

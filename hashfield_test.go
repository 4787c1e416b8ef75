package typedcache_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/cachetest"
)

func TestFieldsExpireOneByOneAndGoTogether(t *testing.T) {
	server := cachetest.New(t)
	signups, err := typedcache.NewHashField[string](server.Client(), typedcache.HashOptions{Prefix: "signup:", TTL: time.Hour})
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

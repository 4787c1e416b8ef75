package e2e_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/internal/redistest"
)

func TestSetNX_HasNoJitter(t *testing.T) {
	t.Parallel()
	c := newTyped[int](t, redistest.Start(t, "").Client(), opts{TTL: 24 * time.Hour, Jitter: 0.9})
	for _, key := range names(20) {
		assert.Equal(t, ok(true), is(c.SetNX(ctx, key, 1)))
		assert.Equal(t, ok(24*time.Hour), is(c.TTL(ctx, key)))
	}
}

func TestHashField_KeyOutlastsItsFields(t *testing.T) {
	t.Parallel()
	inEachMode(t, func(t *testing.T, p backend) {
		c := open[int](t, p, opts{})
		outlasts := func(want time.Duration, err error) {
			t.Helper()
			require.NoError(t, err)
			assert.InDelta(t, want, p.Admin.PTTL(ctx, "p:h").Val(), slack)
		}
		for _, create := range []func() error{
			func() error { return c.Set(ctx, "a", 1) },
			func() error { return errOf(c.SetNX(ctx, "a", 1)) },
			func() error { return errOf(c.Update(ctx, "a", add(1))) },
			func() error { return errOf(c.GetOrLoad(ctx, "a", returning(1))) },
		} {
			p.Do("del", "p:h")
			outlasts(time.Hour, create())
		}
		outlasts(2*time.Hour, c.Set(ctx, "b", 1, typedcache.WithTTL(2*time.Hour)))
		outlasts(3*time.Hour, errOf(c.GetEx(ctx, "a", 3*time.Hour)))
		require.NoError(t, c.Persist(ctx, "a"))
		assert.EqualValues(t, -1, p.Admin.PTTL(ctx, "p:h").Val())
		outlasts(2*time.Hour, c.Delete(ctx, "a"))
	})
}

func TestHashField_IsEvictedUnderVolatileLRU(t *testing.T) {
	t.Parallel()
	s := redistest.Start(t, redistest.Newest(t))
	h := newHash[string](t, s.Client(), typedcache.HashNative, "", opts{})
	s.Do("config", "set", "maxmemory-policy", "volatile-lru")
	s.Do("config", "set", "maxmemory", "8mb")
	value := string(make([]byte, 4000))
	for _, key := range names(600) {
		require.NoError(t, h.Set(ctx, key, "f", value))
	}
	assert.Less(t, s.Admin.DBSize(ctx).Val(), int64(600))
}

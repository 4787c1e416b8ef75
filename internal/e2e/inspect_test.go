package e2e_test

import (
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/internal/redistest"
)

func TestInspect(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		inspect := func(login redis.Options) (typedcache.ServerInfo, string) {
			info, err := typedcache.Inspect(ctx, s.ClientWith(login))
			require.NoError(t, err)
			assert.Equal(t, s.FieldExpiry(), info.FieldExpiry)
			return info, strings.Join(info.Warnings, "\n")
		}
		info, warnings := inspect(redis.Options{})
		if !s.Real() {
			assert.Contains(t, warnings, "could not learn the version")
			return
		}
		_, release, _ := strings.Cut(s.Name, "-")
		assert.True(t, strings.HasPrefix(info.Version, release+"."), info.Version)
		assert.Contains(t, warnings, "writes fail when memory is full")
		assert.Contains(t, warnings, "maxmemory is not set")

		s.Do("acl", "setuser", "app", "on", ">pw", "~*", "+@all", "-config")
		s.Do("config", "set", "maxmemory", 1<<30)
		s.Do("config", "set", "maxmemory-policy", "volatile-lru")
		info, warnings = inspect(app)
		assert.EqualValues(t, 1<<30, info.MaxMemory)
		assert.Equal(t, "volatile-lru", info.MaxMemoryPolicy)
		assert.Contains(t, warnings, "NoExpiry")

		s.Do("config", "set", "maxmemory-policy", "allkeys-lru")
		_, warnings = inspect(app)
		assert.Equal(t, s.FieldExpiry(), warnings == "", warnings)

		s.Do("acl", "setuser", "app", "-@dangerous")
		info, warnings = inspect(app)
		assert.Empty(t, info.Version+info.MaxMemoryPolicy)
		assert.Equal(t, 3, strings.Count(warnings, "could not learn"), warnings)

		s.Do("acl", "setuser", "app", "+config|get")
		for _, protocol := range []int{2, 3} {
			info, _ = inspect(redis.Options{Username: app.Username, Password: app.Password, Protocol: protocol})
			assert.Equal(t, "allkeys-lru", info.MaxMemoryPolicy)
		}

		require.Error(t, errOf(typedcache.Inspect(ctx, s.ClientWith(redis.Options{Username: "app", Password: "wrong"}))))
		s.Stop()
		assert.ErrorIs(t, errOf(typedcache.Inspect(ctx, s.Client())), typedcache.ErrUnavailable)
	})
}

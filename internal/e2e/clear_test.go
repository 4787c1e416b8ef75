package e2e_test

import (
	"runtime"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/ratelimit"
	"github.com/typedcache/typedcache/session"
)

func TestClear_SparesLongerPrefixesThatAreOpenOnItsClient(t *testing.T) {
	t.Parallel()
	onEachSite(t, map[string]func(*testing.T, site){"all kinds": func(t *testing.T, s site) {
		client := s.Client()
		users, twin := newTyped[int](t, client, opts{Prefix: "user:"}), newTyped[int](t, client, opts{Prefix: "user:"})
		prefs := newTyped[int](t, client, opts{Prefix: "user:prefs:"})
		newHash[int](t, client, typedcache.HashAuto, "", opts{Prefix: "user:cart:"})
		tags, err := typedcache.NewTags(client, typedcache.TagOptions{Prefix: "user:tag:"})
		require.NoError(t, err)
		closeAtEnd(t, tags)
		limiter, err := ratelimit.New(client, ratelimit.Options{Prefix: "user:limit:", Limits: []ratelimit.Limit{ratelimit.PerMinute(1)}})
		require.NoError(t, err)
		defer runtime.KeepAlive(limiter)

		spared := []string{"user:cart:1", "user:limit:1", "user:prefs:1", "user:tag:1"}
		if _, isRing := client.(*redis.Ring); !isRing { // Sessions refuse a Ring.
			sessions, err := session.New(client, session.Options{Prefix: "user:session:"})
			require.NoError(t, err)
			defer runtime.KeepAlive(sessions)
			spared = append(spared, "user:session:1")
		}
		for _, key := range spared {
			require.NoError(t, client.Set(ctx, key, 1, time.Hour).Err())
		}
		require.NoError(t, twin.SetMany(ctx, map[string]int{"1": 1, "prefs": 1}))
		require.NoError(t, users.Clear(ctx))
		assert.ElementsMatch(t, spared, keysOn(s.Topology))

		require.NoError(t, prefs.Close())
		require.NoError(t, users.Clear(ctx))
		assert.NotContains(t, keysOn(s.Topology), "user:prefs:1")
	}})
}

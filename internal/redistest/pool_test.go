package redistest_test

import (
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/typedcache/typedcache/internal/redistest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(redistest.Sharing{M: m}) }

func runID(t *testing.T, s *redistest.Server) string {
	return s.Admin.InfoMap(t.Context(), "server").Item("Server", "run_id")
}

func TestSharing_GivesTheNextTestTheSameServerAsNew(t *testing.T) {
	script := redis.NewScript("return 1")
	for _, binary := range redistest.Binaries() {
		var first string
		t.Run("first", func(t *testing.T) {
			s := redistest.Start(t, binary)
			first = runID(t, s)
			require.NoError(t, script.Load(t.Context(), s.Admin).Err())
			s.Do("set", "k", 1)
			s.Do("get", "k")
			s.Do("config", "set", "maxmemory", 1)
		})
		t.Run("next", func(t *testing.T) {
			ctx, s := t.Context(), redistest.Start(t, binary)
			assert.Equal(t, first, runID(t, s))
			assert.Zero(t, s.Admin.DBSize(ctx).Val())
			assert.Equal(t, []bool{false}, script.Exists(ctx, s.Admin).Val())
			assert.Equal(t, "0", s.Admin.ConfigGet(ctx, "maxmemory").Val()["maxmemory"])
			assert.Equal(t, "0", s.Admin.InfoMap(ctx, "stats").Item("Stats", "keyspace_hits"))
		})
	}
}

func TestSharing_DiscardsAServerThatCannotBeReset(t *testing.T) {
	for name, spoil := range map[string]func(*redistest.Server){
		"stopped":     (*redistest.Server).Stop,
		"left frozen": func(s *redistest.Server) { s.Freeze() },
		"with a user": func(s *redistest.Server) { s.Do("acl", "setuser", "app") },
		"a replica":   func(s *redistest.Server) { s.Do("replicaof", "127.0.0.1", s.Addr[len("127.0.0.1:"):]) },
	} {
		for _, binary := range redistest.Binaries() {
			var spoiled string
			t.Run(name, func(t *testing.T) {
				s := redistest.Start(t, binary)
				spoiled = runID(t, s)
				spoil(s)
			})
			t.Run("next", func(t *testing.T) { assert.NotEqual(t, spoiled, runID(t, redistest.Start(t, binary))) })
		}
	}
}

package e2e_test

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/internal/redistest"
)

var app = redis.Options{Username: "app", Password: "pw"}

// grant gives app the rights that docs/operations.md names.
func grant(s *redistest.Server, more ...any) {
	s.Do(append([]any{"acl", "setuser", "app", "reset", "resetchannels", "on", ">pw", "~p:*", "+@read", "+@write", "+@scripting", "+time"}, more...)...)
}

func TestACL_DocumentedRightsAreEnough(t *testing.T) {
	t.Parallel()
	everywhereReal(t, func(t *testing.T, p backend) {
		grant(p.Server)
		var reported reports
		c := openOn[int](t, p, p.ClientWith(app), opts{OnError: reported.add, StaleIfError: time.Hour})
		assert.Equal(t, ok(1), is(c.GetOrLoad(ctx, "k", returning(1))))
		assert.Equal(t, ok(2), is(c.Update(ctx, "k", add(1))))
		require.NoError(t, c.Persist(ctx, "k"))
		require.NoError(t, c.Delete(ctx, "k"))
		require.NoError(t, reported.all())

		if p.hashed() && p.Name != "redis-6.2" {
			p.Do("acl", "setuser", "app", map[bool]string{true: "-hpexpire", false: "-pexpire"}[p.mode == typedcache.HashNative])
			require.Error(t, c.Set(ctx, "k", 1))
			assert.Zero(t, p.Admin.DBSize(ctx).Val(), "a field was left without expiry")
		}
	})
}

// listedCommands returns as ACL rules the commands that the manual lists in those rows.
func listedCommands(t *testing.T, rows ...string) (rules []any) {
	page, err := os.ReadFile("../../docs/operations.md")
	require.NoError(t, err)
	for _, row := range rows {
		_, rest, found := strings.Cut(string(page), "\n| "+row+" | `")
		require.True(t, found, row)
		commands, _, _ := strings.Cut(rest, "`")
		for command := range strings.FieldsSeq(commands) {
			rules = append(rules, "+"+command)
		}
	}
	return rules
}

func TestACL_ListedCommandsAreEnough(t *testing.T) {
	t.Parallel()
	s := redistest.Start(t, redistest.Binary(t, "redis-8.8"))
	limited := site{redistest.Topology{Servers: []*redistest.Server{s}, Client: func() redis.UniversalClient { return s.ClientWith(app) }}}
	rows := map[string][]string{"keys": {"`Typed`"}, "tags": {"`Typed`", "`Tags`"}, "native": {"`HashField`"}, "fallback": {"`HashField`"}}
	for kind, open := range guardedKinds(limited) {
		s.Do("flushall")
		s.Do(append([]any{"acl", "setuser", "app", "reset", "on", ">pw", "~*"}, listedCommands(t, append(rows[kind], "everything")...)...)...)
		g := open(t, opts{})
		require.True(t, g.stores(t, "k", 1), kind)
		assert.Equal(t, ok(2), is(g.Update(ctx, "k", add(1))), kind)
		assert.Equal(t, ok(2), is(g.GetEx(ctx, "k", time.Minute)), kind)
		require.NoError(t, g.Persist(ctx, "k"), kind)
		release := beginChange(t, g, "k")
		require.NoError(t, g.remove(ctx, "k"), kind)
		assert.False(t, g.stores(t, "k", 1), kind)
		release(nil)
	}
}

func TestACL_GetExThatMayNotExtendTheKeyChangesNothing(t *testing.T) {
	t.Parallel()
	s := redistest.Start(t, redistest.Newest(t))
	if !s.FieldExpiry() {
		t.Skip("needs a server with field expiry")
	}
	p := backend{s, typedcache.HashNative}
	require.NoError(t, open[int](t, p, opts{}).Set(ctx, "f", 1, typedcache.WithTTL(time.Minute)))
	s.Do("pexpire", "p:h", 600_000)
	grant(s, "-pexpire")
	c := openOn[int](t, p, s.ClientWith(app), opts{})
	require.Error(t, errOf(c.GetEx(ctx, "f", time.Hour)))
	assertTTL(t, c, "f", time.Minute)
}

func TestACL_DocumentedRightsOfTheLocalTier(t *testing.T) {
	t.Parallel()
	redistest.EachReal(t, func(t *testing.T, s *redistest.Server) {
		grant(s, "+client|id", "+client|tracking", "+subscribe", "+ping", "&__redis__:invalidate")
		c := newTyped[int](t, s.ClientWith(app), withLocal(opts{}))
		for n := range 2 {
			s.Do("set", "p:k", n)
			awaitLocal(t, c, "k", n)
		}
	})
}

func TestACL_DocumentedRightsOfACluster(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t)
	for _, node := range cluster.Nodes {
		grant(node, "+cluster|slots", "+command", "+asking")
	}
	client := redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{cluster.Nodes[0].Addr}, Username: app.Username, Password: app.Password})
	defer client.Close()
	var reported reports
	c := newTyped[string](t, client, opts{OnError: reported.add})
	assert.Equal(t, echoed(names(20)...), is(c.GetManyOrLoad(ctx, names(20), echo)))
	require.NoError(t, c.Clear(ctx))
	assert.NoError(t, reported.all())
}

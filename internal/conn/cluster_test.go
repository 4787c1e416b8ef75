package conn

import (
	"testing"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache/internal/redistest"
)

func TestGoRedisKeepsAClustersHooksWhereTheyAreLookedFor(t *testing.T) {
	server := miniredis.RunT(t)
	require.NoError(t, server.Set("k", "v"))
	cluster := redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{server.Addr()}})
	var nodes *redistest.Tap
	cluster.OnNewNode(func(node *redis.Client) { nodes = redistest.NewTap(node) })
	c := open(t, cluster, redistest.Patience)
	require.NoError(t, cluster.Ping(ctx).Err())
	require.Equal(t, "v", c.Do(ctx, get("k")).Val)

	n := c.nodeFor("k")
	assert.True(t, n.mayBypassCluster([]Cmd{get("k")}))
	assert.False(t, n.mayBypassCluster([]Cmd{get("k"), set("k", 1)}))
	nodes.Take()
	require.Equal(t, "v", c.Do(ctx, get("k")).Val)
	assert.Contains(t, nodes.Take(), []string{"get"}, "the hooks of nodes see every read")

	tap := redistest.NewTap(cluster)
	require.Equal(t, "v", c.Do(ctx, get("k")).Val)
	assert.Len(t, tap.Take(), 1, "so does one that the ClusterClient got later")
	assert.Nil(t, newClusterHooks(cluster))
}

func TestReadsThatBypassTheClusterClientStillFollowASlotAndEndOnTime(t *testing.T) {
	cluster := redistest.StartCluster(t)
	client := redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{cluster.Nodes[0].Addr}})
	c := open(t, client, redistest.Patience)
	require.NoError(t, client.Set(ctx, "k", "v", 0).Err())
	timed := get("k")
	timed.Flags |= WithTTL
	assert.Equal(t, Reply{Val: "v", TTL: NoTTL}, c.Do(ctx, timed))
	cluster.Move("k")
	assert.Equal(t, Reply{Val: "v", TTL: NoTTL, Redirected: true}, c.Do(ctx, timed))

	redistest.Eventually(t, "the client knows the new owner", func() bool { return !c.Do(ctx, timed).Redirected })
	hasty := open(t, client, redistest.Patience/1000)
	thaw := cluster.Nodes[cluster.Owner("k")].Freeze()
	defer thaw()
	assert.ErrorContains(t, hasty.Do(ctx, timed).Err, "Timeout is")
}

package conn

import (
	"runtime"
	"strconv"
	"testing"
	"time"
	"weak"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache/internal/redistest"
)

func TestAClientHasOneHubUntilItsLastUserCloses(t *testing.T) {
	client := redis.NewClient(&redis.Options{})
	for _, client := range []redis.UniversalClient{client, embedding{client}} {
		first, second := open(t, client, 0), open(t, client, 0)
		require.True(t, first.SameClient(second))
		first.Close()
		require.NoError(t, second.hub.tasks.Context().Err())
		second.Close()
		require.Error(t, second.hub.tasks.Context().Err())
		assert.False(t, open(t, client, 0).SameClient(first))
	}
}

func TestADroppedClientIsCollectedThoughNothingWasClosed(t *testing.T) {
	addr := miniredis.RunT(t).Addr()
	use := func() (weak.Pointer[redis.Client], any) {
		client := redis.NewClient(&redis.Options{Addr: addr})
		c, err := New(client, time.Hour)
		require.NoError(t, err)
		require.NoError(t, c.Do(ctx, get("k")).Err)
		return weak.Make(client), c.hub.id
	}
	client, id := use()
	redistest.Eventually(t, "the client and its place in the registry are gone", func() bool {
		runtime.GC()
		registry.Lock()
		defer registry.Unlock()
		_, listed := registry.hubs[id]
		return client.Value() == nil && !listed
	})
}

func TestNodesWhoseAddressesHaveGoneAreForgotten(t *testing.T) {
	ring := redis.NewRing(&redis.RingOptions{})
	c := open(t, ring, 0)
	for range 20 {
		ring.SetAddrs(map[string]string{"only": miniredis.RunT(t).Addr()})
		require.NotSame(t, c.hub.root, c.hub.nodeFor("k"))
	}
	assert.Equal(t, 1, countNodes(c.hub))
}

func TestNodesAreForgottenWhileOthersStay(t *testing.T) {
	const shards = 4
	ring, addrs := redis.NewRing(&redis.RingOptions{}), map[string]string{}
	c := open(t, ring, 0)
	for round := range 10 * shards {
		addrs[strconv.Itoa(round%shards)] = miniredis.RunT(t).Addr()
		ring.SetAddrs(addrs)
		for key := range 100 {
			c.hub.nodeFor(strconv.Itoa(key))
		}
		require.LessOrEqual(t, countNodes(c.hub), 2*shards)
	}
}

func countNodes(h *hub) (count int) {
	for range h.nodes.Range {
		count++
	}
	return count
}

func TestUsersWhoWereDroppedAreForgotten(t *testing.T) {
	const rounds, each = 30, 100
	client := redis.NewClient(&redis.Options{})
	kept := open(t, client, 0)
	for range rounds {
		for range each {
			_, err := New(client, 0)
			require.NoError(t, err)
		}
		runtime.GC()
	}
	assert.Less(t, len(kept.hub.users), 5*each)
	kept.Close()
	assert.Error(t, kept.hub.tasks.Context().Err(), "it was the last user")
}

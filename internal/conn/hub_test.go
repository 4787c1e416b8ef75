package conn

import (
	"runtime"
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
	count := 0
	for range c.hub.nodes.Range {
		count++
	}
	assert.Equal(t, 1, count)
}

func TestTheCoverHasNoPrefixThatBeginsWithAnother(t *testing.T) {
	c := open(t, embedding{redis.NewClient(&redis.Options{})}, 0) // a wrapper gets no link
	var watches []*Watch
	for _, prefix := range []string{"user:prefs:", "tag:", "user:", "user:", "users:"} {
		watches = append(watches, c.Watch(Listener{Prefix: prefix}))
	}
	prefixes, _ := c.hub.tracking.cover()
	assert.Equal(t, []string{"tag:", "user:", "users:"}, prefixes)
	watches[2].Close()
	watches[3].Close()
	prefixes, _ = c.hub.tracking.cover()
	assert.Equal(t, []string{"tag:", "user:prefs:", "users:"}, prefixes)
	runtime.KeepAlive(watches)
}

package conn

import (
	"context"
	"runtime"
	"strconv"
	"sync/atomic"
	"testing"
	"time"
	"weak"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache/internal/redistest"
)

func TestClose_OfTheLastUserStopsTheTasks(t *testing.T) {
	client := redis.NewClient(&redis.Options{})
	for _, client := range []redis.UniversalClient{client, embedding{client}} {
		first, second := open(t, client, 0), open(t, client, 0)
		require.True(t, first.SameClient(second))
		first.Close()
		var stopped atomic.Bool
		require.True(t, second.state.Go(func(ctx context.Context) {
			<-ctx.Done()
			stopped.Store(true)
		}))
		second.Close()
		require.True(t, stopped.Load())
		require.False(t, second.state.Go(func(context.Context) {}))
		assert.True(t, open(t, client, 0).state.Go(func(context.Context) {}), "a new user may start tasks again")
	}
}

func TestRegistry_LetsADroppedClientBeCollected(t *testing.T) {
	addr := miniredis.RunT(t).Addr()
	use := func() (weak.Pointer[redis.Client], any) {
		client := redis.NewClient(&redis.Options{Addr: addr})
		c, err := New(client, time.Hour)
		require.NoError(t, err)
		require.NoError(t, c.Do(ctx, get("k")).Err)
		return weak.Make(client), registryKey(client)
	}
	client, id := use()
	redistest.Eventually(t, "the client and its place in the registry are gone", func() bool {
		runtime.GC()
		registry.mu.Lock()
		defer registry.mu.Unlock()
		_, listed := registry.states[id]
		return client.Value() == nil && !listed
	})
}

func TestNodes_AreForgottenWhenTheirAddressesHaveGone(t *testing.T) {
	ring := redis.NewRing(&redis.RingOptions{})
	c := open(t, ring, 0)
	for range 20 {
		ring.SetAddrs(map[string]string{"only": miniredis.RunT(t).Addr()})
		require.NotSame(t, c.state.root, c.state.nodeFor("k"))
	}
	assert.Equal(t, 1, countNodes(c.state))
}

func TestNodes_AreForgottenWhileOthersStay(t *testing.T) {
	const shards = 4
	ring, addrs := redis.NewRing(&redis.RingOptions{}), map[string]string{}
	c := open(t, ring, 0)
	for round := range 10 * shards {
		addrs[strconv.Itoa(round%shards)] = miniredis.RunT(t).Addr()
		ring.SetAddrs(addrs)
		for key := range 100 {
			c.state.nodeFor(strconv.Itoa(key))
		}
		require.LessOrEqual(t, countNodes(c.state), 2*shards)
	}
}

func countNodes(s *clientState) (count int) {
	for range s.nodes.Range {
		count++
	}
	return count
}

func TestRegistry_ForgetsDroppedUsers(t *testing.T) {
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
	assert.Less(t, len(kept.state.users), 5*each)
	kept.Close()
	assert.Nil(t, kept.state.tasks.Load(), "it was the last user")
}

func TestClose_LeavesAConnWhoseBreakerOpensAndCloses(t *testing.T) {
	withFake(t, time.Second, func(t *testing.T, f *fakeServer) {
		for range 2 {
			f.Close()
			f.set(func() { f.frozen = true })
			together(failuresToOpen, func(int) { f.Do(ctx, get("k")) })
			require.ErrorIs(t, f.Do(ctx, get("k")).Err, errSkipped)
			f.set(func() { f.frozen = false })
			time.Sleep(f.Timeout() + 2*probeInterval)
			require.NoError(t, f.Do(ctx, get("k")).Err)
		}
	})
}

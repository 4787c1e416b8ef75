package conn

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/alicebob/miniredis/v2/server"
	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache/internal/redistest"
)

// beIdle makes c's nodes believe that ten seconds have passed since their last command.
func beIdle(c *Conn) {
	for n := range c.state.allNodes() {
		for pool := range poolCount {
			n.idle.usedAt[pool].Add(int64(-10 * time.Second))
		}
	}
}

func TestIdleCheck_SparesTheFirstWritesADroppedConnection(t *testing.T) {
	const pooled, callers = 8, 20
	clients := map[string]func(addr string) redis.UniversalClient{
		"client": func(addr string) redis.UniversalClient {
			return redis.NewClient(&redis.Options{Addr: addr, PoolSize: pooled, ReadTimeout: redistest.Patience})
		},
		"a client with MinIdleConns and PoolFIFO": func(addr string) redis.UniversalClient {
			return redis.NewClient(&redis.Options{Addr: addr, PoolSize: pooled, MinIdleConns: 2, PoolFIFO: true, ReadTimeout: redistest.Patience})
		},
		"wrapper": func(addr string) redis.UniversalClient {
			return embedding{redis.NewClient(&redis.Options{Addr: addr, PoolSize: pooled, ReadTimeout: redistest.Patience})}
		},
		"cluster": func(addr string) redis.UniversalClient {
			return redis.NewClusterClient(&redis.ClusterOptions{PoolSize: pooled, ReadTimeout: redistest.Patience, ClusterSlots: allSlotsAt(addr)})
		},
	}
	for name, newClient := range clients {
		for _, reset := range []bool{false, true} {
			t.Run(fmt.Sprint(name, ", reset ", reset), func(t *testing.T) {
				s := redistest.Start(t, "")
				proxy, _ := s.Proxy()
				c, incr := open(t, newClient(proxy.Addr), redistest.Patience), Cmd{Name: "incr", Key: "count"}
				require.NoError(t, c.Do(ctx, get("k")).Err)
				server := c.state.ServerOf("count")
				proxy.Delay(5 * time.Millisecond)
				together(2*pooled, func(i int) {
					_, err := server.Pipelined(ctx, func(pipe redis.Pipeliner) error { return pipe.Ping(ctx).Err() })
					assert.NoError(t, errors.Join(err, server.Ping(ctx).Err()))
				})
				require.NoError(t, c.Do(ctx, get("count")).Err)

				proxy.Forget(reset)
				beIdle(c)
				together(callers, func(int) { assert.NoError(t, c.Do(ctx, incr).Err) })
				assert.Equal(t, Reply{Val: int64(callers + 2)}, c.DoMany(ctx, []Cmd{incr, incr})[1])
			})
		}
	}
}

func allSlotsAt(addr string) func(context.Context) ([]redis.ClusterSlot, error) {
	return func(context.Context) ([]redis.ClusterSlot, error) {
		return []redis.ClusterSlot{{Start: 0, End: 16383, Nodes: []redis.ClusterNode{{Addr: addr}}}}, nil
	}
}

func TestIdleCheck_CostsAWorkingPoolOnePing(t *testing.T) {
	mini := miniredis.RunT(t)
	var pings atomic.Int64
	mini.Server().SetPreHook(func(_ *server.Peer, name string, _ ...string) bool {
		if name == "PING" {
			pings.Add(1)
		}
		return false
	})
	c := open(t, redis.NewClient(&redis.Options{Addr: mini.Addr()}), redistest.Patience)
	require.NoError(t, c.Do(ctx, get("k")).Err)
	require.Zero(t, pings.Load())
	beIdle(c)
	together(20, func(int) { assert.NoError(t, c.Do(ctx, get("k")).Err) })
	assert.EqualValues(t, 1, pings.Load())
}

package conn

import (
	"cmp"
	"time"

	"github.com/redis/go-redis/v9"
)

// clientLimits is what matters here of the user's client's options.
type clientLimits struct {
	visible           bool // false if a wrapper hides them
	read, write, dial time.Duration
	poolSize          int
	mayCache          bool // go-redis's own client-side cache may be on
}

// goRedisTimeout is what go-redis makes of a zero ReadTimeout or DialTimeout.
const goRedisTimeout = 5 * time.Second

func limitsOf(client redis.UniversalClient) clientLimits {
	switch client := unwrap(client).(type) {
	case *redis.Client:
		o := client.Options()
		return clientLimits{true, o.ReadTimeout, o.WriteTimeout, o.DialTimeout, o.PoolSize, o.ClientSideCache != nil || o.ClientSideCacheConfig != nil}
	case *redis.ClusterClient:
		o := client.Options()
		return shardedLimits(o.ReadTimeout, o.WriteTimeout, o.DialTimeout, o.PoolSize)
	case *redis.Ring:
		o := client.Options()
		return shardedLimits(o.ReadTimeout, o.WriteTimeout, o.DialTimeout, o.PoolSize)
	}
	return clientLimits{mayCache: true}
}

// shardedLimits fills in the defaults that only the clients of the nodes get. Those
// can be made by a function of the user's, with any options.
func shardedLimits(read, write, dial time.Duration, poolSize int) clientLimits {
	read = cmp.Or(read, goRedisTimeout)
	return clientLimits{true, read, cmp.Or(write, read), cmp.Or(dial, goRedisTimeout), poolSize, true}
}

// idleConns is how many pooled connections go-redis may try for key before it makes a new one.
func (c *Conn) idleConns(key string) int {
	var stats *redis.PoolStats
	if owner := c.Owner(key); owner != nil {
		stats = owner.PoolStats()
	} else {
		stats = c.client.PoolStats()
	}
	if stats == nil {
		return 0
	}
	if stats.PipelineStats != nil {
		return int(stats.IdleConns + stats.PipelineStats.IdleConns)
	}
	return int(stats.IdleConns)
}

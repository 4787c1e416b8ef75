package conn

import (
	"cmp"
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

// client is the user's client, and what matters here of its options.
type client struct {
	user   redis.UniversalClient
	single bool // it is a *redis.Client
	shares bool // false for a wrapper, which may override Process alone and so must get each call by itself

	visible           bool // false if a wrapper hides the options below
	read, write, dial time.Duration
	poolSize          int
	mayCache          bool // go-redis's own client-side cache may be on
	readsReplicas     bool // it would send a read to a replica, which may lag

	view atomic.Pointer[view]
}

// goRedisTimeout is what go-redis makes of a zero ReadTimeout or DialTimeout.
const goRedisTimeout = 5 * time.Second

func describe(user redis.UniversalClient) *client {
	c := &client{user: user, mayCache: true}
	switch user.(type) {
	case *redis.Client:
		c.single, c.shares = true, true
	case *redis.ClusterClient, *redis.Ring:
		c.shares = true
	}
	switch inner := unwrap(user).(type) {
	case *redis.Client:
		o := inner.Options()
		c.visible, c.read, c.write, c.dial, c.poolSize = true, o.ReadTimeout, o.WriteTimeout, o.DialTimeout, o.PoolSize
		c.mayCache = o.ClientSideCache != nil || o.ClientSideCacheConfig != nil
	case *redis.ClusterClient:
		o := inner.Options()
		c.describeShards(o.ReadTimeout, o.WriteTimeout, o.DialTimeout, o.PoolSize)
		c.readsReplicas = o.ReadOnly
	case *redis.Ring:
		o := inner.Options()
		c.describeShards(o.ReadTimeout, o.WriteTimeout, o.DialTimeout, o.PoolSize)
	}
	return c
}

// describeShards fills in the defaults that only the clients of the nodes get.
func (c *client) describeShards(read, write, dial time.Duration, poolSize int) {
	c.visible, c.poolSize = true, poolSize
	c.read, c.dial = cmp.Or(read, goRedisTimeout), cmp.Or(dial, goRedisTimeout)
	c.write = cmp.Or(write, c.read)
}

// viewLife is how long a view is used. It misses the hooks that were added after it was made,
// and making one for each call would slow a lone read by a fifth.
const viewLife = time.Second

// view is a copy of a *redis.Client whose reads end at a context's deadline. By default those
// of go-redis do not. The copy shares the client's pool and hooks.
type view struct {
	*redis.Client
	made time.Time
}

// currentView returns nil for a client that cannot be copied, or whose connections may refuse deadlines.
func (c *client) currentView() *redis.Client {
	if !c.single || setsNoDeadlines(c.read, c.write) {
		return nil
	}
	v := c.view.Load()
	if v == nil || time.Since(v.made) > viewLife {
		v = &view{c.user.(*redis.Client).WithTimeout(c.read), time.Now()}
		v.Options().WriteTimeout = c.write
		v.Options().ContextTimeoutEnabled = true
		c.view.Store(v)
	}
	return v.Client
}

// process sends wires in one round trip, and returns when ctx ends at the latest. After an
// error they may still be in use, and say nothing.
func (c *client) process(ctx context.Context, wires []redis.Cmder) error {
	if v := c.currentView(); v != nil {
		return processOn(ctx, v, wires)
	}
	return handOff(ctx, func() error { return processOn(ctx, c.user, wires) })
}

func processOn(ctx context.Context, client redis.UniversalClient, wires []redis.Cmder) (err error) {
	if len(wires) == 1 {
		err = client.Process(ctx, wires[0])
	} else {
		pipe := client.Pipeline()
		_ = pipe.BatchProcess(ctx, wires...) // it only queues them
		_, err = pipe.Exec(ctx)
	}
	// A hook or a wrapper can refuse commands without marking them, which would read as misses.
	if err == nil || slices.ContainsFunc(wires, func(w redis.Cmder) bool { return w.Err() != nil }) {
		return nil
	}
	return err
}

// handOff runs fn on another goroutine and abandons it when ctx ends. The
// client's own read timeout then ends fn, and its pool bounds how many linger.
func handOff(ctx context.Context, fn func() error) error {
	done := make(chan error, 1)
	go func() { done <- fn() }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// owner returns the client of the server that holds key, or nil if that is not known. It never waits.
func (c *client) owner(key string) (owner *redis.Client) {
	switch user := c.user.(type) {
	case *redis.Client:
		owner = user
	case *redis.ClusterClient:
		owner = knownMaster(user, key)
	case *redis.Ring:
		owner, _ = user.GetShardClientForKey(key)
	}
	return owner
}

// idleConns is how many pooled connections go-redis may try for key before it makes a new one.
func (c *client) idleConns(key string) int {
	var stats *redis.PoolStats
	if owner := c.owner(key); owner != nil {
		stats = owner.PoolStats()
	} else {
		stats = c.user.PoolStats()
	}
	if stats == nil {
		return 0
	}
	if stats.PipelineStats != nil {
		return int(stats.IdleConns + stats.PipelineStats.IdleConns)
	}
	return int(stats.IdleConns)
}

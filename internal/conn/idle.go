package conn

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// maxIdleTime is how long the connections of a pool are trusted without use. A NAT or a
	// proxy may drop a connection after ten idle seconds, and notify neither end.
	maxIdleTime = 8 * time.Second
	// pingRounds bounds a check. Each round gets a fifth of the time that the pipeline has left.
	pingRounds = 3
)

// go-redis has one pool of connections for single commands, and another for pipelines.
const (
	commandPool = iota
	pipelinePool
	poolCount
)

func poolFor(wires []redis.Cmder) int {
	if len(wires) > 1 {
		return pipelinePool
	}
	return commandPool
}

// idleCheck removes dead connections from a node's pools before a caller's command meets one.
//
// go-redis cannot see that a connection was dropped on the way, or that a TLS connection was
// closed. It relies on resending the command, which is not safe for a write. So after a pool has
// been idle, or a connection has been cut, pings go first, and go-redis closes each connection on
// which one fails.
type idleCheck struct {
	usedAt  [poolCount]atomic.Int64 // These are times since the client's state was created.
	suspect [poolCount]atomic.Bool

	mu      sync.Mutex
	running chan struct{} // It is closed when the running check ends, and is nil if there is none.
}

func (c *idleCheck) due(pool int, now time.Duration) bool {
	return now-time.Duration(c.usedAt[pool].Load()) > maxIdleTime || c.suspect[pool].Load()
}

func (c *idleCheck) markUsed(pool int, now time.Duration) { c.usedAt[pool].Store(int64(now)) }

func (c *idleCheck) suspectAll() {
	for pool := range poolCount {
		c.suspect[pool].Store(true)
	}
}

// checkIdleConns returns when the node's pools have been checked, or ctx has ended. All the
// pipelines that need a check meanwhile wait for the same one.
func (n *node) checkIdleConns(ctx context.Context, p *pipeline) {
	if n.server == nil {
		return
	}
	c := &n.idle
	c.mu.Lock()
	if c.running == nil {
		c.running = make(chan struct{})
		go n.pingDuePools(n.pingLimit(ctx, p))
	}
	done := c.running
	c.mu.Unlock()
	select {
	case <-done:
	case <-ctx.Done():
	}
}

// pingLimit returns how long a ping may take before its connection counts as dead.
func (n *node) pingLimit(ctx context.Context, p *pipeline) time.Duration {
	// One caller's short deadline must not make working connections look dead.
	deadline, _ := ctx.Deadline()
	if p.latest != nil {
		deadline = p.latest.deadline
	}
	usual, enough := n.usualRoundTrip(), time.Second
	if usual > 0 {
		enough = overdueAfter(usual)
	}
	return max(min(time.Until(deadline)/5, enough), 2*usual)
}

// pingDuePools checks both pools if both are due, since pipelines use the other pool when theirs is full.
func (n *node) pingDuePools(limit time.Duration) {
	c := &n.idle
	var wg sync.WaitGroup
	for pool := range poolCount {
		if c.due(pool, time.Since(n.state.created)) {
			wg.Go(func() {
				n.pingPool(pool, limit)
				c.markUsed(pool, time.Since(n.state.created))
				c.suspect[pool].Store(false)
			})
		}
	}
	wg.Wait()
	c.mu.Lock()
	defer c.mu.Unlock()
	close(c.running)
	c.running = nil
}

// pingPool pings the idle connections of a pool, until none fails.
func (n *node) pingPool(pool int, limit time.Duration) {
	// One ping makes go-redis discard the connections that it can see are closed. If all were
	// pinged at once, it would dial a new one for each of those.
	if n.pingAtOnce(pool, min(idleConns(n.server, pool), 1), limit) && idleConns(n.server, pool) <= 1 {
		return
	}
	for range pingRounds - 1 {
		if n.pingAtOnce(pool, idleConns(n.server, pool), limit) {
			return
		}
	}
}

// pingAtOnce reports whether none of count pings met a dead connection. They are concurrent
// because each silent connection takes the whole limit.
func (n *node) pingAtOnce(pool, count int, limit time.Duration) (allAlive bool) {
	var failed atomic.Bool
	var wg sync.WaitGroup
	for range count {
		wg.Go(func() {
			if err := n.ping(pool, limit); hungUp(err) || timedOut(err) {
				failed.Store(true)
			}
		})
	}
	wg.Wait()
	return !failed.Load()
}

// ping uses one connection of a pool. It bypasses a Cluster client, a Ring or a wrapper, through
// which a dead connection would stay open until the client's own timeout.
func (n *node) ping(pool int, limit time.Duration) error {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	server := n.server
	if !setsNoDeadlines(n.state.read, n.state.write) {
		server = n.state.withDeadlines(server)
	}
	pings := []redis.Cmder{newRawWire(ctx, "ping")}
	if pool == pipelinePool {
		pings = append(pings, newRawWire(ctx, "ping"))
	}
	if _, err := handOff(ctx, func() error { return processOn(ctx, server, pings) }); err != nil {
		return err
	}
	return pings[0].Err()
}

func idleConns(server *redis.Client, pool int) int {
	stats := server.PoolStats()
	switch {
	case pool == commandPool:
		return int(stats.IdleConns)
	case stats.PipelineStats != nil:
		return int(stats.PipelineStats.IdleConns)
	}
	return 0 // The client has no pool for pipelines.
}

package conn

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/typedcache/typedcache/internal/tasks"
)

const (
	failuresToOpen = 3
	// grace is how long the probe has to vouch for a server before callers'
	// short deadlines count against it.
	grace      = 50 * time.Millisecond
	probeEvery = 100 * time.Millisecond
	// probeIdle ends the probing of a node that nobody asks for any more.
	probeIdle = time.Minute
)

// breaker decides when a node is not worth waiting for.
type breaker struct {
	failures atomic.Int64 // since the last answer
	open     atomic.Bool
	wanted   atomic.Bool // a call came since the probe last looked

	mu      sync.Mutex
	since   time.Time // of the first of the failures
	probing bool
}

func (b *breaker) admit(flags Flag) error {
	if flags&Force != 0 || !b.open.Load() {
		return nil
	}
	b.wanted.Store(true)
	return errSkipped
}

func (b *breaker) reset() {
	if b.failures.Load() == 0 {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.failures.Store(0)
	b.open.Store(false)
}

// failed records that the node did not answer about key, and has it probed
// until it does.
func (n *node) failed(caller context.Context, key string) {
	if errors.Is(caller.Err(), context.Canceled) {
		return
	}
	b := &n.breaker
	b.mu.Lock()
	defer b.mu.Unlock()
	failures := b.failures.Add(1)
	if failures == 1 {
		b.since = time.Now()
	}
	if !b.probing {
		b.probing = n.conn.probes.Go(func() { n.probe(key) })
	}
	if failures >= failuresToOpen && (!expired(caller) || time.Since(b.since) >= grace) {
		b.open.Store(true)
	}
}

func (n *node) probe(key string) {
	ctx := n.conn.probes.Context()
	for lastWanted := time.Now(); ; {
		// A command on a key follows that key to its new node after a failover.
		_, err := n.send(ctx, time.Now().Add(n.conn.timeout), []Cmd{{Name: "exists", Key: key, Flags: Once}})
		if n.breaker.wanted.Swap(false) {
			lastWanted = time.Now()
		}
		if err == nil || errors.Is(err, redis.ErrClosed) || time.Since(lastWanted) > probeIdle {
			break
		}
		if cluster, ok := n.conn.client.(*redis.ClusterClient); ok {
			// A silent master sends no MOVED, so nothing else finds its successor soon.
			cluster.ReloadState(ctx)
		}
		if tasks.Sleep(ctx, probeEvery) != nil {
			break
		}
	}
	b := &n.breaker
	b.mu.Lock()
	defer b.mu.Unlock()
	b.probing = false
	b.failures.Store(0)
	b.open.Store(false)
}

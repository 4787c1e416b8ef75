package conn

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/typedcache/typedcache/internal/work"
)

const (
	probeEvery = 100 * time.Millisecond
	// probeIdle ends the probing of a node that nobody asks for any more.
	probeIdle = time.Minute
	// A node with a single slot of a Cluster's 16,384 is all but sure to own one of this many keys.
	maxProbeKeyTries = 200_000
)

// startProbe needs the breaker's lock.
func (n *node) startProbe(key string) {
	b := &n.breaker
	if !b.probing {
		b.probedSince, b.wantedAt = time.Now(), time.Now()
		b.probing = n.conn.probes.Go(func() { n.probe(n.conn.smallKeyBeside(key)) })
	}
}

// probe asks until the node answers.
func (n *node) probe(key string) {
	ctx := n.conn.probes.Context()
	for {
		err := n.probeOnce(ctx, key)
		if n.endProbe(err) {
			return
		}
		if cluster, ok := n.conn.client.(*redis.ClusterClient); ok {
			// A silent master sends no MOVED, so nothing else finds its successor soon.
			cluster.ReloadState(ctx)
		}
		_ = work.Sleep(ctx, probeEvery) // after Close the next round fails at once, and is the last
	}
}

func (n *node) probeOnce(ctx context.Context, key string) error {
	start := time.Now()
	if err := n.ask(ctx, start.Add(n.conn.timeout), key, 1); err != nil {
		return err
	}
	n.breaker.answered()
	n.queue.mu.Lock()
	n.queue.timeRoundTrip(time.Since(start), true)
	n.queue.mu.Unlock()

	n.breaker.mu.Lock()
	cut := n.breaker.cut
	n.breaker.cut = false
	n.breaker.mu.Unlock()
	if cut {
		// go-redis has a second pool for pipelines, whose dead connections only a pipeline finds.
		_ = n.ask(ctx, time.Now().Add(n.conn.timeout), key, 2)
	}
	return nil
}

// endProbe books a round of the probe, and reports whether it was the last.
func (n *node) endProbe(err error) bool {
	b := &n.breaker
	b.mu.Lock()
	defer b.mu.Unlock()
	pointless := errors.Is(err, redis.ErrClosed) || n.conn.probes.Context().Err() != nil || time.Since(b.wantedAt) > probeIdle
	if err != nil && !pointless {
		// A node that has answered others meanwhile is up, and one connection to it is bad.
		b.down = b.failures.Load() > 0
		return false
	}
	b.probing = false
	b.reset()
	return true
}

// ask sends a pipeline of count small commands, and returns nil if the node answers.
//
// go-redis cannot see that a pooled TLS connection was closed, so each costs one
// command that must not be resent. Using them all up here spares the callers that.
func (n *node) ask(ctx context.Context, deadline time.Time, key string, count int) error {
	// A command on a key follows that key to its new node after a failover.
	cmds := slices.Repeat([]Cmd{{Name: "exists", Key: n.conn.smallKeyBeside(key), Flags: NoResend}}, count)
	_, err := n.send(ctx, deadline, cmds)
	if !hungUp(err) {
		return err
	}
	for tries := n.conn.idleConns(key) + 1; tries > 0 && hungUp(err); tries-- {
		_, err = n.send(ctx, deadline, cmds)
	}
	return err
}

// smallKeyBeside returns a short key that the same server owns. key itself will not do,
// since it may be what the server hangs up on. An ACL may forbid the new key, but a
// refusal is an answer too.
func (c *Conn) smallKeyBeside(key string) string {
	owner := c.Owner(key)
	var small string
	for i := range maxProbeKeyTries {
		small = "typedcache:probe:" + strconv.Itoa(i)
		if owner == nil || c.Owner(small) == owner {
			break
		}
	}
	return small
}

// watchSilence starts the probe once the node has answered nobody for a quarter to
// a half of Timeout. When calls in flight then time out, the breaker already knows
// whether the fault is theirs or the server's. It needs the queue's lock.
func (n *node) watchSilence(key string) {
	q := &n.queue
	if q.silenceWatched {
		return
	}
	q.silenceWatched = true
	since := time.Now()
	time.AfterFunc(n.conn.timeout/4, func() {
		q.mu.Lock()
		defer q.mu.Unlock()
		q.silenceWatched = false
		if q.shared.lanes+q.own.lanes+q.heavy.lanes == 0 {
			return
		}
		n.watchSilence(key)
		if !n.breaker.answeredSince(since) {
			n.breaker.mu.Lock()
			defer n.breaker.mu.Unlock()
			n.startProbe(key)
		}
	})
}

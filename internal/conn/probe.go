package conn

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"time"
	"weak"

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

// startProbe is for a user with that timeout. It needs the breaker's lock.
func (n *node) startProbe(key string, timeout time.Duration) {
	b := &n.breaker
	b.wantedAt, b.probeLimit = time.Now(), max(b.probeLimit, timeout)
	if !b.probing {
		b.probing = n.hub.tasks.Go(func() { n.probe(n.hub.smallKeyBeside(key)) })
	}
}

// probe asks until the node answers.
func (n *node) probe(key string) {
	ctx := n.hub.tasks.Context()
	for {
		err := n.probeOnce(ctx, key)
		if n.breaker.endTry(err, ctx.Err() != nil) {
			return
		}
		if cluster, ok := unwrap(n.hub.user).(*redis.ClusterClient); ok {
			// A silent master sends no MOVED, so nothing else finds its successor soon.
			cluster.ReloadState(ctx)
		}
		_ = work.Sleep(ctx, probeEvery) // after Close the next try fails at once, and is the last
	}
}

func (n *node) probeOnce(ctx context.Context, key string) error {
	b, start := &n.breaker, time.Now()
	b.mu.Lock()
	limit := b.probeLimit
	b.askedAt = start
	b.mu.Unlock()
	if err := n.ask(ctx, limit, key, 1); err != nil {
		return err
	}
	b.answered()
	n.mu.Lock()
	n.timeRoundTrip(time.Since(start), true)
	n.mu.Unlock()

	b.mu.Lock()
	cut := b.cut
	b.cut, b.askedAt = false, time.Time{}
	b.mu.Unlock()
	if cut {
		// go-redis has a second pool for pipelines, whose dead connections only a pipeline finds.
		_ = n.ask(ctx, limit, key, 2)
	}
	return nil
}

// endTry books a try of the probe, and reports whether it was the last.
func (b *breaker) endTry(err error, closed bool) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	askedAt := b.askedAt
	b.askedAt = time.Time{}
	if err == nil || closed || errors.Is(err, redis.ErrClosed) || time.Since(b.wantedAt) > probeIdle {
		b.probing, b.probeLimit = false, 0
		b.reset()
		return true
	}
	// A node that has answered others meanwhile is up, and one connection to it is bad.
	if !b.answeredSince(askedAt) {
		b.askedFor = max(b.askedFor, time.Since(askedAt))
		b.down = b.down || !timedOut(err) && b.failures.Load() > 0
	}
	return false
}

// ask sends a pipeline of count small commands, and returns nil if the node answers.
//
// go-redis cannot see that a pooled TLS connection was closed, so each costs one
// command that must not be resent. Using them all up here spares the callers that.
func (n *node) ask(ctx context.Context, limit time.Duration, key string, count int) error {
	// A command on a key follows that key to its new node after a failover.
	cmds := slices.Repeat([]*Cmd{{Name: "exists", Key: key, Flags: ReadOnly}}, count)
	deadline := time.Now().Add(limit)
	err := silence(n.pipeline(ctx, deadline, cmds, nil))
	for tries := n.hub.idleConns(key) + 1; tries > 0 && hungUp(err); tries-- {
		err = silence(n.pipeline(ctx, deadline, cmds, nil))
	}
	return err
}

// smallKeyBeside returns a short key that the same server owns. key itself will not do,
// since it may be what the server hangs up on. An ACL may forbid the new key, but a
// refusal is an answer too.
func (h *hub) smallKeyBeside(key string) (small string) {
	owner := h.owner(key)
	for i := range maxProbeKeyTries {
		small = "typedcache:probe:" + strconv.Itoa(i)
		if owner == nil || h.owner(small) == owner {
			break
		}
	}
	return small
}

// watchSilence starts the probe once the node has answered nobody for a quarter to
// a half of a user's timeout. When calls in flight then time out, the breaker already knows
// whether the fault is theirs or the server's. It needs the node's lock.
func (n *node) watchSilence(key string, timeout time.Duration, now time.Time) {
	due := now.Add(timeout / 4)
	// A check that is due a little later will do, or calls would set timers as they overtake each other.
	if !n.silenceCheck.IsZero() && n.silenceCheck.Sub(due) < timeout/8 {
		return
	}
	n.silenceCheck = due
	// The timer must not keep a dropped client alive for a quarter of a long Timeout.
	watched := weak.Make(n)
	time.AfterFunc(timeout/4, func() {
		if n := watched.Value(); n != nil {
			n.checkSilence(key, timeout, now)
		}
	})
}

func (n *node) checkSilence(key string, timeout time.Duration, since time.Time) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if !n.silenceCheck.Equal(since.Add(timeout / 4)) {
		return // a hastier user's check has taken the place of this one
	}
	n.silenceCheck = time.Time{}
	if n.shared.lanes+n.alone.lanes == 0 {
		return
	}
	n.watchSilence(key, timeout, time.Now())
	if !n.breaker.answeredSince(since) {
		n.breaker.mu.Lock()
		defer n.breaker.mu.Unlock()
		n.startProbe(key, timeout)
	}
}

package conn

import (
	"context"
	"errors"
	"strconv"
	"time"
	"weak"

	"github.com/redis/go-redis/v9"

	"github.com/typedcache/typedcache/internal/work"
)

const (
	probeInterval = 100 * time.Millisecond
	// probeIdleLimit ends the probing of a node that no call has needed for so long.
	probeIdleLimit = time.Minute
	// A node with just one of a Cluster's 16,384 slots almost certainly owns one of this many keys.
	maxProbeKeyTries = 200_000
)

// startProbeLocked starts the probe for a caller with the given timeout. The lock is the breaker's.
func (n *node) startProbeLocked(key string, timeout time.Duration) {
	b := &n.breaker
	b.wantedAt, b.probeLimit = time.Now(), max(b.probeLimit, timeout)
	if !b.probing {
		b.probing = n.state.Go(func(ctx context.Context) { n.probe(ctx, n.probeKey(key)) })
	}
}

// probe sends small reads until the node answers one.
func (n *node) probe(ctx context.Context, key string) {
	for {
		err := n.probeOnce(ctx, key)
		if n.breaker.recordProbe(err, ctx.Err() != nil) {
			n.endOutage() // Without the probe, we would not notice if the node came back for a while.
			return
		}
		if n.state.cluster != nil {
			// A silent master sends no MOVED, so nothing else would find its successor soon.
			n.state.cluster.ReloadState(ctx)
		}
		_ = work.Sleep(ctx, probeInterval) // After Close, the next try fails at once and is the last.
	}
}

// probeOnce returns nil if the node answers.
func (n *node) probeOnce(ctx context.Context, key string) error {
	b, start := &n.breaker, time.Now()
	b.mu.Lock()
	limit := b.probeLimit
	b.probeSentAt = start
	b.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()

	// The probe waits in no queue, but it takes a connection that the queues must not count on.
	n.occupy(1, 0)
	defer n.occupy(-1, 0)
	// A command on a key follows that key to its new node after a failover.
	p := &pipeline{cmds: []*Cmd{{Name: "exists", Key: key, Flags: ReadOnly}}}
	n.send(ctx, p, start)
	n.mu.Lock()
	n.recordRoundTripLocked(p.took, true)
	n.mu.Unlock()
	return noAnswerIn(p.replies)
}

// recordProbe records the result of one try of the probe, and reports whether that try was the last.
func (b *breaker) recordProbe(err error, closed bool) (last bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	sentAt := b.probeSentAt
	b.probeSentAt = time.Time{}
	if err == nil || closed || errors.Is(err, redis.ErrClosed) || time.Since(b.wantedAt) > probeIdleLimit {
		b.probing, b.probeLimit = false, 0
		b.resetLocked()
		return true
	}
	// If the node has answered others meanwhile, it is up, and only one connection to it is bad.
	if !b.answeredSince(sentAt) {
		b.probeWaited = max(b.probeWaited, time.Since(sentAt))
		b.down = b.down || !timedOut(err) && b.failures.Load() > 0
	}
	return false
}

// probeKey returns a short key that belongs to the same node as key. It does not use key itself,
// which may be what the server hangs up on. An ACL may forbid the new key, but a refusal is an
// answer too.
func (n *node) probeKey(key string) (short string) {
	owner := n.state.nodeFor(key)
	for i := range maxProbeKeyTries {
		short = "typedcache:probe:" + strconv.Itoa(i)
		if owner == n.state.root || n.state.nodeFor(short) == owner {
			break
		}
	}
	return short
}

// watchSilenceLocked starts the probe once the node has answered nobody for a quarter to a half of
// a caller's timeout. When the calls in flight then time out, the breaker already knows whether
// the fault is theirs or the server's.
func (n *node) watchSilenceLocked(key string, timeout time.Duration, now time.Time) {
	due := now.Add(timeout / 4)
	// A check that is due a little later is good enough. Otherwise calls would set timers as they overtake each other.
	if !n.silenceCheckAt.IsZero() && n.silenceCheckAt.Sub(due) < timeout/8 {
		return
	}
	n.silenceCheckAt = due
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
	if !n.silenceCheckAt.Equal(since.Add(timeout / 4)) {
		return // The check for a caller with a shorter Timeout has replaced this one.
	}
	n.silenceCheckAt = time.Time{}
	if !n.hasCallsLocked() {
		return
	}
	n.watchSilenceLocked(key, timeout, time.Now())
	if !n.breaker.answeredSince(since) {
		n.breaker.mu.Lock()
		defer n.breaker.mu.Unlock()
		n.startProbeLocked(key, timeout)
	}
}

// hasCallsLocked reports whether a call is in flight or is waiting in a queue.
func (n *node) hasCallsLocked() bool {
	for i := range n.queues {
		if q := &n.queues[i]; q.senders > 0 || q.first != nil {
			return true
		}
	}
	return false
}

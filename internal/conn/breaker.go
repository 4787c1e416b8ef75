package conn

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"
)

const (
	failuresToOpen = 3
	// minSilence is the shortest silence that counts as a fault of the server.
	minSilence = 50 * time.Millisecond
)

// overdueAfter returns how long to wait for a small reply from a node whose usual round trip is known.
func overdueAfter(usual time.Duration) time.Duration { return 4*usual + minSilence }

// breaker decides when a node is not worth waiting for.
//
// A failed call proves nothing about the server. The call may have been too large, or its time too
// short, or the server may have paused only its writes. A failure therefore only starts the probe
// (see probe.go), which is a small read. A call is skipped once the node has answered neither
// calls nor the probe for as long as that call would wait. So a short Timeout never opens the
// breaker for callers with longer ones.
type breaker struct {
	failures   atomic.Int64 // This counts the calls that have failed since the last answer.
	answeredAt atomic.Int64 // This is a time since created, which keeps it on the monotonic clock.
	created    time.Time

	mu          sync.Mutex
	silentSince time.Time // The first of the failed calls began at this time.
	down        bool      // The server has refused everybody, or has hung up on the probe.
	wantedAt    time.Time // The last call that failed or was skipped ended at this time.

	probing     bool          // A goroutine is running the probe.
	probeLimit  time.Duration // This is the longest Timeout of the callers that depend on the probe.
	probeSentAt time.Time     // The probe's running try began at this time, unless it is zero.
	probeWaited time.Duration // This is the longest of the probe's tries that got no answer.
}

// admit returns the error of a call that is not to be sent.
func (c *Conn) admit(ctx context.Context, n *node, kind callKind) error {
	if err := ctx.Err(); err != nil || !c.skips(ctx, n, kind) {
		return err
	}
	return errSkipped
}

// Skips reports whether a write of key with ctx would now fail at once without being sent,
// because the breaker of its node is open or because ctx remembers a timeout there.
func (c *Conn) Skips(ctx context.Context, key string) bool {
	return c.skips(ctx, c.state.nodeFor(key), write)
}

func (c *Conn) skips(ctx context.Context, n *node, kind callKind) bool {
	return (c.breakerOpen(ctx, n) || n.timedOutBefore(ctx, kind)) && ctx.Value(ignoreBreakerKey{}) == nil
}

// BreakerOpen reports whether the breaker of one of the client's nodes is open for c's Timeout.
func (c *Conn) BreakerOpen() bool {
	for n := range c.state.allNodes() {
		if c.breakerOpen(context.Background(), n) {
			return true
		}
	}
	return false
}

// breakerOpen reports whether n's breaker is open for a call of c with ctx. Asking keeps the probe running.
func (c *Conn) breakerOpen(ctx context.Context, n *node) bool {
	b := &n.breaker
	if b.failures.Load() < failuresToOpen {
		return false
	}
	// When calls time out together, the probe has run for at least a quarter of their time. See watchSilenceLocked.
	limit, probeLimit := c.timeout, c.timeout/4
	if deadline, ok := ctx.Deadline(); ok {
		limit = min(limit, max(time.Until(deadline), minSilence))
		probeLimit = min(probeLimit, limit)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	// Only the probe would close the breaker again, and none runs after the last user's Close.
	if !b.probing || !b.down && (b.silenceLocked() < limit || b.probeSilenceLocked() < probeLimit) {
		return false
	}
	b.wantedAt = time.Now()
	return true
}

// recordAnswer records that the node is serving, which closes the breaker.
func (b *breaker) recordAnswer(at time.Time) {
	b.answeredAt.Store(int64(at.Sub(b.created)))
	if b.failures.Load() == 0 {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.resetLocked()
}

func (b *breaker) resetLocked() {
	b.failures.Store(0)
	b.down, b.probeWaited = false, 0
}

func (b *breaker) lastAnswer() time.Time { return b.created.Add(time.Duration(b.answeredAt.Load())) }

func (b *breaker) answeredSince(t time.Time) bool { return b.lastAnswer().After(t) }

// recordFailure records that a call of c about key, which began at start, got no answer. It starts the probe.
func (n *node) recordFailure(c *Conn, key string, start time.Time, err error) {
	b := &n.breaker
	if errors.Is(err, errNotSent) && b.answeredSince(start) {
		return // The node is only busy.
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.failures.Add(1) == 1 || start.Before(b.silentSince) {
		b.silentSince = start
	}
	// For keys without a master, any error is what the next command would meet too.
	b.down = b.down || provesDown(err) || n == n.state.masterless && !timedOut(err)
	n.startProbeLocked(key, c.timeout)
}

// Unavailable reports whether the server of key is known to be of no use for now. err is the
// result of the last command on key, and may be nil. A call that only ran out of time is no such proof.
func (c *Conn) Unavailable(key string, err error) bool {
	if err != nil && !noAnswer(err) || provesDown(err) {
		return true // The server refuses commands, as a full server or a replica does.
	}
	n, tooLong := c.state.nodeFor(key), c.timeout
	if usual := n.usualRoundTrip(); usual > 0 {
		tooLong = min(tooLong, overdueAfter(usual))
	}
	b := &n.breaker
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.down || b.silenceLocked() >= c.timeout || b.probeSilenceLocked() >= tooLong
}

// silenceLocked returns for how long calls have been failing while the node answered nobody.
func (b *breaker) silenceLocked() time.Duration {
	if b.failures.Load() == 0 {
		return 0
	}
	return min(time.Since(b.silentSince), time.Since(b.lastAnswer()))
}

// probeSilenceLocked returns the longest time that one try of the probe has waited in vain.
func (b *breaker) probeSilenceLocked() time.Duration {
	waited := b.probeWaited
	if !b.probeSentAt.IsZero() {
		waited = max(waited, time.Since(b.probeSentAt))
	}
	return min(waited, time.Since(b.lastAnswer()))
}

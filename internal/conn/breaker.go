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
	// grace is the least time that the probe gets before its silence counts.
	grace = 50 * time.Millisecond
)

// breaker decides when a node is not worth waiting for.
//
// A failed call proves nothing about the server: it may have been too large, or its time
// too short. So a failure only starts the probe (see probe.go), and a call is skipped for a
// silence as long as it would itself wait. A hasty user thus shuts out no patient one.
type breaker struct {
	failures   atomic.Int64 // calls, since the last answer
	answeredAt atomic.Int64 // as a time since made, which keeps to the monotonic clock
	made       time.Time

	mu          sync.Mutex
	silentSince time.Time // the start of the first of the failures
	down        bool      // the server has refused everybody, or hung up on the probe
	cut         bool      // a connection was closed, so others in the pool may be dead too
	wantedAt    time.Time // of the last call that failed or was skipped

	probing    bool          // a goroutine runs the probe
	probeLimit time.Duration // the longest Timeout among those who depend on it
	askedAt    time.Time     // when its running try began, or zero
	askedFor   time.Duration // the longest of its tries that got no answer
}

// admit returns the error of a call that is not to be sent.
func (c *Conn) admit(ctx context.Context, n *node, cmds []Cmd) error {
	if err := ctx.Err(); err != nil || cmds[0].Flags&IgnoreBreaker != 0 || !c.skips(ctx, n, kindOf(cmds)) {
		return err
	}
	return errSkipped
}

// Skips reports whether a write of key with ctx would now fail at once without being sent,
// because the breaker of its node is open or because ctx remembers a timeout there.
func (c *Conn) Skips(ctx context.Context, key string) bool {
	return c.skips(ctx, c.hub.nodeFor(key), write)
}

func (c *Conn) skips(ctx context.Context, n *node, kind callKind) bool {
	return (c.breakerOpen(ctx, n) || n.timedOutBefore(ctx, kind)) && ctx.Value(ignoreBreakerKey{}) == nil
}

// BreakerOpen reports whether the breaker of one of the client's nodes is open for c's Timeout.
func (c *Conn) BreakerOpen() bool {
	for _, n := range c.hub.nodes.Range {
		if c.breakerOpen(context.Background(), n.(*node)) {
			return true
		}
	}
	return c.breakerOpen(context.Background(), c.hub.root)
}

func (c *Conn) breakerOpen(ctx context.Context, n *node) bool {
	b := &n.breaker
	if b.failures.Load() < failuresToOpen {
		return false
	}
	// When calls time out together, the probe has been running for a quarter of their time: see watchSilence.
	patience, probePatience := c.timeout, c.timeout/4
	if deadline, ok := ctx.Deadline(); ok {
		patience = min(patience, max(time.Until(deadline), grace))
		probePatience = min(probePatience, patience)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.down && (b.silence() < patience || b.probeSilence() < probePatience) {
		return false
	}
	b.wantedAt = time.Now()
	return true
}

// answered records that the node is serving.
func (b *breaker) answered() {
	b.answeredAt.Store(int64(time.Since(b.made)))
	if b.failures.Load() == 0 {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.reset()
}

func (b *breaker) reset() {
	b.failures.Store(0)
	b.down, b.askedFor = false, 0
}

func (b *breaker) lastAnswer() time.Time { return b.made.Add(time.Duration(b.answeredAt.Load())) }

func (b *breaker) answeredSince(t time.Time) bool { return b.lastAnswer().After(t) }

// failed records that c's call about key, which began at start, got no answer, and has the node probed.
func (n *node) failed(c *Conn, key string, start time.Time, err error) {
	b := &n.breaker
	if errors.Is(err, errNotSent) && b.answeredSince(start) {
		return // the node is only busy
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.failures.Add(1) == 1 || start.Before(b.silentSince) {
		b.silentSince = start
	}
	b.down = b.down || provesDown(err)
	b.cut = b.cut || hungUp(err)
	n.startProbe(key, c.timeout)
}

// Away reports whether the server of key is known to be of no use for now, given that a
// command on it has failed with err, which may be nil. A call that merely ran out
// of time shows no such thing.
func (c *Conn) Unavailable(key string, err error) bool {
	if err != nil && !silent(err) || provesDown(err) {
		return true // it refuses, as a full server or a replica does
	}
	tooLong := c.timeout
	if usual := c.RoundTrip(key); usual > 0 {
		tooLong = min(tooLong, 4*usual+grace)
	}
	b := &c.hub.nodeFor(key).breaker
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.down || b.silence() >= c.timeout || b.probeSilence() >= tooLong
}

// silence is for how long calls have been failing while the node answered nobody. It needs the lock.
func (b *breaker) silence() time.Duration {
	if b.failures.Load() == 0 {
		return 0
	}
	return min(time.Since(b.silentSince), time.Since(b.lastAnswer()))
}

// probeSilence is the longest that one try of the probe has waited in vain. It needs the lock.
func (b *breaker) probeSilence() time.Duration {
	waited := b.askedFor
	if !b.askedAt.IsZero() {
		waited = max(waited, time.Since(b.askedAt))
	}
	return min(waited, time.Since(b.lastAnswer()))
}

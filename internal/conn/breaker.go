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
// A failed call proves nothing about the server: it may have been too large, or its
// deadline too short. So a failure only starts the probe (see probe.go), and calls
// are skipped for what the probe has met.
type breaker struct {
	failures   atomic.Int64 // calls, since the last answer
	answeredAt atomic.Int64 // as a time since made, which keeps to the monotonic clock
	made       time.Time

	mu          sync.Mutex
	timeouts    int  // the failures that ran into Timeout while the node answered nobody
	down        bool // the probe has failed, or the server has refused everybody
	cut         bool // a connection was closed, so others in the pool may be dead too
	probing     bool // a goroutine runs the probe
	probedSince time.Time
	wantedAt    time.Time // of the last call that was skipped
}

// admit gives errSkipped if the node has been silent for longer than this caller would wait.
func (n *node) admit(caller context.Context, flags Flag) error {
	b := &n.breaker
	if flags&IgnoreBreaker != 0 || b.failures.Load() < failuresToOpen {
		return nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	patience := n.conn.timeout
	if b.timeouts >= failuresToOpen {
		// When calls have timed out together, the probe has been running for a while: see watchSilence.
		patience /= 4
	}
	if deadline, ok := caller.Deadline(); ok {
		patience = min(patience, max(time.Until(deadline), grace))
	}
	if !b.down && (!b.probing || b.silence() < patience) {
		return nil
	}
	b.wantedAt = time.Now()
	return errSkipped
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
	b.timeouts, b.down = 0, false
}

func (b *breaker) sinceAnswer() time.Duration {
	return time.Since(b.made) - time.Duration(b.answeredAt.Load())
}

func (b *breaker) answeredSince(t time.Time) bool {
	return time.Duration(b.answeredAt.Load()) > t.Sub(b.made)
}

// failed records that a call about key got no answer, and has the node probed.
func (n *node) failed(caller context.Context, key string, err error) {
	if errors.Is(caller.Err(), context.Canceled) {
		return
	}
	b := &n.breaker
	b.mu.Lock()
	defer b.mu.Unlock()
	b.failures.Add(1)
	if timedOut(err) && !expired(caller) && b.sinceAnswer() > n.conn.timeout/2 {
		b.timeouts++
	}
	b.down = b.down || provesDown(err)
	b.cut = b.cut || hungUp(err)
	n.startProbe(key)
}

// Away reports whether the server of key is known to be of no use for now, given that a
// command on it has failed with err, which may be nil. A call that merely ran out
// of time shows no such thing.
func (c *Conn) Away(key string, err error) bool {
	if err != nil && !silent(err) || provesDown(err) {
		return true // it refuses, as a full server or a replica does
	}
	n := c.nodeFor(key)
	usual := c.RoundTrip(key)
	tooLong := c.timeout
	if usual > 0 {
		tooLong = min(tooLong, 4*usual+grace)
	}
	b := &n.breaker
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.down || b.timeouts > 0 || b.probing && b.silence() >= tooLong
}

// silence is how long the probe has gone unanswered. It needs the lock.
func (b *breaker) silence() time.Duration { return min(time.Since(b.probedSince), b.sinceAnswer()) }

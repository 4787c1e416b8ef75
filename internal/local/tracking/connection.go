package tracking

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/typedcache/typedcache/internal/work"
)

const (
	// heartbeat is the time between two pings, and also the time that each has for its answer.
	heartbeat      = time.Second
	connectTimeout = 5 * time.Second
	// masterCheckInterval is how often Sentinel is asked whether the server is still the master.
	masterCheckInterval = 2 * heartbeat
	// resubscribeDelay lets a program that opens many caches in a row connect only a few times.
	resubscribeDelay  = 20 * time.Millisecond
	retryAfterLoss    = 200 * time.Millisecond
	retryAfterRefusal = 10 * time.Second
)

// connection is the tracking connection to one server. It consists of one [subscription] after
// another, and passes their invalidation messages to all the watches of a client.
type connection struct {
	tracker        *Tracker
	server         *redis.Client
	watchesChanged chan struct{}

	mu           sync.Mutex
	epoch        *Epoch // It is nil while the connection is down.
	trackedUpTo  int    // This is the ID of the newest Watch whose prefix is tracked.
	reportedUpTo int    // This is the ID of the newest Watch that knows that the connection is down.
	running      bool
	retryAt      time.Time
}

// epochFor returns the current Epoch if it includes w's prefix. Otherwise it asks for one that does.
func (c *connection) epochFor(w *Watch) *Epoch {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.epoch != nil && w.id <= c.trackedUpTo:
		return c.epoch
	case c.running:
		work.Notify(c.watchesChanged)
	case (w.id > c.reportedUpTo || time.Until(c.retryAt) <= 0) && !isClosed(c.server):
		c.running = c.tracker.client.Go(c.run)
	}
	return nil
}

// run listens until the connection fails or is no longer needed, and reports a failure to each Watch once.
func (c *connection) run(ctx context.Context) {
	err := c.listen(ctx)
	c.endEpoch(false)
	_, newestID := c.tracker.prefixes()

	c.mu.Lock()
	reported := c.reportedUpTo
	c.running, c.reportedUpTo, c.retryAt = false, max(reported, newestID), time.Now().Add(retryAfterLoss)
	if errors.Is(err, errRefused) {
		c.retryAt = time.Now().Add(retryAfterRefusal)
	}
	c.mu.Unlock()

	if err == nil || ctx.Err() != nil || isClosed(c.server) {
		return
	}
	for w := range c.tracker.all() {
		if reported < w.id && w.id <= newestID {
			w.listener.Report(fmt.Errorf("the local tier is off until the tracking connection is restored: %w", err))
		}
	}
}

// listen keeps a subscription to the watches' prefixes until it may have missed a message. It
// returns nil if no Watch is left.
func (c *connection) listen(ctx context.Context) (err error) {
	defer recoverFromClient(&err)
	var current *subscription
	defer func() { current.close() }()
	ticker := time.NewTicker(heartbeat)
	defer ticker.Stop()
	for {
		prefixes, newestID := c.tracker.prefixes()
		if len(prefixes) == 0 || isClosed(c.server) {
			return nil
		}
		if current == nil || !slices.Equal(prefixes, current.prefixes) {
			next, err := c.resubscribe(ctx, current, prefixes)
			if err != nil {
				return err
			}
			current.close()
			current = next
		}
		c.markUp(newestID)

		select {
		case <-current.ctx.Done():
			return context.Cause(current.ctx)
		case <-c.watchesChanged:
			_ = work.Sleep(current.ctx, resubscribeDelay) // If the subscription has ended, the next round finds out.
		case <-ticker.C:
			if err := current.check(); err != nil {
				return err
			}
			for w := range c.tracker.all() {
				w.listener.Tidy()
			}
		}
	}
}

// resubscribe opens a subscription to replace old, which may be nil. It takes a new socket,
// because Redis accepts no further prefix on one that has subscribed.
func (c *connection) resubscribe(ctx context.Context, old *subscription, prefixes []string) (*subscription, error) {
	if old == nil {
		return c.subscribe(ctx, prefixes, connectTimeout)
	}
	// Nobody pings the old subscription meanwhile, so this must not take longer than a ping may.
	next, err := c.subscribe(ctx, prefixes, heartbeat)
	if err != nil {
		return nil, err
	}
	// The pong follows every message from before the new subscription began, so the Epoch goes on.
	if err := cmp.Or(old.ping(), old.checkSameServer(*next.socket.Load())); err != nil {
		next.close()
		return nil, err
	}
	return next, nil
}

// markUp records that the prefixes of all watches up to newestID are tracked.
func (c *connection) markUp(newestID int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.epoch == nil {
		// Every entry of a new Epoch is read after this moment, so it needs no ping yet.
		c.epoch = newEpoch(c.server, time.Now().UnixNano())
	}
	c.trackedUpTo, c.reportedUpTo = newestID, 0
}

// markPinged records that all messages from before sentAt have been passed on.
func (c *connection) markPinged(sentAt time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.epoch != nil {
		c.epoch.pingedAt.Store(sentAt.UnixNano())
	}
}

// endEpoch ends the Epoch, if there is one. With beginNext, a new one begins at once.
func (c *connection) endEpoch(beginNext bool) {
	c.mu.Lock()
	old := c.epoch
	if old == nil {
		c.mu.Unlock()
		return
	}
	old.over.Store(true)
	c.epoch = nil
	if beginNext {
		c.epoch = newEpoch(c.server, old.pingedAt.Load())
	}
	c.mu.Unlock()
	for w := range c.tracker.all() {
		w.listener.Lost()
	}
}

package conn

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
	// A ping goes out every heartbeat, and a link that is then silent for another is dead.
	heartbeat      = time.Second
	connectTimeout = 5 * time.Second
	// masterCheck is how often Sentinel is asked whether the link still leads to the master.
	masterCheck = 2 * heartbeat
	// gatherWatches lets a program that opens many caches in a row connect only a few times.
	gatherWatches     = 20 * time.Millisecond
	retryAfterLoss    = 200 * time.Millisecond
	retryAfterRefusal = 10 * time.Second
)

// link brings the announcements of one server to all the watches of a client.
type link struct {
	hub     *hub
	server  *redis.Client
	changed signal // the watches have

	mu       sync.Mutex
	epoch    *Epoch // nil while down
	hearsFor int    // the serial of the latest Watch whose prefix is announced
	toldUpTo int    // that of the latest Watch which knows that the link is down
	running  bool
	retryAt  time.Time
}

func (h *hub) linkTo(server *redis.Client) *link {
	links := &h.tracking.links
	l, known := links.Load(server)
	if !known {
		// go-redis closes the client of a server that has left, and makes a new one if it returns.
		for former := range links.Range {
			if isClosed(former.(*redis.Client)) {
				links.Delete(former)
			}
		}
		l, _ = links.LoadOrStore(server, &link{hub: h, server: server, changed: make(signal, 1)})
	}
	return l.(*link)
}

func (l *link) epochFor(w *Watch) *Epoch {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.epoch != nil && w.serial <= l.hearsFor:
		return l.epoch
	case l.running:
		l.changed.raise()
	case (w.serial > l.toldUpTo || time.Until(l.retryAt) <= 0) && !isClosed(l.server):
		l.running = l.hub.tasks.Go(l.run)
	}
	return nil
}

func (l *link) run() {
	ctx := l.hub.tasks.Context()
	err := l.listen(ctx)
	l.replaceEpoch(nil)
	_, serial := l.hub.tracking.cover()

	l.mu.Lock()
	told := l.toldUpTo
	l.running, l.toldUpTo, l.retryAt = false, max(told, serial), time.Now().Add(retryAfterLoss)
	if errors.Is(err, errRefused) {
		l.retryAt = time.Now().Add(retryAfterRefusal)
	}
	l.mu.Unlock()

	if err == nil || ctx.Err() != nil || isClosed(l.server) {
		return
	}
	for w := range l.hub.tracking.all() {
		if told < w.serial && w.serial <= serial {
			w.Report(fmt.Errorf("emptied and bypassed until its link is up: %w", err))
		}
	}
}

// listen keeps a subscription to the watches' prefixes, until it can no longer be sure to get
// all their announcements. It returns nil if nobody needs them any more.
func (l *link) listen(ctx context.Context) error {
	var current *subscription
	defer func() { current.close() }()
	beat := time.NewTicker(heartbeat)
	defer beat.Stop()
	for {
		prefixes, serial := l.hub.tracking.cover()
		if len(prefixes) == 0 || isClosed(l.server) {
			return nil
		}
		if current == nil || !slices.Equal(prefixes, current.prefixes) {
			next, err := l.succeed(ctx, current, prefixes)
			if err != nil {
				return err
			}
			current.close()
			current = next
		}
		l.up(serial)

		select {
		case <-current.ctx.Done():
			return context.Cause(current.ctx)
		case <-l.changed:
			_ = work.Sleep(current.ctx, gatherWatches) // if that has ended, the next round finds out
		case <-beat.C:
			if err := current.check(); err != nil {
				return err
			}
			for w := range l.hub.tracking.all() {
				w.Tidy()
			}
		}
	}
}

// succeed opens a subscription in the place of old, which may be nil. Redis takes no further
// prefix on a connection that has subscribed.
func (l *link) succeed(ctx context.Context, old *subscription, prefixes []string) (*subscription, error) {
	if old == nil {
		return l.subscribe(ctx, prefixes, connectTimeout)
	}
	// Nobody pings the old one meanwhile, so this must not take longer than a ping may.
	next, err := l.subscribe(ctx, prefixes, heartbeat)
	if err != nil {
		return nil, err
	}
	// The pong follows all that was announced before the new one listened, so the Epoch goes on.
	if err := cmp.Or(old.ping(), old.sameServerAs(next)); err != nil {
		next.close()
		return nil, err
	}
	return next, nil
}

func (l *link) up(serial int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.epoch == nil {
		l.epoch = &Epoch{server: l.server}
	}
	l.hearsFor, l.toldUpTo = serial, 0
}

// replaceEpoch ends the Epoch, if there is one, and puts next in its place.
func (l *link) replaceEpoch(next *Epoch) {
	l.mu.Lock()
	old := l.epoch
	if old != nil {
		old.over.Store(true)
		l.epoch = next
	}
	l.mu.Unlock()
	if old == nil {
		return
	}
	for w := range l.hub.tracking.all() {
		w.Lost()
	}
}

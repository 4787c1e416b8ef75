package tracking

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/typedcache/typedcache/internal/work"
)

// maxPingAge is how long an answered ping vouches for an [Epoch]. The next ping is sent a
// heartbeat later and has another heartbeat for its answer, so a working connection stays below it.
const maxPingAge = 3 * heartbeat

var errWrapped = errors.New("the local tier is off: it needs a *redis.Client, *redis.ClusterClient or *redis.Ring, not a wrapper")

// Listener receives the changes to the keys under a prefix. Its functions must not block.
type Listener struct {
	Prefix string
	// Changed is called with each key that has changed, without the Prefix.
	Changed func(key string)
	// Lost is called when an [Epoch] has ended.
	Lost func()
	// Tidy is called about once a second while a tracking connection is up.
	Tidy func()
	// Report is called once each time that a tracking connection is lost or refused.
	Report func(error)
}

// Watch is one [Listener]'s use of the client's tracking connections. It ends when it is closed
// or garbage collected.
type Watch struct {
	listener     Listener
	tracker      *Tracker
	id           int
	singleServer bool
	warned       sync.Once
	closed       atomic.Bool
}

// Epoch is a period in which no invalidation message of one server was missed.
type Epoch struct {
	server *redis.Client
	over   atomic.Bool
	// pingedAt is when the last answered ping was sent, in Unix nanoseconds. It is read from the
	// wall clock, because the monotonic clock stops while a machine is suspended.
	pingedAt atomic.Int64
}

func newEpoch(server *redis.Client, pingedAt int64) *Epoch {
	e := &Epoch{server: server}
	e.pingedAt.Store(pingedAt)
	return e
}

// Over reports whether the Epoch has ended.
func (e *Epoch) Over() bool { return e.over.Load() }

// Current reports whether the entries of the Epoch may be served at the time now.
//
// It is not enough that the Epoch has not ended. When a process thaws after it was frozen, a
// caller can run before the goroutine that reads the waiting messages does.
func (e *Epoch) Current(now time.Time) bool {
	age := time.Duration(now.UnixNano() - e.pingedAt.Load())
	return age.Abs() < maxPingAge && !e.Over()
}

// Close ends the Watch.
func (w *Watch) Close() {
	w.closed.Store(true)
	for _, c := range w.tracker.connections.Range {
		work.Notify(c.(*connection).watchesChanged)
	}
}

// Epoch returns the Epoch in which changes to key are tracked. If there is none, it returns nil
// and starts to connect. Connecting on demand means that a server that is no longer used is left alone.
func (w *Watch) Epoch(key string) *Epoch {
	if w.tracker.client.Wrapped() {
		w.warned.Do(func() { w.listener.Report(errWrapped) })
		return nil
	}
	server := w.tracker.client.ServerOf(w.listener.Prefix + key)
	if server == nil {
		return nil
	}
	return w.tracker.connectionTo(server).epochFor(w)
}

// Tracks reports whether e is current and still receives the changes to key, which a resharding
// may have moved to another server.
func (w *Watch) Tracks(e *Epoch, key string, now time.Time) bool {
	return e.Current(now) && (w.singleServer || w.tracker.client.ServerOf(w.listener.Prefix+key) == e.server)
}

// SingleServer reports whether all keys are always on one server.
func (w *Watch) SingleServer() bool { return w.singleServer }

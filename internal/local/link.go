package local

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/typedcache/typedcache/internal/conn"
	"github.com/typedcache/typedcache/internal/work"
)

const (
	retryAfterLoss    = 200 * time.Millisecond
	retryAfterRefusal = 10 * time.Second
)

// epoch is a stretch of time in which no announcement of a server was missed.
// Ending it hides all the entries that were filled in it, at once.
type epoch struct {
	server *redis.Client
	over   atomic.Bool
}

// link connects to one server on demand, so one that is no longer used is left alone.
type link struct {
	server *redis.Client
	prefix string
	tasks  *work.Group
	report func(error)
	drop   func(key string)
	sweep  func() // frees the entries of ended epochs
	ended  func() // an epoch has
	tidy   func() // frees expired entries
	gone   func() // the server's client is closed, so the link will not come back

	mu      sync.Mutex
	epoch   *epoch // nil while down
	running bool
	retryAt time.Time
	told    bool // that it is down
}

// current returns the epoch, or nil after seeing to it that one is on its way.
func (l *link) current() *epoch {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.running && !time.Now().Before(l.retryAt) && !conn.IsClosed(l.server) {
		l.running = l.tasks.Go(l.run)
	}
	return l.epoch
}

func (l *link) run() {
	err := l.listen(l.tasks.Context())
	closed := conn.IsClosed(l.server)
	if closed {
		l.gone()
	}
	l.mu.Lock()
	tell := !l.told && !closed && l.tasks.Context().Err() == nil
	l.running, l.told, l.retryAt = false, true, time.Now().Add(retryAfterLoss)
	if errors.Is(err, errRefused) {
		l.retryAt = time.Now().Add(retryAfterRefusal)
	}
	l.mu.Unlock()
	l.sweep()
	if tell {
		l.report(fmt.Errorf("emptied and bypassed until its link is up: %w", err))
	}
}

func (l *link) up() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.replace(&epoch{server: l.server})
	l.told = false
}

func (l *link) down() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.replace(nil)
}

// restart begins a new epoch if the link is up.
func (l *link) restart() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.epoch != nil {
		l.replace(&epoch{server: l.server})
	}
}

func (l *link) replace(next *epoch) {
	if l.epoch != nil {
		l.epoch.over.Store(true)
		l.ended()
	}
	l.epoch = next
}

package local

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/typedcache/typedcache/internal/tasks"
)

const (
	retryAfterLoss    = 200 * time.Millisecond
	retryAfterRefusal = 10 * time.Second
)

// session is a stretch of time in which no announcement of a server was missed.
// Ending it hides all the entries that were filled in it, at once.
type session struct {
	server *redis.Client
	over   atomic.Bool
}

// link connects to one server on demand, so one that is no longer used is left alone.
type link struct {
	server *redis.Client
	prefix string
	tasks  *tasks.Group
	report func(error)
	drop   func(key string)
	sweep  func()

	mu      sync.Mutex
	session *session // nil while down
	running bool
	retryAt time.Time
	told    bool // that it is down
}

// current returns the session, or nil after seeing to it that one is on its way.
func (l *link) current() *session {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.running && !time.Now().Before(l.retryAt) {
		l.running = l.tasks.Go(l.run)
	}
	return l.session
}

func (l *link) run() {
	err := l.listen(l.tasks.Context())
	l.mu.Lock()
	l.replace(nil)
	tell := !l.told && l.tasks.Context().Err() == nil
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
	l.replace(&session{server: l.server})
	l.told = false
}

// restart begins a new session if the link is up.
func (l *link) restart() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.session != nil {
		l.replace(&session{server: l.server})
	}
}

func (l *link) replace(next *session) {
	if l.session != nil {
		l.session.over.Store(true)
	}
	l.session = next
}

// Package cachetest gives unit tests an in-process Redis. A test moves its clock with
// [Server.Advance], and simulates an outage with [Server.Down] and [Server.Up]. It works
// for caches, tags, sessions and the rate limiter.
//
// The server is an [embedded.Server], whose package comment lists what it lacks. It uses
// real sockets, so it does not run under testing/synctest.
package cachetest

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/typedcache/typedcache/embedded"
)

// Server is an in-process Redis whose clock stands still between calls to [Server.Advance].
type Server struct {
	t      testing.TB
	server *embedded.Server
	admin  *redis.Client // No outage affects this client.
	outage outage

	mu  sync.Mutex
	now time.Time
}

// New starts a Server on a loopback port and stops it at the end of the test. It fails the
// test on a 32-bit machine, where the server would give wrong results.
func New(t testing.TB) *Server {
	t.Helper()
	server, err := embedded.Start()
	if err != nil {
		t.Fatalf("cachetest: %v", err)
	}
	t.Cleanup(func() { _ = server.Close() })
	s := &Server{t: t, server: server, admin: server.Client().WithTimeout(0), now: time.Now().Truncate(time.Second)}
	s.Advance(0)
	return s
}

// Client returns a new client of the server, which is closed at the end of the
// test. Two clients can stand for two processes.
func (s *Server) Client() *redis.Client {
	client := s.server.Client()
	client.AddHook(&s.outage)
	return client
}

// Advance moves the server's clock forward by d, and expires the keys whose TTLs have run out.
// Call it between operations, because one that runs at the same time may see the new time with
// the old TTLs. A negative d moves the clock back, which lengthens the TTLs.
func (s *Server) Advance(d time.Duration) {
	s.t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.now = s.now.Add(d)
	err := s.admin.Do(context.Background(), "cachetest.setclock", s.now.UTC().Format(time.RFC3339Nano)).Err()
	// The client is closed once the test has ended, when it may no longer fail.
	if err != nil && !errors.Is(err, redis.ErrClosed) {
		s.t.Errorf("cachetest: setting the clock: %v", err)
	}
}

// Down begins an outage. Every command of the clients from [Server.Client] then fails at once
// with typedcache.ErrUnavailable, and reaches neither the server nor the hooks that the test
// has added. The server keeps its data, and [Server.Advance] still works.
func (s *Server) Down() { s.outage.on.Store(true) }

// Up ends the outage. The very next call works, because Down never opens the breaker. A Delete
// or Invalidate that failed during the outage is retried within a second of real time, and
// until then the loaded values of its keys are not stored.
func (s *Server) Up() { s.outage.on.Store(false) }

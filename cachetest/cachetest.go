// Package cachetest gives unit tests an in-process Redis with a clock that they
// move by hand. It serves Typed, HashField and the rate limiter alike.
//
// The server is miniredis. It has no CLIENT TRACKING, so a local tier stays off.
package cachetest

import (
	"sync"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"
)

// Server is an in-process Redis whose clock stands still between calls to Advance.
type Server struct {
	t    testing.TB
	mini *miniredis.Miniredis

	mu  sync.Mutex
	now time.Time
}

// New starts a Server on a loopback port and stops it at the end of the test.
func New(t testing.TB) *Server {
	t.Helper()
	s := &Server{t: t, mini: miniredis.RunT(t), now: time.Now().Truncate(time.Second)}
	s.mini.SetTime(s.now)
	return s
}

// Client returns a new client of the server, which is closed at the end of the
// test. Two clients can stand for two processes.
func (s *Server) Client() *redis.Client {
	client := redis.NewClient(&redis.Options{Addr: s.mini.Addr()})
	s.t.Cleanup(func() { _ = client.Close() })
	return client
}

// Advance moves the server's TIME and all TTLs on by d, and expires what is
// due. Call it between operations: one that runs meanwhile may see half the step.
func (s *Server) Advance(d time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.now = s.now.Add(d)
	s.mini.SetTime(s.now)
	s.mini.FastForward(d)
}

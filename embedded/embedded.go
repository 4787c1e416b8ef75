// Package embedded runs a stand-in for Redis inside the process, so that a program
// can be developed with nothing installed. Tests are better served by package cachetest.
//
// The server is miniredis, and is not for production:
//   - It keeps nothing across restarts, evicts nothing and has no limit on memory.
//   - It listens on a loopback port, without a password.
//   - It has no CLIENT TRACKING, so a local tier stays off.
//   - It lacks CONFIG and most of INFO, so typedcache.Inspect can only warn.
//   - TTLs run in steps of 10 ms, or longer ones with many thousands of keys.
//   - Its scripts are far slower than those of Redis, so a batch of thousands of keys
//     may need a longer Timeout.
package embedded

import (
	"fmt"
	"sync"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"
)

// Server is an in-process Redis on real time. It is safe for concurrent use.
type Server struct {
	mini  *miniredis.Miniredis
	addr  string
	clock *clock

	mu      sync.Mutex
	clients []*redis.Client
	closed  bool
}

// Start starts an empty Server on a free loopback port.
func Start() (*Server, error) {
	mini, err := miniredis.Run()
	if err != nil {
		return nil, fmt.Errorf("embedded: Start: %w", err)
	}
	clock, err := startClock(mini)
	if err != nil {
		mini.Close()
		return nil, fmt.Errorf("embedded: Start: %w", err)
	}
	return &Server{mini: mini, addr: mini.Addr(), clock: clock}, nil
}

// Client returns a new client of the server, which the server keeps until Close closes
// both. Its Options().Addr is the address for other clients, such as redis-cli.
func (s *Server) Client() *redis.Client {
	client := redis.NewClient(&redis.Options{Addr: s.addr})
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		_ = client.Close() // the port may be another program's by now
	} else {
		s.clients = append(s.clients, client)
	}
	return client
}

// Close stops the server and closes its clients. What it held is lost. Calling it
// again does nothing.
func (s *Server) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, client := range s.clients {
		_ = client.Close() // it fails if the user has closed it already
	}
	s.clients, s.closed = nil, true
	s.clock.stop()
	s.mini.Close()
	return nil
}

// Package embedded runs a stand-in for Redis inside the process, so that a program
// can be developed with nothing installed. For tests, use package cachetest instead.
//
// The server is miniredis, and is not for production:
//   - It keeps nothing across restarts, evicts nothing and has no limit on memory.
//   - It listens on a loopback port, without a password.
//   - It has no CLIENT TRACKING, so a local tier stays off.
//   - It lacks CONFIG and most of INFO, so typedcache.Inspect can only warn.
//   - TTLs run in steps of 10 ms, or longer ones with many thousands of keys.
//   - Its scripts are far slower than those of Redis, so a batch of thousands of keys
//     may need a longer Timeout.
//   - It needs a 64-bit machine.
package embedded

import (
	"errors"
	"fmt"
	"strconv"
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

// Start starts an empty Server on a free loopback port. It returns an error on a 32-bit machine,
// where the server would give wrong results.
func Start() (*Server, error) { return start(strconv.IntSize) }

func start(intBits int) (*Server, error) {
	if intBits < 64 {
		return nil, errors.New("embedded: Start: the server needs a 64-bit machine: miniredis converts Lua's numbers to int, " +
			"so with 32 bits its scripts compute wrong times and TTLs; use a real Redis here")
	}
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

// Client returns a new client of the server, which [Server.Close] closes too. Its
// Options().Addr is the address for other clients, such as redis-cli.
func (s *Server) Client() *redis.Client {
	client := redis.NewClient(&redis.Options{Addr: s.addr})
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		_ = client.Close() // The port may belong to another program by now.
	} else {
		s.clients = append(s.clients, client)
	}
	return client
}

// Close stops the server and closes its clients. Its data is lost. Calling it
// again does nothing.
func (s *Server) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, client := range s.clients {
		_ = client.Close() // This fails if the user has closed it already.
	}
	s.clients, s.closed = nil, true
	s.clock.stop()
	s.mini.Close()
	return nil
}

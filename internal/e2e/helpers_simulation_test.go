package e2e_test

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"

	"github.com/typedcache/typedcache/internal/redistest"
)

// simulation runs a test in a synctest bubble against a server that is outside it. Time passes only
// while every goroutine of the test waits and no command is under way, and the server's clock follows.
// So a test can sleep for minutes, and can measure a wait exactly on any machine.
//
// A real server's TTLs run on real time as well. A test that does seconds of work while one lease must
// last therefore belongs on miniredis.
//
// Inside the bubble, use only the clients of [simulation.client]. They cannot have a local tier.
type simulation struct {
	server *redistest.Server
	hung   atomic.Bool // No command reaches the server, and each waits until its deadline.
	down   atomic.Bool // Each command fails at once.

	t       *testing.T // It belongs to the bubble.
	mu      sync.Mutex // It pairs each trip with its reply.
	trips   chan simulatedTrip
	replies chan error
}

type simulatedTrip struct {
	at   time.Time
	cmds []redis.Cmder
}

func newSimulation(s *redistest.Server) *simulation {
	return &simulation{server: s, trips: make(chan simulatedTrip), replies: make(chan error)}
}

func (sim *simulation) run(t *testing.T, test func(*testing.T)) {
	sim.server.Do("flushall")
	go sim.relay(sim.server.Client())
	defer close(sim.trips)
	synctest.Test(t, func(t *testing.T) {
		sim.t = t
		t.Cleanup(func() { time.Sleep(time.Hour) }) // This ends the work that nobody waits for.
		test(t)
	})
}

// relay runs outside the bubble, so that no socket and none of go-redis's shared timers are part of it.
func (sim *simulation) relay(client *redis.Client) {
	var serverTime time.Time
	for trip := range sim.trips {
		now := trip.at.Truncate(time.Millisecond)
		if !serverTime.IsZero() && !now.Equal(serverTime) {
			sim.server.Advance(now.Sub(serverTime))
		}
		serverTime = now
		_, err := client.Pipelined(ctx, func(pipe redis.Pipeliner) error { return pipe.BatchProcess(ctx, trip.cmds...) })
		sim.replies <- err
	}
}

// client returns a new client, whose round trips pass through hooks.
func (sim *simulation) client(hooks ...redistest.Hook) redis.UniversalClient {
	client := redis.NewClient(&redis.Options{
		Addr: sim.server.Addr, ReadTimeout: patient, PoolSize: 40,
		Dialer: func(context.Context, string, string) (net.Conn, error) { return nil, errors.ErrUnsupported },
	})
	sim.t.Cleanup(func() { assert.NoError(sim.t, client.Close()) })
	for _, hook := range append(hooks, sim.roundTrip) {
		client.AddHook(hook)
	}
	return client
}

func (sim *simulation) roundTrip(ctx context.Context, cmds []redis.Cmder, _ func() error) error {
	switch {
	case sim.down.Load():
		return io.ErrNoProgress
	case sim.hung.Load():
		<-ctx.Done()
		return os.ErrDeadlineExceeded
	}
	sim.mu.Lock()
	defer sim.mu.Unlock()
	sim.trips <- simulatedTrip{time.Now(), cmds}
	return <-sim.replies
}

// simulate runs test in a simulation on each server.
func simulate(t *testing.T, test func(*testing.T, *simulation)) {
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		sim := newSimulation(s)
		sim.run(t, func(t *testing.T) { test(t, sim) })
	})
}

// simulateEachKind runs test in a simulation on each server, for keys, tags and both modes of hashes.
// The round trips of a cache that open returns pass through its hooks.
func simulateEachKind(t *testing.T, test func(t *testing.T, sim *simulation, open func(opts, ...redistest.Hook) guarded)) {
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		for kind := range guardedKinds(siteOf(s)) {
			t.Run(kind, func(t *testing.T) {
				sim := newSimulation(s)
				var hooks []redistest.Hook
				simulated := siteOf(s)
				simulated.Client = func() redis.UniversalClient { return sim.client(hooks...) }
				open := guardedKinds(simulated)[kind]
				sim.run(t, func(t *testing.T) {
					test(t, sim, func(o opts, with ...redistest.Hook) guarded {
						hooks = with
						return open(t, o)
					})
				})
			})
		}
	})
}

// timeOf returns how long fn takes. Only in a simulation may a test rely on that.
func timeOf(fn func()) time.Duration {
	start := time.Now()
	fn()
	return time.Since(start)
}

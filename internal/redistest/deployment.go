package redistest

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"
)

// Deployment is one server or a Cluster, with one clock that a test can move.
type Deployment struct {
	Servers []*Server
	cluster *Cluster
}

// EachDeployment is like [Each], and also runs test against a Cluster if there is a real server.
func EachDeployment(t *testing.T, test func(t *testing.T, d *Deployment)) {
	t.Helper()
	side := sideBySide(t)
	defer side.Wait()
	side.run("cluster", func(t *testing.T) {
		c := StartCluster(t)
		test(t, &Deployment{Servers: c.Nodes, cluster: c})
	})
	Each(t, func(t *testing.T, s *Server) { test(t, &Deployment{Servers: []*Server{s}}) })
}

// Client returns a new client, which is closed at the end of t. Its hooks run outside the
// clock's hook, so they may call Advance.
func (d *Deployment) Client(t testing.TB, hooks ...Hook) redis.UniversalClient {
	var client redis.UniversalClient
	if d.cluster != nil {
		client = d.cluster.Client()
	} else {
		client = redis.NewClient(&redis.Options{Addr: d.Servers[0].Addr, ReadTimeout: Patience})
	}
	for _, hook := range hooks {
		client.AddHook(hook)
	}
	d.Servers[0].applyClock(t, client)
	return closing(t, client)
}

// FieldExpiry reports whether the servers expire hash fields.
func (d *Deployment) FieldExpiry() bool { return d.Servers[0].FieldExpiry() }

// Advance does what [Server.Advance] does, for all the servers.
func (d *Deployment) Advance(by time.Duration) {
	first := d.Servers[0]
	if d.cluster == nil {
		first.Advance(by)
		return
	}
	first.clock.moving.Lock()
	defer first.clock.moving.Unlock()
	first.clock.mu.Lock()
	first.clock.offset += by
	first.clock.mu.Unlock()
	fieldExpiry := d.FieldExpiry()
	for _, node := range d.Servers {
		require.NoError(first.t, node.Admin.Eval(context.Background(), shiftTTLs, nil, by.Milliseconds(), fieldExpiry).Err())
	}
}

// Keys returns the keys of all the servers, in order.
func (d *Deployment) Keys() []string {
	var keys []string
	for _, s := range d.Servers {
		found, err := s.Do("keys", "*").StringSlice()
		require.NoError(s.t, err)
		keys = append(keys, found...)
	}
	slices.Sort(keys)
	return keys
}

// Flush deletes all keys, and sets a real server's clock back to the true time. While it
// is moved, each call must send its script's whole source, which is slow.
func (d *Deployment) Flush() {
	clock := &d.Servers[0].clock
	clock.mu.Lock()
	clock.offset = 0
	clock.mu.Unlock()
	for _, s := range d.Servers {
		s.Do("flushall")
	}
}

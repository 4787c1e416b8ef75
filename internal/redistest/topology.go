package redistest

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"
)

const (
	slots = 16384

	defaultNodeTimeout = 15 * time.Second
	shortNodeTimeout   = 500 * time.Millisecond
)

// Cluster is three masters without replicas.
type Cluster struct {
	Nodes  []*Server
	t      testing.TB
	binary string
}

// StartCluster returns an empty Cluster of the Newest binary, which must be Redis 7 or
// later. It may have served other tests: see Sharing.
func StartCluster(t testing.TB) *Cluster {
	t.Helper()
	return StartClusterOf(t, Newest(t))
}

// StartClusterOf is like [StartCluster], with the given binary.
func StartClusterOf(t testing.TB, binary string) *Cluster {
	t.Helper()
	if strings.HasPrefix(nameOf(t, binary), "redis-6") && !strict() {
		t.Skip("needs Redis 7 or later, for cluster-port")
	}
	k := poolKey{binary: binary, cluster: true}
	g := takeIdle(k)
	formed := g != nil
	t.Cleanup(func() { giveBack(t, k, g) })
	for len(g) < 3 {
		g = append(g, newInstance(t, binary, clusterConfig("BUSPORT")...))
	}
	c := &Cluster{t: t, binary: binary}
	for _, in := range g {
		c.Nodes = append(c.Nodes, serverOn(t, binary, in))
	}
	if !formed {
		c.form()
	}
	return c
}

func (c *Cluster) form() {
	c.t.Helper()
	for i, node := range c.Nodes {
		node.real.remember(c.t)
		node.Do("cluster", "set-config-epoch", i+1)
		node.Do("cluster", "addslotsrange", i*slots/3, (i+1)*slots/3-1)
		host, port, _ := net.SplitHostPort(node.Addr)
		bus := node.real.initial.config["cluster-port"]
		for _, other := range c.Nodes[:i] {
			other.Do("cluster", "meet", host, port, bus)
		}
	}
	c.awaitAgreement()
}

// awaitAgreement waits until the nodes agree on each one's epoch, without which a move
// could lose to an older claim on its slot.
func (c *Cluster) awaitAgreement() {
	c.t.Helper()
	ctx := context.Background()
	Eventually(c.t, "the nodes agree", func() bool {
		epochs := map[string]bool{}
		for _, node := range c.Nodes {
			info := node.Admin.ClusterInfo(ctx).Val()
			if !strings.Contains(info, "cluster_state:ok") || !strings.Contains(info, fmt.Sprint("cluster_slots_ok:", slots)) {
				return false
			}
			for line := range strings.Lines(node.Admin.ClusterNodes(ctx).Val()) {
				fields := strings.Fields(line)
				epochs[fields[0]+" "+fields[6]] = true
			}
		}
		return len(epochs) == len(c.Nodes)
	})
}

// Fail stops a master, and returns once the other nodes have marked it as failed. They go on
// serving their own slots.
func (c *Cluster) Fail(index int) {
	c.t.Helper()
	others := slices.Delete(slices.Clone(c.Nodes), index, index+1)
	c.Nodes[index].Stop()
	c.setNodeTimeout(index, shortNodeTimeout)
	defer c.setNodeTimeout(index, defaultNodeTimeout) // On a busy machine, the others could seem to fail too.
	for _, node := range others {
		Eventually(c.t, "the master has failed", func() bool {
			return strings.Contains(node.Admin.ClusterNodes(context.Background()).Val(), "master,fail ")
		})
	}
}

// setNodeTimeout sets cluster-node-timeout on all the nodes but one.
func (c *Cluster) setNodeTimeout(except int, timeout time.Duration) {
	for i, node := range c.Nodes {
		if i != except {
			node.Do("config", "set", "cluster-node-timeout", timeout.Milliseconds())
		}
	}
}

// Recover starts a master that has failed again, with its slots and without its keys.
func (c *Cluster) Recover(index int) {
	c.t.Helper()
	node := c.Nodes[index]
	node.Restart(c.binary, clusterConfig(node.real.initial.config["cluster-port"])...)
	// The others trust a master that has returned only after twice their timeout.
	c.setNodeTimeout(index, shortNodeTimeout)
	defer c.setNodeTimeout(index, defaultNodeTimeout)
	c.awaitAgreement()
}

func clusterConfig(busPort string) []string {
	return []string{"cluster-enabled yes", "cluster-port " + busPort, "cluster-require-full-coverage no"}
}

// Client returns a new client.
func (c *Cluster) Client() *redis.ClusterClient { return c.ClientWith(redis.ClusterOptions{}) }

// ClientWith returns a new client with more options.
func (c *Cluster) ClientWith(opts redis.ClusterOptions) *redis.ClusterClient {
	opts.ReadTimeout = Patience
	for _, node := range c.Nodes {
		opts.Addrs = append(opts.Addrs, node.Addr)
	}
	return closing(c.t, redis.NewClusterClient(&opts))
}

// Owner returns the index of the node that serves key.
func (c *Cluster) Owner(key string) int {
	c.t.Helper()
	for i, node := range c.Nodes {
		if node.Admin.Exists(context.Background(), key).Err() == nil {
			return i
		}
	}
	c.t.Fatalf("no node serves %q", key)
	return 0
}

// Move migrates the slot of key to the next node, as a resharding does.
func (c *Cluster) Move(key string) {
	c.t.Helper()
	c.BeginMove(key)()
}

// BeginMove leaves the slot of key migrating, with all its keys on the old node, until finish is called.
func (c *Cluster) BeginMove(key string) (finish func()) {
	c.t.Helper()
	ctx, owner := context.Background(), c.Owner(key)
	from, to, third := c.Nodes[owner], c.Nodes[(owner+1)%3], c.Nodes[(owner+2)%3]
	from.real.spent.Store(true)
	slot, id := int(from.Admin.ClusterKeySlot(ctx, key).Val()), to.Do("cluster", "myid").Val()
	to.Do("cluster", "setslot", slot, "importing", from.Do("cluster", "myid").Val())
	from.Do("cluster", "setslot", slot, "migrating", id)
	return func() {
		host, port, _ := net.SplitHostPort(to.Addr)
		for _, key := range from.Admin.ClusterGetKeysInSlot(ctx, slot, 1000).Val() {
			from.Do("migrate", host, port, key, 0, 10_000, "replace")
		}
		for _, node := range []*Server{to, from, third} {
			node.Do("cluster", "setslot", slot, "node", id)
		}
		c.awaitAgreement()
	}
}

// Sentinel is a master, a replica and three sentinels.
type Sentinel struct {
	Master, Replica *Server
	sentinels       []*Server
	t               testing.TB
}

// StartSentinel starts a Sentinel set of the Newest binary.
func StartSentinel(t testing.TB) *Sentinel {
	t.Helper()
	ctx, binary := context.Background(), Newest(t)
	s := &Sentinel{t: t, Master: Start(t, binary, "repl-diskless-sync-delay 0")}
	master := strings.Replace(s.Master.Addr, ":", " ", 1)
	s.Replica = Start(t, binary, "replicaof "+master)
	Eventually(t, "the replica is in step", func() bool {
		return strings.Contains(s.Replica.Admin.Info(ctx, "replication").Val(), "master_link_status:up")
	})
	for range 3 {
		s.sentinels = append(s.sentinels, Start(t, binary, "sentinel monitor main "+master+" 2"))
	}
	for _, sentinel := range s.sentinels {
		Eventually(t, "the sentinel has reached the replica", func() bool {
			known := fmt.Sprint(sentinel.Admin.Do(ctx, "sentinel", "replicas", "main").Val())
			return strings.Contains(known, s.Replica.Addr) && !strings.Contains(known, "disconnected")
		})
	}
	return s
}

// Client returns a new failover client.
func (s *Sentinel) Client() *redis.Client { return s.ClientWith(redis.FailoverOptions{}) }

// ClientWith returns a new failover client with more options.
func (s *Sentinel) ClientWith(opts redis.FailoverOptions) *redis.Client {
	opts.MasterName, opts.ReadTimeout = "main", Patience
	for _, sentinel := range s.sentinels {
		opts.SentinelAddrs = append(opts.SentinelAddrs, sentinel.Addr)
	}
	return closing(s.t, redis.NewFailoverClient(&opts))
}

// Failover promotes the replica, and returns once all sentinels name it.
func (s *Sentinel) Failover() {
	s.t.Helper()
	ctx := context.Background()
	Eventually(s.t, "a failover starts", func() bool { return s.sentinels[0].Admin.Do(ctx, "sentinel", "failover", "main").Err() == nil })
	for _, sentinel := range s.sentinels {
		Eventually(s.t, "the replica is the master", func() bool {
			addr, err := sentinel.Admin.Do(ctx, "sentinel", "get-master-addr-by-name", "main").StringSlice()
			require.NoError(s.t, err)
			return strings.Join(addr, ":") == s.Replica.Addr
		})
	}
	s.Master, s.Replica = s.Replica, s.Master
}

// Topology is a kind of client, with the servers that have its keys.
type Topology struct {
	Client  func() redis.UniversalClient
	Servers []*Server
	Wrapped bool // The client is of a type of the user's own.
}

type userWrapper struct{ redis.UniversalClient }

// EachTopology runs test against each kind of client, on the Newest binary.
func EachTopology(t *testing.T, test func(t *testing.T, top Topology)) {
	t.Helper()
	binary := Newest(t)
	side := sideBySide(t)
	defer side.Wait()
	side.run("single", func(t *testing.T) {
		s := Start(t, binary)
		test(t, Topology{Servers: []*Server{s}, Client: func() redis.UniversalClient { return s.Client() }})
	})
	side.run("sentinel", func(t *testing.T) {
		s := StartSentinel(t)
		test(t, Topology{Servers: []*Server{s.Master}, Client: func() redis.UniversalClient { return s.Master.applyClock(t, s.Client()) }})
	})
	side.run("cluster", func(t *testing.T) {
		c := StartCluster(t)
		test(t, Topology{Servers: c.Nodes, Client: func() redis.UniversalClient { return c.Nodes[0].applyClock(t, c.Client()) }})
	})
	side.run("wrapped cluster", func(t *testing.T) {
		c := StartCluster(t)
		test(t, Topology{Servers: c.Nodes, Wrapped: true, Client: func() redis.UniversalClient { return userWrapper{c.Nodes[0].applyClock(t, c.Client())} }})
	})
	side.run("ring", func(t *testing.T) {
		servers, addrs := []*Server{Start(t, binary), Start(t, binary), Start(t, binary)}, map[string]string{}
		for i, s := range servers {
			addrs[fmt.Sprint("shard", i)] = s.Addr
		}
		test(t, Topology{Servers: servers, Client: func() redis.UniversalClient {
			return servers[0].applyClock(t, closing(t, redis.NewRing(&redis.RingOptions{Addrs: addrs, ReadTimeout: Patience})))
		}})
	})
}

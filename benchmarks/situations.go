package main

import (
	"context"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/internal/redistest"
)

// situation is one fault, under which the mixed workload runs.
type situation struct {
	name string
	// start starts the servers. If it is nil, there is one server and no proxy.
	start func(*site)
	// begin causes the fault, just before the measurement. during runs beside the measurement.
	begin, during func(*site)
	// touches reports whether the fault concerns a caller's keys.
	touches func(caller) bool
	// exposedReaders is how many callers read the cached keys in the part of a Cluster that the fault hits.
	exposedReaders int
	// poolSize is the client's PoolSize. If it is 0, faultPoolSize is used.
	poolSize int
	// idle says that the client sends nothing for a while before the fault.
	idle bool
	// readTimeout limits go-redis by its ReadTimeout instead of a deadline. That serves it better
	// where it can succeed by waiting for a connection, or by trying again after a timeout.
	readTimeout bool
}

func touchesAll(caller) bool       { return true }
func touchesNone(caller) bool      { return false }
func touchesWrites(c caller) bool  { return c.kind != hitCall }
func touchesExposed(c caller) bool { return c.exposed }

// situations has the idle ones near the end, so that their idle time passes while the others run.
func situations() []situation {
	failedMaster := func(server string) situation {
		return situation{
			name:  "One of three masters has failed, on " + server,
			start: func(s *site) { s.exposeMaster(binaryOf(strings.ToLower(server))) }, begin: (*site).failMaster,
			touches: touchesExposed, exposedReaders: hitCallers / 3,
		}
	}
	droppedConnections := func(how string, withReset bool) situation {
		return situation{
			name:  "Idle connections were dropped " + how,
			start: (*site).startBehindProxy, begin: func(s *site) { s.proxy.dropConnections(withReset) },
			touches: touchesAll, idle: true, readTimeout: true,
		}
	}
	return []situation{
		{name: "No fault", touches: touchesNone},
		{name: "Redis hangs", start: (*site).startBehindProxy, begin: func(s *site) { s.proxy.hang() }, touches: touchesAll},
		{name: "Redis refuses connections", begin: func(s *site) { s.processes[0].Stop() }, touches: touchesAll},
		{name: "Redis restarts", begin: (*site).saveAndStop, during: (*site).startAgainSoon, touches: touchesAll},
		{name: "Writes are paused", begin: (*site).pauseWrites, touches: touchesWrites},
		{name: "Redis is full", begin: func(s *site) { s.command("config", "set", "maxmemory", 1) }, touches: touchesWrites},
		{name: "Redis is a read-only replica", begin: (*site).becomeReplica, touches: touchesWrites},
		{name: "Scripts are flushed", during: (*site).flushScripts, touches: touchesWrites},
		{name: "A slot is migrating", start: (*site).exposeSlot, begin: (*site).migrateSlot, touches: touchesExposed, exposedReaders: 1},
		failedMaster("Redis"),
		failedMaster("Valkey"),
		{
			name:  "PoolSize is 2, and replies are slow",
			start: (*site).startBehindProxy, begin: func(s *site) { s.proxy.setDelay(s.SlowReply) },
			touches: touchesAll, poolSize: 2, readTimeout: true,
		},
		droppedConnections("with a reset", true),
		droppedConnections("in silence", false),
		{name: "A hook panics", start: (*site).startWithHook, begin: func(s *site) { s.hookPanics.Store(true) }, touches: touchesAll},
	}
}

// site is the servers on which one contender meets one situation. It always starts its own.
type site struct {
	*lab
	admin      servers
	proxy      *proxy
	hook       redis.Hook
	hookPanics atomic.Bool

	// The fault of a Cluster hits some slots of its last master, which are called exposed.
	firstExposed, lastExposed int
	// exposedTags are hash tags that put a key in an exposed slot, and safeTags put it in another.
	exposedTags, safeTags []string
}

func (s *site) startPlain() {
	s.startServer(newestBinary())
	s.admin, s.safeTags = s.servers(), numbered("", 64)
}

func (s *site) startBehindProxy() {
	s.startPlain()
	s.proxy = s.startProxy()
}

// startWithHook gives the client a hook that panics in one round trip of a thousand.
func (s *site) startWithHook() {
	s.startPlain()
	var trips atomic.Int64
	s.hook = redistest.Hook(func(_ context.Context, _ []redis.Cmder, send func() error) error {
		if s.hookPanics.Load() && trips.Add(1)%1000 == 1 {
			panic("the benchmark's hook panics on purpose")
		}
		return send()
	})
}

func (s *site) command(args ...any) { check(s.admin[0].Do(ctx, args...).Err()) }

func (s *site) saveAndStop() {
	s.command("save")
	s.processes[0].Stop()
}

func (s *site) startAgainSoon() {
	time.Sleep(s.FaultTime / 3)
	s.processes[0].startAgain()
}

func (s *site) pauseWrites() { s.command("client", "pause", s.FaultTime.Milliseconds(), "write") }

// becomeReplica follows a master that never answers, so the server keeps its data.
func (s *site) becomeReplica() {
	silent := must(net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}))
	s.onClose(func() { _ = silent.Close() })
	s.command("replicaof", "127.0.0.1", silent.Addr().(*net.TCPAddr).Port)
}

func (s *site) flushScripts() {
	const times = 6
	for range times {
		s.command("script", "flush")
		time.Sleep(s.FaultTime / times)
	}
}

// exposeMaster starts a Cluster in which all the slots of the last master are exposed.
func (s *site) exposeMaster(binary string) {
	s.startCluster(binary)
	s.admin = s.servers()
	s.firstExposed, s.lastExposed = slotsOf(clusterMasters - 1)
	s.sortTags()
}

// exposeSlot starts a Cluster in which one slot of the last master is exposed.
func (s *site) exposeSlot() {
	s.exposeMaster(newestBinary())
	s.firstExposed = s.slotOf(s.exposedTags[0])
	s.lastExposed = s.firstExposed
	s.sortTags()
}

func (s *site) slotOf(tag string) int { return int(must(s.admin[0].ClusterKeySlot(ctx, tag).Result())) }

func (s *site) sortTags() {
	s.exposedTags, s.safeTags = nil, nil
	for _, tag := range numbered("", 96) {
		if slot := s.slotOf(tag); slot >= s.firstExposed && slot <= s.lastExposed {
			s.exposedTags = append(s.exposedTags, tag)
		} else {
			s.safeTags = append(s.safeTags, tag)
		}
	}
}

// exposesMaster reports whether a whole master is exposed, rather than one slot or none.
func (s *site) exposesMaster() bool { return s.lastExposed > s.firstExposed }

// exposedKeys counts the keys in the exposed slots.
func (s *site) exposedKeys() int64 {
	switch last := s.admin[len(s.admin)-1]; {
	case len(s.exposedTags) == 0:
		return 0
	case s.exposesMaster():
		return must(last.DBSize(ctx).Result())
	default:
		return must(last.ClusterCountKeysInSlot(ctx, s.firstExposed).Result())
	}
}

// failMaster kills the last master, and waits until the others agree that it has failed.
func (s *site) failMaster() {
	others := s.admin[:clusterMasters-1]
	setNodeTimeout := func(milliseconds string) {
		for _, node := range others {
			check(node.ConfigSet(ctx, "cluster-node-timeout", milliseconds).Err())
		}
	}
	s.processes[clusterMasters-1].Stop()
	setNodeTimeout("300")
	others.awaitClusterInfo("the master did not fail", func(info string) bool { return find(`cluster_slots_fail:(\d+)`, info) != "0" })
	setNodeTimeout("15000")
	others.awaitClusterInfo("the Cluster did not recover", func(info string) bool { return strings.Contains(info, "cluster_state:ok") })
}

// migrateSlot moves the exposed slot's keys but not the slot, so that every call for one is answered with ASK.
func (s *site) migrateSlot() {
	from, to, slot := s.admin[clusterMasters-1], s.admin[0], s.firstExposed
	check(to.Do(ctx, "cluster", "setslot", slot, "importing", must(from.ClusterMyID(ctx).Result())).Err())
	check(from.Do(ctx, "cluster", "setslot", slot, "migrating", must(to.ClusterMyID(ctx).Result())).Err())
	host, port, err := net.SplitHostPort(s.nodes[0])
	check(err)
	args := []any{"migrate", host, port, "", 0, 10_000, "keys"}
	for _, key := range must(from.ClusterGetKeysInSlot(ctx, slot, 1<<20).Result()) {
		args = append(args, key)
	}
	if err := from.Do(ctx, args...).Err(); err != nil {
		check(fmt.Errorf("moving the slot's keys: %w", err))
	}
}

// faultPoolSize is go-redis's default on two cores. It is fixed so that the rows mean the same on every machine.
const faultPoolSize = 20

// newApp returns the contender's app, on a client of its own.
func (s *site) newApp(name string, fault situation) app {
	opts := redis.UniversalOptions{Addrs: s.nodes, PoolSize: faultPoolSize}
	if fault.poolSize != 0 {
		opts.PoolSize = fault.poolSize
	}
	if s.proxy != nil {
		opts.Addrs = []string{s.proxy.addr}
	}
	switch {
	case name == ours:
		return newOurApp(s.lab, s.newClient(opts), typedcache.Options{})
	case fault.readTimeout:
		// PoolTimeout keeps its default, which a shorter ReadTimeout would otherwise lower.
		opts.ReadTimeout, opts.PoolTimeout = redisTimeout, 6*time.Second
		return newPlainApp(s.lab, s.newClient(opts), time.Minute)
	default:
		opts.ContextTimeoutEnabled = true
		return newPlainApp(s.lab, s.newClient(opts), redisTimeout)
	}
}

func (s *site) newClient(opts redis.UniversalOptions) redis.UniversalClient {
	client := redis.NewUniversalClient(&opts)
	s.onClose(func() { _ = client.Close() })
	if s.hook != nil {
		client.AddHook(s.hook)
	}
	return client
}

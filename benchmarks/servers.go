package main

import (
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/typedcache/typedcache/internal/redistest"
)

const clusterMasters, clusterSlots = 3, 16384

func newestBinary() string {
	binaries := redistest.Binaries()
	if len(binaries) == 0 {
		check(fmt.Errorf("%w: put redis-server on PATH, or set %s", errNoServer, redistest.ServersVariable))
	}
	return binaries[len(binaries)-1]
}

// binaryOf returns the newest binary whose version begins with a prefix such as "redis-7.2" or "valkey".
func binaryOf(version string) string {
	for _, binary := range slices.Backward(redistest.Binaries()) {
		if strings.HasPrefix(must(redistest.Version(binary)), version) {
			return binary
		}
	}
	panic(setupError{fmt.Errorf("%w: %s lacks %s", errNoServer, redistest.ServersVariable, version)})
}

// process is a server that a lab has started.
type process struct {
	*redistest.Process
	binary, dir string
}

// startAgain starts a stopped server on its old port, with the data that it had saved.
func (p *process) startAgain() { p.Process = must(redistest.Launch(p.binary, p.dir, p.Addr)) }

func (l *lab) launch(binary string, config ...string) (addr string) {
	dir := must(os.MkdirTemp("", "benchmarks"))
	l.onClose(func() { _ = os.RemoveAll(dir) })
	p := &process{must(redistest.Launch(binary, dir, "", config...)), binary, dir}
	l.onClose(func() { p.Stop() }) // A method value would keep the process from before a restart.
	l.processes = append(l.processes, p)
	return p.Addr
}

// startServer moves the lab to a new server.
func (l *lab) startServer(binary string) {
	l.addr = l.launch(binary)
	l.nodes = []string{l.addr}
}

// slotsOf returns the first and the last slot of one of a Cluster's masters.
func slotsOf(master int) (first, last int) {
	return master * clusterSlots / clusterMasters, (master+1)*clusterSlots/clusterMasters - 1
}

// startCluster moves the lab to a new Cluster of three masters.
func (l *lab) startCluster(binary string) {
	l.nodes = repeat(clusterMasters, func() string {
		return l.launch(binary, "cluster-enabled yes", "cluster-port BUSPORT", "cluster-require-full-coverage no")
	})
	nodes := l.servers()
	for i, node := range nodes {
		first, last := slotsOf(i)
		check(node.ClusterAddSlotsRange(ctx, first, last).Err())
		host, port, err := net.SplitHostPort(l.nodes[i])
		check(err)
		bus := must(node.ConfigGet(ctx, "cluster-port").Result())["cluster-port"]
		for _, other := range nodes[:i] {
			check(other.Do(ctx, "cluster", "meet", host, port, bus).Err())
		}
	}
	nodes.awaitClusterInfo("the Cluster did not form", func(info string) bool {
		return strings.Contains(info, "cluster_state:ok") && strings.Contains(info, fmt.Sprint("cluster_slots_ok:", clusterSlots))
	})
}

func (l *lab) clusterClient() *redis.ClusterClient {
	client := redis.NewClusterClient(&redis.ClusterOptions{Addrs: l.nodes})
	l.onClose(func() { _ = client.Close() })
	return client
}

// servers has a client for each of a lab's nodes.
type servers []*redis.Client

func (l *lab) servers() (all servers) {
	for _, addr := range l.nodes {
		all = append(all, l.client(addr))
	}
	return all
}

// awaitClusterInfo waits until ready accepts the CLUSTER INFO of every server.
func (all servers) awaitClusterInfo(failure string, ready func(info string) bool) {
	deadline := time.Now().Add(time.Minute)
	for _, node := range all {
		for !ready(must(node.ClusterInfo(ctx).Result())) {
			if time.Now().After(deadline) {
				check(fmt.Errorf("%s within a minute", failure))
			}
			time.Sleep(20 * time.Millisecond)
		}
	}
}

// cpu returns the processor time that the servers have used so far. Unlike the times of
// INFO commandstats, it includes their work on sockets and on the protocol.
func (all servers) cpu() time.Duration {
	var seconds float64
	for _, server := range all {
		info := must(server.Info(ctx, "cpu").Result())
		seconds += must(strconv.ParseFloat(find(`used_cpu_sys:(\S+)`, info), 64))
		seconds += must(strconv.ParseFloat(find(`used_cpu_user:(\S+)`, info), 64))
	}
	return time.Duration(seconds * float64(time.Second))
}

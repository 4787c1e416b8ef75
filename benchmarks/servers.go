package main

import (
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/typedcache/typedcache/internal/redistest"
)

func newestBinary() string {
	binaries := redistest.Binaries()
	if len(binaries) == 0 {
		check(fmt.Errorf("%w: put redis-server on PATH, or set %s", errNoServer, redistest.ServersVariable))
	}
	return binaries[len(binaries)-1]
}

// binaryOf returns the binary of a version such as "redis-7.2".
func binaryOf(version string) string {
	for _, binary := range redistest.Binaries() {
		if must(redistest.Version(binary)) == version {
			return binary
		}
	}
	panic(setupError{fmt.Errorf("%w: %s lacks %s", errNoServer, redistest.ServersVariable, version)})
}

func (l *lab) launch(binary string, config ...string) (addr string) {
	dir := must(os.MkdirTemp("", "benchmarks"))
	l.onClose(func() { _ = os.RemoveAll(dir) })
	server := must(redistest.Launch(binary, dir, "", config...))
	l.onClose(server.Stop)
	return server.Addr
}

// startServer moves the lab to a new server.
func (l *lab) startServer(binary string) {
	l.addr = l.launch(binary)
	l.nodes = []string{l.addr}
}

// startCluster makes three new masters the lab's nodes.
func (l *lab) startCluster() {
	const masters, slots = 3, 16384
	l.nodes = repeat(masters, func() string { return l.launch(newestBinary(), "cluster-enabled yes", "cluster-port BUSPORT") })
	nodes := l.servers()
	for i, node := range nodes {
		check(node.ClusterAddSlotsRange(ctx, i*slots/masters, (i+1)*slots/masters-1).Err())
		host, port, err := net.SplitHostPort(l.nodes[i])
		check(err)
		bus := must(node.ConfigGet(ctx, "cluster-port").Result())["cluster-port"]
		for _, other := range nodes[:i] {
			check(other.Do(ctx, "cluster", "meet", host, port, bus).Err())
		}
	}
	deadline := time.Now().Add(time.Minute)
	for _, node := range nodes {
		for !strings.Contains(must(node.ClusterInfo(ctx).Result()), "cluster_state:ok") {
			if time.Now().After(deadline) {
				check(fmt.Errorf("the Cluster of %v did not form", l.nodes))
			}
			time.Sleep(20 * time.Millisecond)
		}
	}
}

func (l *lab) clusterClient() *redis.ClusterClient {
	client := redis.NewClusterClient(&redis.ClusterOptions{Addrs: l.nodes})
	l.onClose(func() { _ = client.Close() })
	return client
}

// servers has a client of each server that does some work.
type servers []*redis.Client

func (l *lab) servers() (all servers) {
	for _, addr := range l.nodes {
		all = append(all, l.client(addr))
	}
	return all
}

// cpu is the processor time that the servers have used so far. Unlike the times of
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

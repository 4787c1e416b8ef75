package main

import "sync"

// experiment is a scenario that is set up only if it is run.
type experiment struct {
	name       string
	goroutines int
	setUp      func() []contender
	targets    []target
}

// target bounds the ratio of a metric between two contenders.
type target struct {
	a, b   string
	metric metric
	what   string // the metric, if it is not speed: the bound is then an upper one
	bound  float64
}

func faster(a, b string, atLeast float64) target { return target{a, b, speed, "", atLeast} }

// smallBatch is compared with a batch of ten times its size.
const smallBatch = 10_000

func speedPlan(l *lab, batch int) []experiment {
	stored := sync.OnceValue(func() reads { return newReads(l) })
	near := sync.OnceValue(func() []contender { return stored().remote(l.addr) })
	far := sync.OnceValue(func() []contender { return stored().remote(l.distant()) })
	sessions := sync.OnceValue(func() []contender { return sessionRequests(l) })
	pipelined := []target{faster(ours, peerRueidis, 1.5), faster(ours, peerPipeline, 1.1)}
	scales := []target{{batchName(10 * batch), batchName(batch), nanos, "time", 1.5}, {batchName(10 * batch), batchName(batch), memory, "memory", 1.5}}
	return []experiment{
		{"hit, 1 goroutine", 1, near, []target{faster(ours, plain, 0.9)}},
		{"hit, 8 goroutines", 8, near, nil},
		{"hit, 64 goroutines", 64, near, append([]target{faster(ours, peerCache, 3)}, pipelined...)},
		{"hit, 512 goroutines", 512, near, pipelined},
		{"hit at 1 ms, 8 goroutines", 8, far, nil},
		{"hit at 1 ms, 64 goroutines", 64, far, []target{{ours, plain, p99, "p99", 1}}},
		{"local hit, 64 goroutines", 64, func() []contender { return stored().local() }, []target{faster(ours, peerDoCache, 1.2), faster(oursShared, peerDoCache, 10)}},
		{"cold key, 1 goroutine", 1, func() []contender { return coldKeys(l) }, []target{faster(ours, plain, 0.5)}},
		{"token bucket, 64 goroutines", 64, func() []contender { return limiters(l) }, []target{faster(ours, peerRate, 1.5)}},
		{"session request, 1 goroutine", 1, sessions, []target{faster(ours, peerSessions, 1.6)}},
		{"session request, 64 goroutines", 64, sessions, []target{faster(ours, peerSessions, 2.5)}},
		{"hash field Get", 1, func() []contender { return fieldReads(l) }, []target{faster("native", plain, 0.85), faster("fallback", plain, 0.6)}},
		{"hash field Set", 1, func() []contender { return fieldWrites(l) }, []target{{"fallback, 20,000 fields", "fallback, 200 fields", nanos, "time", 1.2}}},
		{"warm batch, for each key", 1, func() []contender { return batches(l, batch, false) }, scales},
		{"cold batch, for each key", 1, func() []contender { return batches(l, batch, true) }, scales},
	}
}

package main

import (
	"slices"
	"strings"
)

// Targets refer to contenders by these names.
const (
	ours         = "typedcache"
	oursMsgpack  = "typedcache, Msgpack"
	oursShared   = "typedcache, Shared"
	oursPlain    = "typedcache, Plain"
	oursLocal    = "typedcache, local tier"
	oursHinted   = "typedcache, WithTags"
	oursUnhinted = "typedcache, no hint"
	oursInChange = "typedcache, in a Change"
	besideChange = "while a Change runs"
	noChange     = "while none does"
	noTags       = "without Tags"
	noWindow     = "without a window"
	plain        = "go-redis"
	peerMulti    = "go-redis MULTI"
	peerCache    = "go-redis/cache"
	peerPipeline = "go-redis AutoPipeline"
	peerRueidis  = "rueidis"
	peerDoCache  = "rueidis DoCache"
	peerAside    = "rueidisaside"
	peerRate     = "redis_rate"
)

// isPeer reports whether a contender is another library, rather than this one with other options.
func isPeer(name string) bool {
	return slices.ContainsFunc([]string{plain, peerRueidis, peerRate, peerSessions}, func(library string) bool { return strings.HasPrefix(name, library) })
}

// experiment is a row of the benchmarks. It is set up only if it is selected.
type experiment struct {
	name       string
	goroutines int
	setUp      func(*lab) []contender
	targets    []target
	// dataSet, if it is set, names keys that are stored once for neighboring rows.
	dataSet string
	// compared, if it is set, chooses the contenders that are compared with a baseline.
	// By default all of ours are.
	compared func(name string) bool
}

func work(name string, goroutines int, setUp func(*lab) []contender, targets ...target) experiment {
	return experiment{name: name, goroutines: goroutines, setUp: setUp, targets: targets}
}

func (e experiment) hasBaseline(name string) bool {
	if e.compared != nil {
		return e.compared(name)
	}
	return !isPeer(name)
}

// allExperiments lets a baseline find a row by its name.
func allExperiments(size scale) []experiment {
	all := slices.Concat(servicePlan(), defaultsPlan(), requestPlan(), speedPlan(), batchPlan(size), loaderPlan(size))
	for _, shape := range shapes() {
		all = append(append(all, overheadPlan(shape)...), codecExperiment(shape, new([]trial)))
	}
	return all
}

// servicePlan has hits at a real service's size. Every row is compared with the same three peers.
func servicePlan() []experiment {
	row := func(dataSet, variant string, goroutines int, setUp func(*lab) []contender, plainGet, pipeline, rueidis float64) experiment {
		e := work(dataSet+variant, goroutines, setUp, faster(ours, plain, plainGet), faster(ours, peerPipeline, pipeline), faster(ours, peerRueidis, rueidis))
		e.dataSet = dataSet
		return e
	}
	const caches, keys, sizes = "12 caches, 600,000 keys, JSON", "1,000,000 keys, Msgpack", "300,000 keys of many sizes, Msgpack"
	return []experiment{
		row(caches, "", 64, manyCaches, 0, 1.4, 1.8),
		row(caches, ", 512 goroutines", 512, manyCaches, 0, 1.25, 0),
		row(caches, ", 1 ms away", 64, manyDistantCaches, 0, 0, 0),
		row(caches, ", 1 goroutine", 1, manyCaches, 0.85, 0, 0),
		row(keys, "", 64, manyKeys, 0, 1.45, 2.1),
		row(keys, ", 512 goroutines", 512, manyKeys, 0, 1.25, 0),
		row(sizes, "", 64, manySizes, 0, 1.4, 2),
		row(sizes, ", 512 goroutines", 512, manySizes, 0, 1.25, 0),
		row("10,000 keys, Msgpack", ", 1 ms away", 64, distantService, 0, 0.95, 0.97),
	}
}

// defaultsPlan compares what a user gets from each library without choosing a codec.
func defaultsPlan() []experiment {
	targets := []target{reported(ours, peerCache), reported(oursMsgpack, peerCache)}
	return []experiment{
		work("2 KB product, 1 goroutine", 1, defaultHits, targets...),
		work("2 KB product, 64 goroutines", 64, defaultHits, targets...),
	}
}

func requestPlan() []experiment {
	var targets []target
	for _, name := range []string{ours, oursLocal} {
		targets = append(targets, target{name, peerByHand, inverse(p50), "1 / p50", 0}, target{name, peerByHand, inverse(p99), "1 / p99", 0})
	}
	return []experiment{
		work("whole request, 8 goroutines", 8, wholeRequests, targets...),
		work("whole request, 64 goroutines", 64, wholeRequests, targets...),
	}
}

// codecExperiment has every step of every codec on one value. Its set-up fills in trials.
func codecExperiment(s shape, trials *[]trial) experiment {
	e := work("codecs on the "+s.name, 1, func(l *lab) (steps []contender) {
		*trials = s.trials(l)
		for _, t := range *trials {
			steps = append(steps, t.steps...)
		}
		return steps
	})
	e.compared = func(name string) bool {
		return slices.ContainsFunc(checked, func(codec string) bool {
			return name == step(codec, setting) || name == step(codec, getting) || name == step(codec, loading)
		})
	}
	return e
}

// overheadPlan compares our codecs with the packages that they are built on.
func overheadPlan(s shape) []experiment {
	plan := slices.Clone(s.overheads)
	for i := range plan {
		plan[i].compared = func(name string) bool { return strings.HasPrefix(name, "codec.") }
	}
	return plan
}

// speedPlan has the other rows whose calls are much shorter than a sample.
func speedPlan() []experiment {
	getEx := func(l *lab) []contender { return nativeHashes(l).slidingReads() }
	oldGetEx := func(l *lab) []contender { return oldHashes(l).slidingReads() }
	guardedSet := func(l *lab) []contender { return nativeHashes(l).guardedWrites() }
	oldGuardedSet := func(l *lab) []contender { return oldHashes(l).guardedWrites() }
	return []experiment{
		work("hit, 1 goroutine", 1, nearHits, faster(ours, plain, 0.85), reported(ours, peerRueidis)),
		work("hit, 8 goroutines", 8, nearHits, reported(ours, peerRueidis)),
		work("hit, 64 goroutines", 64, nearHits, faster(ours, peerCache, 3), faster(ours, peerRueidis, 1.5), faster(ours, peerPipeline, 1.1)),
		work("hit, 512 goroutines", 512, nearHits, faster(ours, peerRueidis, 1.5), faster(ours, peerPipeline, 1.1)),
		work("hit at 1 ms, 8 goroutines", 8, distantHits, reported(ours, peerRueidis)),
		work("hit at 1 ms, 64 goroutines", 64, distantHits, faster(ours, peerRueidis, 1), target{ours, plain, inverse(p99), "1 / p99", 1}),
		work("header on a hit, 64 goroutines", 64, headerHits, faster(ours, oursPlain, 0.95)),
		work("header on hash Get, 64 goroutines", 64, headerFieldReads(false), faster(ours, oursPlain, 0.95)),
		work("header on hash GetEx, 64 goroutines", 64, headerFieldReads(true), faster(ours, oursPlain, 0.95)),
		work("header on Set, 64 goroutines", 64, headerSets, faster(ours, oursPlain, 0.9)),
		work("header on a miss, 64 goroutines", 64, headerMisses, faster(ours, oursPlain, 0.9)),
		work("stale window hit, 1 goroutine", 1, staleWindowHits, faster(ours, noWindow, 0.8)),
		work("stale window hit, 64 goroutines", 64, staleWindowHits, faster(ours, noWindow, 0.65)),
		work("Cluster hit, 1 goroutine", 1, clusterHits, faster(ours, plain, 0.85)),
		work("Cluster hit, 64 goroutines", 64, clusterHits, faster(ours, peerRueidis, 1.4)),
		work("local hit, 64 goroutines", 64, localHits, faster(ours, peerDoCache, 1.2), faster(oursShared, peerDoCache, 10)),
		work("tagged hit, 64 goroutines", 64, taggedHits, faster(oursHinted, noTags, 0.6), faster(oursUnhinted, noTags, 0.45)),
		work("tagged local hit, 64 goroutines", 64, taggedLocalHits, faster(oursHinted, noTags, 0.6), faster(oursUnhinted, noTags, 0.6)),
		work("JSON hit, 64 goroutines", 64, jsonHits, reported(ours, plain), reported(ours, peerRueidis)),
		work("100 KiB hit, 64 goroutines", 64, largeHits, reported(ours, plain), reported(ours, peerRueidis)),
		work("Zipf 90/10, 64 goroutines", 64, zipfMix, reported(ours, peerRueidis), reported(oursLocal, ours), reported(oursLocal, peerDoCache)),
		work("absent key, 64 goroutines", 64, absentKeys, faster(ours, peerRueidis, 1.5)),
		work("cold key, 1 goroutine", 1, coldKeys, faster(ours, peerAside, 1), reported(ours, plain)),
		work("cold key, 64 goroutines", 64, coldKeys, faster(ours, peerAside, 1.5), reported(ours, plain)),
		work("Delete, 1 goroutine", 1, removals, reported(ours, plain), reported(oursInChange, plain)),
		work("Delete, 64 goroutines", 64, removals, faster(ours, plain, 1), reported(oursInChange, plain)),
		work("hit outside Change, 64 goroutines", 64, hitsBesideAChange, faster(besideChange, noChange, 0.98)),
		work("token bucket, 64 goroutines", 64, limiters, faster(ours, peerRate, 1.5)),
		work("session request, 1 goroutine", 1, nearSessions, reported(ours, peerSessions)),
		work("session request, 64 goroutines", 64, nearSessions, reported(ours, peerSessions)),
		work("session request at 1 ms, 1 goroutine", 1, distantSessions, faster(ours, peerSessions, 1.7)),
		work("hash field Get", 1, fieldReads, faster("native", plain, 0.85), faster("fallback", plain, 0.6)),
		work("hash field Set", 1, fieldWrites, faster("fallback, 20,000 fields", "fallback, 200 fields", 0.84)),
		work("hash GetEx, 1 goroutine", 1, getEx, faster(ours, peerMulti, 0.85)),
		work("hash GetEx, 64 goroutines", 64, getEx, faster(ours, peerMulti, 1.8)),
		work("hash GetEx on 7.2, 1 goroutine", 1, oldGetEx, faster(ours, peerMulti, 0.7)),
		work("hash GetEx on 7.2, 64 goroutines", 64, oldGetEx, faster(ours, peerMulti, 1.3)),
		work("hash Set IfKeyExists, 64 goroutines", 64, guardedSet, faster(ours, peerMulti, 1.5)),
		work("hash Set IfKeyExists on 7.2, 64 goroutines", 64, oldGuardedSet, faster(ours, peerMulti, 1)),
	}
}

// batchPlan compares a batch of all the keys with one of ten times as many.
func batchPlan(size scale) []experiment {
	small, large := batchName(size.Keys), batchName(10*size.Keys)
	targets := []target{faster(large, small, 0.67), {large, small, inverse(memory), "1 / memory", 0.67}}
	return []experiment{
		work("warm batch, for each key", 1, warmBatches, targets...),
		work("cold batch, for each key", 1, coldBatches, targets...),
	}
}

func loaderPlan(size scale) []experiment {
	return []experiment{
		work("slow loaders, "+batchName(size.Loaders), size.Loaders, slowLoaders,
			target{ours, "", storedShare, "share stored", 0.99},
			target{ours, plain, inverse(peakMemory), "1 / peak memory", 0.33}),
	}
}

package main

import (
	"encoding/json"
	"fmt"
	"log"
	"os"
	"os/exec"
	"runtime"
	"sync"
	"time"

	"github.com/typedcache/typedcache"
)

// jobVariable names the environment variable that passes a job to a child process, as JSON.
const jobVariable = "TYPEDCACHE_BENCHMARK_JOB"

// job asks for many cold keys at once, each with a slow loader. It runs in a new
// process, so that earlier work does not count towards its peak of memory.
type job struct {
	Contender, Addr, Prefix string
	Keys                    int
	LoadTime                time.Duration
}

type jobResult struct {
	Peak uint64 // The bytes of the heap and the stacks.
	Took time.Duration
}

func slowLoaders(l *lab) []contender {
	// The hand-written code stores plain Msgpack, so one cache can count the keys of both contenders.
	reader, keys, servers := newCache[login](l, l.addr, typedcache.Options{}), numbered("", l.Loaders), l.servers()
	inChild := func(name string) contender {
		return contender{name: name, startsCold: true, measure: func(time.Duration) (sample, error) {
			check(reader.Clear(ctx))
			before := servers.cpu()
			result := job{name, l.addr, l.prefix, l.Loaders, l.LoadTime}.runInChild()
			cpu := servers.cpu() - before
			found, err := reader.GetMany(ctx, keys)
			return sample{
				PerSecond: float64(len(keys)) / result.Took.Seconds(),
				Stored:    float64(len(found)) / float64(len(keys)),
				Peak:      float64(result.Peak),
				Took:      float64(result.Took),
				ServerCPU: float64(cpu) / float64(len(keys)),
			}, err
		}}
	}
	return []contender{inChild(ours), inChild(plain)}
}

func (j job) runInChild() (result jobResult) {
	child := exec.Command(must(os.Executable()))
	child.Env = append(os.Environ(), fmt.Sprintf("%s=%s", jobVariable, must(json.Marshal(j))))
	child.Stderr = os.Stderr
	check(json.Unmarshal(must(child.Output()), &result))
	return result
}

// exitIfChild does a child's work and ends the process, if another run of the benchmarks has started it.
func exitIfChild() {
	var serve func()
	// The job comes first, because a baseline passes its own variable on to its jobs.
	switch text := os.Getenv(jobVariable); {
	case text != "":
		serve = func() {
			var j job
			check(json.Unmarshal([]byte(text), &j))
			check(json.NewEncoder(os.Stdout).Encode(j.run()))
		}
	case os.Getenv(baselineVariable) != "":
		serve = func() { serveAsBaseline(os.Stdin, os.Stdout) }
	default:
		return
	}
	if err := catch(serve); err != nil {
		log.Fatal(err)
	}
	os.Exit(0)
}

func (j job) run() jobResult {
	l, load := &lab{addr: j.Addr, prefix: j.Prefix}, loaderTaking(j.LoadTime)
	var get func(key string) error
	if j.Contender == ours {
		c := newCache[login](l, l.addr, typedcache.Options{})
		get = func(key string) error { return errOf(c.GetOrLoad(ctx, key, load)) }
	} else {
		client := l.client(l.addr)
		get = func(key string) error { return loadByHand(client, l.prefix+key, load) }
	}
	var callers sync.WaitGroup
	start := time.Now()
	for _, key := range numbered("", j.Keys) {
		callers.Go(func() { _ = get(key) }) // A failure shows in the share that is stored.
	}
	callers.Wait()
	took := time.Since(start)
	// The runtime never unmaps the memory of the heap and the stacks, so its size at
	// the end is its peak.
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	return jobResult{memory.HeapSys + memory.StackSys, took}
}

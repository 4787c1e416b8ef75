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

// jobVariable holds a job, as JSON, in the environment of a child process.
const jobVariable = "TYPEDCACHE_BENCHMARK_JOB"

// job asks for many cold keys at once, each with a slow loader. It runs in a new
// process, so that its peak of memory owes nothing to earlier work.
type job struct {
	Contender, Addr, Prefix string
	Keys                    int
	LoadTime                time.Duration
}

type jobResult struct {
	Peak uint64 // bytes of heap and stacks
	Took time.Duration
}

func slowLoaders(l *lab) []contender {
	// What is stored by hand is plain Msgpack, so one cache can count for both.
	reader, keys, servers := newCache[login](l, l.addr, typedcache.Options{}), numbered("", l.loaders), l.servers()
	inChild := func(name string) contender {
		return contender{name: name, whole: func() (sample, error) {
			check(reader.Clear(ctx))
			before := servers.cpu()
			result := job{name, l.addr, l.prefix, l.loaders, l.loadTime}.runInChild()
			cpu := servers.cpu() - before
			found, err := reader.GetMany(ctx, keys)
			return sample{
				stored:    float64(len(found)) / float64(len(keys)),
				peak:      float64(result.Peak),
				took:      float64(result.Took),
				serverCPU: float64(cpu) / float64(len(keys)),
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

// exitAfterJob does the job and ends the process, if this is a child.
func exitAfterJob() {
	text := os.Getenv(jobVariable)
	if text == "" {
		return
	}
	err := catch(func() {
		var j job
		check(json.Unmarshal([]byte(text), &j))
		check(json.NewEncoder(os.Stdout).Encode(j.run()))
	})
	if err != nil {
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
		callers.Go(func() { _ = get(key) }) // a failure shows in the share that is stored
	}
	callers.Wait()
	took := time.Since(start)
	// The runtime never unmaps the memory of the heap and the stacks, so its size at
	// the end is its peak.
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	return jobResult{memory.HeapSys + memory.StackSys, took}
}

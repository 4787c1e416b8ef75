package main

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// contender is one way to do a scenario's work.
type contender struct {
	name string
	// op does the work once. Successive calls get values of i that are spread evenly.
	op func(i int) error
	// units is the number of keys that one op handles. Zero means 1.
	units int
	// timeAll times every op rather than a share of them. It is for slow ops whose p99 matters.
	timeAll bool
	// reset, if it is set, runs before each sample and is not timed.
	reset func() error
	// verify, if it is set, runs after each sample, and fails if the contender did the wrong work.
	verify func() error
	// measure, if it is set, replaces op. It takes a sample in another process.
	measure func(d time.Duration) (sample, error)
	// startsCold says that each sample starts a new process, so a warm-up would be wasted.
	startsCold bool
}

// sample is one measurement. Its fields are exported so that a baseline can send it as JSON.
type sample struct {
	// These count units. Times are in nanoseconds.
	PerSecond     float64
	Allocs, Bytes float64
	ServerCPU     float64
	// These are the latencies of a whole op.
	P50, P99 float64

	// These are only for slow loaders: the share of the keys that was stored, the
	// peak of memory in bytes, and the time until the last call returned.
	Stored, Peak, Took float64
}

// Only one op in timeEvery is timed, because reading the clock would slow the quickest ones.
const timeEvery = 16

// measure lets the scenario's goroutines call c for d.
func (s scenario) measure(c contender, d time.Duration) (sample, error) {
	if c.measure != nil {
		return c.measure(d)
	}
	// Collecting afterwards gives the next sample a clean start, even if a baseline takes it.
	defer runtime.GC()
	goroutines := s.goroutines
	if c.reset != nil {
		if err := c.reset(); err != nil {
			return sample{}, err
		}
	}
	latencies := repeat(goroutines, func() []time.Duration { return make([]time.Duration, 0, 1<<17/goroutines) })
	failures := make([]error, goroutines)
	var ops atomic.Int64
	var stop atomic.Bool
	var wg sync.WaitGroup
	var before, after runtime.MemStats
	if c.reset != nil {
		runtime.GC()
	}
	cpuBefore := s.servers.cpu()
	runtime.ReadMemStats(&before)
	start := time.Now()
	for g := range goroutines {
		wg.Go(func() {
			var err error
			n, timed := 0, latencies[g]
			for ; err == nil && (n == 0 || !stop.Load()); n++ {
				i := g*104_729 + n*7919
				if !c.timeAll && (n+g)%timeEvery != 0 || len(timed) == cap(timed) {
					err = c.op(i)
					continue
				}
				began := time.Now()
				err = c.op(i)
				timed = append(timed, time.Since(began))
			}
			ops.Add(int64(n))
			latencies[g], failures[g] = timed, err
		})
	}
	time.Sleep(d)
	stop.Store(true)
	wg.Wait()
	elapsed := time.Since(start)
	runtime.ReadMemStats(&after)
	cpu := s.servers.cpu() - cpuBefore
	if err := errors.Join(failures...); err != nil {
		return sample{}, fmt.Errorf("%s: %w", c.name, cmp.Or(failures...))
	}
	if c.verify != nil {
		if err := c.verify(); err != nil {
			return sample{}, fmt.Errorf("%s: %w", c.name, err)
		}
	}
	all, units := slices.Concat(latencies...), float64(ops.Load())*float64(max(c.units, 1))
	slices.Sort(all)
	return sample{
		PerSecond: units / elapsed.Seconds(),
		P50:       float64(all[len(all)/2]),
		P99:       float64(all[len(all)*99/100]),
		Allocs:    float64(after.Mallocs-before.Mallocs) / units,
		Bytes:     float64(after.TotalAlloc-before.TotalAlloc) / units,
		ServerCPU: float64(cpu) / units,
	}, nil
}

// scenario is a row that has been set up.
type scenario struct {
	name       string
	goroutines int
	contenders []contender
	servers    servers
}

// result has the samples of each contender, by its name, with one for each round.
type result struct {
	scenario
	rounds map[string][]sample
}

// run alternates between the contenders, so that a change in the machine's load
// affects them all. The first round only warms them up, and is not counted.
func (s scenario) run(rounds int, sampleTime time.Duration) (result, error) {
	r, order := result{s, map[string][]sample{}}, slices.Clone(s.contenders)
	for round := range rounds + 1 {
		for _, c := range order {
			if round == 0 && c.startsCold {
				continue
			}
			got, err := s.measure(c, sampleTime)
			if err != nil {
				return r, err
			}
			if round > 0 {
				r.rounds[c.name] = append(r.rounds[c.name], got)
			}
		}
		slices.Reverse(order)
	}
	return r, nil
}

type metric func(sample) float64

func speed(s sample) float64       { return s.PerSecond }
func nanos(s sample) float64       { return 1e9 / s.PerSecond }
func p50(s sample) float64         { return s.P50 }
func p99(s sample) float64         { return s.P99 }
func allocs(s sample) float64      { return s.Allocs }
func memory(s sample) float64      { return s.Bytes }
func serverCPU(s sample) float64   { return s.ServerCPU }
func storedShare(s sample) float64 { return s.Stored }
func allDone(s sample) float64     { return s.Took }
func peakMemory(s sample) float64  { return s.Peak }

func inverse(m metric) metric { return func(s sample) float64 { return 1 / m(s) } }

func (r result) median(name string, m metric) float64 {
	var values []float64
	for _, s := range r.rounds[name] {
		values = append(values, m(s))
	}
	slices.Sort(values)
	return values[len(values)/2]
}

// ratios returns a's figure divided by b's for each round, in ascending order. If b is empty, it returns a's own figures.
func (r result) ratios(a, b string, m metric) []float64 {
	var ratios []float64
	for round, s := range r.rounds[a] {
		ratio := m(s)
		if b != "" {
			ratio /= m(r.rounds[b][round])
		}
		ratios = append(ratios, ratio)
	}
	slices.Sort(ratios)
	return ratios
}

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
	// units is how many keys one op handles; 0 means 1.
	units int
	// reset, if set, runs before each measurement and is not timed.
	reset func() error
	// verify, if set, runs after each measurement, and fails if the work was not what it should be.
	verify func() error
	// whole, if set, stands for op: it does all the work once, and measures it.
	whole func() (sample, error)
}

// sample is one measurement. All but the percentiles are for each unit.
type sample struct {
	perSecond     float64
	p50, p99      float64 // nanoseconds
	allocs, bytes float64
	serverCPU     float64 // nanoseconds

	// These are of slow loaders only, and for all the keys.
	stored float64 // a share
	peak   float64 // bytes
	took   float64 // nanoseconds
}

// timeEvery keeps reading the clock from slowing the quickest operations.
const timeEvery = 16

// measure keeps the scenario's goroutines calling c for d.
func (s scenario) measure(c contender, d time.Duration) (sample, error) {
	if c.whole != nil {
		return c.whole()
	}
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
	runtime.GC()
	cpuBefore := s.servers.cpu()
	runtime.ReadMemStats(&before)
	start := time.Now()
	for g := range goroutines {
		wg.Go(func() {
			var err error
			n, timed := 0, latencies[g]
			for ; err == nil && (n == 0 || !stop.Load()); n++ {
				i := g*104_729 + n*7919
				if (n+g)%timeEvery != 0 || len(timed) == cap(timed) {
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
		perSecond: units / elapsed.Seconds(),
		p50:       float64(all[len(all)/2]),
		p99:       float64(all[len(all)*99/100]),
		allocs:    float64(after.Mallocs-before.Mallocs) / units,
		bytes:     float64(after.TotalAlloc-before.TotalAlloc) / units,
		serverCPU: float64(cpu) / units,
	}, nil
}

// scenario is some work, and the contenders for it.
type scenario struct {
	name       string
	goroutines int
	contenders []contender
	servers    servers
}

// result holds a sample of each contender, by name, for each round.
type result struct {
	scenario
	rounds map[string][]sample
}

// run lets the contenders take turns, so that a change in the machine's load
// meets them all. A first round, which warms them up, is not counted.
func (s scenario) run(rounds int, turn time.Duration) (result, error) {
	r, order := result{s, map[string][]sample{}}, slices.Clone(s.contenders)
	for round := range rounds + 1 {
		for _, c := range order {
			if round == 0 && c.whole != nil {
				continue // it starts afresh each time
			}
			got, err := s.measure(c, turn)
			if err != nil {
				return r, fmt.Errorf("%s: %w", s.name, err)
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

func speed(s sample) float64       { return s.perSecond }
func nanos(s sample) float64       { return 1e9 / s.perSecond }
func p50(s sample) float64         { return s.p50 }
func p99(s sample) float64         { return s.p99 }
func allocs(s sample) float64      { return s.allocs }
func memory(s sample) float64      { return s.bytes }
func serverCPU(s sample) float64   { return s.serverCPU }
func storedShare(s sample) float64 { return s.stored }
func allDone(s sample) float64     { return s.took }
func peakMemory(s sample) float64  { return s.peak }

func inverse(m metric) metric { return func(s sample) float64 { return 1 / m(s) } }

func (r result) median(name string, m metric) float64 {
	var values []float64
	for _, s := range r.rounds[name] {
		values = append(values, m(s))
	}
	slices.Sort(values)
	return values[len(values)/2]
}

// ratios returns a over b in each round, in ascending order. Without b, it returns a's own figures.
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

package main

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/typedcache/typedcache"
)

const (
	outageKeys      = 100
	outageCallEvery = time.Millisecond
	outageQueryTime = 5 * time.Millisecond
)

// outageRun is one contender during the outage.
type outageRun struct {
	name string
	app  app

	mu    sync.Mutex
	tally tally
}

// measureOutage counts the queries that reach the source while Redis hangs. Calls arrive at a
// fixed rate, as a service's requests do, so a contender cannot spare the source by being slow.
// The contenders mostly wait, so they all run at the same time.
func measureOutage(r *runner) (got report) {
	const name = "The source's load during an outage"
	if r.contender != "" || !r.selects(name) {
		return got
	}
	r.attempt(name, func() {
		check(withLab("", r.scale, func(l *lab) {
			p, keys := l.startProxy(), numbered("", outageKeys)
			runs, value := outageRuns(l, p.addr), newSource().login()
			for _, run := range runs {
				for _, key := range keys {
					check(run.app.set(key, value))
				}
			}
			p.hang()
			var calls sync.WaitGroup
			start := time.Now()
			for n := range max(int(l.OutageTime/outageCallEvery), 1) {
				time.Sleep(time.Until(start.Add(time.Duration(n) * outageCallEvery)))
				key := anyOf(keys)
				for _, run := range runs {
					calls.Go(func() { run.call(key, value) })
				}
			}
			calls.Wait()
			text := outageTable(runs)
			got = report{tables: []string{text}, method: fmt.Sprint("in an outage of ", l.OutageTime), text: text}
		}))
	})
	return got
}

func outageRuns(l *lab, addr string) []*outageRun {
	client := redis.NewClient(&redis.Options{Addr: addr, ContextTimeoutEnabled: true})
	l.onClose(func() { _ = client.Close() })
	runs := []*outageRun{
		{name: plain, app: newPlainApp(l, client, redisTimeout)},
		{name: ours, app: newOurApp(l, l.client(addr), typedcache.Options{Prefix: "without:"})},
	}
	if setOutageTTL != nil {
		opts := typedcache.Options{Prefix: "with:"}
		setOutageTTL(&opts, time.Minute)
		runs = append(runs, &outageRun{name: ours + ", `OutageTTL: time.Minute`", app: newOurApp(l, l.client(addr), opts)})
	}
	return runs
}

func (o *outageRun) call(key string, value login) {
	began := time.Now()
	err := o.app.get(key, func(context.Context) (login, error) {
		o.record(tally{loads: 1})
		time.Sleep(outageQueryTime)
		return value, nil
	})
	done := tally{latencies: []time.Duration{time.Since(began)}}
	if err == nil {
		done.completed = 1
	}
	o.record(done)
}

func (o *outageRun) record(t tally) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.tally.add(t)
}

func outageTable(runs []*outageRun) string {
	t := newTable(1, "While Redis hangs", "Calls answered", "Queries to the source", "p50", "p99")
	for _, run := range runs {
		got := run.tally
		t.row(run.name, whole(got.completed), whole(got.loads), duration(float64(got.percentile(50))), duration(float64(got.percentile(99))))
	}
	return t.String()
}

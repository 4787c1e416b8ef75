package main

import (
	"cmp"
	"fmt"
	"log"
	"maps"
	"slices"
	"sync"
	"time"
)

// faultRun is one contender under one situation.
type faultRun struct {
	situation
	contender string
	site      *site
	err       error // It says why the run could not be prepared.
	callers   []caller
	warmedAt  time.Time

	untouched, touched tally
}

// faultPair is typedcache and go-redis under the same situation.
type faultPair struct{ ours, plain *faultRun }

func (p faultPair) both() []*faultRun { return []*faultRun{p.ours, p.plain} }

// measureFaults measures one run at a time, since they would compete for the processor.
// Only waiting overlaps: for Clusters to form, for connections to be idle, and for Close.
func measureFaults(r *runner) report {
	var pairs []faultPair
	var runs []*faultRun
	for _, s := range situations() {
		if r.contender == "" && r.selects(s.name) {
			pair := faultPair{newFaultRun(s, ours, r.scale), newFaultRun(s, plain, r.scale)}
			pairs, runs = append(pairs, pair), append(runs, pair.both()...)
		}
	}
	var starting, closing sync.WaitGroup
	defer closing.Wait()
	for _, run := range runs {
		starting.Go(func() { run.err = catch(run.startServers) })
	}
	starting.Wait()
	for _, run := range runs {
		if run.idle && run.err == nil {
			run.err = catch(run.warmUp)
		}
	}

	var measured []faultPair
	var missed []string
	for _, pair := range pairs {
		r.attempt(pair.ours.name, func() {
			for _, run := range pair.both() {
				run.err = cmp.Or(run.err, pair.ours.err)
				if run.err == nil {
					run.err = catch(run.measure)
				}
				closing.Go(run.site.close)
			}
			check(cmp.Or(pair.ours.err, pair.plain.err))
			pair.logProgress()
			measured, missed = append(measured, pair), append(missed, pair.missed()...)
		})
	}
	if len(measured) == 0 {
		return report{}
	}
	text := faultTable(measured)
	return report{tables: []string{text}, method: fmt.Sprint("for ", r.FaultTime, " in each situation"), text: text, missed: missed}
}

func newFaultRun(s situation, contender string, size scale) *faultRun {
	return &faultRun{situation: s, contender: contender, site: &site{lab: &lab{scale: size, prefix: "bench:"}}}
}

func (f *faultRun) startServers() {
	if f.start == nil {
		f.site.startPlain()
	} else {
		f.start(f.site)
	}
}

// warmUp runs the workload without the fault, which opens connections and loads scripts.
func (f *faultRun) warmUp() {
	f.callers = newCallers(f.site, f.site.newApp(f.contender, f.situation), f.situation)
	for _, t := range runCallers(f.callers, f.site.FaultTime/10, func() {}) {
		for kind, err := range t.failures {
			check(fmt.Errorf("%s failed a %v before the fault: %w", f.contender, kind, err))
		}
	}
	f.warmedAt = time.Now()
}

func (f *faultRun) measure() {
	if f.idle {
		time.Sleep(time.Until(f.warmedAt.Add(f.site.IdleTime)))
	} else {
		f.warmUp()
	}
	if f.begin != nil {
		f.begin(f.site)
	}
	tallies := runCallers(f.callers, f.site.FaultTime, func() {
		if f.during != nil {
			f.during(f.site)
		}
	})
	for i, c := range f.callers {
		if f.touches(c) {
			f.touched.add(tallies[i])
		} else {
			f.untouched.add(tallies[i])
		}
	}
}

// faultRow compares the contenders on one side of a fault.
type faultRow struct {
	keys        string
	ours, plain tally
}

func (p faultPair) rows() []faultRow {
	rows := []faultRow{{"untouched", p.ours.untouched, p.plain.untouched}, {"touched", p.ours.touched, p.plain.touched}}
	return slices.DeleteFunc(rows, func(row faultRow) bool { return len(row.ours.latencies) == 0 })
}

func (row faultRow) cells() []string {
	cell := func(format func(tally) string) string { return format(row.ours) + " / " + format(row.plain) }
	return []string{
		row.keys,
		cell(func(t tally) string { return whole(t.completed) }),
		cell(func(t tally) string { return whole(t.failed) }),
		cell(func(t tally) string { return whole(t.loads) }),
		cell(func(t tally) string { return duration(float64(t.percentile(99))) }),
		cell(func(t tally) string { return duration(float64(t.percentile(100))) }),
	}
}

func faultTable(pairs []faultPair) string {
	t := newTable(2, "Situation", "Keys", "Completed", "Failed", "Loads of cached keys", "p99", "Slowest")
	for _, pair := range pairs {
		name := pair.ours.name
		for _, row := range pair.rows() {
			t.row(append([]string{name}, row.cells()...)...)
			name = ""
		}
	}
	return t.String()
}

// logProgress shows the figures at once, with an example of each kind of our calls that failed.
func (p faultPair) logProgress() {
	for _, row := range p.rows() {
		var t table
		t.row(row.cells()...)
		log.Print("        ", t.String())
		for _, kind := range slices.Sorted(maps.Keys(row.ours.failures)) {
			log.Printf("          %v: %.160v", kind, row.ours.failures[kind])
		}
	}
}

// missed lists the ways in which typedcache did worse than go-redis, by more than the noise.
// A call that fails at once is followed by another, so more failures or loads count as worse only
// where go-redis has none, or where typedcache completed fewer calls as well.
func (p faultPair) missed() (lines []string) {
	for _, row := range p.rows() {
		a, b := row.ours, row.plain
		worse := func(isWorse bool, what string, ourFigure, theirFigure any) {
			if isWorse {
				lines = append(lines, fmt.Sprintf("%s, %s keys: %s %v, against %v with %s", p.ours.name, row.keys, what, ourFigure, theirFigure, plain))
			}
		}
		fewer := a.completed < b.completed*9/10
		worse(fewer, "completed", a.completed, b.completed)
		worse(a.failed > b.failed && (b.failed == 0 || fewer), "failed", a.failed, b.failed)
		worse(a.loads > b.loads && (b.loads == 0 || fewer), "loads", a.loads, b.loads)
		worse(a.percentile(99) > b.percentile(99)*3/2+callPause, "p99", a.percentile(99), b.percentile(99))
	}
	return lines
}

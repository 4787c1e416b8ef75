package main

import (
	"errors"
	"fmt"
	"log"
	"os"
	"regexp"
	"runtime/pprof"
	"slices"
	"time"
)

// runner measures the rows that the settings select.
type runner struct {
	settings
	onlyFilter, skipFilter, contenderFilter *regexp.Regexp

	server   string    // The name and version of the server.
	earlier  *baseline // It is nil without -baseline.
	start    time.Time
	profiled bool
	skipped  []string // The rows of the current section that have no result.
	failures []error
}

func newRunner(s settings) *runner {
	if s.profile != "" && s.contender == "" {
		s.contender = "^" + ours + "$"
	}
	r := &runner{
		settings:        s,
		onlyFilter:      must(regexp.Compile(s.only)),
		skipFilter:      must(regexp.Compile(s.skip)),
		contenderFilter: must(regexp.Compile(s.contender)),
		start:           time.Now(),
	}
	check(withLab(s.addr, s.scale, func(l *lab) { r.server = describeServer(l) }))
	if s.baseline != "" && s.profile == "" {
		r.earlier = startBaseline(s.baseline)
	}
	return r
}

func (r *runner) close() {
	if r.earlier != nil {
		r.earlier.stop()
	}
}

// selects reports whether the row of that name is to be run.
func (r *runner) selects(name string) bool {
	if r.skip != "" && r.skipFilter.MatchString(name) {
		r.skipped = append(r.skipped, name)
		return false
	}
	return r.onlyFilter.MatchString(name)
}

// attempt runs the work of one row. A row that fails makes the run fail at its end, so
// that the other rows are not lost. A row whose server is not installed is only skipped.
func (r *runner) attempt(name string, fn func()) {
	log.Printf("%6s  %s", time.Since(r.start).Round(time.Second), name)
	r.record(name, catch(fn))
}

func (r *runner) record(name string, err error) {
	if err == nil {
		return
	}
	log.Print("        not measured: ", err)
	r.skipped = append(r.skipped, name)
	if !errors.Is(err, errNoServer) {
		r.failures = append(r.failures, fmt.Errorf("%s: %w", name, err))
	}
}

// conduct runs the selected rows of a plan. Each row gets a new lab, so that it meets no keys
// or connections of earlier rows. Neighbors with the same data set share a lab, because
// storing a million keys takes longer than measuring them.
func (r *runner) conduct(plan []experiment, rounds int, sampleTime time.Duration) (findings []finding) {
	plan = slices.DeleteFunc(plan, func(e experiment) bool { return !r.selects(e.name) })
	for len(plan) > 0 {
		n := 1
		for n < len(plan) && plan[0].dataSet != "" && plan[n].dataSet == plan[0].dataSet {
			n++
		}
		r.record(plan[0].name, withLab(r.addr, r.scale, func(l *lab) {
			for _, e := range plan[:n] {
				r.attempt(e.name, func() {
					if f := r.measure(l, e, rounds, sampleTime); len(f.rounds) > 0 {
						findings = append(findings, f)
					}
				})
			}
		}))
		plan = plan[n:]
	}
	return findings
}

func (r *runner) measure(l *lab, e experiment, rounds int, sampleTime time.Duration) finding {
	l.oursOnly = !slices.ContainsFunc([]string{plain, peerPipeline, peerRueidis}, r.contenderFilter.MatchString)
	addr := l.addr // The set-up may move the lab to other servers.
	contenders := slices.DeleteFunc(e.setUp(l), func(c contender) bool { return !r.wants(e, c.name) })
	var regressions []target
	if r.earlier != nil {
		contenders, regressions = r.earlier.join(l, addr, e, contenders)
	}
	s := scenario{e.name, e.goroutines, contenders, l.servers()}
	if r.profile != "" {
		return finding{result: r.writeProfile(s, time.Duration(rounds)*sampleTime)}
	}
	got := must(s.run(rounds, sampleTime))
	targets := slices.DeleteFunc(slices.Clone(e.targets), func(t target) bool { return !t.measuredIn(got) })
	return finding{got, targets, regressions}
}

// wants leaves out another library that the row's ratios do not use, unless -contender asks for it.
func (r *runner) wants(e experiment, name string) bool {
	if r.contender != "" {
		return r.contenderFilter.MatchString(name)
	}
	return !isPeer(name) || slices.ContainsFunc(e.targets, func(t target) bool { return t.b == name })
}

// writeProfile profiles one long sample, without the set-up and the warm-up.
func (r *runner) writeProfile(s scenario, d time.Duration) result {
	if len(s.contenders) != 1 || r.profiled {
		check(errors.New("-cpuprofile needs -only and -contender to select one contender in one row"))
	}
	r.profiled = true
	c := s.contenders[0]
	must(s.measure(c, r.sampleTime))
	file := must(os.Create(r.profile))
	defer func() { check(file.Close()) }()
	check(pprof.StartCPUProfile(file))
	defer pprof.StopCPUProfile()
	return result{s, map[string][]sample{c.name: {must(s.measure(c, d))}}}
}

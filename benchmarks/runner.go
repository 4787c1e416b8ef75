package main

import (
	"errors"
	"log"
	"os"
	"regexp"
	"runtime/pprof"
	"slices"
	"time"
)

// runner measures the work that the settings select.
type runner struct {
	settings
	workFilter, contenderFilter *regexp.Regexp
	server                      string // its address
	start                       time.Time
	profileFile                 *os.File // nil until profiling starts
	report                      report
}

func measureAll(l *lab, s settings) report {
	r := &runner{
		settings:        s,
		workFilter:      must(regexp.Compile(s.only)),
		contenderFilter: must(regexp.Compile(s.contender)),
		server:          l.addr,
		start:           time.Now(),
		report:          report{setup: describe(l, s)},
	}
	defer r.stopProfile()
	r.report.service = r.conduct(servicePlan(), s.rounds, s.turn)
	// One call of a batch or of the slow loaders takes up to seconds, so they get fewer rounds.
	r.report.speed = append(r.conduct(speedPlan(), s.rounds, s.turn), r.conduct(batchPlan(s.scale), (s.rounds+2)/3, s.turn)...)
	r.report.loaders = r.conduct(loaderPlan(s.scale), (s.rounds+4)/5, s.turn)
	if s.contender == "" {
		r.inLab("tagged round trips", func(l *lab) {
			l.keys = 100 // a count does not depend on their number
			r.report.trips = countTrips(l)
		})
	}
	for _, shape := range shapes() {
		// These ratios are close to 1, and need more rounds to rise above the noise.
		r.report.overheads = append(r.report.overheads, r.conduct(shape.overheads, 5*s.rounds, s.turn/8)...)
		r.compareCodecs(shape)
	}
	return r.report
}

// inLab calls fn if the work of that name is selected. Each work has a new lab, so that
// it meets no keys, connections or heap of earlier work, and measures the same alone.
func (r *runner) inLab(name string, fn func(*lab)) {
	if !r.workFilter.MatchString(name) {
		return
	}
	log.Printf("%6s  %s", time.Since(r.start).Round(time.Second), name)
	err := withLab(r.server, r.scale, fn)
	if errors.Is(err, errNoServer) {
		log.Print("        skipped: ", err)
		r.report.skipped = append(r.report.skipped, name+" ("+err.Error()+")")
		return
	}
	check(err)
}

func (r *runner) conduct(plan []experiment, rounds int, turn time.Duration) (findings []finding) {
	for _, e := range plan {
		r.inLab(e.name, func(l *lab) {
			contenders := e.setUp(l) // first, since it may move the lab to other servers
			got := r.measure(scenario{e.name, e.goroutines, contenders, l.servers()}, rounds, turn)
			targets := slices.DeleteFunc(slices.Clone(e.targets), func(t target) bool { return !t.measuredIn(got) })
			if len(got.contenders) > 0 {
				findings = append(findings, finding{got, targets})
			}
		})
	}
	return findings
}

func (r *runner) compareCodecs(shape shape) {
	name := "codecs on the " + shape.name
	r.inLab(name, func(l *lab) {
		c := comparison{shape: shape.name, trials: shape.trials(l)}
		all := scenario{name: name, goroutines: 1, servers: l.servers()}
		for _, t := range c.trials {
			all.contenders = append(all.contenders, t.steps...)
		}
		c.result = r.measure(all, r.rounds, r.turn/8)
		if r.contender == "" {
			r.report.codecs = append(r.report.codecs, c)
		} else { // the codecs' own tables need every step
			r.report.speed = append(r.report.speed, finding{result: c.result})
		}
	})
}

func (r *runner) measure(s scenario, rounds int, turn time.Duration) result {
	s.contenders = slices.DeleteFunc(s.contenders, func(c contender) bool { return !r.contenderFilter.MatchString(c.name) })
	if r.profile != "" && r.profileFile == nil {
		r.profileFile = must(os.Create(r.profile))
		check(pprof.StartCPUProfile(r.profileFile))
	}
	return must(s.run(rounds, turn))
}

func (r *runner) stopProfile() {
	if r.profileFile != nil {
		pprof.StopCPUProfile()
		check(r.profileFile.Close())
	}
}

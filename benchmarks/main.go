// Command benchmarks compares typedcache with its peers, and its codecs with each
// other, and rewrites the tables and charts of docs/benchmarks.md.
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"regexp"
	"runtime/pprof"
	"time"
)

type settings struct {
	addr, docs, only, profile string
	rounds, batch             int
	turn                      time.Duration
}

func main() {
	log.SetFlags(0)
	s := settings{batch: smallBatch}
	flag.StringVar(&s.addr, "redis", "", "`host:port` of a server to use; by default one is started")
	flag.StringVar(&s.docs, "docs", "../docs", "the `folder` of benchmarks.md")
	flag.StringVar(&s.only, "only", "", "run only the work that matches this `pattern`, and print it rather than rewrite the page")
	flag.StringVar(&s.profile, "cpuprofile", "", "write a CPU profile to this `file`")
	flag.IntVar(&s.rounds, "rounds", 21, "turns of each contender")
	flag.DurationVar(&s.turn, "turn", 160*time.Millisecond, "length of a turn; an eighth of it for the codecs")
	flag.Parse()
	if s.rounds < 1 || s.turn <= 0 {
		log.Fatal("-rounds and -turn must be positive")
	}
	if err := withLab(s.addr, s.run); err != nil {
		log.Fatal(err)
	}
}

func (s settings) run(l *lab) {
	only, path := must(regexp.Compile(s.only)), filepath.Join(s.docs, "benchmarks.md")
	var text []byte
	if s.only == "" {
		text = must(os.ReadFile(path)) // before the minutes of measuring
	}
	if s.profile != "" {
		check(pprof.StartCPUProfile(must(os.Create(s.profile))))
		defer pprof.StopCPUProfile()
	}
	start := time.Now()
	measure := func(sc scenario, rounds int, turn time.Duration) result {
		log.Printf("%6s  %s", time.Since(start).Round(time.Second), sc.name)
		return must(sc.run(rounds, turn))
	}
	conduct := func(plan []experiment, rounds int, turn time.Duration) (findings []finding) {
		for _, e := range plan {
			if only.MatchString(e.name) {
				findings = append(findings, finding{measure(scenario{e.name, e.goroutines, e.setUp()}, rounds, turn), e.targets})
			}
		}
		return findings
	}

	r := report{setup: describe(l, s), speed: conduct(speedPlan(l, s.batch), s.rounds, s.turn)}
	for _, shape := range shapes() {
		// These ratios are close to 1, and need more rounds to rise above the noise.
		r.overheads = append(r.overheads, conduct(shape.overheads, 5*s.rounds, s.turn/8)...)
		if name := "codecs on the " + shape.name; only.MatchString(name) {
			c, all := comparison{shape: shape.name, trials: shape.trials(l)}, scenario{name: name, goroutines: 1}
			for _, t := range c.trials {
				all.contenders = append(all.contenders, t.steps...)
			}
			c.result = measure(all, s.rounds, s.turn/8)
			r.codecs = append(r.codecs, c)
		}
	}

	if s.only != "" {
		for _, section := range r.sections() {
			fmt.Println(section.text)
		}
		return
	}
	check(os.WriteFile(path, must(r.rewrite(text)), 0o644))
	check(r.draw(filepath.Join(s.docs, "charts")))
	log.Print("wrote ", path)
}

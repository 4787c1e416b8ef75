// Command benchmarks compares typedcache with its peers, and its codecs with each
// other, and rewrites the tables and charts of docs/benchmarks.md.
package main

import (
	"errors"
	"flag"
	"io"
	"log"
	"os"
	"path/filepath"
	"time"
)

type settings struct {
	scale
	addr, docs, only, contender, profile string
	rounds                               int
	turn                                 time.Duration
	out                                  io.Writer
}

func main() {
	log.SetFlags(0)
	exitAfterJob()
	s := settings{scale: fullScale, out: os.Stdout}
	flag.StringVar(&s.addr, "redis", "", "`host:port` of a server to use; by default one is started")
	flag.StringVar(&s.docs, "docs", "../docs", "the `folder` of benchmarks.md")
	flag.StringVar(&s.only, "only", "", "run only the work that matches this `pattern`, and print it rather than rewrite the page")
	flag.StringVar(&s.contender, "contender", "", "run only the contenders that match this `pattern`, and print likewise")
	flag.StringVar(&s.profile, "cpuprofile", "", "write a CPU profile to this `file`, from the first turn on")
	flag.IntVar(&s.rounds, "rounds", 15, "turns of each contender")
	flag.DurationVar(&s.turn, "turn", 100*time.Millisecond, "length of a turn; an eighth of it for the codecs")
	flag.Parse()
	if s.rounds < 1 || s.turn <= 0 {
		log.Fatal("-rounds and -turn must be positive")
	}
	if err := s.run(); err != nil {
		log.Fatal(err)
	}
}

func (s settings) run() error {
	if s.only == "" && s.contender == "" {
		return withLab(s.addr, s.scale, s.rewritePage)
	}
	return withLab(s.addr, s.scale, s.print)
}

func (s settings) rewritePage(l *lab) {
	path := filepath.Join(s.docs, "benchmarks.md")
	page := must(os.ReadFile(path))
	must(report{}.rewrite(page)) // finds a lost marker before the minutes of measuring
	r := measureAll(l, s)
	check(os.WriteFile(path, must(r.rewrite(page)), 0o644))
	check(r.draw(filepath.Join(s.docs, "charts")))
	log.Print("wrote ", path)
	must(io.WriteString(s.out, r.missedTargets()))
}

func (s settings) print(l *lab) {
	summary := measureAll(l, s).summary()
	if summary == "" {
		check(errors.New("nothing was measured: see -only and -contender"))
	}
	must(io.WriteString(s.out, summary))
}

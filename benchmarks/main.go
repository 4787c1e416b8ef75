// Command benchmarks compares typedcache with other libraries and with an earlier
// revision of itself, and refreshes the tables and charts of docs/benchmarks.md.
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9/logging"
)

// settings are the values of the flags.
type settings struct {
	scale
	addr, docs            string
	sections              string
	only, skip, contender string
	baseline, profile     string
	rounds                int
	sampleTime            time.Duration
	out                   io.Writer
}

func main() {
	log.SetFlags(0)
	logging.Disable() // go-redis would log every failed dial of the fault benchmark.
	exitIfChild()
	s := settings{scale: fullScale, out: os.Stdout}
	flag.StringVar(&s.sections, "section", "", "run only the sections in this comma-separated `list`: "+strings.Join(sectionNames(), ", "))
	flag.StringVar(&s.only, "only", "", "run only the rows that match this `pattern`, and leave the page as it is")
	flag.StringVar(&s.skip, "skip", "", "leave out the rows that match this `pattern`, and list them under their table")
	flag.StringVar(&s.contender, "contender", "", "run only the contenders that match this `pattern`, and leave the page as it is")
	flag.StringVar(&s.baseline, "baseline", "", "also measure the revision in this `program`, which baseline.sh builds")
	flag.StringVar(&s.profile, "cpuprofile", "", "write a CPU profile of typedcache, or of -contender, in the row that -only selects to this `file`")
	flag.IntVar(&s.rounds, "rounds", 15, "the number of samples of each contender")
	flag.DurationVar(&s.sampleTime, "time", 100*time.Millisecond, "the length of a sample; a request's is three times this, and a codec's an eighth")
	flag.DurationVar(&s.FaultTime, "fault-time", s.FaultTime, "the length of each fault")
	flag.DurationVar(&s.OutageTime, "outage-time", s.OutageTime, "the length of the outage")
	flag.StringVar(&s.addr, "redis", "", "the `host:port` of a server to use; faults always run on servers that this program starts")
	flag.StringVar(&s.docs, "docs", "../docs", "the `folder` of benchmarks.md; if it is empty, the results are only printed")
	flag.Parse()
	if err := s.run(); err != nil {
		log.Fatal(err)
	}
}

func (s settings) validate() error {
	switch {
	case s.rounds < 1 || s.sampleTime <= 0 || s.FaultTime <= 0 || s.OutageTime <= 0:
		return errors.New("-rounds, -time, -fault-time and -outage-time must be positive")
	case s.profile != "" && s.only == "":
		return errors.New("-cpuprofile needs -only, to select one row")
	}
	for name := range strings.SplitSeq(s.sections, ",") {
		if name != "" && !slices.Contains(sectionNames(), name) {
			return fmt.Errorf("-section has no %q: choose from %s", name, strings.Join(sectionNames(), ", "))
		}
	}
	return nil
}

// refreshesPage reports whether the run makes whole tables, which may replace those of the page.
func (s settings) refreshesPage() bool { return s.docs != "" && s.only == "" && s.contender == "" }

func (s settings) selectedSections() []section {
	return slices.DeleteFunc(sections(), func(one section) bool {
		return s.sections != "" && !slices.Contains(strings.Split(s.sections, ","), one.name)
	})
}

// run prints each section and writes it to the page as soon as it is measured, so that a
// run which is interrupted keeps what it has finished.
func (s settings) run() error {
	if err := s.validate(); err != nil {
		return err
	}
	return catch(func() {
		selected := s.selectedSections()
		if s.refreshesPage() {
			check(checkMarkers(s.docs, selected))
		}
		r := newRunner(s)
		defer r.close()
		printed := 0
		for _, one := range selected {
			r.skipped = nil
			got := one.measure(r)
			printed += must(io.WriteString(s.out, got.summary()))
			if s.refreshesPage() {
				check(r.refreshPage(one, got))
			}
		}
		check(errors.Join(r.failures...))
		if printed == 0 {
			check(errors.New("nothing was measured: see -section, -only, -skip and -contender"))
		}
	})
}

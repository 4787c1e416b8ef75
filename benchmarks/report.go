package main

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// finding is the result of a row, with the ratios that are taken from it.
type finding struct {
	result
	targets []target
	// regressions compare our contenders with the baseline. They never appear in the page.
	regressions []target
}

// pageContenders leaves out the contenders of the baseline.
func (f finding) pageContenders() []contender {
	return slices.DeleteFunc(slices.Clone(f.contenders), func(c contender) bool { return isBaseline(c.name) })
}

// comparison is the result of all the codecs on one value.
type comparison struct {
	result
	shape  string
	trials []trial
}

// table builds a table in Markdown.
type table struct{ strings.Builder }

// newTable starts a table. The first columns, as many as labels says, are aligned left and the others right.
func newTable(labels int, heads ...string) *table {
	t := &table{}
	t.row(heads...)
	t.WriteString(strings.Repeat("|---", labels) + strings.Repeat("|--:", len(heads)-labels) + "|\n")
	return t
}

func (t *table) row(cells ...string) { t.WriteString("| " + strings.Join(cells, " | ") + " |\n") }

// headlineTable has a column for each peer. Every row of [servicePlan] has the same peers in the same order.
func headlineTable(findings []finding) string {
	t := newTable(1, "Hits", "Against "+plain, "Against "+peerPipeline, "Against "+peerRueidis)
	for _, f := range findings {
		cells := []string{f.name}
		for _, g := range f.targets {
			cells = append(cells, g.judge(f.result).cell())
		}
		t.row(cells...)
	}
	return t.String()
}

// splitLosses separates the ratios in which another library is ahead from the others.
func splitLosses(findings []finding) (lost, others []finding) {
	for _, f := range findings {
		for _, g := range f.targets {
			one := finding{result: f.result, targets: []target{g}}
			if isPeer(g.b) && g.judge(f.result).ratio < 1 {
				lost = append(lost, one)
			} else {
				others = append(others, one)
			}
		}
	}
	return lost, others
}

func ratioTable(findings []finding) string {
	t := newTable(3, "Work", "Of", "Against", "Ratio")
	for _, f := range findings {
		for _, g := range f.targets {
			work := f.name
			if g.what != "speed" {
				work += ": " + g.what
			}
			t.row(work, g.a, g.b, g.judge(f.result).cell())
		}
	}
	return t.String()
}

func (v verdict) cell() string { return fmt.Sprintf("**%.2f** (%s)", v.ratio, v.middleHalf) }

func tripTable(counts []tripCount) string {
	t := newTable(1, "Call", "Round trips")
	for _, c := range counts {
		t.row(c.call, whole(c.trips))
	}
	return t.String()
}

func loaderTable(findings []finding) string {
	t := newTable(2, "Work", "By", "Stored", "Peak memory", "All done in", "Server CPU")
	for _, f := range findings {
		for _, c := range f.pageContenders() {
			of := func(m metric) float64 { return f.median(c.name, m) }
			t.row(slices.Concat([]string{f.name, c.name}, loaderCells(of), []string{duration(of(serverCPU))})...)
		}
	}
	return t.String()
}

func loaderCells(of func(metric) float64) []string {
	return []string{fmt.Sprintf("%.2f%%", 100*of(storedShare)), number(of(peakMemory)/(1<<20)) + " MiB", duration(of(allDone))}
}

func speedTable(findings []finding) string {
	t := newTable(2, "Work", "By", "A second", "p50", "p99", "Allocations", "Bytes", "Server CPU")
	for _, f := range findings {
		work := f.name
		for _, c := range f.pageContenders() {
			of := func(m metric) float64 { return f.median(c.name, m) }
			t.row(work, c.name, number(of(speed)), duration(of(p50)), duration(of(p99)), fmt.Sprintf("%.1f", of(allocs)), whole(int(of(memory))), duration(of(serverCPU)))
			work = ""
		}
	}
	return t.String()
}

func requestTable(findings []finding) string {
	t := newTable(2, "Work", "By", "A second", "p50", "p99")
	for _, f := range findings {
		work := f.name
		for _, c := range f.pageContenders() {
			t.row(work, c.name, number(f.median(c.name, speed)), duration(f.median(c.name, p50)), duration(f.median(c.name, p99)))
			work = ""
		}
	}
	return t.String()
}

func codecTables(comparisons []comparison) string {
	var parts []string
	for _, c := range comparisons {
		t := newTable(1, "The "+c.shape, "Bytes", "Header", "In Redis", "Encode", "Decode", "Allocations", "Set", "Get")
		for _, trial := range c.trials {
			took := func(name string) string { return duration(c.median(step(trial.codec, name), nanos)) }
			t.row(trial.codec, whole(trial.size), whole(trial.header), whole(trial.memory), took(encoding), took(decoding),
				fmt.Sprintf("%.0f / %.0f", c.median(step(trial.codec, encoding), allocs), c.median(step(trial.codec, decoding), allocs)),
				took(setting), took(getting))
		}
		parts = append(parts, t.String())
	}
	return strings.Join(parts, "\n")
}

// checkCost is what the check for losses adds to a Set and to a miss.
type checkCost struct {
	shape string
	trial
	set, miss     float64 // The nanoseconds that the whole call takes.
	inSet, inMiss float64 // The check's share of that time.
}

// checkCosts works by subtraction, because no option disables the check. A miss must decode its
// value for the caller in any case, so that time is subtracted too.
func checkCosts(comparisons []comparison) (costs []checkCost) {
	for _, c := range comparisons {
		for _, trial := range c.trials {
			if !slices.Contains(checked, trial.codec) {
				continue
			}
			took := func(name string) float64 { return c.median(step(trial.codec, name), nanos) }
			cost := checkCost{shape: c.shape, trial: trial, set: took(setting), miss: took(loading)}
			cost.inSet = max(took(checkingWrite)-took(encoding), 0) / cost.set
			cost.inMiss = max(took(checkingLoad)-took(encoding)-took(decoding), 0) / cost.miss
			costs = append(costs, cost)
		}
	}
	return costs
}

func checkTable(comparisons []comparison) string {
	percent := func(share float64) string { return fmt.Sprintf("**%.1f%%**", 100*share) }
	t := newTable(3, "Value", "Type", "Codec", "One Set", "The check's share", "One miss", "The check's share")
	for _, c := range checkCosts(comparisons) {
		kind := "decoded and compared"
		if c.isPlain {
			kind = "plain"
		}
		t.row(c.shape, kind, c.codec, duration(c.set), percent(c.inSet), duration(c.miss), percent(c.inMiss))
	}
	return t.String()
}

func whole(n int) string {
	if n < 1000 {
		return strconv.Itoa(n)
	}
	return fmt.Sprintf("%s,%03d", whole(n/1000), n%1000)
}

// number keeps three significant digits, since any more would be noise.
func number(x float64) string {
	x, _ = strconv.ParseFloat(strconv.FormatFloat(x, 'g', 3, 64), 64)
	if x < 1000 {
		return strconv.FormatFloat(x, 'f', -1, 64)
	}
	return whole(int(x))
}

func duration(ns float64) string {
	for _, unit := range []string{"ns", "µs", "ms"} {
		if ns < 999.5 {
			return number(ns) + " " + unit
		}
		ns /= 1000
	}
	return number(ns) + " s"
}

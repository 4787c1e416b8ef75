package main

import (
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"
)

// summary formats the report for a terminal. It is empty if nothing was measured.
func (r report) summary() string {
	var out strings.Builder
	w := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	for _, f := range r.findings {
		f.summarize(w)
	}
	check(w.Flush())
	out.WriteString(r.text)
	out.WriteString(baselineTable(r.findings))
	// Targets are for those who change the library, so only the terminal shows them.
	for _, line := range slices.Concat(missedTargets(r.findings), r.missed) {
		fmt.Fprintln(&out, "MISSED", line)
	}
	return out.String()
}

func baselineTable(findings []finding) string {
	t := newTable(2, "Work", "Of", "Speed against the baseline")
	heading := t.Len()
	for _, f := range findings {
		for _, g := range f.regressions {
			t.row(f.name, g.a, g.judge(f.result).cell())
		}
	}
	if t.Len() == heading {
		return ""
	}
	return "\n" + t.String()
}

func missedTargets(findings []finding) (lines []string) {
	for _, f := range findings {
		for _, t := range slices.Concat(f.targets, f.regressions) {
			if v := t.judge(f.result); !v.met {
				lines = append(lines, fmt.Sprintf("%s, %s: %s", f.name, t.a, t.describe(v)))
			}
		}
	}
	return lines
}

func missedTrips(counts []tripCount) (lines []string) {
	for _, c := range counts {
		if c.trips > c.limit {
			lines = append(lines, fmt.Sprintf("%s: %d round trips, target ≤ %d", c.call, c.trips, c.limit))
		}
	}
	return lines
}

// maxCheckShare is the most that the check of a plain type may take of a Set or a miss.
const maxCheckShare = 0.1

func missedChecks(comparisons []comparison) (lines []string) {
	for _, c := range checkCosts(comparisons) {
		if share := max(c.inSet, c.inMiss); c.isPlain && share > maxCheckShare {
			lines = append(lines, fmt.Sprintf("the check of a %s in %s: %.2f of a call, target ≤ %v", c.shape, c.codec, share, maxCheckShare))
		}
	}
	return lines
}

// summarize writes a line for each contender with its first ratio, and a line for each further ratio.
func (f finding) summarize(w *tabwriter.Writer) {
	if len(f.contenders) == 0 {
		return
	}
	heads, cells := "a second\tp50\tp99\tallocs", func(of func(metric) float64) []string {
		return []string{number(of(speed)), duration(of(p50)), duration(of(p99)), fmt.Sprintf("%.1f", of(allocs))}
	}
	if f.contenders[0].startsCold {
		heads, cells = "stored\tpeak\tdone in\t", func(of func(metric) float64) []string { return append(loaderCells(of), "") }
	}
	fmt.Fprintf(w, "%s\t%s\tserver CPU\tratio\n", f.name, heads)
	for _, c := range f.contenders {
		of := func(m metric) float64 { return f.median(c.name, m) }
		ratios := strings.Join(f.ratiosOf(c.name), "\n\t\t\t\t\t\t")
		fmt.Fprintf(w, "  %s\t%s\t%s\t%s\n", c.name, strings.Join(cells(of), "\t"), duration(of(serverCPU)), ratios)
	}
}

func (f finding) ratiosOf(name string) (lines []string) {
	for _, t := range f.targets {
		if t.a == name {
			lines = append(lines, t.describe(t.judge(f.result)))
		}
	}
	return lines
}

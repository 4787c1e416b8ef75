package main

import (
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"
)

// summary is what was measured, for a terminal.
func (r report) summary() string {
	var out strings.Builder
	w := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	for _, f := range slices.Concat(r.service, r.speed, r.overheads) {
		f.summarize(w, "a second\tp99\tallocs", func(of func(metric) float64) string {
			return fmt.Sprintf("%s\t%s\t%.1f", number(of(speed)), duration(of(p99)), of(allocs))
		})
	}
	for _, f := range r.loaders {
		f.summarize(w, "stored\tpeak\tdone in", func(of func(metric) float64) string {
			return strings.Join(loaderCells(of), "\t")
		})
	}
	check(w.Flush())
	if len(r.trips) > 0 {
		out.WriteString("\n" + tripTable(r.trips))
	}
	if len(r.codecs) > 0 {
		out.WriteString("\n" + codecTables(r.codecs) + "\n" + checkTable(r.codecs))
	}
	return out.String() + r.missedTargets()
}

// maxCheckShare is the most that the check of a plain type may take of a Set or a miss.
const maxCheckShare = 0.1

// missedTargets has a line for each. They are for whoever changes the library, so the page has none.
func (r report) missedTargets() string {
	var out strings.Builder
	for _, f := range slices.Concat(r.service, r.speed, r.loaders, r.overheads) {
		for _, t := range f.targets {
			if v := t.judge(f.result); !v.met {
				fmt.Fprintf(&out, "MISSED %s, %s: %s\n", f.name, t.a, t.describe(v))
			}
		}
	}
	for _, c := range r.trips {
		if c.trips > c.limit {
			fmt.Fprintf(&out, "MISSED %s: %d round trips, target ≤ %d\n", c.call, c.trips, c.limit)
		}
	}
	for _, c := range checkCosts(r.codecs) {
		if share := max(c.inSet, c.inMiss); c.isPlain && share > maxCheckShare {
			fmt.Fprintf(&out, "MISSED the check of a %s in %s: %.2f of a call, target ≤ %v\n", c.shape, c.codec, share, maxCheckShare)
		}
	}
	return out.String()
}

// summarize writes a row for each contender, with its first ratio, and one for each further ratio.
// heads and figures are of three columns.
func (f finding) summarize(w *tabwriter.Writer, heads string, figures func(of func(metric) float64) string) {
	if len(f.contenders) == 0 {
		return
	}
	fmt.Fprintf(w, "%s\t%s\tserver CPU\tratio\n", f.name, heads)
	for _, c := range f.contenders {
		of := func(m metric) float64 { return f.median(c.name, m) }
		ratios := strings.Join(f.ratiosOf(c.name), "\n\t\t\t\t\t")
		fmt.Fprintf(w, "  %s\t%s\t%s\t%s\n", c.name, figures(of), duration(of(serverCPU)), ratios)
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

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
	for _, f := range slices.Concat(r.speed, r.overheads) {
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
		if t.a != name {
			continue
		}
		v := t.judge(f.result)
		line := fmt.Sprintf("%.2f (%s) %s", v.ratio, v.middleHalf, t.what)
		if t.b != "" {
			line += " against " + t.b
		}
		line += ", target " + t.goal()
		if !v.met {
			line += " MISSED"
		}
		lines = append(lines, line)
	}
	return lines
}

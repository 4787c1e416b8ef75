package main

import (
	"fmt"
	"slices"
	"time"
)

// section is a part of the page that can be measured and refreshed by itself.
type section struct {
	name string
	// markers name the section's tables in the page, in the order of [report.tables].
	markers []string
	measure func(*runner) report
}

// report is what one section has measured.
type report struct {
	tables []string // Each is Markdown.
	charts []chart
	// method says how long the measurements were. It is empty if the tables have no measurements.
	method string

	// The other fields are only for the terminal.
	findings []finding
	text     string
	missed   []string
}

func sections() []section {
	return []section{
		{"hits", []string{"headline", "speed"}, measureHits},
		{"defaults", []string{"defaults"}, measureDefaults},
		{"request", []string{"request"}, measureRequests},
		{"calls", []string{"losses", "ratios"}, measureCalls},
		{"loaders", []string{"loaders"}, measureLoaders},
		{"codecs", []string{"codecs", "checks", "overheads"}, measureCodecs},
		{"awkward", []string{"awkward"}, tryAwkwardValues},
		{"outage", []string{"outage"}, measureOutage},
		{"faults", []string{"faults"}, measureFaults},
	}
}

func sectionNames() (names []string) {
	for _, s := range sections() {
		names = append(names, s.name)
	}
	return names
}

func roundsOf(rounds int, sampleTime time.Duration) string {
	return fmt.Sprintf("in %d rounds of %v", rounds, sampleTime)
}

func measureHits(r *runner) report {
	findings := r.conduct(servicePlan(), r.rounds, r.sampleTime)
	return report{
		tables:   []string{headlineTable(findings), speedTable(findings)},
		charts:   []chart{hitsChart(findings)},
		method:   roundsOf(r.rounds, r.sampleTime),
		findings: findings,
	}
}

func measureDefaults(r *runner) report {
	findings := r.conduct(defaultsPlan(), r.rounds, r.sampleTime)
	return report{tables: []string{ratioTable(findings)}, method: roundsOf(r.rounds, r.sampleTime), findings: findings}
}

func measureRequests(r *runner) report {
	// A request takes milliseconds, so a sample must be longer to have enough of them for a p99.
	sampleTime := 3 * r.sampleTime
	findings := r.conduct(requestPlan(), r.rounds, sampleTime)
	return report{tables: []string{requestTable(findings)}, method: roundsOf(r.rounds, sampleTime), findings: findings}
}

func measureCalls(r *runner) report {
	// One call of a batch takes up to a second, so batches get fewer rounds.
	findings := slices.Concat(r.conduct(speedPlan(), r.rounds, r.sampleTime), r.conduct(batchPlan(r.scale), (r.rounds+2)/3, r.sampleTime))
	lost, others := splitLosses(findings)
	got := report{tables: []string{ratioTable(lost), ratioTable(others)}, method: roundsOf(r.rounds, r.sampleTime), findings: findings}
	const name = "tagged round trips"
	if r.contender == "" && r.selects(name) {
		r.attempt(name, func() {
			check(withLab(r.addr, r.scale, func(l *lab) {
				l.Keys = 100 // The number of round trips does not depend on the number of keys.
				counts := countTrips(l)
				got.text, got.missed = tripTable(counts), missedTrips(counts)
			}))
		})
	}
	return got
}

func measureLoaders(r *runner) report {
	rounds := (r.rounds + 4) / 5
	findings := r.conduct(loaderPlan(r.scale), rounds, r.sampleTime)
	return report{tables: []string{loaderTable(findings)}, method: fmt.Sprintf("in %d rounds", rounds), findings: findings}
}

func measureCodecs(r *runner) report {
	sampleTime := r.sampleTime / 8
	var overheads, steps []finding
	var comparisons []comparison
	for _, shape := range shapes() {
		// These ratios are close to 1, so they need more rounds to rise above the noise.
		overheads = append(overheads, r.conduct(overheadPlan(shape), 5*r.rounds, sampleTime)...)
		var trials []trial
		for _, f := range r.conduct([]experiment{codecExperiment(shape, &trials)}, r.rounds, sampleTime) {
			if r.contender == "" { // The tables need every step.
				comparisons = append(comparisons, comparison{f.result, shape.name, trials})
				f.contenders = nil // The terminal shows the tables instead.
			}
			steps = append(steps, f)
		}
	}
	got := report{
		tables:   []string{codecTables(comparisons), checkTable(comparisons), ratioTable(overheads)},
		charts:   codecCharts(comparisons),
		method:   roundsOf(r.rounds, sampleTime),
		findings: slices.Concat(overheads, steps),
		missed:   missedChecks(comparisons),
	}
	if len(comparisons) > 0 {
		got.text = got.tables[0] + "\n" + got.tables[1]
	}
	return got
}

func tryAwkwardValues(r *runner) report {
	if r.contender != "" || !r.selects("awkward values") {
		return report{}
	}
	text := awkwardTable()
	return report{tables: []string{text}, text: text}
}

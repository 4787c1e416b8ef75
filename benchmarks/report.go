package main

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"os"
	"regexp"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
)

type finding struct {
	result
	targets []target
}

// comparison is all the codecs on one value.
type comparison struct {
	result
	shape  string
	trials []trial
}

type report struct {
	setup            string
	speed, overheads []finding
	codecs           []comparison
}

type section struct{ name, text string }

func (r report) sections() []section {
	return []section{
		{"setup", r.setup},
		{"targets", targetTable(r.speed)},
		{"speed", speedTable(r.speed)},
		{"codecs", codecTables(r.codecs)},
		{"awkward", awkwardTable()},
		{"checks", checkTable(r.codecs)},
		{"overheads", targetTable(r.overheads)},
	}
}

// rewrite replaces what stands between each section's markers in page.
func (r report) rewrite(page []byte) ([]byte, error) {
	for _, s := range r.sections() {
		begin, end := "<!-- begin "+s.name+" -->\n", "<!-- end "+s.name+" -->"
		before, rest, _ := bytes.Cut(page, []byte(begin))
		_, after, found := bytes.Cut(rest, []byte(end))
		if !found {
			return nil, fmt.Errorf("the page lacks the markers of %q", s.name)
		}
		page = slices.Concat(before, []byte(begin+s.text+end), after)
	}
	return page, nil
}

type table struct{ strings.Builder }

// newTable aligns the columns after the first labels to the right.
func newTable(labels int, heads ...string) *table {
	t := &table{}
	t.row(heads...)
	t.WriteString(strings.Repeat("|---", labels) + strings.Repeat("|--:", len(heads)-labels) + "|\n")
	return t
}

func (t *table) row(cells ...string) { t.WriteString("| " + strings.Join(cells, " | ") + " |\n") }

func targetTable(findings []finding) string {
	t := newTable(3, "Work", "Of", "Against", "Ratio", "Middle half", "Target")
	for _, f := range findings {
		for _, g := range f.targets {
			ratios := f.ratios(g.a, g.b, g.metric)
			ratio := math.Round(100*ratios[len(ratios)/2]) / 100
			goal, met := fmt.Sprintf("≥ %v", g.bound), ratio >= g.bound
			if g.what != "" {
				goal, met = fmt.Sprintf("%s ≤ %v", g.what, g.bound), ratio <= g.bound
			}
			if !met {
				goal += ", **missed**"
			}
			t.row(f.name, g.a, g.b, fmt.Sprintf("**%.2f**", ratio), fmt.Sprintf("%.2f–%.2f", ratios[len(ratios)/4], ratios[3*len(ratios)/4]), goal)
		}
	}
	return t.String()
}

func speedTable(findings []finding) string {
	t := newTable(2, "Work", "By", "A second", "p50", "p99", "Allocations", "Bytes")
	for _, f := range findings {
		work := f.name
		for _, c := range f.contenders {
			of := func(m metric) float64 { return f.median(c.name, m) }
			t.row(work, c.name, number(of(speed)), duration(of(p50)), duration(of(p99)), fmt.Sprintf("%.1f", of(allocs)), whole(int(of(memory))))
			work = ""
		}
	}
	return t.String()
}

func codecTables(comparisons []comparison) string {
	var parts []string
	for _, c := range comparisons {
		t := newTable(1, "The "+c.shape, "Bytes", "In Redis", "Encode", "Decode", "Allocations", "Set", "Get")
		for _, trial := range c.trials {
			took := func(name string) string { return duration(c.median(step(trial.codec, name), nanos)) }
			t.row(trial.codec, whole(trial.size), whole(trial.memory), took(encoding), took(decoding),
				fmt.Sprintf("%.0f / %.0f", c.median(step(trial.codec, encoding), allocs), c.median(step(trial.codec, decoding), allocs)),
				took(setting), took(getting))
		}
		parts = append(parts, t.String())
	}
	return strings.Join(parts, "\n")
}

// checkTable gives the cost of the check for losses, which is made on about one
// Set in a thousand, as a share of the time of all Sets.
func checkTable(comparisons []comparison) string {
	const checkEvery, targetPercent = 997, 2
	t := newTable(2, "Value", "Codec", "One check", "One Set", "Share of all Sets", "Target")
	for _, c := range comparisons {
		for _, name := range checked {
			ratios := c.ratios(step(name, checking), step(name, setting), nanos)
			percent := 100 * ratios[len(ratios)/2] / checkEvery
			goal := fmt.Sprintf("< %d%%", targetPercent)
			if percent >= targetPercent {
				goal += ", **missed**"
			}
			t.row(c.shape, name, duration(c.median(step(name, checking), nanos)), duration(c.median(step(name, setting), nanos)),
				fmt.Sprintf("**%.2f%%**", percent), goal)
		}
	}
	return t.String()
}

func whole(n int) string {
	if n < 1000 {
		return strconv.Itoa(n)
	}
	return fmt.Sprintf("%s,%03d", whole(n/1000), n%1000)
}

// number keeps three digits, which is more than the noise leaves.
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

func describe(l *lab, s settings) string {
	find := func(pattern, text string) string {
		if match := regexp.MustCompile(pattern).FindStringSubmatch(text); match != nil {
			return match[1]
		}
		return ""
	}
	cpu, _ := os.ReadFile("/proc/cpuinfo")
	info := must(l.client(l.addr).Info(ctx, "server").Result())
	server := "Redis " + find(`redis_version:(\S+)`, info)
	if valkey := find(`valkey_version:(\S+)`, info); valkey != "" {
		server = "Valkey " + valkey
	}
	if s.addr == "" {
		server += " on loopback, on the same cores"
	}
	var modules []string
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, m := range build.Deps {
			if name := find(`^github.com/(.*(?:\bredis|rueidis|msgpack|go-json|cbor|compress|otter).*?)(?:/v\d+)?$`, m.Path); name != "" {
				modules = append(modules, name+" "+m.Version)
			}
		}
	}
	return fmt.Sprintf("- Machine: %s, %d cores, %s/%s, %s.\n- Server: %s.\n- Libraries: %s.\n- Rounds: %d, with turns of %v (%v for codecs).\n",
		cmp.Or(find(`model name\s*: (.*)`, string(cpu)), "unknown processor"), runtime.GOMAXPROCS(0), runtime.GOOS, runtime.GOARCH, runtime.Version(),
		server, strings.Join(modules, ", "), s.rounds, s.turn, s.turn/8)
}

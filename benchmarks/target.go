package main

import (
	"fmt"
	"math"
)

// target is the least that a metric of contender a may be, as a multiple of b's.
// More of the metric is always better.
type target struct {
	a, b   string // If b is empty, the bound applies to a's own figure.
	metric metric
	what   string  // The name of the metric.
	bound  float64 // It is 0 if the ratio is only reported.
}

func faster(a, b string, atLeast float64) target { return target{a, b, speed, "speed", atLeast} }

// reported returns a ratio of speeds that has no bound.
func reported(a, b string) target { return faster(a, b, 0) }

func (t target) goal() string {
	if t.bound == 0 {
		return "none"
	}
	return fmt.Sprint("≥ ", t.bound)
}

// measuredIn reports whether r has samples of both contenders.
func (t target) measuredIn(r result) bool {
	return len(r.rounds[t.a]) > 0 && (t.b == "" || len(r.rounds[t.b]) > 0)
}

type verdict struct {
	ratio      float64
	middleHalf string
	met        bool
}

func (t target) judge(r result) verdict {
	ratios := r.ratios(t.a, t.b, t.metric)
	ratio := roundDown(ratios[len(ratios)/2])
	middleHalf := fmt.Sprintf("%.2f–%.2f", roundDown(ratios[len(ratios)/4]), roundDown(ratios[3*len(ratios)/4]))
	return verdict{ratio, middleHalf, ratio >= t.bound}
}

func (t target) describe(v verdict) string {
	line := fmt.Sprintf("%.2f (%s) %s", v.ratio, v.middleHalf, t.what)
	if t.b != "" {
		line += " against " + t.b
	}
	return line + ", target " + t.goal()
}

// roundDown keeps two decimals, so that rounding never meets a target. It allows for
// products such as 100 × 0.29, which floating point puts just below the whole number.
func roundDown(x float64) float64 { return math.Floor(100*x+1e-9) / 100 }

package redistest

import (
	"context"
	"runtime/pprof"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
)

// Crowd is some goroutines of a test, which can be seen to have reached a function.
type Crowd struct{ label string }

var crowds atomic.Int64

// NewCrowd returns a Crowd without goroutines.
func NewCrowd() Crowd { return Crowd{"crowd " + strconv.FormatInt(crowds.Add(1), 10)} }

// Enter adds the calling goroutine to the crowd, with all that it starts from now on.
func (c Crowd) Enter() {
	pprof.SetGoroutineLabels(pprof.WithLabels(context.Background(), pprof.Labels("test", c.label)))
}

// In counts the crowd's goroutines whose stacks hold a function whose name ends so.
func (c Crowd) In(function string) (count int) {
	var profile strings.Builder
	_ = pprof.Lookup("goroutine").WriteTo(&profile, 1) // a Builder cannot fail
	_, stacks, _ := strings.Cut(profile.String(), "\n")
	for stack := range strings.SplitSeq(stacks, "\n\n") {
		if strings.Contains(stack, strconv.Quote(c.label)) && strings.Contains(stack, function+"+") {
			word, _, _ := strings.Cut(stack, " ")
			n, _ := strconv.Atoi(word)
			count += n
		}
	}
	return count
}

// Await returns once n of the crowd's goroutines are in function.
func (c Crowd) Await(t testing.TB, n int, function string) {
	t.Helper()
	Eventually(t, strconv.Itoa(n)+" goroutines are in "+function, func() bool { return c.In(function) >= n })
}

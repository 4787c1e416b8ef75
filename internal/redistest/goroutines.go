package redistest

import (
	"context"
	"runtime/pprof"
	"strconv"
	"strings"
	"testing"
)

// LabelGoroutines marks the calling goroutine, and all that it starts from now on. The function
// that it returns counts those that are still running.
func LabelGoroutines(t testing.TB) (running func() int) {
	pprof.SetGoroutineLabels(pprof.WithLabels(context.Background(), pprof.Labels("test", t.Name())))
	label := strconv.Quote(t.Name())
	return func() (count int) {
		var profile strings.Builder
		_ = pprof.Lookup("goroutine").WriteTo(&profile, 1) // A Builder cannot fail.
		_, stacks, _ := strings.Cut(profile.String(), "\n")
		for stack := range strings.SplitSeq(stacks, "\n\n") {
			if strings.Contains(stack, label) {
				word, _, _ := strings.Cut(stack, " ")
				n, _ := strconv.Atoi(word)
				count += n
			}
		}
		return count
	}
}

package redistest

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
)

// OnError returns an OnError function that fails t for any report except the expected ones. A report
// is expected if it wraps one of them, or if it contains its text, since not all have a sentinel.
//
// The reports are checked at the end of t, after the cleanups that are registered later,
// such as the Close of the cache that reports.
func OnError(t testing.TB, expected ...error) func(context.Context, error) {
	var mu sync.Mutex
	var unexpected []error
	t.Cleanup(func() {
		mu.Lock()
		defer mu.Unlock()
		if len(unexpected) > 0 {
			first := unexpected[:min(len(unexpected), 5)]
			t.Errorf("%d unexpected reports to OnError, starting with:\n%v", len(unexpected), errors.Join(first...))
		}
	})
	return func(_ context.Context, report error) {
		matches := func(err error) bool { return errors.Is(report, err) || strings.Contains(report.Error(), err.Error()) }
		if slices.ContainsFunc(expected, matches) {
			return
		}
		mu.Lock()
		defer mu.Unlock()
		unexpected = append(unexpected, report)
	}
}

package e2e_test

import (
	"context"
	"errors"
	"sync"
	"testing"

	"github.com/typedcache/typedcache/internal/redistest"
)

// Reports that have no sentinel are known by their words.
var (
	errOtherTags      = errors.New("cannot inherit tags")
	errTrackingSilent = errors.New("the server does not answer pings")
	errNoTracking     = errors.New("refuses CLIENT TRACKING")
	errWrongType      = errors.New("WRONGTYPE")
	errWrongPass      = errors.New("WRONGPASS")
)

// expect returns an OnError by which any report but these fails t. A local tier may
// always find its tracking connection silent. It waits for one second, which no option lengthens and
// a busy machine can exceed.
func expect(t testing.TB, expected ...error) func(context.Context, error) {
	return redistest.OnError(t, append(expected, errTrackingSilent)...)
}

// reports collects the errors that OnError is called with.
type reports struct {
	mu   sync.Mutex
	errs []error
}

func (r *reports) add(_ context.Context, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.errs = append(r.errs, err)
}

func (r *reports) count() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.errs)
}

func (r *reports) all() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return errors.Join(r.errs...)
}

package errs

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

const logEvery = 10 * time.Second

// Log writes failures to the default slog logger, at most one line for each
// topic every ten seconds. The zero value is ready to use.
type Log struct{ topics sync.Map }

type topic struct {
	sometimes rate.Sometimes
	unlogged  atomic.Int64
}

// Warn logs err under the topic with that name. If the topic has been logged recently, Warn only
// counts err, and the topic's next line says how many were suppressed.
func (l *Log) Warn(ctx context.Context, name string, err error) {
	known, _ := l.topics.LoadOrStore(name, &topic{sometimes: rate.Sometimes{Interval: logEvery}})
	t := known.(*topic)
	t.unlogged.Add(1)
	t.sometimes.Do(func() { slog.WarnContext(ctx, name, "error", err, "suppressed", max(t.unlogged.Swap(0)-1, 0)) })
}

package errs

import (
	"context"
	"log/slog"
	"sync"
	"time"
)

const logEvery = 10 * time.Second

// Log writes failures to the default slog logger, at most one line for each
// topic every ten seconds. The zero value is ready to use.
type Log struct {
	mu     sync.Mutex
	topics map[string]topic
}

type topic struct {
	next       time.Time
	suppressed int
}

// Warn logs err, or counts it towards the topic's next line.
func (l *Log) Warn(ctx context.Context, name string, err error) {
	if suppressed, ok := l.admit(name); ok {
		slog.WarnContext(ctx, name, "error", err, "suppressed", suppressed)
	}
}

func (l *Log) admit(name string) (suppressed int, ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.topics == nil {
		l.topics = map[string]topic{}
	}
	t, now := l.topics[name], time.Now()
	if now.Before(t.next) {
		t.suppressed++
		l.topics[name] = t
		return 0, false
	}
	l.topics[name] = topic{next: now.Add(logEvery)}
	return t.suppressed, true
}

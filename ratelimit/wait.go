package ratelimit

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/typedcache/typedcache/internal/tasks"
)

// Wait blocks until Allow passes. If the deadline of ctx would come first it
// returns at once, having spent nothing, with an error that wraps
// context.DeadlineExceeded. It reserves nothing, so other callers can overtake it.
func (l *Limiter) Wait(ctx context.Context, key string) error {
	const op = "Wait"
	for inLine := false; ; inLine = true {
		r, err := l.decide(ctx, op, key, l.spendOne)
		if err != nil || r.Allowed {
			return err
		}
		retryAt := time.Now().Add(r.RetryAfter)
		if deadline, ok := ctx.Deadline(); ok && deadline.Before(retryAt) {
			return wrap(op, fmt.Errorf("the next call is allowed in %v, past the deadline: %w", r.RetryAfter, context.DeadlineExceeded))
		}
		if !inLine {
			line := l.lines.join(key)
			defer l.lines.leave(key, line)
			select {
			case line.turn <- struct{}{}:
				defer func() { <-line.turn }()
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		if err := tasks.Sleep(ctx, time.Until(retryAt)); err != nil {
			return err
		}
	}
}

// lines lets one waiter at a time ask again for each key. Otherwise all of them
// would wake for every token, and n waiters would cost n² decisions.
type lines struct {
	mu    sync.Mutex
	byKey map[string]*line
}

type line struct {
	turn    chan struct{}
	waiters int
}

func (ls *lines) join(key string) *line {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if ls.byKey == nil {
		ls.byKey = map[string]*line{}
	}
	if ls.byKey[key] == nil {
		ls.byKey[key] = &line{turn: make(chan struct{}, 1)}
	}
	ls.byKey[key].waiters++
	return ls.byKey[key]
}

func (ls *lines) leave(key string, l *line) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if l.waiters--; l.waiters == 0 {
		delete(ls.byKey, key)
	}
}

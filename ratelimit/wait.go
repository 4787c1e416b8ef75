package ratelimit

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/typedcache/typedcache/internal/work"
)

// Wait blocks until Allow passes. If the deadline of ctx would come first it
// returns at once, having spent nothing, with an error that wraps
// context.DeadlineExceeded. It reserves nothing, so other callers can overtake it.
func (l *Limiter) Wait(ctx context.Context, key string) (err error) {
	ctx, op := l.begin(ctx, "Wait", key)
	defer op.End(&err)
	var last Result
	var failure error
	// However often it asks, a Wait counts once, by its last answer.
	defer func() { l.stats.add(op, last, failure) }()

	for inLine := false; ; inLine = true {
		last, failure = l.decide(ctx, op, l.spending(1))
		if failure != nil || last.Allowed {
			return failure
		}
		retryAt := time.Now().Add(last.RetryAfter)
		if deadline, ok := ctx.Deadline(); ok && deadline.Before(retryAt) {
			return op.wrap(fmt.Errorf("the next call is allowed in %v, past the deadline: %w", last.RetryAfter, context.DeadlineExceeded))
		}
		if last.Degraded {
			retryAt = time.Now().Add(min(last.RetryAfter, askRedisAgain))
		}
		if !inLine {
			// Each plan has its own line, or a waiter of a slow plan would hold up those of a fast one.
			name := fmt.Sprint(l.limits) + key
			line := l.lines.join(name)
			defer l.lines.leave(name, line)
			select {
			case line.turn <- struct{}{}:
				defer func() { <-line.turn }()
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		if err := work.Sleep(ctx, time.Until(retryAt)); err != nil {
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

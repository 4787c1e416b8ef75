// Package work has small tools for concurrent work: a group of tasks that Close can stop and wait
// for, a lock for each key, and a logical clock.
package work

import (
	"context"
	"sync"
	"time"
)

// Group is a wait group that refuses new work once it is closed.
type Group struct {
	ctx    context.Context
	cancel context.CancelFunc
	mu     sync.RWMutex
	wg     sync.WaitGroup
}

// NewGroup returns an open Group.
func NewGroup() *Group {
	ctx, cancel := context.WithCancel(context.Background())
	return &Group{ctx: ctx, cancel: cancel}
}

// Context returns a context that [Group.Close] cancels.
func (g *Group) Context() context.Context { return g.ctx }

// Enter registers a task, which must call [Group.Leave]. It reports false after Close.
func (g *Group) Enter() bool {
	g.mu.RLock()
	defer g.mu.RUnlock()
	if g.ctx.Err() != nil {
		return false
	}
	g.wg.Add(1)
	return true
}

// Leave ends a task that Enter admitted.
func (g *Group) Leave() { g.wg.Done() }

// Go runs fn as a task on a new goroutine. It reports false after Close.
func (g *Group) Go(fn func()) bool {
	if !g.Enter() {
		return false
	}
	go func() {
		defer g.Leave()
		fn()
	}()
	return true
}

// Close cancels the group's context and waits for its tasks.
func (g *Group) Close() {
	g.mu.Lock()
	g.cancel()
	g.mu.Unlock()
	g.wg.Wait()
}

// Sleep waits for d, or returns the context's error if that ends first.
func Sleep(ctx context.Context, d time.Duration) error {
	// Under testing/synctest, a timer that is due already can crash the race detector.
	if d <= 0 {
		return ctx.Err()
	}
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Notify puts a value in a channel with a buffer of one. It never waits, and reports false if the
// buffer is full.
func Notify(ch chan<- struct{}) bool {
	select {
	case ch <- struct{}{}:
		return true
	default:
		return false
	}
}

package work

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/typedcache/typedcache/internal/errs"
)

// longestTurn is how long one try may hold up the others. Its function may be slow,
// or may itself update the key, and would then wait for its own turn to end.
const longestTurn = time.Second

// The longest pause after a try that has lost to another process doubles from the first to the last.
const (
	firstLostPause = 200 * time.Microsecond
	lastLostPause  = 50 * time.Millisecond
)

// ErrLost is what a try returns if the key changed between its read and its write.
var ErrConflict = errors.New("another write came first")

// Turns lets the callers of one process take turns at a compare-and-set of one key. All but
// one of those who try at once would lose, and have to try again. A turn only saves work: the
// compare-and-set keeps the updates correct without it. The zero value is ready to use.
type KeyLocks[Key comparable] struct {
	mu    sync.Mutex
	lines map[Key]*line
}

type line struct {
	turn      chan struct{} // holds a value during each turn
	dissolved chan struct{} // once closed, all in the line go ahead at once
	callers   int
}

// Retry repeats Do for as long as try returns ErrLost, or until ctx ends.
func (l *KeyLocks[Key]) Retry(ctx context.Context, key Key, try func() error) error {
	for pause := firstLostPause; ; pause = min(2*pause, lastLostPause) {
		if err := l.Do(ctx, key, try); !errors.Is(err, ErrConflict) {
			return err
		}
		if err := Sleep(ctx, rand.N(pause)); err != nil {
			return err
		}
	}
}

// Do runs try in its turn, and returns its error. It gives up the wait when ctx ends.
func (l *KeyLocks[Key]) Do(ctx context.Context, key Key, try func() error) error {
	line := l.join(key)
	defer l.leave(key, line)
	select {
	case line.turn <- struct{}{}:
		defer func() { <-line.turn }()
	case <-line.dissolved:
		return try()
	case <-ctx.Done():
		return ctx.Err()
	}
	overstayed := time.AfterFunc(longestTurn, func() { l.dissolve(key, line) })
	defer overstayed.Stop()
	err := try()
	// In turns, each caller would wait out the time limits of all before it.
	if errors.Is(err, errs.ErrUnavailable) && !errors.Is(err, context.DeadlineExceeded) {
		l.dissolve(key, line)
	}
	return err
}

func (l *KeyLocks[Key]) join(key Key) *line {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.lines == nil {
		l.lines = map[Key]*line{}
	}
	if l.lines[key] == nil {
		l.lines[key] = &line{turn: make(chan struct{}, 1), dissolved: make(chan struct{})}
	}
	l.lines[key].callers++
	return l.lines[key]
}

func (l *KeyLocks[Key]) leave(key Key, line *line) {
	l.mu.Lock()
	defer l.mu.Unlock()
	line.callers--
	if line.callers == 0 && l.lines[key] == line {
		delete(l.lines, key)
	}
}

func (l *KeyLocks[Key]) dissolve(key Key, line *line) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.lines[key] == line {
		delete(l.lines, key)
		close(line.dissolved)
	}
}

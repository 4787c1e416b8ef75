package conn

import (
	"context"
	"sync"
	"time"
)

// recentTimeout is for how long after a remembered timeout the reads of a node look for one in
// their contexts. At other times a hit does not pay for that lookup.
const recentTimeout = time.Minute

type (
	ignoreBreakerKey struct{}
	timeoutMemoryKey struct{}
)

// IgnoringBreaker returns a context whose commands are sent even while the breaker is open,
// and whatever [RememberTimeouts] has seen. It is for work that no caller waits for, such as
// retries, for the last try of a Close, and for logouts, which nothing retries.
func IgnoringBreaker(ctx context.Context) context.Context {
	return context.WithValue(ctx, ignoreBreakerKey{}, true)
}

// RememberTimeouts returns a context that waits for an unresponsive node only once. After a
// command that was sent with it, or with a context derived from it, has run into the Conn's
// Timeout, its later commands to that node fail at once with ErrUnavailable. The caller's own
// deadline or cancellation does not count. If a write or a script timed out on a node that
// still answers plain reads, those reads are still sent.
//
// It returns ctx itself if that remembers timeouts already.
func RememberTimeouts(ctx context.Context) context.Context {
	if timeoutMemoryOf(ctx) != nil {
		return ctx
	}
	return &timeoutMemory{Context: ctx}
}

// timeoutMemory is the context that [RememberTimeouts] returns.
type timeoutMemory struct {
	context.Context

	mu    sync.Mutex
	nodes map[*node]pastTimeout
}

// pastTimeout describes the timeouts that one context has had on one node.
type pastTimeout struct {
	ofRead bool
	// silentFrom is a time during the wait of the last command that timed out. If the node
	// has answered since then, only its writes hang.
	silentFrom time.Time
}

func (m *timeoutMemory) Value(key any) any {
	if key == (timeoutMemoryKey{}) {
		return m
	}
	return m.Context.Value(key)
}

func timeoutMemoryOf(ctx context.Context) *timeoutMemory {
	m, _ := ctx.Value(timeoutMemoryKey{}).(*timeoutMemory)
	return m
}

// rememberTimeout records in ctx, if that remembers timeouts, that a call has had one on n.
func (n *node) rememberTimeout(ctx context.Context, timeout pastTimeout) {
	m := timeoutMemoryOf(ctx)
	if m == nil {
		return
	}
	n.rememberedAt.Store(new(time.Now()))
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.nodes == nil {
		m.nodes = map[*node]pastTimeout{}
	}
	timeout.ofRead = timeout.ofRead || m.nodes[n].ofRead
	m.nodes[n] = timeout
}

// timedOutBefore reports whether ctx remembers a timeout on n that a call of this kind would repeat.
func (n *node) timedOutBefore(ctx context.Context, kind callKind) bool {
	if kind != write {
		if at := n.rememberedAt.Load(); at == nil || time.Since(*at) > recentTimeout {
			return false
		}
	}
	m := timeoutMemoryOf(ctx)
	if m == nil {
		return false
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	timeout, found := m.nodes[n]
	return found && (kind != plainRead || timeout.ofRead || !n.breaker.answeredSince(timeout.silentFrom))
}

package redistest

import (
	"context"
	"slices"
	"sync"
	"testing"

	"github.com/redis/go-redis/v9"
)

// Hook is a go-redis hook that wraps each round trip, except those that only set up or check a connection.
type Hook func(ctx context.Context, cmds []redis.Cmder, send func() error) error

// DialHook leaves dialling alone.
func (Hook) DialHook(next redis.DialHook) redis.DialHook { return next }

// ProcessHook passes a lone command to h.
func (h Hook) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		return h.unlessHandshake(ctx, []redis.Cmder{cmd}, func() error { return next(ctx, cmd) })
	}
}

// ProcessPipelineHook passes a pipeline to h.
func (h Hook) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		return h.unlessHandshake(ctx, cmds, func() error { return next(ctx, cmds) })
	}
}

func (h Hook) unlessHandshake(ctx context.Context, cmds []redis.Cmder, send func() error) error {
	if len(cmds) == 0 || slices.Contains([]string{"hello", "client", "select", "auth", "command", "ping"}, cmds[0].Name()) {
		return send()
	}
	return h(ctx, cmds, send)
}

// laterHooks is a hook that runs the hooks that a test adds later. The library would
// take up to a second to notice one that is added to the client itself.
type laterHooks struct {
	mu    sync.Mutex
	hooks []Hook
}

var laterHooksOf sync.Map // It maps a client to its *laterHooks.

func allowLaterHooks(t testing.TB, client redis.UniversalClient) {
	later := new(laterHooks)
	client.AddHook(Hook(later.run))
	laterHooksOf.Store(client, later)
	t.Cleanup(func() { laterHooksOf.Delete(client) })
}

func (l *laterHooks) run(ctx context.Context, cmds []redis.Cmder, send func() error) error {
	l.mu.Lock()
	hooks := l.hooks
	l.mu.Unlock()
	for _, hook := range slices.Backward(hooks) {
		inner := send
		send = func() error { return hook(ctx, cmds, inner) }
	}
	return send()
}

// AddHook adds a hook that sees the very next command of a client from this package.
func AddHook(client redis.UniversalClient, hook Hook) {
	later, ok := laterHooksOf.Load(client)
	if !ok {
		client.AddHook(hook)
		return
	}
	l := later.(*laterHooks)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.hooks = append(l.hooks, hook)
}

// Tap records a client's round trips.
type Tap struct {
	mu    sync.Mutex
	trips [][]string
}

// NewTap starts to record the round trips of client.
func NewTap(client redis.UniversalClient) *Tap {
	tap := &Tap{}
	AddHook(client, func(_ context.Context, cmds []redis.Cmder, send func() error) error {
		names := make([]string, len(cmds))
		for i, cmd := range cmds {
			names[i] = cmd.Name()
		}
		tap.mu.Lock()
		tap.trips = append(tap.trips, names)
		tap.mu.Unlock()
		return send()
	})
	return tap
}

// Take returns the command names of each round trip since the last Take.
func (t *Tap) Take() [][]string {
	t.mu.Lock()
	defer t.mu.Unlock()
	trips := t.trips
	t.trips = nil
	return trips
}

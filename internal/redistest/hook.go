package redistest

import (
	"context"
	"slices"
	"sync"

	"github.com/redis/go-redis/v9"
)

// Hook is a go-redis hook that stands around each round trip.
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
	if len(cmds) == 0 || slices.Contains([]string{"hello", "client", "select", "auth", "command"}, cmds[0].Name()) {
		return send()
	}
	return h(ctx, cmds, send)
}

// Tap records a client's round trips.
type Tap struct {
	mu    sync.Mutex
	trips [][]string
}

// NewTap starts to record those of client.
func NewTap(client redis.UniversalClient) *Tap {
	tap := &Tap{}
	client.AddHook(Hook(func(_ context.Context, cmds []redis.Cmder, send func() error) error {
		names := make([]string, len(cmds))
		for i, cmd := range cmds {
			names[i] = cmd.Name()
		}
		tap.mu.Lock()
		tap.trips = append(tap.trips, names)
		tap.mu.Unlock()
		return send()
	}))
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

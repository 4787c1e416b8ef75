package conn

import (
	"context"
	"slices"
	"time"

	"github.com/typedcache/typedcache/internal/tasks"
)

// alone sends one command on the caller's goroutine.
func (n *node) alone(ctx context.Context, now time.Time, cmd Cmd) Reply {
	replies, _ := n.exchange(ctx, now.Add(n.conn.timeout), []Cmd{cmd})
	return replies[0]
}

// exchange sends cmds, tells the breaker and maps the errors. Its own error
// means that the node answered none of them.
func (n *node) exchange(ctx context.Context, deadline time.Time, cmds []Cmd) ([]Reply, error) {
	replies, err := n.send(ctx, deadline, cmds)
	if err == nil {
		n.breaker.reset()
	} else {
		n.failed(ctx, cmds[0].Key)
	}
	for i := range replies {
		if replies[i].Err != nil {
			replies[i].Err = n.conn.explain(ctx, replies[i].Err)
		}
	}
	return replies, n.conn.explain(ctx, err)
}

// send returns by the deadline, whatever the client's own time limits are.
func (n *node) send(ctx context.Context, deadline time.Time, cmds []Cmd) ([]Reply, error) {
	ctx, cancel := n.conn.limit(ctx, deadline)
	defer cancel()
	var replies []Reply
	if n.conn.views != nil {
		replies = n.run(ctx, n.conn.views.get(), cmds)
	} else {
		replies = n.runAside(ctx, append([]Cmd(nil), cmds...))
	}
	for i := range replies {
		if !silent(replies[i].Err) {
			return replies, nil
		}
	}
	return replies, replies[0].Err
}

// runAside is for the clients whose reads cannot be made to end on time.
func (n *node) runAside(ctx context.Context, cmds []Cmd) []Reply {
	replies, err := handOff(ctx, func() ([]Reply, error) { return n.run(ctx, n.conn.client, cmds), nil })
	if err != nil {
		return slices.Repeat([]Reply{{Err: err}}, len(cmds))
	}
	return replies
}

// handOff runs fn on another goroutine and abandons it when ctx ends. The
// client's own read timeout then ends fn, and its pool bounds how many linger.
func handOff[T any](ctx context.Context, fn func() (T, error)) (T, error) {
	type result struct {
		value T
		err   error
	}
	done := make(chan result, 1)
	go func() {
		tasks.GrowStack()
		value, err := fn()
		done <- result{value, err}
	}()
	select {
	case r := <-done:
		return r.value, r.err
	case <-ctx.Done():
		var zero T
		return zero, ctx.Err()
	}
}

package conn

import (
	"context"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"
)

// alone sends one command on the caller's goroutine.
func (n *node) alone(ctx context.Context, cmd Cmd) Reply {
	replies, _ := n.exchange(ctx, time.Now().Add(n.conn.timeout), []Cmd{cmd})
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
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	var replies []Reply
	if client := n.conn.punctual(); client != nil {
		replies = n.run(ctx, client, cmds)
	} else {
		own := slices.Clone(cmds)
		var err error
		replies, err = handOff(ctx, func() ([]Reply, error) { return n.run(ctx, n.conn.client, own), nil })
		if err != nil {
			replies = slices.Repeat([]Reply{{Err: err}}, len(cmds))
		}
	}
	for i := range replies {
		if !silent(replies[i].Err) {
			return replies, nil
		}
	}
	return replies, replies[0].Err
}

// punctual returns a client whose reads end at a context's deadline, or nil if
// there is none to be had. By default those of go-redis do not.
func (c *Conn) punctual() redis.UniversalClient {
	switch client := c.client.(type) {
	case *redis.Client:
		opts := client.Options()
		if opts.ContextTimeoutEnabled && opts.ReadTimeout >= 0 && opts.WriteTimeout >= 0 {
			return client
		}
		// The copy shares the pool and has options of its own. It is made anew each
		// time because a copy does not see hooks that are added later.
		view := client.WithTimeout(max(opts.ReadTimeout, 0))
		view.Options().WriteTimeout = max(opts.WriteTimeout, 0)
		view.Options().ContextTimeoutEnabled = true
		return view
	default:
		return nil
	}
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

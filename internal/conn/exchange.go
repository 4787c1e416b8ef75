package conn

import (
	"context"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"
)

// An exchange ends at its deadline. If it is this much later before we find out, this process
// has not been running, as behind thousands of goroutines, and the server may well have answered.
const stalled = 50 * time.Millisecond

// exchange sends cmds, tells the breaker and maps the errors. Its own error
// means that the node answered none of them.
func (n *node) exchange(ctx context.Context, deadline time.Time, cmds []Cmd) ([]Reply, error) {
	replies, err := n.send(ctx, deadline, cmds)
	if timedOut(err) && time.Since(deadline) > stalled {
		deadline = time.Now().Add(n.conn.timeout)
		n.resendAfterStall(ctx, deadline, cmds, replies)
		err = silence(replies)
	}
	if len(cmds) > 1 && slices.ContainsFunc(replies, func(r Reply) bool { return hungUp(r.Err) }) {
		n.isolate(ctx, deadline, cmds, replies)
		err = silence(replies)
	}
	if err == nil {
		n.breaker.answered()
	} else {
		n.failed(ctx, cmds[0].Key, err)
	}
	for i := range replies {
		if replies[i].Err != nil {
			replies[i].Err = n.conn.explain(ctx, replies[i].Err)
		}
	}
	return replies, n.conn.explain(ctx, err)
}

// resendAfterStall leaves out writes, which could land twice with a delete in between.
func (n *node) resendAfterStall(ctx context.Context, deadline time.Time, cmds []Cmd, replies []Reply) {
	sendAgain(ctx, cmds, replies,
		func(i int) bool { return cmds[i].Flags&(NoResend|IgnoreBreaker) == 0 },
		func(again []Cmd) []Reply {
			got, _ := n.send(ctx, deadline, again)
			return got
		})
}

// isolate follows a hang-up on several commands. If the node still answers, one of
// them was the cause, and the others get their replies by being sent without it.
func (n *node) isolate(ctx context.Context, deadline time.Time, cmds []Cmd, replies []Reply) {
	var suspects []int
	for i := range cmds {
		if hungUp(replies[i].Err) && cmds[i].Flags&NoResend == 0 {
			suspects = append(suspects, i)
		}
	}
	if len(suspects) > 0 && n.ask(ctx, deadline, cmds[0].Key, 1) == nil {
		n.sendInHalves(ctx, deadline, cmds, suspects, replies)
	}
}

func (n *node) sendInHalves(ctx context.Context, deadline time.Time, cmds []Cmd, suspects []int, replies []Reply) {
	for half := range slices.Chunk(suspects, (len(suspects)+1)/2) {
		part := make([]Cmd, len(half))
		for j, i := range half {
			part[j] = cmds[i]
			part[j].Flags |= NoResend // go-redis's pauses between tries would use up the time
		}
		got, _ := n.send(ctx, deadline, part)
		var again []int
		for j, i := range half {
			replies[i] = got[j]
			if hungUp(got[j].Err) {
				again = append(again, i)
			}
		}
		if len(half) > 1 && len(again) > 0 {
			n.sendInHalves(ctx, deadline, cmds, again, replies)
		}
	}
}

// send returns by the deadline, whatever the client's own time limits are.
func (n *node) send(ctx context.Context, deadline time.Time, cmds []Cmd) ([]Reply, error) {
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	if n.conn.limits.mayCache {
		// That cache hears of a delete only some time after the delete has returned.
		ctx = redis.WithoutCache(ctx)
	}
	var replies []Reply
	switch master := n.master.Load(); {
	case n.conn.views != nil:
		replies = n.run(ctx, n.conn.views.get(), cmds)
	case master != nil && n.mayBypassCluster(cmds):
		replies = n.runOnMaster(ctx, master.get(), cmds)
	default:
		replies = n.runAside(ctx, slices.Clone(cmds))
	}
	return replies, silence(replies)
}

// silence returns an error if none of the replies came from a working server.
func silence(replies []Reply) error {
	for i := range replies {
		if !silent(replies[i].Err) {
			return nil
		}
	}
	return replies[0].Err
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

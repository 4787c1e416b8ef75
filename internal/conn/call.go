package conn

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/typedcache/typedcache/internal/work"
)

// pauses come before the second and later tries of a command. go-redis's own retries are
// off, since it would resend a whole pipeline for the sake of one caller's command.
var pauses = [...]time.Duration{0, 0, 10 * time.Millisecond, 50 * time.Millisecond}

// A call ends at its deadline. If it is this much later before we find out, this process has
// not been running, as behind thousands of goroutines, and the server may well have answered.
const stalled = 50 * time.Millisecond

// terms are what a request inherits from the earlier tries of its call.
type terms struct {
	start time.Time // from which Timeout counts
	alone bool      // it shares no exchange
}

// call fills in the replies to the commands of one exchange, and reports whether the first try did.
func (c *Conn) call(ctx context.Context, n *node, cmds []Cmd, replies []Reply) (atFirstTry bool) {
	if err := c.admit(ctx, n, cmds); err != nil {
		failAll(replies, err)
		return false
	}
	t := terms{start: time.Now()}
	deadline := c.try(ctx, n, t, cmds, replies)
	if !slices.ContainsFunc(replies, func(r Reply) bool { return r.Err != nil }) {
		return true
	}
	if time.Since(deadline) > stalled {
		t.start = time.Now()
		deadline = t.start.Add(c.timeout)
	}
	c.tryAgain(ctx, n, t, deadline, slices.Clone(cmds), replies)
	if !expired(ctx) && slices.ContainsFunc(replies, func(r Reply) bool { return timedOut(r.Err) }) {
		n.rememberTimeout(ctx, pastTimeout{ofRead: kindOf(cmds) == plainRead, silentFrom: t.start.Add(c.timeout / 4)})
	}
	for i := range replies {
		replies[i].Err = c.explain(ctx, replies[i].Err)
	}
	return false
}

// try sends cmds once, tells the breaker of a failure, and returns the deadline that they had.
func (c *Conn) try(ctx context.Context, n *node, t terms, cmds []Cmd, replies []Reply) time.Time {
	deadline := n.send(ctx, c, t, cmds, replies)
	if err := silence(replies); err != nil && !errors.Is(ctx.Err(), context.Canceled) {
		n.failed(c, cmds[0].Key, t.start, err)
	}
	return deadline
}

// tryAgain resends the commands that deserve it, while there is time. It may change cmds.
func (c *Conn) tryAgain(ctx context.Context, n *node, t terms, deadline time.Time, cmds []Cmd, replies []Reply) {
	for round, pause := range pauses {
		var open []int
		for i := range cmds {
			if prepareResend(&cmds[i], replies[i].Err) {
				open = append(open, i)
			}
		}
		if len(open) == 0 || time.Until(deadline) <= pause || expired(ctx) {
			return
		}
		if work.Sleep(ctx, pause) != nil || c.admit(ctx, n, pick(cmds, open)) != nil {
			return
		}
		// A second failure may be the doing of another caller's command, such as one that the server hangs up on.
		t.alone = round > 0
		got := make([]Reply, len(open))
		c.try(ctx, n, t, pick(cmds, open), got)
		place(replies, open, got)
	}
}

// prepareResend reports whether cmd, which gave err, is to be sent again, and makes it fit for that.
func prepareResend(cmd *Cmd, err error) bool {
	switch {
	case err == nil:
		return false
	case errors.Is(err, errUnmerge):
		cmd.Flags &^= Merge
		return true
	case HasCode(err, "NOSCRIPT"):
		cmd.Flags |= withSource
		return true
	case errors.Is(err, errNotSent), HasCode(err, notRun...):
		return true
	}
	// go-redis has already dialled several times, and a closed client stays closed.
	return cmd.Flags&(ReadOnly|Repeatable) != 0 && (hungUp(err) || timedOut(err) || slotMoved(err))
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

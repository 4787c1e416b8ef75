package conn

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/typedcache/typedcache/internal/work"
)

// resendDelays are the pauses before the second and later tries of a command. The retries of
// go-redis are turned off, because it would resend a whole pipeline for one caller's command.
var resendDelays = [...]time.Duration{0, 0, 10 * time.Millisecond, 50 * time.Millisecond}

// processStall is how late a call may notice its deadline. If it is later than that, this process
// was not running, as behind thousands of goroutines, and the server may well have answered in time.
const processStall = 50 * time.Millisecond

// attempt describes one try of a call.
type attempt struct {
	start      time.Time // Timeout counts from here.
	kind       callKind
	solo       bool // The try shares its pipeline with no other call.
	redirected bool // An earlier try was redirected to another Cluster node.
}

// call fills in the replies to commands that fit in one pipeline. It reports whether the first try succeeded.
func (c *Conn) call(ctx context.Context, n *node, cmds []Cmd, replies []Reply) (atFirstTry bool) {
	if c.closed.Load() {
		c.state.resumeTasks()
	}
	a := attempt{start: time.Now(), kind: kindOf(cmds)}
	if err := cmp.Or(c.admit(ctx, n, a.kind), c.admitOptional(n, &cmds[0])); err != nil {
		failAll(replies, n.withOutage(err))
		return false
	}
	deadline := c.try(ctx, n, a, cmds, replies)
	if !slices.ContainsFunc(replies, func(r Reply) bool { return r.Err != nil }) {
		return true
	}
	if time.Since(deadline) > processStall {
		a.start = time.Now()
		deadline = a.start.Add(c.timeout)
	}
	n, a = c.resend(ctx, n, a, deadline, slices.Clone(cmds), replies)
	if !expired(ctx) && slices.ContainsFunc(replies, func(r Reply) bool { return timedOut(r.Err) && n.atFault(r) }) {
		// The probe starts after a quarter of the Timeout, so a node that serves reads has answered since.
		n.rememberTimeout(ctx, pastTimeout{ofRead: a.kind == plainRead, silentFrom: a.start.Add(c.timeout / 4)})
		c.noteOptionalTimeout(n, &cmds[0])
	}
	for i := range replies {
		replies[i].Err = n.withOutage(c.publicError(ctx, replies[i].Err))
	}
	return false
}

// try sends cmds once, and records a failure in the breaker. It returns the deadline that the try had.
func (c *Conn) try(ctx context.Context, n *node, a attempt, cmds []Cmd, replies []Reply) time.Time {
	deadline := n.submit(ctx, c, a, cmds, replies)
	for i := 0; a.redirected && i < len(replies); i++ {
		replies[i].Redirected = true
	}
	if err := noAnswerIn(replies); err != nil && !errors.Is(ctx.Err(), context.Canceled) && n.atFault(replies[0]) {
		n.recordFailure(c, cmds[0].Key, a.start, err)
	}
	return deadline
}

// resend sends the commands that failed again, if that is safe and there is time. It may change
// cmds. It returns the node and the attempt of the last try.
func (c *Conn) resend(ctx context.Context, n *node, a attempt, deadline time.Time, cmds []Cmd, replies []Reply) (*node, attempt) {
	for round, delay := range resendDelays {
		var failed []int
		for i := range cmds {
			redirected := c.state.cluster != nil && wrongNode(replies[i].Err)
			a.redirected = a.redirected || redirected
			if redirected || prepareResend(&cmds[i], replies[i].Err) {
				failed = append(failed, i)
			}
		}
		if len(failed) == 0 || time.Until(deadline) <= delay || expired(ctx) || work.Sleep(ctx, delay) != nil {
			break
		}
		// The failure may have shown that the key belongs to another node.
		next := c.state.nodeFor(cmds[failed[0]].Key)
		if c.admit(ctx, next, a.kind) != nil {
			break
		}
		// Only a solo pipeline follows redirects. A second failure may also be caused by another
		// caller's command, such as one that the server hangs up on.
		n, a.solo = next, a.redirected || round > 0
		got := make([]Reply, len(failed))
		c.try(ctx, n, a, pick(cmds, failed), got)
		scatter(replies, failed, got)
	}
	return n, a
}

// prepareResend reports whether cmd, which gave err, may be sent again. It changes cmd as needed for that.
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
	case errors.Is(err, errNotSent), errors.Is(err, redis.ErrClusterTopologyUnhealthy), HasCode(err, notRun...):
		return true
	}
	// Other errors are not worth another try: go-redis has already dialled several times, and a
	// closed client stays closed.
	return cmd.Flags&(ReadOnly|Repeatable) != 0 && (hungUp(err) || timedOut(err) || stoppedByMigration(err))
}

// noAnswerIn returns an error if none of the replies came from a working server.
func noAnswerIn(replies []Reply) error {
	for i := range replies {
		if !noAnswer(replies[i].Err) {
			return nil
		}
	}
	return replies[0].Err
}

package tags

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/typedcache/typedcache/internal/conn"
	"github.com/typedcache/typedcache/internal/store/entry"
)

const (
	// tagsPerScript keeps the arguments of a command in a script within what Lua can unpack.
	tagsPerScript = 500
	// maxEpoch keeps an epoch exact as a score and as a Lua number, however a server prints it.
	maxEpoch = 1e14 - 1
	// The log outlives a load by logTTLMargin, which allows for the time until the load checks it.
	logTTLMargin = 10 * time.Second
	// maxLoadTime keeps the TTLs that are derived from LoadTimeout from overflowing.
	maxLoadTime = 24 * time.Hour
)

// logPosition is where the log of invalidations stood before a load.
type logPosition struct {
	epoch int64 // A random number that changes whenever the log is created anew.
	count int64 // How many invalidations the log had seen.
	at    time.Time
	err   error
}

// positionCmd is not Repeatable. If it ran again after the log was deleted, it would bring back
// the epoch without the invalidations.
func (k keyspace) positionCmd(loadTimeout time.Duration) conn.Cmd {
	ttl := min(loadTimeout, maxLoadTime) + logTTLMargin
	return conn.Cmd{Script: positionScript, Key: k.logKey(), Args: []any{1 + rand.Int64N(maxEpoch), entry.Millis(ttl)}}
}

func parsePosition(reply conn.Reply) logPosition {
	pair, _ := reply.Val.([]any)
	switch {
	case reply.Err != nil:
		return logPosition{err: reply.Err}
	case len(pair) != 2:
		return logPosition{err: fmt.Errorf("unexpected reply of type %T", reply.Val)}
	}
	epoch, _ := pair[0].(int64)
	count, _ := pair[1].(int64)
	return logPosition{epoch: epoch, count: count, at: time.Now()}
}

// loggedSince returns the set of those tags that may have been invalidated since the position.
func (k keyspace) loggedSince(ctx context.Context, since logPosition, tags []entry.Tag) (map[entry.Tag]bool, error) {
	chunks := slices.Collect(slices.Chunk(tags, tagsPerScript))
	cmds := make([]conn.Cmd, len(chunks))
	for i, chunk := range chunks {
		cmds[i] = conn.Cmd{Script: sinceScript, Key: k.logKey(), Args: appendTags([]any{since.epoch, since.count}, chunk), Flags: conn.ReadOnly}
	}
	invalidated := map[entry.Tag]bool{}
	for i, reply := range k.conn.DoMany(ctx, cmds) {
		if reply.Err != nil {
			return nil, reply.Err
		}
		logged, certain := reply.Val.([]any)
		certain = certain && time.Since(since.at) < lapsedHoldTTL
		for _, tag := range chunks[i] {
			invalidated[tag] = !certain || slices.Contains(logged, any(string(tag[:])))
		}
	}
	return invalidated, nil
}

// writeLog records that tags are invalidated, and returns an error or nil for each.
func (k keyspace) writeLog(ctx context.Context, tags []entry.Tag) []error {
	var cmds []conn.Cmd
	for chunk := range slices.Chunk(tags, tagsPerScript) {
		cmds = append(cmds, conn.Cmd{Script: recordScript, Key: k.logKey(), Args: appendTags(nil, chunk), Flags: conn.Repeatable})
	}
	replies := k.conn.DoMany(ctx, cmds)
	failures := make([]error, len(tags))
	for i := range tags {
		failures[i] = replies[i/tagsPerScript].Err
	}
	return failures
}

func appendTags(args []any, tags []entry.Tag) []any {
	for _, tag := range tags {
		args = append(args, string(tag[:]))
	}
	return args
}

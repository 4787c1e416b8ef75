package tags

import (
	"context"
	"slices"
	"time"

	"github.com/typedcache/typedcache/internal/conn"
	"github.com/typedcache/typedcache/internal/store/entry"
)

// LoadStart records the state of the tags before a loader runs.
type LoadStart struct {
	// Cmds may be sent in the same round trip as the request for the leases.
	Cmds []conn.Cmd

	cmds     []conn.Cmd
	position logPosition
}

// BeginLoad returns the commands that must run before a loader does. Pass their replies to
// [Client.FinishBeginLoad].
func (c *Client) BeginLoad(loadTimeout time.Duration) *LoadStart {
	start := &LoadStart{cmds: []conn.Cmd{c.keys.positionCmd(loadTimeout)}}
	if c.sharesConn {
		start.Cmds = start.cmds
	}
	return start
}

// FinishBeginLoad records the replies to start.Cmds. If replies is nil, it sends the commands itself.
func (c *Client) FinishBeginLoad(ctx context.Context, start *LoadStart, replies []conn.Reply) {
	if replies == nil {
		replies = c.keys.conn.DoMany(ctx, start.cmds)
	}
	start.position = parsePosition(replies[0])
}

// CheckLoad attaches tags to the results of a load, as [Client.Attach] does. It reports for each
// result whether it is outdated, which it is if one of its tags is held, or may have been
// invalidated since the load began.
func (c *Client) CheckLoad(ctx context.Context, start *LoadStart, results []Attachment) (outdated []bool, _ error) {
	if start.position.err != nil {
		return nil, start.position.err
	}
	outdated = make([]bool, len(results))
	var all []entry.Tag
	for i, r := range results {
		all = append(all, r.Tags...)
		// The queue is checked before the log. If a retry succeeds in between, it writes to the log.
		outdated[i] = slices.ContainsFunc(r.Tags, c.group.retries.Has)
	}
	current, err := c.Attach(ctx, results)
	if err != nil {
		return nil, err
	}
	// The log is checked after the tokens are read. In the other order, a whole Invalidate could
	// run in between, and the old result would be stored with a new token.
	logged, err := c.keys.loggedSince(ctx, start.position, entry.Distinct(all))
	if err != nil {
		return nil, err
	}
	for i, r := range results {
		isLogged := slices.ContainsFunc(r.Tags, func(tag entry.Tag) bool { return logged[tag] })
		outdated[i] = outdated[i] || isLogged || current.contradict(r.TagTokens)
	}
	return outdated, nil
}

// contradict reports whether one of the tags is held, or no longer has the token in tagTokens.
func (t Tokens) contradict(tagTokens entry.TagTokens) bool {
	for tag, stored := range tagTokens.All() {
		token, _ := t.find(tag)
		if entry.IsHold(token.value) || stored != noToken && stored != token.value {
			return true
		}
	}
	return false
}

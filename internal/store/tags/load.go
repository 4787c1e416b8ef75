package tags

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/typedcache/typedcache/internal/conn"
	"github.com/typedcache/typedcache/internal/store/entry"
)

// LoadStart records the state of the tags before a loader runs: the position of the log, and the
// tokens of the tags that the results are expected to have.
//
// A token that was fetched before the loader began needs no check against the log, because any later
// Invalidate deletes it. If all of a result's tags have such tokens, storing it takes one round trip.
type LoadStart struct {
	cmds     []conn.Cmd
	position logPosition
	tokens   Tokens
}

// BeginLoad prepares the commands that must run before a loader does. It returns those that may be sent
// in the same round trip as the request for the leases. Pass their replies to [Client.RecordLoadStart].
func (c *Client) BeginLoad(loadTimeout time.Duration, expected []entry.Tag) (*LoadStart, []conn.Cmd) {
	extensions := make([]extension, len(expected))
	for i, tag := range expected {
		extensions[i] = extension{tag: tag, ttl: min(loadTimeout, maxLoadTime), create: true}
	}
	start := &LoadStart{cmds: append(c.keys.extendCmds(extensions), c.keys.positionCmd(loadTimeout)), tokens: Tokens{tags: expected}}
	for i := range start.cmds {
		start.cmds[i].Flags |= conn.Optional
	}
	return start, c.shareable(start.cmds)
}

// RecordLoadStart records the replies. If replies is nil, it sends the commands itself.
func (c *Client) RecordLoadStart(ctx context.Context, start *LoadStart, replies []conn.Reply) {
	if replies == nil {
		replies = c.keys.conn.DoMany(ctx, start.cmds)
	}
	last := len(replies) - 1
	start.cmds, start.tokens.tokens, start.position = nil, parseTokens(replies[:last]), parsePosition(replies[last])
}

// shareable returns cmds if they can be sent together with commands about entries, and otherwise nil.
func (c *Client) shareable(cmds []conn.Cmd) []conn.Cmd {
	if !c.sharesConn {
		return nil
	}
	return cmds
}

// earlyToken returns the token that was fetched for tag before the loader ran. It returns "" if none
// was fetched, or if that fetch found a hold or failed.
func (s *LoadStart) earlyToken(tag entry.Tag) string {
	token, _ := s.tokens.find(tag)
	if token.err != nil || len(token.value) != entry.TokenSize || entry.IsHold(token.value) {
		return ""
	}
	return token.value
}

// LoadCheck finds out which results of a load are outdated. A result is outdated if one of its tags is
// held, or may have been invalidated since the load began.
type LoadCheck struct {
	// Outdated has an element for each result. [Client.FinishCheckLoad] may set more of them.
	Outdated []bool
	// Err is set if the check has failed, so that nothing is known about results that have tags.
	Err error

	results    []Attachment
	extensions []extension // These are sent with the store.
	cmds       []conn.Cmd
}

// CheckLoad attaches tags to the results of a load, as [Client.Attach] does, and checks them. Results
// that are not outdated may then be stored. It returns the commands that may be sent in the same round
// trip as that store. Pass their replies to [Client.FinishCheckLoad].
func (c *Client) CheckLoad(ctx context.Context, start *LoadStart, results []Attachment) (*LoadCheck, []conn.Cmd) {
	check := &LoadCheck{Outdated: make([]bool, len(results)), results: results}
	var late []entry.Tag
	for i := range results {
		// The queue is checked before the tokens and the log. If a retry succeeds in between, it changes both.
		queued := slices.ContainsFunc(results[i].Tags, c.group.retries.Has)
		lateTags, conflict := start.attachEarlyTokens(&results[i])
		check.Outdated[i] = queued || conflict
		late = append(late, lateTags...)
	}
	if len(late) > 0 {
		check.Err = c.checkAgainstLog(ctx, start, check, entry.Distinct(late))
		return check, nil
	}
	// An entry with an outdated token is harmless, so it can be stored without waiting for these replies.
	// They are needed only to tell callers who joined the load late whether they may use it.
	check.extensions = mergeExtensions(extensionsOf(results))
	check.cmds = c.keys.extendCmds(check.extensions)
	return check, c.shareable(check.cmds)
}

// attachEarlyTokens adds the early tokens of the result's tags to its TagTokens, and returns the tags
// that have none. conflict is true if the result has inherited a token that differs from the early one.
//
// An inherited token is never treated as an early one, because the loader may have read the source
// before it read the entry that had that token.
func (s *LoadStart) attachEarlyTokens(result *Attachment) (late []entry.Tag, conflict bool) {
	inherited := maps.Collect(result.TagTokens.All())
	pairs := []byte(result.TagTokens)
	for _, tag := range result.Tags {
		switch early := s.earlyToken(tag); {
		case early == "":
			late = append(late, tag)
		case inherited[tag] == "":
			pairs = entry.AppendPair(pairs, tag, early)
		case inherited[tag] != early:
			conflict = true
		}
	}
	result.TagTokens = entry.TagTokens(pairs)
	return late, conflict
}

// checkAgainstLog is the longer way, for results with late tags, which have no early token.
func (c *Client) checkAgainstLog(ctx context.Context, start *LoadStart, check *LoadCheck, late []entry.Tag) error {
	if start.position.err != nil {
		return start.position.err
	}
	current, err := c.Attach(ctx, check.results)
	if err != nil {
		return err
	}
	// The log is checked after the tokens are read. In the other order, a whole Invalidate could
	// run in between, and the old result would be stored with a new token.
	logged, err := c.keys.loggedSince(ctx, start.position, late)
	for i, r := range check.results {
		isLogged := slices.ContainsFunc(r.Tags, func(tag entry.Tag) bool { return logged[tag] })
		check.Outdated[i] = check.Outdated[i] || isLogged || current.contradict(r.TagTokens)
	}
	return err
}

// FinishCheckLoad completes check after the store. If replies is nil, it sends the commands itself.
func (c *Client) FinishCheckLoad(ctx context.Context, check *LoadCheck, replies []conn.Reply) {
	if len(check.cmds) == 0 {
		return
	}
	if replies == nil {
		replies = c.keys.conn.DoMany(ctx, check.cmds)
	}
	current := Tokens{tags: tagsOf(check.extensions), tokens: parseTokens(replies)}
	check.Err = current.Err()
	for i, r := range check.results {
		check.Outdated[i] = check.Outdated[i] || current.contradict(r.TagTokens)
	}
}

// contradict reports whether one of the tags is held, or no longer has the token in tagTokens.
func (t Tokens) contradict(tagTokens entry.TagTokens) bool {
	for tag, stored := range tagTokens.All() {
		token, _ := t.find(tag)
		if entry.IsHold(token.value) || stored != NoToken && stored != token.value {
			return true
		}
	}
	return false
}

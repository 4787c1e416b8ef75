package tags

import (
	"context"
	"slices"

	"github.com/typedcache/typedcache/internal/conn"
	"github.com/typedcache/typedcache/internal/local"
	"github.com/typedcache/typedcache/internal/store/entry"
)

// Validity says whether a tagged entry may be served.
type Validity uint8

// These are the results of a [Check].
const (
	Valid       Validity = iota
	Invalidated          // A tag no longer has the token that the entry was stored with.
	Queued               // This process is retrying a failed invalidation of one of the tags.
	Held                 // A tag has a hold. Only [Group.Examine] finds out whether that has lapsed.
)

// Check asks whether one entry is valid, and receives the answer.
type Check struct {
	// TagTokens are the entry's tags with their tokens. An entry without any is valid.
	TagTokens entry.TagTokens
	// SeenBefore may be set to TagTokens that this process had seen before the user's call began.
	SeenBefore entry.TagTokens

	Validity Validity
	// Err is set if a token could not be read and no other token shows that the entry is invalid.
	Err error
	// Unavailable is true if the entry is Queued, or has an Err, because a server is unavailable.
	Unavailable bool
}

// HintedRead reads the tokens of the tags that some entries probably have. Its commands are sent
// in the same round trip as the read of those entries.
type HintedRead struct {
	Cmds     []conn.Cmd
	tags     []entry.Tag
	versions []local.Version
}

// BeginHintedRead returns the commands that read the tokens of hints, which must be sorted.
func (c *Client) BeginHintedRead(hints []entry.Tag) HintedRead {
	// The token of a queued tag could be read just before a retry deletes it.
	if len(hints) == 0 || !c.sharesConn || slices.ContainsFunc(hints, c.group.retries.Has) {
		return HintedRead{}
	}
	return HintedRead{versions: c.localVersions(hints), tags: hints, Cmds: c.keys.getTokenCmds(hints)}
}

// EndHintedRead returns the tokens in replies, which is empty if the commands were not sent.
// afterEntries says that the server ran them after it read the entries.
func (c *Client) EndHintedRead(read HintedRead, replies []conn.Reply, afterEntries bool) Tokens {
	found := Tokens{tags: read.tags[:len(replies)], tokens: parseTokens(replies), afterEntries: afterEntries}
	c.storeLocal(read.versions, found)
	return found
}

// Validate fills in the answer of each check. It reads the tokens that are not among known, all
// of which must have been read after the user's call began.
func (c *Client) Validate(ctx context.Context, checks []Check, known Tokens) {
	var missing []entry.Tag
	for i := range checks {
		check := &checks[i]
		// The queue is checked before the tokens are read. In the other order, a retry could
		// succeed in between, and we would see both the old token and an empty queue.
		if c.AnyQueued(check.TagTokens) {
			check.Validity, check.Unavailable = Queued, c.retryIsBlocked(check.TagTokens)
			continue
		}
		olderThanKnown := known.afterEntries || check.TagTokens == check.SeenBefore
		for tag, stored := range check.TagTokens.All() {
			if !known.decides(tag, stored, olderThanKnown) {
				missing = append(missing, tag)
			}
		}
	}
	fetched := c.readTokens(ctx, entry.Distinct(missing))
	for i := range checks {
		if checks[i].Validity != Queued {
			c.compare(&checks[i], fetched, known)
		}
	}
}

// decides reports whether t is enough to check an entry's token for tag. A match always is. A mismatch
// is only if the entry's token is known to be older than t, because otherwise it may have been created
// since t was read.
func (t Tokens) decides(tag entry.Tag, stored string, storedIsOlder bool) bool {
	token, ok := t.find(tag)
	return ok && (token.value == stored || token.err != nil || storedIsOlder)
}

func (c *Client) readTokens(ctx context.Context, tags []entry.Tag) Tokens {
	if len(tags) == 0 {
		return Tokens{}
	}
	versions := c.localVersions(tags)
	found := Tokens{tags: tags, tokens: parseTokens(c.keys.conn.DoMany(ctx, c.keys.getTokenCmds(tags)))}
	c.storeLocal(versions, found)
	return found
}

// compare answers check. One token that differs makes the entry invalid, even if another token
// could not be read.
func (c *Client) compare(check *Check, fetched, known Tokens) {
	for tag, stored := range check.TagTokens.All() {
		token, ok := fetched.find(tag)
		if !ok {
			token, _ = known.find(tag)
		}
		switch {
		case token.err != nil && check.Validity == Valid:
			check.Err = token.err
			check.Unavailable = check.Unavailable || c.keys.conn.Unavailable(c.keys.tokenKey(tag), token.err)
		case token.err != nil, token.value == stored:
		case entry.IsHold(token.value):
			*check = Check{TagTokens: check.TagTokens, Validity: Held}
			return
		default:
			*check = Check{TagTokens: check.TagTokens, Validity: Invalidated}
		}
	}
}

// AnyQueued reports whether this process is retrying a failed invalidation of one of the tags.
func (c *Client) AnyQueued(tagTokens entry.TagTokens) bool {
	for tag := range tagTokens.All() {
		if c.group.retries.Has(tag) {
			return true
		}
	}
	return false
}

// retryIsBlocked reports whether the retry of one of the tags needs a server that is unavailable.
func (c *Client) retryIsBlocked(tagTokens entry.TagTokens) bool {
	keys, failure := c.group.keys, c.group.retries.Failure()
	for tag := range tagTokens.All() {
		if c.group.retries.Has(tag) && keys.conn.Unavailable(keys.tokenKey(tag), failure) {
			return true
		}
	}
	return keys.conn.Unavailable(keys.logKey(), failure)
}

// Examine returns Valid, Invalidated or Held for each of an entry's tags, in their order. It only
// reads, and does not look at the queue of retries.
func (g *Group) Examine(ctx context.Context, tagTokens entry.TagTokens) (validities []Validity, _ error) {
	var gets []conn.Cmd
	var stored []string
	for tag, token := range tagTokens.All() {
		gets = append(gets, conn.Cmd{Name: "get", Key: g.keys.tokenKey(tag), Flags: conn.Merge | conn.ReadOnly | conn.WithTTL})
		stored = append(stored, token)
	}
	for i, reply := range g.keys.conn.DoMany(ctx, gets) {
		switch token, _ := reply.Val.(string); {
		case reply.Err != nil:
			return nil, reply.Err
		case token == stored[i]:
			validities = append(validities, Valid)
		case entry.IsHold(token) && reply.TTL > entry.Millis(lapsedHoldTTL): // A lapsed hold stops no load.
			validities = append(validities, Held)
		default:
			validities = append(validities, Invalidated)
		}
	}
	return validities, nil
}

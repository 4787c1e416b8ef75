package tags

import (
	"context"
	"crypto/rand"
	"slices"
	"time"

	"github.com/typedcache/typedcache/internal/conn"
	"github.com/typedcache/typedcache/internal/store/entry"
	"github.com/typedcache/typedcache/internal/store/scripts"
)

// lapsedHoldTTL is how long a tag's hold stays in Redis after its last deadline has passed. Whoever
// finds it writes the tag to the log and deletes it. It must not simply expire while a load that
// began under it could still store, so a tagged load that takes longer than this stores nothing.
const lapsedHoldTTL = time.Hour

// A tag's key outlives an entry by a margin, which allows for the time until the entry is written.
// The margin is a quarter of the entry's TTL, within these bounds.
const (
	minTTLMargin = time.Second
	maxTTLMargin = time.Minute
)

// foundToken is what was found in a tag's key.
type foundToken struct {
	value      string // It is empty if there is no key. Neither that nor a hold matches any entry.
	lapsed     bool   // It is a hold whose deadlines have all passed. Only lua/token.lua finds that out.
	redirected bool   // See [conn.Reply].
	err        error
}

// Tokens is the tokens that were read for some tags. The zero value has none.
type Tokens struct {
	tags   []entry.Tag // They are sorted.
	tokens []foundToken
	// afterEntries is true if the tokens are known to have been read after the entries that they
	// will be compared with.
	afterEntries bool
}

// Err returns the error of the first token that could not be read, or nil.
func (t Tokens) Err() error {
	for _, token := range t.tokens {
		if token.err != nil {
			return token.err
		}
	}
	return nil
}

// AnyHeld reports whether a hold was found in place of one of the tokens.
func (t Tokens) AnyHeld() bool {
	return slices.ContainsFunc(t.tokens, func(token foundToken) bool { return entry.IsHold(token.value) })
}

func (t Tokens) find(tag entry.Tag) (found foundToken, ok bool) {
	i, ok := slices.BinarySearchFunc(t.tags, tag, entry.CompareTags)
	if ok {
		found = t.tokens[i]
	}
	return found, ok
}

func (k keyspace) getTokenCmds(tags []entry.Tag) []conn.Cmd {
	cmds := make([]conn.Cmd, len(tags))
	for i, tag := range tags {
		cmds[i] = conn.Cmd{Name: "get", Key: k.tokenKey(tag), Flags: conn.Merge | conn.ReadOnly}
	}
	return cmds
}

// parseTokens reads the replies to GET or to lua/token.lua.
func parseTokens(replies []conn.Reply) []foundToken {
	tokens := make([]foundToken, len(replies))
	for i, reply := range replies {
		tokens[i] = foundToken{redirected: reply.Redirected, err: reply.Err}
		tokens[i].value, _ = reply.Val.(string)
		if hold, _ := reply.Val.([]any); len(hold) == 2 {
			ttl, _ := hold[1].(int64)
			tokens[i].value, _ = hold[0].(string)
			tokens[i].lapsed = ttl <= entry.Millis(lapsedHoldTTL)
		}
	}
	return tokens
}

// extension asks for a tag's token, and makes its key outlive an entry.
type extension struct {
	tag    entry.Tag
	ttl    time.Duration // The TTL of the entry's key.
	create bool          // A token is created if the tag has none.
}

// mergeExtensions sorts extensions by tag, and leaves one for each tag that satisfies them all.
func mergeExtensions(extensions []extension) []extension {
	slices.SortFunc(extensions, func(a, b extension) int { return entry.CompareTags(a.tag, b.tag) })
	merged := extensions[:0]
	for _, e := range extensions {
		last := len(merged) - 1
		if last < 0 || merged[last].tag != e.tag {
			merged = append(merged, e)
			continue
		}
		merged[last].ttl = max(merged[last].ttl, e.ttl)
		merged[last].create = merged[last].create || e.create
	}
	return merged
}

// extend returns the tokens of the tags, whose keys now last long enough. It may change extensions.
func (k keyspace) extend(ctx context.Context, extensions []extension) Tokens {
	extensions = mergeExtensions(extensions)
	found := Tokens{tags: tagsOf(extensions), afterEntries: true}
	found.tokens = parseTokens(k.conn.DoMany(ctx, k.extendCmds(extensions)))
	if k.endLapsedHolds(ctx, found) {
		found.tokens = parseTokens(k.conn.DoMany(ctx, k.extendCmds(extensions)))
	}
	return found
}

func tagsOf(extensions []extension) []entry.Tag {
	tags := make([]entry.Tag, len(extensions))
	for i, e := range extensions {
		tags[i] = e.tag
	}
	return tags
}

func (k keyspace) extendCmds(extensions []extension) []conn.Cmd {
	cmds := make([]conn.Cmd, len(extensions))
	for i, e := range extensions {
		newToken, flags := "", conn.Repeatable
		if e.create {
			// If this command ran again after an invalidation, it would bring back a token that
			// entries already have.
			newToken, flags = rand.Text()[:entry.TokenSize], 0
		}
		var minTTL, newTTL int64
		if e.ttl != entry.NoExpiry {
			minTTL = entry.Millis(e.ttl) + entry.Millis(min(max(e.ttl/4, minTTLMargin), maxTTLMargin))
			newTTL = minTTL + entry.Millis(e.ttl)
		}
		cmds[i] = conn.Cmd{Script: tokenScript, Key: k.tokenKey(e.tag), Args: []any{newToken, minTTL, newTTL}, Flags: flags}
	}
	return cmds
}

// endLapsedHolds does for the lapsed holds among found what their release would have done, and
// reports whether there were any. If it fails, a hold stays until the next caller finds it.
func (k keyspace) endLapsedHolds(ctx context.Context, found Tokens) bool {
	var tags []entry.Tag
	var holds []string
	for i, token := range found.tokens {
		if token.lapsed {
			tags, holds = append(tags, found.tags[i]), append(holds, token.value)
		}
	}
	var cmds []conn.Cmd
	for i, err := range k.writeLog(ctx, tags) {
		if err == nil {
			// If the bytes have changed, a new Change has held the tag since, and its hold must stay.
			cmds = append(cmds, conn.Cmd{Script: scripts.IfEqual, Key: k.tokenKey(tags[i]), Args: []any{holds[i], "del"}, Flags: conn.Repeatable})
		}
	}
	k.conn.DoMany(ctx, cmds)
	return len(cmds) > 0
}

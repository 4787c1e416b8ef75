package store

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	mathrand "math/rand/v2"
	"slices"
	"time"

	"github.com/typedcache/typedcache/internal/conn"
	"github.com/typedcache/typedcache/internal/store/entry"
)

var (
	tokenScript  = lua.Script(nil, "tags/token")
	markScript   = lua.Script([]string{"tags/log"}, "tags/mark")
	sinceScript  = lua.Script([]string{"tags/log"}, "tags/since")
	recordScript = lua.Script([]string{"tags/log"}, "tags/record")
)

// tagsPerScript keeps the arguments of a command in a script within what Lua can unpack.
const tagsPerScript = 500

// tagKeys reads and writes the keys of tags, and the log of their invalidations.
type tagKeys struct {
	Conn   *conn.Conn
	Prefix string
}

// TokenPrefix comes before the Name of a tag in its key.
func (k tagKeys) TokenPrefix() string { return k.Prefix + "t:" }

func (k tagKeys) keyOf(tag entry.Tag) string {
	key := append(append(make([]byte, 0, 96), k.Prefix...), "t:"...)
	return string(hex.AppendEncode(key, tag[:]))
}

func (k tagKeys) logKey() string { return k.Prefix + "log" }

// Away is Store.Away for the key of a tag.
func (k tagKeys) Away(tag entry.Tag, err error) bool { return k.Conn.Unavailable(k.keyOf(tag), err) }

// LogAway is Store.Away for the log.
func (k tagKeys) LogAway(err error) bool { return k.Conn.Unavailable(k.logKey(), err) }

// tagToken is what a tag's key holds.
type tagToken struct {
	Value      string // empty if there is none; that and the bytes of a hold match no stamp
	Lapsed     bool   // it is a hold whose names have all lapsed, as only Cover finds out
	Redirected bool   // as in conn.Reply
	Err        error
}

// Tokens reads the tokens of tags.
func (k tagKeys) Tokens(ctx context.Context, tags []entry.Tag) []tagToken {
	return tokensOf(k.Conn.DoMany(ctx, k.gets(tags)))
}

func (k tagKeys) gets(tags []entry.Tag) []conn.Cmd {
	cmds := make([]conn.Cmd, len(tags))
	for i, tag := range tags {
		cmds[i] = conn.Cmd{Name: "get", Key: k.keyOf(tag), Flags: conn.Merge | conn.ReadOnly}
	}
	return cmds
}

func tokensOf(replies []conn.Reply) []tagToken {
	tokens := make([]tagToken, len(replies))
	for i, reply := range replies {
		tokens[i] = tagToken{Redirected: reply.Redirected, Err: reply.Err}
		tokens[i].Value, _ = reply.Val.(string)
		if hold, _ := reply.Val.([]any); len(hold) == 2 {
			tokens[i].Value, _ = hold[0].(string)
			tokens[i].Lapsed = integer(hold[1]) <= entry.Millis(lapsedHoldLife)
		}
	}
	return tokens
}

// tagCover asks that a tag's key outlive an entry.
type tagCover struct {
	Tag  entry.Tag
	Life time.Duration // of the entry's key
	Make bool          // the token, if there is none
}

// The slack of a tag's TTL covers the time until the entry is written. It is a quarter
// of the entry's life, within these bounds.
const (
	minSlack = time.Second
	maxSlack = time.Minute
)

// Cover returns the tokens of tags, whose keys then live long enough. forWrite says that
// a caller's write depends on it, which is tried even while the breaker is open.
func (k tagKeys) Cover(ctx context.Context, covers []tagCover, forWrite bool) []tagToken {
	tokens := k.cover(ctx, covers, forWrite)
	if k.finishLapsed(ctx, covers, tokens) {
		return k.cover(ctx, covers, forWrite)
	}
	return tokens
}

func (k tagKeys) cover(ctx context.Context, covers []tagCover, forWrite bool) []tagToken {
	cmds := make([]conn.Cmd, len(covers))
	for i, cover := range covers {
		var token string
		flags := conn.Repeatable
		if cover.Make {
			// Resent after an invalidation, it would bring back a token that entries already have.
			token, flags = rand.Text()[:entry.TokenSize], 0
		}
		if forWrite {
			flags |= conn.IgnoreBreaker
		}
		var needed, ttl int64
		if cover.Life != entry.NoExpiry {
			needed = entry.Millis(cover.Life) + entry.Millis(min(max(cover.Life/4, minSlack), maxSlack))
			ttl = needed + entry.Millis(cover.Life)
		}
		cmds[i] = conn.Cmd{Script: tokenScript, Key: k.keyOf(cover.Tag), Args: []any{token, needed, ttl}, Flags: flags}
	}
	return tokensOf(k.Conn.DoMany(ctx, cmds))
}

// Mark is where the log stood before a load.
type LogPosition struct {
	epoch, count int64
	at           time.Time
	Err          error
}

// maxEpoch keeps an epoch exact in a score and in a Lua number, however a server prints it.
const maxEpoch = 1e14 - 1

func (k tagKeys) markCmd(life time.Duration) conn.Cmd {
	// Resent after the log was deleted, it would bring back the epoch without the invalidations.
	return conn.Cmd{Script: markScript, Key: k.logKey(), Args: []any{1 + mathrand.Int64N(maxEpoch), entry.Millis(life)}}
}

func markOf(reply conn.Reply) *LogPosition {
	pair, _ := reply.Val.([]any)
	switch {
	case reply.Err != nil:
		return &LogPosition{Err: reply.Err}
	case len(pair) != 2:
		return &LogPosition{Err: unexpected(reply.Val).Err}
	}
	return &LogPosition{epoch: integer(pair[0]), count: integer(pair[1]), at: time.Now()}
}

// InvalidatedSince returns those of tags that may have been invalidated since the mark.
func (k tagKeys) InvalidatedSince(ctx context.Context, mark *LogPosition, tags []entry.Tag) (map[entry.Tag]bool, error) {
	parts := slices.Collect(slices.Chunk(tags, tagsPerScript))
	cmds := make([]conn.Cmd, len(parts))
	for i, part := range parts {
		cmds[i] = conn.Cmd{Script: sinceScript, Key: k.logKey(), Args: appendTags([]any{mark.epoch, mark.count}, part), Flags: conn.ReadOnly}
	}
	invalidated := map[entry.Tag]bool{}
	for i, reply := range k.Conn.DoMany(ctx, cmds) {
		if reply.Err != nil {
			return nil, reply.Err
		}
		hashes, certain := reply.Val.([]any)
		certain = certain && time.Since(mark.at) < lapsedHoldLife
		for _, tag := range parts[i] {
			invalidated[tag] = !certain || slices.Contains(hashes, any(string(tag[:])))
		}
	}
	return invalidated, nil
}

// Record writes in the log that tags are invalidated, and returns an error or nil for each.
func (k tagKeys) Record(ctx context.Context, tags []entry.Tag) []error {
	var cmds []conn.Cmd
	for part := range slices.Chunk(tags, tagsPerScript) {
		cmds = append(cmds, conn.Cmd{Script: recordScript, Key: k.logKey(), Args: appendTags(nil, part), Flags: removal})
	}
	replies := k.Conn.DoMany(ctx, cmds)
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

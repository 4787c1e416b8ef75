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

// TagKeys reads and writes the keys of tags, and the log of their invalidations.
type TagKeys struct {
	Conn   *conn.Conn
	Prefix string
}

// TokenPrefix comes before the Name of a tag in its key.
func (k TagKeys) TokenPrefix() string { return k.Prefix + "t:" }

// TagName is what follows the TokenPrefix in a tag's key.
func TagName(tag entry.Tag) string { return hex.EncodeToString(tag[:]) }

func (k TagKeys) keyOf(tag entry.Tag) string {
	key := append(append(make([]byte, 0, 96), k.Prefix...), "t:"...)
	return string(hex.AppendEncode(key, tag[:]))
}

func (k TagKeys) logKey() string { return k.Prefix + "log" }

// Away is Store.Away for the key of a tag.
func (k TagKeys) Away(tag entry.Tag, err error) bool { return k.Conn.Away(k.keyOf(tag), err) }

// LogAway is Store.Away for the log.
func (k TagKeys) LogAway(err error) bool { return k.Conn.Away(k.logKey(), err) }

// Token is what a tag's key holds.
type Token struct {
	Value      string // empty if there is none, which matches no stamp
	Redirected bool   // as in conn.Reply
	Err        error
}

// Tokens reads the tokens of tags.
func (k TagKeys) Tokens(ctx context.Context, tags []entry.Tag) []Token {
	replies, _ := k.Conn.DoFew(ctx, k.appendGets(make([]conn.Cmd, 0, usualCmds), tags))
	return tokensOf(replies)
}

// usualCmds is room for an entry and a few tags. A slice of a constant size can stay on the stack.
const usualCmds = 4

func (k TagKeys) appendGets(cmds []conn.Cmd, tags []entry.Tag) []conn.Cmd {
	for _, tag := range tags {
		cmds = append(cmds, conn.Cmd{Name: "get", Key: k.keyOf(tag), Flags: conn.Merge | conn.ReadOnly})
	}
	return cmds
}

func tokensOf(replies []conn.Reply) []Token {
	tokens := make([]Token, len(replies))
	for i, reply := range replies {
		value, _ := reply.Val.(string)
		tokens[i] = Token{Value: value, Redirected: reply.Redirected, Err: reply.Err}
	}
	return tokens
}

// Cover asks that a tag's key outlive an entry.
type Cover struct {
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
func (k TagKeys) Cover(ctx context.Context, covers []Cover, forWrite bool) []Token {
	cmds := make([]conn.Cmd, len(covers))
	for i, cover := range covers {
		var token string
		var flags conn.Flag
		if cover.Make {
			// Resent after an invalidation, it would bring back a token that entries already have.
			token, flags = rand.Text()[:entry.TokenSize], conn.NoResend
		}
		if forWrite {
			flags |= conn.IgnoreBreaker
		}
		var needed, ttl int64
		if cover.Life != entry.Forever {
			needed = entry.Millis(cover.Life) + entry.Millis(min(max(cover.Life/4, minSlack), maxSlack))
			ttl = needed + entry.Millis(cover.Life)
		}
		cmds[i] = conn.Cmd{Script: tokenScript, Key: k.keyOf(cover.Tag), Args: []any{token, needed, ttl}, Flags: flags}
	}
	replies, _ := k.Conn.DoFew(ctx, cmds)
	return tokensOf(replies)
}

// Mark is where the log stood before a load.
type Mark struct {
	epoch, count int64
	Err          error
}

// maxEpoch keeps an epoch exact in a score and in a Lua number, however a server prints it.
const maxEpoch = 1e14 - 1

func (k TagKeys) markCmd(life time.Duration) conn.Cmd {
	// Resent after the log was deleted, it would bring back the epoch without the invalidations.
	return conn.Cmd{Script: markScript, Key: k.logKey(), Args: []any{1 + mathrand.Int64N(maxEpoch), entry.Millis(life)}, Flags: conn.NoResend}
}

func markOf(reply conn.Reply) *Mark {
	pair, _ := reply.Val.([]any)
	switch {
	case reply.Err != nil:
		return &Mark{Err: reply.Err}
	case len(pair) != 2:
		return &Mark{Err: unexpected(reply.Val).Err}
	}
	return &Mark{epoch: integer(pair[0]), count: integer(pair[1])}
}

// InvalidatedSince returns those of tags that may have been invalidated since the mark.
func (k TagKeys) InvalidatedSince(ctx context.Context, mark *Mark, tags []entry.Tag) (map[entry.Tag]bool, error) {
	parts := slices.Collect(slices.Chunk(tags, tagsPerScript))
	cmds := make([]conn.Cmd, len(parts))
	for i, part := range parts {
		cmds[i] = conn.Cmd{Script: sinceScript, Key: k.logKey(), Args: appendTags([]any{mark.epoch, mark.count}, part)}
	}
	invalidated := map[entry.Tag]bool{}
	for i, reply := range k.Conn.DoMany(ctx, cmds) {
		if reply.Err != nil {
			return nil, reply.Err
		}
		hashes, certain := reply.Val.([]any)
		for _, tag := range parts[i] {
			invalidated[tag] = !certain || slices.Contains(hashes, any(string(tag[:])))
		}
	}
	return invalidated, nil
}

// Record writes in the log that tags are invalidated, and returns an error or nil for each.
func (k TagKeys) Record(ctx context.Context, tags []entry.Tag) []error {
	var cmds []conn.Cmd
	for part := range slices.Chunk(tags, tagsPerScript) {
		cmds = append(cmds, conn.Cmd{Script: recordScript, Key: k.logKey(), Args: appendTags(nil, part), Flags: conn.IgnoreBreaker})
	}
	replies := k.Conn.DoMany(ctx, cmds)
	failures := make([]error, len(tags))
	for i := range tags {
		failures[i] = replies[i/tagsPerScript].Err
	}
	return failures
}

// Delete deletes the keys of tags, and returns an error or nil for each.
func (k TagKeys) Delete(ctx context.Context, tags []entry.Tag) []error {
	names := make([]string, len(tags))
	for i, tag := range tags {
		names[i] = TagName(tag)
	}
	return deleteEach(ctx, k.Conn, k.TokenPrefix(), names)
}

func appendTags(args []any, tags []entry.Tag) []any {
	for _, tag := range tags {
		args = append(args, string(tag[:]))
	}
	return args
}

// riders are commands about tags that save a round trip by travelling with those about entries.
type riders struct {
	cmds    []conn.Cmd
	replies []conn.Reply
	last    bool // they ran after all the commands about entries
}

// send is DoMany that takes along r, which may be nil, if that has not been sent.
func (s *Store) send(ctx context.Context, cmds []conn.Cmd, r *riders) []conn.Reply {
	if r == nil || len(cmds) == 0 {
		return s.conn.DoMany(ctx, cmds)
	}
	if r.replies != nil {
		r.last = false
		return s.conn.DoMany(ctx, cmds)
	}
	replies, inOrder := s.conn.DoFew(ctx, slices.Concat(cmds, r.cmds))
	r.replies, r.last = replies[len(cmds):], inOrder
	return replies[:len(cmds)]
}

// ReadWithTokens is ReadMany and Tokens in one round trip. It returns no tokens if it read
// no entry or k has another connection. tokensLast says that they were read after the entries.
func (s *Store) ReadWithTokens(
	ctx context.Context, refs []Ref, detail Detail, k TagKeys, tags []entry.Tag,
) (readings []Reading, tokens []Token, tokensLast bool) {
	if k.Conn != s.conn || len(tags) == 0 {
		return s.ReadMany(ctx, refs, detail), nil, false
	}
	r := riders{cmds: k.appendGets(nil, tags)}
	readings = s.readMany(ctx, refs, detail, &r)
	return readings, tokensOf(r.replies), r.last
}

// ReadOneWithTokens is ReadWithTokens for one entry, which it spares the lists of a batch.
func (s *Store) ReadOneWithTokens(
	ctx context.Context, ref Ref, detail Detail, k TagKeys, tags []entry.Tag,
) (reading Reading, tokens []Token, tokensLast bool) {
	if k.Conn != s.conn || len(tags) == 0 || s.deleting(ref) || s.needsScript(detail) {
		return s.Read(ctx, ref, detail), nil, false
	}
	get := s.getCmd(ref, detail)
	replies, inOrder := s.conn.DoFew(ctx, k.appendGets(append(make([]conn.Cmd, 0, usualCmds), get), tags))
	reading, whole := s.plain(&get, replies[0])
	if !whole {
		reading, inOrder = s.Read(ctx, ref, WithLife), false
	}
	return reading, tokensOf(replies[1:]), inOrder
}

// AcquireWithMark is Acquire that also marks the log, and keeps it for logLife.
func (s *Store) AcquireWithMark(ctx context.Context, terms Terms, requests []LeaseRequest, k TagKeys, logLife time.Duration) ([]Result, *Mark) {
	cmd := k.markCmd(logLife)
	if k.Conn != s.conn {
		return s.Acquire(ctx, terms, requests), markOf(k.Conn.Do(ctx, cmd))
	}
	r := riders{cmds: []conn.Cmd{cmd}}
	results := s.acquire(ctx, terms, requests, &r)
	return results, markOf(r.replies[0])
}

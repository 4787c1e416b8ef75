// Package tags keeps the state of tags in Redis, and decides whether a tagged entry is valid.
//
// Each tag has a key that contains a random token. An entry stores a copy of the token of each of
// its tags, and is valid for as long as all the copies match. Deleting a tag's key therefore
// invalidates any number of entries, and the eviction of that key can only cause misses.
//
// A loader may name a tag after it has read the source, so tokens alone are not enough. A log of
// recent invalidations closes that gap:
//
//	A load:        note the log's position, run the loader, get the tokens, check the log, store.
//	An Invalidate: write the tag to the log, delete the tag's key.
//
// If the load checks the log after the tag was written, it stores nothing. If it checks before,
// then it also got its token before the key was deleted, and the entry that it stores is invalid.
//
// A load skips the log for the tags whose tokens it fetched before its loader ran: see [LoadStart].
//
// A Change puts a hold in place of the token, so that no load can get a token. Whoever ends the
// hold writes to the log first, which stops the loads that began while the tag was held.
package tags

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/typedcache/typedcache/internal/conn"
	"github.com/typedcache/typedcache/internal/errs"
	"github.com/typedcache/typedcache/internal/local"
	"github.com/typedcache/typedcache/internal/retry"
	"github.com/typedcache/typedcache/internal/store/entry"
	"github.com/typedcache/typedcache/internal/store/scripts"
	"github.com/typedcache/typedcache/internal/work"
)

// Group is the tags under one prefix. It invalidates them, and has the state that the caches of
// this process share. Each cache reads and attaches tags through a [Client] of its own.
type Group struct {
	keys      keyspace
	sourceLag atomic.Uint64 // The longest SourceLag among the Group and its caches.
	retries   *retry.Queue[entry.Tag]
	changing  work.Multiset[entry.Tag] // Running Changes of this process have invalidated these.

	clock work.Clock
	// invalidatedAt records when this process last invalidated a tag. Many tags share one element.
	invalidatedAt [4096]atomic.Uint64

	tiers sync.Map // The set of *local.Tier in which the caches keep tokens.
}

// NewGroup returns a Group that sends its commands through c.
func NewGroup(c *conn.Conn, prefix string, sourceLag time.Duration) *Group {
	g := &Group{keys: keyspace{conn: c, prefix: prefix}}
	g.sourceLag.Store(uint64(sourceLag))
	resend := func(ctx context.Context, tags []entry.Tag) []error { return g.send(ctx, tags, scripts.Hold{}) }
	g.retries = retry.NewQueue(resend, func(entry.Tag) int { return entry.TagSize })
	return g
}

// Prefix returns the text that begins all the Group's keys.
func (g *Group) Prefix() string { return g.keys.prefix }

// SameAs reports whether both Groups use the same keys. It is false if either is nil.
func (g *Group) SameAs(other *Group) bool {
	return g != nil && other != nil && g.keys.prefix == other.keys.prefix && g.keys.conn.SameClient(other.keys.conn)
}

// Close tries the queued invalidations once more, and stops retrying them.
func (g *Group) Close() error { return g.retries.Close() }

// Invalidate makes every entry that has one of the tags invalid. It is sent even if ctx has ended.
// Tags for which it fails are queued for a retry.
func (g *Group) Invalidate(ctx context.Context, tags []entry.Tag, hold scripts.Hold) error {
	g.noteInvalidation(tags)
	_, err := g.retries.Send(tags, func() []error { return g.send(context.WithoutCancel(ctx), tags, hold) })
	if err != nil {
		// A read may have put a token back into a local tier before the tag was queued.
		g.dropLocal(tags)
	}
	return err
}

// Reserve queues an invalidation that the caller will send in the background. See [retry.Queue.Reserve].
func (g *Group) Reserve(tags []entry.Tag) (done func()) {
	g.noteInvalidation(tags)
	defer g.dropLocal(tags)
	return g.retries.Reserve(errs.ErrUnavailable, tags)
}

// Skips reports whether an invalidation of tags would fail at once, without being sent in full.
func (g *Group) Skips(ctx context.Context, tags []entry.Tag) bool {
	skips := func(tag entry.Tag) bool { return g.keys.conn.Skips(ctx, g.keys.tokenKey(tag)) }
	return g.keys.conn.Skips(ctx, g.keys.logKey()) || slices.ContainsFunc(tags, skips)
}

// Pending returns how many tags are waiting for a retry.
func (g *Group) Pending() int { return g.retries.Len() }

// CountChanging adds delta to the number of running Changes that have invalidated each of tags.
func (g *Group) CountChanging(delta int, tags []entry.Tag) { g.changing.Add(delta, tags...) }

// BeingInvalidated reports whether an invalidation of one of tags is queued, or belongs to a running Change.
func (g *Group) BeingInvalidated(tags []entry.Tag) bool {
	return slices.ContainsFunc(tags, func(tag entry.Tag) bool { return g.changing.Has(tag) || g.retries.Has(tag) })
}

func (g *Group) noteInvalidation(tags []entry.Tag) {
	now := g.clock.Advance()
	for _, tag := range tags {
		storeMax(g.lastInvalidation(tag), uint64(now))
	}
}

// send returns an error or nil for each tag.
func (g *Group) send(ctx context.Context, tags []entry.Tag, hold scripts.Hold) []error {
	ctx = conn.RememberTimeouts(ctx) // The second step must not wait again for a server that hangs.
	// The log is written first. Otherwise a load could get a new token after the key was deleted,
	// and still check the log before the tag was in it. No load can get a token in place of a hold, so
	// a hold does not have to wait for the log.
	var failures []error
	var logging sync.WaitGroup
	if hold.TTL > 0 {
		logging.Go(func() { failures = g.keys.writeLog(ctx, tags) })
	} else {
		failures = g.keys.writeLog(ctx, tags)
	}
	// The keys are deleted even if that failed, which at least invalidates what is already stored.
	cmds := make([]conn.Cmd, len(tags))
	for i, tag := range tags {
		allowed := hold
		if hold.TTL == 0 && failures[i] != nil {
			allowed = scripts.Hold{} // A hold must not be released until the tag is in the log.
		}
		cmds[i] = allowed.RemoveKey(g.keys.tokenKey(tag), time.Duration(g.sourceLag.Load()), lapsedHoldTTL)
	}
	replies := g.keys.conn.DoMany(ctx, cmds)
	logging.Wait()
	for i, reply := range replies {
		failures[i] = cmp.Or(failures[i], reply.Err)
	}
	g.dropLocal(tags)
	return failures
}

// FlushRetries sends the queued invalidations of tags. A write calls it first, because a later
// retry would invalidate the entry that it writes.
func (g *Group) FlushRetries(ctx context.Context, tags []entry.Tag) error {
	return g.retries.Flush(ctx, g.keys.conn.Timeout(), tags...)
}

func (g *Group) dropLocal(tags []entry.Tag) {
	for tier := range g.tiers.Range {
		for _, tag := range tags {
			tier.(*local.Tier).Drop(tag.Name())
		}
	}
}

// Now returns a Tick for [Group.InvalidatedSince].
func (g *Group) Now() work.Tick { return g.clock.Now() }

// InvalidatedSince reports whether this process may have invalidated one of the tags after since.
// That is all that can be known while Redis is unavailable.
func (g *Group) InvalidatedSince(since work.Tick, tags []entry.Tag) bool {
	return slices.ContainsFunc(tags, func(tag entry.Tag) bool { return work.Tick(g.lastInvalidation(tag).Load()) > since })
}

func (g *Group) lastInvalidation(tag entry.Tag) *atomic.Uint64 {
	return &g.invalidatedAt[(int(tag[0])<<8|int(tag[1]))%len(g.invalidatedAt)]
}

// storeMax sets *target to value, unless it is already larger.
func storeMax(target *atomic.Uint64, value uint64) {
	old := target.Load()
	for old < value && !target.CompareAndSwap(old, value) {
		old = target.Load()
	}
}

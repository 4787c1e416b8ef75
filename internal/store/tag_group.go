package store

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/typedcache/typedcache/internal/conn"
	"github.com/typedcache/typedcache/internal/local"
	"github.com/typedcache/typedcache/internal/store/entry"
	"github.com/typedcache/typedcache/internal/work"
)

// Tags is the tags under one prefix, as the caches that share them in this process see them.
//
// Each tag has a key with a random token, which its entries repeat in their stamps. An
// entry is valid while all its tokens match, so deleting the key invalidates any number of
// entries, and an eviction can only cause a miss.
//
// A loader may name a tag after it has read the source. The log covers that:
//
//	a load:        mark the log, run the loader, get the tokens, check the log, store
//	an Invalidate: write the log, delete the tag's key
//
// If the check comes after the write, the load does not store. If it comes before, the
// load has its token from before the delete, and stores an entry that is invalid.
//
// A Change puts a hold in place of the token, so that no load gets one. Whoever ends the
// hold writes the log first, which stops the loads that began under it.
type Tags struct {
	keys  tagKeys
	lag   atomic.Uint64               // the source's: the longest among its own and its caches'
	queue *work.RetryQueue[entry.Tag] // of invalidations that have failed

	clock atomic.Uint64
	// invalidatedAt has the Moment of the last invalidation here, many tags to a counter.
	invalidatedAt [4096]atomic.Uint64

	tiers sync.Map // the set of *local.Tier that hold tokens
}

// Moment orders the starts of loads and of this process's invalidations.
type Moment uint64

// NewTags returns Tags whose commands go through c.
func NewTags(c *conn.Conn, prefix string, sourceLag time.Duration) *Tags {
	t := &Tags{keys: tagKeys{Conn: c, Prefix: prefix}}
	t.allowForLag(sourceLag)
	retry := func(ctx context.Context, tags []entry.Tag) []error { return t.send(ctx, tags, Hold{}) }
	t.queue = work.NewRetryQueue(retry, func(entry.Tag) int { return entry.TagSize })
	return t
}

func (t *Tags) allowForLag(lag time.Duration) { raise(&t.lag, uint64(lag)) }

// Prefix begins all the Tags' keys.
func (t *Tags) Prefix() string { return t.keys.Prefix }

// SameAs reports whether both stand for the same keys. Either may be nil, which is like no other.
func (t *Tags) SameAs(other *Tags) bool {
	return t != nil && other != nil && t.keys.Prefix == other.keys.Prefix && t.keys.Conn.SameClient(other.keys.Conn)
}

// Close tries the queued invalidations once more.
func (t *Tags) Close() error { return t.queue.Close() }

// Invalidate makes the entries of tags invalid, as Store.Remove removes entries.
func (t *Tags) Invalidate(ctx context.Context, tags []entry.Tag, hold Hold) error {
	now := t.clock.Add(1)
	for _, tag := range tags {
		raise(t.counterOf(tag), now)
	}
	_, err := t.queue.Send(tags, func() []error { return t.send(context.WithoutCancel(ctx), tags, hold) })
	if err != nil {
		t.dropLocal(tags) // again, since a read may have kept a token before the tag was queued
	}
	return err
}

// send returns an error or nil for each tag.
func (t *Tags) send(ctx context.Context, tags []entry.Tag, hold Hold) []error {
	// The log comes first. Otherwise a load could get a new token after the delete, and
	// pass the log before the write.
	failures := t.keys.Record(ctx, tags)
	// Even if that failed, this invalidates all that is stored so far.
	cmds := make([]conn.Cmd, len(tags))
	for i, tag := range tags {
		allowed := hold
		if failures[i] != nil && hold.TTL == 0 {
			allowed = Hold{} // the name must stay until the log has answered
		}
		cmds[i] = allowed.onKey(t.keys.keyOf(tag), time.Duration(t.lag.Load()), lapsedHoldLife)
	}
	for i, reply := range t.keys.Conn.DoMany(ctx, cmds) {
		failures[i] = cmp.Or(failures[i], reply.Err)
	}
	t.dropLocal(tags)
	return failures
}

func (t *Tags) dropLocal(tags []entry.Tag) {
	for tier := range t.tiers.Range {
		for _, tag := range tags {
			tier.(*local.Tier).Drop(tag.Name())
		}
	}
}

func (t *Tags) counterOf(tag entry.Tag) *atomic.Uint64 {
	return &t.invalidatedAt[(int(tag[0])<<8|int(tag[1]))%len(t.invalidatedAt)]
}

func raise(counter *atomic.Uint64, to uint64) {
	old := counter.Load()
	for old < to && !counter.CompareAndSwap(old, to) {
		old = counter.Load()
	}
}

// Now is for InvalidatedSince.
func (t *Tags) Now() Moment { return Moment(t.clock.Load()) }

// InvalidatedSince reports whether this process may have invalidated one of tags after
// that moment. It is all that can be known while Redis is away.
func (t *Tags) InvalidatedSince(moment Moment, tags []entry.Tag) bool {
	return slices.ContainsFunc(tags, func(tag entry.Tag) bool { return Moment(t.counterOf(tag).Load()) > moment })
}

// keysFor lets a cache on the Tags' own client use its Conn, and so share its round trips.
func (t *Tags) keysFor(c *conn.Conn) tagKeys {
	if c.SameClient(t.keys.Conn) {
		return tagKeys{Conn: c, Prefix: t.keys.Prefix}
	}
	return t.keys
}

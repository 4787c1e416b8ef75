package store

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"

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
type Tags struct {
	keys  tagKeys
	queue *work.Queue[entry.Tag] // of invalidations that have failed

	clock atomic.Uint64
	// invalidatedAt has the Moment of the last invalidation here, many tags to a counter.
	invalidatedAt [4096]atomic.Uint64

	tiers sync.Map // the set of *local.Tier that hold tokens
}

// Moment orders the starts of loads and of this process's invalidations.
type Moment uint64

// NewTags returns Tags whose commands go through c.
func NewTags(c *conn.Conn, prefix string) *Tags {
	t := &Tags{keys: tagKeys{Conn: c, Prefix: prefix}}
	t.queue = work.NewQueue(t.send, func(entry.Tag) int { return entry.TagSize })
	return t
}

// Prefix begins all the Tags' keys.
func (t *Tags) Prefix() string { return t.keys.Prefix }

// Close tries the queued invalidations once more.
func (t *Tags) Close() error { return t.queue.Close() }

// Invalidate makes the entries of tags invalid. If that fails it returns the first error and
// keeps trying, unless unqueued says that the queue is full.
func (t *Tags) Invalidate(ctx context.Context, tags []entry.Tag) (err, unqueued error) {
	now := t.clock.Add(1)
	for _, tag := range tags {
		raise(t.counterOf(tag), now)
	}
	sent := t.queue.Now()
	var failed []entry.Tag
	for i, failure := range t.send(ctx, tags) {
		if failure == nil {
			t.queue.Remove(tags[i], sent)
		} else {
			failed, err = append(failed, tags[i]), cmp.Or(err, failure)
		}
	}
	unqueued = t.queue.Add(err, failed...)
	t.dropLocal(failed) // again, since a read may have kept a token before the tag was queued
	return err, unqueued
}

// send returns an error or nil for each tag.
func (t *Tags) send(ctx context.Context, tags []entry.Tag) []error {
	// The log comes first. Otherwise a load could get a new token after the delete, and
	// pass the log before the write.
	failures := t.keys.Record(ctx, tags)
	// Even if that failed, this invalidates all that is stored so far.
	for i, err := range t.keys.Delete(ctx, tags) {
		failures[i] = cmp.Or(failures[i], err)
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

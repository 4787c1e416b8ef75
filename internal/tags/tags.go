// Package tags makes an entry look absent once one of its tags has been invalidated.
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
package tags

import (
	"cmp"
	"context"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/redis/go-redis/v9"

	"github.com/typedcache/typedcache/internal/conn"
	"github.com/typedcache/typedcache/internal/local"
	"github.com/typedcache/typedcache/internal/store"
	"github.com/typedcache/typedcache/internal/store/entry"
	"github.com/typedcache/typedcache/internal/work"
)

// Group is the tags under one prefix, as the caches that share them in this process see them.
type Group struct {
	keys   store.TagKeys
	client redis.UniversalClient
	queue  *work.Queue[entry.Tag] // of invalidations that have failed

	clock atomic.Uint64
	// invalidatedAt has the Moment of the last invalidation here, many tags to a counter.
	invalidatedAt [4096]atomic.Uint64

	tiers sync.Map // the set of *local.Tier that hold tokens
}

// Moment orders the starts of loads and of this process's invalidations.
type Moment uint64

// NewGroup returns a Group whose commands go through c, which is a Conn of client.
func NewGroup(client redis.UniversalClient, c *conn.Conn, prefix string) *Group {
	g := &Group{keys: store.TagKeys{Conn: c, Prefix: prefix}, client: client}
	g.queue = work.NewQueue(g.send, func(entry.Tag) int { return entry.TagSize })
	return g
}

// Prefix begins all the Group's keys.
func (g *Group) Prefix() string { return g.keys.Prefix }

// Close tries the queued invalidations once more.
func (g *Group) Close() error { return g.queue.Close() }

// Invalidate makes the entries of tags invalid. If that fails it returns the first error and
// keeps trying, unless unqueued says that the queue is full.
func (g *Group) Invalidate(ctx context.Context, tags []entry.Tag) (err, unqueued error) {
	now := g.clock.Add(1)
	for _, tag := range tags {
		raise(g.counterOf(tag), now)
	}
	sent := g.queue.Now()
	var failed []entry.Tag
	for i, failure := range g.send(ctx, tags) {
		if failure == nil {
			g.queue.Remove(tags[i], sent)
		} else {
			failed, err = append(failed, tags[i]), cmp.Or(err, failure)
		}
	}
	unqueued = g.queue.Add(err, failed...)
	g.dropLocal(failed) // again, since a read may have kept a token before the tag was queued
	return err, unqueued
}

// send returns an error or nil for each tag.
func (g *Group) send(ctx context.Context, tags []entry.Tag) []error {
	// The log comes first. Otherwise a load could get a new token after the delete, and
	// pass the log before the write.
	failures := g.keys.Record(ctx, tags)
	// Even if that failed, this invalidates all that is stored so far.
	for i, err := range g.keys.Delete(ctx, tags) {
		failures[i] = cmp.Or(failures[i], err)
	}
	g.dropLocal(tags)
	return failures
}

func (g *Group) dropLocal(tags []entry.Tag) {
	for tier := range g.tiers.Range {
		for _, tag := range tags {
			tier.(*local.Tier).Drop(store.TagName(tag))
		}
	}
}

func (g *Group) counterOf(tag entry.Tag) *atomic.Uint64 {
	return &g.invalidatedAt[(int(tag[0])<<8|int(tag[1]))%len(g.invalidatedAt)]
}

func raise(counter *atomic.Uint64, to uint64) {
	old := counter.Load()
	for old < to && !counter.CompareAndSwap(old, to) {
		old = counter.Load()
	}
}

// Now is for InvalidatedSince.
func (g *Group) Now() Moment { return Moment(g.clock.Load()) }

// InvalidatedSince reports whether this process may have invalidated one of tags after
// that moment. It is all that can be known while Redis is away.
func (g *Group) InvalidatedSince(moment Moment, tags []entry.Tag) bool {
	return slices.ContainsFunc(tags, func(tag entry.Tag) bool { return Moment(g.counterOf(tag).Load()) > moment })
}

// keysFor lets a cache on the Group's own client use its Conn, and so share its round trips.
func (g *Group) keysFor(client redis.UniversalClient, c *conn.Conn) store.TagKeys {
	if reflect.ValueOf(client).Comparable() && client == g.client {
		return store.TagKeys{Conn: c, Prefix: g.keys.Prefix}
	}
	return g.keys
}

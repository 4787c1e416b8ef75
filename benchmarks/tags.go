package main

import (
	"fmt"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/internal/redistest"
)

// tagged is a cache whose entries have two tags each: one of their own, and one
// that a hundredth of them share.
type tagged struct {
	reads[login]
	typedCache *typedcache.Typed[login]
	tags       [][]string // The tags of each key.
}

// newTagged stores the entries. The cache and its Tags share the client, so they can share round trips.
func newTagged(l *lab, prefix string, client *redis.Client, local typedcache.LocalOptions) tagged {
	group := must(typedcache.NewTags(client, typedcache.TagOptions{Prefix: l.prefix + "tags:" + prefix}))
	l.onClose(func() { _ = group.Close() })
	t := tagged{reads: logins(l, prefix)}
	t.typedCache = t.cache(client, typedcache.Options{Tags: group, Local: local})
	for i, key := range t.keys {
		t.tags = append(t.tags, []string{"user:" + key, fmt.Sprint("tenant:", i%100)})
	}
	l.forEachKey(func(i int) error {
		key := t.keys[i]
		return t.typedCache.Set(ctx, key, t.values[key], typedcache.WithTags(t.tags[i]...))
	})
	return t
}

func (t tagged) hinted() contender {
	load := neverLoad[login]
	return contender{name: oursHinted, op: func(i int) error {
		i %= len(t.keys)
		return errOf(t.typedCache.GetOrLoad(ctx, t.keys[i], load, typedcache.WithTags(t.tags[i]...)))
	}}
}

func (t tagged) unhinted() contender { return t.typed(ctx, oursUnhinted, t.typedCache) }

func untagged(l *lab, client *redis.Client, local typedcache.LocalOptions) (contender, *typedcache.Typed[login]) {
	r := logins(l, "none:")
	c := r.fill(client, typedcache.Options{Local: local})
	return r.typed(ctx, noTags, c), c
}

func taggedHits(l *lab) []contender {
	t := newTagged(l, "with:", l.client(l.addr), typedcache.LocalOptions{})
	bare, _ := untagged(l, l.client(l.addr), typedcache.LocalOptions{})
	return []contender{t.hinted(), t.unhinted(), bare}
}

// taggedLocalHits has a cache for each contender, so that each one's Stats are its own.
func taggedLocalHits(l *lab) []contender {
	with := newTagged(l, "with:", l.client(l.addr), localTier)
	without := newTagged(l, "sans:", l.client(l.addr), localTier)
	bare, bareCache := untagged(l, l.client(l.addr), localTier)
	return []contender{
		localOnly(l, with.hinted(), with.typedCache.Stats),
		localOnly(l, without.unhinted(), without.typedCache.Stats),
		localOnly(l, bare, bareCache.Stats),
	}
}

// tripCount is how many round trips a lone call takes.
type tripCount struct {
	call         string
	trips, limit int
}

// countTrips uses a client of its own, because recording commands would slow a client that is timed.
func countTrips(l *lab) []tripCount {
	client := l.client(l.addr)
	tap := redistest.NewTap(client)
	// The median leaves out the first read of a key, a call that sends its script, and background work.
	count := func(call string, limit int, c contender) tripCount {
		var trips []int
		for i := range 21 {
			tap.Take()
			check(c.op(i % 3))
			trips = append(trips, len(tap.Take()))
		}
		slices.Sort(trips)
		return tripCount{call, trips[len(trips)/2], limit}
	}
	remote := newTagged(l, "remote:", client, typedcache.LocalOptions{})
	local := newTagged(l, "local:", client, localTier)
	localHit := localOnly(l, local.unhinted(), local.typedCache.Stats)
	bare, _ := untagged(l, client, typedcache.LocalOptions{})
	next, load := newKeys(), loaderTaking(0)
	miss := contender{op: func(int) error {
		key := "cold" + next()
		return errOf(remote.typedCache.GetOrLoad(ctx, key, load, typedcache.WithTags("user:"+key, "tenant:0")))
	}}
	return []tripCount{
		count("hit in a cache without Tags", 1, bare),
		count("tagged hit, WithTags", 1, remote.hinted()),
		count("tagged hit, no hint", 1, remote.unhinted()),
		count("tagged local hit", 0, localHit),
		count("tagged miss", 3, miss),
	}
}

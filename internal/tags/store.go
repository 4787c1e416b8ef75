package tags

import (
	"context"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/typedcache/typedcache/internal/conn"
	"github.com/typedcache/typedcache/internal/local"
	"github.com/typedcache/typedcache/internal/store"
	"github.com/typedcache/typedcache/internal/store/entry"
)

// Store is a store.Store whose entries are checked against their tags. This file has
// its reads. For a cache without tags, each method only passes its call on.
type Store struct {
	*store.Store
	group   *Group // nil without tags
	keys    store.TagKeys
	logLife time.Duration
	tier    *local.Tier // of tokens; nil without a local tier
}

// The log outlives a load by logSlack, which covers the time to the check. maxLogLife keeps the sum from overflowing.
const (
	logSlack   = 10 * time.Second
	maxLogLife = 24 * time.Hour
)

// NewStore returns the Store of a cache on client and its Conn. group may be nil.
func NewStore(entries *store.Store, group *Group, client redis.UniversalClient, c *conn.Conn, loadTimeout time.Duration) *Store {
	s := &Store{Store: entries, group: group, logLife: min(loadTimeout, maxLogLife) + logSlack}
	if group != nil {
		s.keys = group.keysFor(client, c)
	}
	return s
}

// Read returns one entry. hints are tags that it probably has, whose tokens then come
// in the same round trip.
func (s *Store) Read(ctx context.Context, ref store.Ref, detail store.Detail, hints []entry.Tag) store.Reading {
	if s.group == nil {
		return s.Store.Read(ctx, ref, detail)
	}
	hints = s.usable(hints)
	tickets := s.beginLocal(hints)
	reading, tokens, tokensLast := s.ReadOneWithTokens(ctx, ref, detail, s.keys, hints)
	hinted := tokenSet{hints[:len(tokens)], tokens}
	s.keepLocal(tickets, hinted)
	s.check(ctx, 1, func(int) *store.Reading { return &reading }, hinted, tokensLast)
	return reading
}

// ReadMany returns an entry for each ref.
func (s *Store) ReadMany(ctx context.Context, refs []store.Ref, detail store.Detail) []store.Reading {
	return s.ReadHinted(ctx, refs, detail, nil)
}

// ReadHinted is ReadMany with hints, as for Read.
func (s *Store) ReadHinted(ctx context.Context, refs []store.Ref, detail store.Detail, hints []entry.Tag) []store.Reading {
	if s.group == nil {
		return s.Store.ReadMany(ctx, refs, detail)
	}
	hints = s.usable(hints)
	tickets := s.beginLocal(hints)
	readings, tokens, tokensLast := s.ReadWithTokens(ctx, refs, detail, s.keys, hints)
	hinted := tokenSet{hints[:len(tokens)], tokens}
	s.keepLocal(tickets, hinted)
	s.check(ctx, len(readings), func(i int) *store.Reading { return &readings[i] }, hinted, tokensLast)
	return readings
}

// usable drops hints of which one is queued: its token may be read just before a retry deletes it.
func (s *Store) usable(hints []entry.Tag) []entry.Tag {
	if slices.ContainsFunc(hints, s.group.queue.Has) {
		return nil
	}
	return hints
}

// tokenSet is sorted tags with their tokens.
type tokenSet struct {
	tags   []entry.Tag
	tokens []store.Token
}

func (t tokenSet) find(tag entry.Tag) (token store.Token, known bool) {
	i, known := slices.BinarySearchFunc(t.tags, tag, compare)
	if known {
		token = t.tokens[i]
	}
	return token, known
}

// check is the one check of validity. It changes each of n readings that must not be
// served. Any token will do that was read after the call began, such as the hinted.
func (s *Store) check(ctx context.Context, n int, reading func(i int) *store.Reading, hinted tokenSet, hintedLast bool) {
	// A hint that was read before its entry may be older than the entry, so only its match counts.
	settles := func(tag entry.Tag, stamped string) bool {
		token, known := hinted.find(tag)
		return known && (token.Value == stamped || token.Err != nil || hintedLast)
	}
	var fetched tokenSet
	for i := range n {
		r := reading(i)
		// Before the tokens are read: a retry that gets through in between would
		// otherwise leave us with the old token and an empty queue.
		if mayBeServed(r) && s.anyQueued(r.Stamp) {
			*r = store.Reading{Entry: store.Entry{Kind: store.Deleting, Stuck: s.retryIsStuck(r.Stamp)}}
		}
		for tag, stamped := range r.Stamp.All() {
			if mayBeServed(r) && !settles(tag, stamped) {
				fetched.tags = append(fetched.tags, tag)
			}
		}
	}
	if len(fetched.tags) > 0 {
		fetched.tags = distinct(fetched.tags)
		tickets := s.beginLocal(fetched.tags)
		fetched.tokens = s.keys.Tokens(ctx, fetched.tags)
		s.keepLocal(tickets, fetched)
	}
	for i := range n {
		if r := reading(i); mayBeServed(r) {
			s.judge(r, fetched, hinted)
		}
	}
}

// mayBeServed is false for a stale value that was read only to see whether its refresh still runs.
func mayBeServed(r *store.Reading) bool {
	return r.Kind == store.Value || r.Kind == store.NotFound || r.Kind == store.Stale && !r.Brief
}

func (s *Store) anyQueued(stamp entry.Stamp) bool {
	for tag := range stamp.All() {
		if s.group.queue.Has(tag) {
			return true
		}
	}
	return false
}

// retryIsStuck reports whether a server that a queued tag of stamp needs is away.
func (s *Store) retryIsStuck(stamp entry.Stamp) bool {
	keys, failure := s.group.keys, s.group.queue.Failure()
	for tag := range stamp.All() {
		if s.group.queue.Has(tag) && keys.Away(tag, failure) {
			return true
		}
	}
	return keys.LogAway(failure)
}

// judge changes r unless all the tokens in its stamp are those that their tags have now.
// One that differs decides, even if another could not be read.
func (s *Store) judge(r *store.Reading, tokens, fallback tokenSet) {
	var failed store.Reading
	for tag, stamped := range r.Stamp.All() {
		token, known := tokens.find(tag)
		if !known {
			token, _ = fallback.find(tag)
		}
		switch {
		case token.Err != nil:
			// The entry's own server may be well, and so cannot tell callers to share a load.
			failed.Stuck = failed.Stuck || s.keys.Away(tag, token.Err)
			failed.Err = token.Err
		case token.Value != stamped:
			r.Kind = store.Invalidated
			return
		}
	}
	if failed.Err != nil {
		*r = failed
	}
}

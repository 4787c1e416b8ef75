package store

import (
	"context"
	"slices"

	"github.com/typedcache/typedcache/internal/store/entry"
)

// readTagged is ReadMany for a cache with tags. The tokens of the hints come in the same
// round trip as the entries, if both are on one client.
func (s *Store) readTagged(ctx context.Context, refs []Ref, detail ReadMode, hints []entry.Tag) []ReadReply {
	hints = s.usable(hints)
	tickets := s.beginLocal(hints)
	var along riders
	if s.tagKeys.Conn == s.conn {
		along.cmds = s.tagKeys.gets(hints)
	}
	readings := s.readUnchecked(ctx, refs, detail, &along)
	hinted := tokenSet{hints[:len(along.replies)], tokensOf(along.replies)}
	s.keepLocal(tickets, hinted)
	s.check(ctx, len(readings), func(i int) *ReadReply { return &readings[i] }, hinted, along.last)
	return readings
}

// usable drops hints of which one is queued: its token may be read just before a retry deletes it.
func (s *Store) usable(hints []entry.Tag) []entry.Tag {
	if slices.ContainsFunc(hints, s.Tags.queue.Has) {
		return nil
	}
	return hints
}

// tokenSet is sorted tags with their tokens.
type tokenSet struct {
	tags   []entry.Tag
	tokens []tagToken
}

func (t tokenSet) find(tag entry.Tag) (token tagToken, known bool) {
	i, known := slices.BinarySearchFunc(t.tags, tag, entry.CompareTags)
	if known {
		token = t.tokens[i]
	}
	return token, known
}

// check is the one check of validity. It changes each of n readings that must not be
// served. Any token will do that was read after the call began, such as the hinted.
func (s *Store) check(ctx context.Context, n int, reading func(i int) *ReadReply, hinted tokenSet, hintedLast bool) {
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
		if r.MayBeServed() && s.anyQueued(r.TagTokens) {
			*r = ReadReply{Contents: Contents{State: Deleting, Unavailable: s.retryIsStuck(r.TagTokens)}}
		}
		for tag, stamped := range r.TagTokens.All() {
			if r.MayBeServed() && !settles(tag, stamped) {
				fetched.tags = append(fetched.tags, tag)
			}
		}
	}
	if len(fetched.tags) > 0 {
		fetched.tags = entry.Distinct(fetched.tags)
		tickets := s.beginLocal(fetched.tags)
		fetched.tokens = s.tagKeys.Tokens(ctx, fetched.tags)
		s.keepLocal(tickets, fetched)
	}
	for i := range n {
		if r := reading(i); r.MayBeServed() {
			s.judge(r, fetched, hinted)
		}
	}
}

func (s *Store) anyQueued(stamp entry.TagTokens) bool {
	for tag := range stamp.All() {
		if s.Tags.queue.Has(tag) {
			return true
		}
	}
	return false
}

// retryIsStuck reports whether a server that a queued tag of stamp needs is away.
func (s *Store) retryIsStuck(stamp entry.TagTokens) bool {
	keys, failure := s.Tags.keys, s.Tags.queue.Failure()
	for tag := range stamp.All() {
		if s.Tags.queue.Has(tag) && keys.Away(tag, failure) {
			return true
		}
	}
	return keys.LogAway(failure)
}

// judge changes r unless all the tokens in its stamp are those that their tags have now.
// One that differs decides, even if another could not be read.
func (s *Store) judge(r *ReadReply, tokens, fallback tokenSet) {
	var failed ReadReply
	for tag, stamped := range r.TagTokens.All() {
		token, known := tokens.find(tag)
		if !known {
			token, _ = fallback.find(tag)
		}
		switch {
		case token.Err != nil:
			// The entry's own server may be well, and so cannot tell callers to share a load.
			failed.Unavailable = failed.Unavailable || s.tagKeys.Away(tag, token.Err)
			failed.Err = token.Err
		case token.Value != stamped:
			r.State = Invalidated
			return
		}
	}
	if failed.Err != nil {
		*r = failed
	}
}

package store

import (
	"context"

	"github.com/typedcache/typedcache/internal/store/entry"
	"github.com/typedcache/typedcache/internal/store/tags"
)

// readTagged is [Store.ReadMany] for a cache with tags.
func (s *Store) readTagged(ctx context.Context, refs []Ref, mode ReadMode, hints []entry.Tag) []ReadReply {
	hinted := s.tags.BeginHintedRead(hints)
	extra := extraCmds{cmds: hinted.Cmds}
	replies := s.readUnchecked(ctx, refs, mode, &extra)
	known := s.tags.EndHintedRead(hinted, extra.replies, extra.ranLast)
	s.validate(ctx, len(replies), func(i int) *ReadReply { return &replies[i] }, known)
	return replies
}

// validate checks the tags of n replies, and changes each reply whose entry must not be served.
func (s *Store) validate(ctx context.Context, n int, reply func(i int) *ReadReply, known tags.Tokens) {
	checks := make([]tags.Check, n)
	for i := range checks {
		if r := reply(i); r.MayBeServed() {
			checks[i].TagTokens = r.TagTokens
		}
	}
	s.tags.Validate(ctx, checks, known)
	for i, check := range checks {
		switch r := reply(i); {
		case check.Err != nil:
			*r = ReadReply{Contents: Contents{Unavailable: check.Unavailable}, Err: check.Err}
		case check.Validity == tags.Queued:
			*r = ReadReply{Contents: Contents{State: Deleting, Unavailable: check.Unavailable}}
		case check.Validity != tags.Valid:
			r.State, r.MaybeTagHeld = Invalidated, check.Validity == tags.Held
		}
	}
}

// acquireTagged is [Store.AcquireLeases] for a cache with tags.
func (s *Store) acquireTagged(ctx context.Context, opts LeaseOptions, requests []LeaseRequest) []WriteReply {
	start := s.tags.BeginLoad(s.LoadTimeout)
	extra := extraCmds{cmds: start.Cmds}
	replies := s.acquireUnchecked(ctx, opts, requests, &extra)
	s.tags.FinishBeginLoad(ctx, start, extra.replies)
	for i := range replies {
		replies[i].LoadStart = start
	}
	s.validate(ctx, len(replies), func(i int) *ReadReply { return &replies[i].ReadReply }, tags.Tokens{})
	return replies
}

// updateTaggedLeases is [Store.UpdateLeases] for updates of which some have tags.
func (s *Store) updateTaggedLeases(ctx context.Context, updates []LeaseUpdate, start *tags.LoadStart) []WriteReply {
	results := make([]tags.Attachment, len(updates))
	for i := range updates {
		results[i] = s.attachment(&updates[i].Item, updates[i].TTL)
	}
	outdated, err := s.tags.CheckLoad(ctx, start, results)
	refused := func(i int) bool { return len(updates[i].Tags) > 0 && (err != nil || outdated[i]) }
	for i := range updates {
		updates[i].TagTokens = results[i].TagTokens
		if refused(i) {
			updates[i].Action = Remove
		}
	}
	replies := s.updateLeasesUnchecked(ctx, updates)
	for i := range replies {
		switch {
		case !refused(i):
		case err != nil:
			replies[i].Status, replies[i].Err = Refused, err
		default:
			replies[i].Status = Outdated
		}
	}
	return replies
}

package store

import (
	"context"
	"slices"

	"github.com/typedcache/typedcache/internal/store/entry"
	"github.com/typedcache/typedcache/internal/store/tags"
)

// readTagged is [Store.ReadMany] for a cache with tags.
func (s *Store) readTagged(ctx context.Context, refs []Ref, mode ReadMode, given []entry.Tag) []ReadReply {
	checks := make([]tags.Check, len(refs))
	expected := slices.Clone(given)
	for i, ref := range refs {
		checks[i].SeenBefore = s.hints.Get(ref.Key)
		expected = appendTags(expected, checks[i].SeenBefore)
	}
	hinted := s.tags.BeginHintedRead(entry.Distinct(expected))
	extra := extraCmds{cmds: hinted.Cmds}
	replies := s.readIgnoringTags(ctx, refs, mode, &extra)
	known := s.tags.EndHintedRead(hinted, extra.replies, extra.ranLast)
	for i := range replies {
		if replies[i].MayBeServed() {
			s.hints.Remember(refs[i].Key, replies[i].TagTokens)
		}
	}
	s.validateWith(ctx, checks, func(i int) *ReadReply { return &replies[i] }, known)
	return replies
}

func appendTags(list []entry.Tag, tagTokens entry.TagTokens) []entry.Tag {
	list = slices.Grow(list, tagTokens.Len())
	for tag := range tagTokens.All() {
		list = append(list, tag)
	}
	return list
}

// validate checks the tags of n replies, and changes each reply whose entry must not be served.
func (s *Store) validate(ctx context.Context, n int, reply func(i int) *ReadReply, known tags.Tokens) {
	s.validateWith(ctx, make([]tags.Check, n), reply, known)
}

// validateWith is [Store.validate] with a check for each reply, of which only SeenBefore may be set.
func (s *Store) validateWith(ctx context.Context, checks []tags.Check, reply func(i int) *ReadReply, known tags.Tokens) {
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

// acquireTagged is [Store.AcquireLeases] for a cache with tags. It also fetches the tokens of the tags
// that the results will probably have: those in opts, and those that each key had before.
func (s *Store) acquireTagged(ctx context.Context, opts LeaseOptions, requests []LeaseRequest) []WriteReply {
	expected := slices.Clone(opts.Tags)
	for i := range requests {
		expected = appendTags(expected, s.hints.Get(requests[i].Key))
	}
	start, cmds := s.tags.BeginLoad(s.LoadTimeout, entry.Distinct(expected))
	extra := extraCmds{cmds: cmds}
	replies := s.acquireIgnoringTags(ctx, opts, requests, &extra)
	s.tags.RecordLoadStart(ctx, start, extra.replies)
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
	check, cmds := s.tags.CheckLoad(ctx, start, results)
	refused := func(i int) bool { return len(updates[i].Tags) > 0 && (check.Err != nil || check.Outdated[i]) }
	for i := range updates {
		updates[i].TagTokens = results[i].TagTokens
		s.hints.Remember(updates[i].Key, updates[i].TagTokens)
		if refused(i) {
			updates[i].Action = Remove
		}
	}
	extra := extraCmds{cmds: cmds}
	replies := s.updateLeasesIgnoringTags(ctx, updates, &extra)
	s.tags.FinishCheckLoad(ctx, check, extra.replies)
	for i := range replies {
		switch {
		case !refused(i):
		case check.Err != nil:
			replies[i].Status, replies[i].Err = Refused, check.Err
		default:
			replies[i].Status = Outdated
		}
	}
	return replies
}

package store

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/typedcache/typedcache/internal/conn"
	"github.com/typedcache/typedcache/internal/store/entry"
	"github.com/typedcache/typedcache/internal/store/tags"
)

// TagCheck tells a script what is known about the tags of the entry that it will find. A script
// cannot check them itself, because the keys of tags may be on other Cluster nodes. The zero value
// is for an entry without tags.
type TagCheck struct {
	TagTokens entry.TagTokens
	Invalid   bool
	maybeHeld bool // See Contents.MaybeTagHeld.
}

// withTagCheck returns cmd with the first argument that lua/tagged.lua expects.
func (s *Store) withTagCheck(cmd conn.Cmd, check TagCheck) conn.Cmd {
	if s.Tags == nil {
		return cmd
	}
	sign := "+"
	if check.Invalid {
		sign = "-"
	}
	cmd.Args = slices.Concat([]any{sign + string(check.TagTokens)}, cmd.Args[1:])
	return cmd
}

// putTagged is [Store.Put] for a cache with tags.
func (s *Store) putTagged(ctx context.Context, opts WriteOptions, items []Item) []WriteReply {
	current, err := s.attachTags(ctx, opts, items)
	switch {
	case err != nil:
		return allFailed(err, len(items))
	case opts.respectsHolds() && current.AnyHeld():
		return []WriteReply{heldReply}
	}
	checks := make([]TagCheck, len(items))
	for i := range items {
		checks[i] = items[i].TagCheck
	}
	replies := s.runUntilChecked(ctx, checks, 0, func(indexes []int, checks []TagCheck) []WriteReply {
		if opts.respectsHolds() {
			if refusal, refused := s.refuseIfTagHeld(ctx, checks[0]); refused {
				return []WriteReply{refusal}
			}
		}
		some := make([]Item, len(indexes))
		for j, i := range indexes {
			some[j] = items[i]
			some[j].TagCheck = checks[j]
		}
		return s.putIgnoringTags(ctx, opts, some)
	})
	if opts.mayKeepTTL() {
		s.extendToKeptTTLs(ctx, opts, items, replies)
	}
	return replies
}

// respectsHolds is true for the writes of SetNX and Update, which have a single item.
func (o WriteOptions) respectsHolds() bool { return o.If == IfAbsent || o.If == IfDigest }

var heldReply = WriteReply{Status: Refused, ReadReply: ReadReply{Contents: Contents{State: Held}}}

// refuseIfTagHeld returns the reply for a write that must not replace the checked entry, because one of
// that entry's tags is held or cannot be read.
func (s *Store) refuseIfTagHeld(ctx context.Context, check TagCheck) (_ WriteReply, refused bool) {
	if !check.maybeHeld {
		return WriteReply{}, false
	}
	validities, err := s.Tags.Examine(ctx, check.TagTokens)
	if err != nil {
		return failedWrite(err), true
	}
	return heldReply, slices.Contains(validities, tags.Held)
}

// attachTags adds the Tags of each item to its TagTokens, and returns the tokens that all its tags have now.
func (s *Store) attachTags(ctx context.Context, opts WriteOptions, items []Item) (tags.Tokens, error) {
	attachments := make([]tags.Attachment, len(items))
	var all []entry.Tag
	for i := range items {
		attachments[i] = s.attachment(&items[i], opts.expectedTTL(&items[i]))
		all = append(all, items[i].Tags...)
	}
	if err := s.Tags.FlushRetries(ctx, entry.Distinct(all)); err != nil {
		return tags.Tokens{}, err
	}
	current, err := s.tags.Attach(ctx, attachments)
	for i := range items {
		items[i].TagTokens = attachments[i].TagTokens
		s.hints.Remember(items[i].Key, items[i].TagTokens)
	}
	return current, err
}

func (s *Store) attachment(item *Item, ttl time.Duration) tags.Attachment {
	return tags.Attachment{Tags: item.Tags, TagTokens: item.TagTokens, KeyTTL: s.keyTTL(ttl), CheckOnly: item.TTL == 0}
}

// runUntilChecked returns a reply for each of checks, by calling run with their indexes.
//
// A script that finds an entry whose tags have not been checked does nothing, and replies
// [Unchecked]. Those tags are then checked, and the script is run again. If newTTL is not zero,
// the keys of the tags are first made to outlive it.
func (s *Store) runUntilChecked(
	ctx context.Context, checks []TagCheck, newTTL time.Duration, run func(indexes []int, checks []TagCheck) []WriteReply,
) []WriteReply {
	replies := make([]WriteReply, len(checks))
	indexes := make([]int, len(checks))
	for i := range indexes {
		indexes[i] = i
	}
	for len(indexes) > 0 {
		var unchecked []int
		var found []ReadReply
		for j, reply := range run(indexes, checks) {
			replies[indexes[j]] = reply
			if reply.Status == Unchecked {
				unchecked, found = append(unchecked, indexes[j]), append(found, reply.ReadReply)
			}
		}
		newChecks, failures := s.checkTags(ctx, found, newTTL)
		indexes, checks = nil, nil
		for j, i := range unchecked {
			if failures[j] != nil {
				replies[i] = failedWrite(failures[j])
			} else {
				indexes, checks = append(indexes, i), append(checks, newChecks[j])
			}
		}
	}
	return replies
}

// checkTags returns a TagCheck or an error for each of the entries that were found. It may change found.
func (s *Store) checkTags(ctx context.Context, found []ReadReply, newTTL time.Duration) ([]TagCheck, []error) {
	reply := func(i int) *ReadReply { return &found[i] }
	checks, failures := make([]TagCheck, len(found)), make([]error, len(found))
	for i := range found {
		checks[i].TagTokens = found[i].TagTokens
	}
	if newTTL == entry.NoExpiry {
		// Without this check, the other tags of an invalidated entry would keep their keys for ever.
		s.validate(ctx, len(found), reply, tags.Tokens{})
	}
	var toExtend []tags.Attachment
	for _, r := range found {
		if newTTL != 0 && r.State == Value && !s.tags.AnyQueued(r.TagTokens) {
			toExtend = append(toExtend, tags.Attachment{TagTokens: r.TagTokens, KeyTTL: s.keyTTL(newTTL)})
		}
	}
	s.validate(ctx, len(found), reply, s.tags.Extend(ctx, toExtend))
	for i := range found {
		checks[i].Invalid, checks[i].maybeHeld = !found[i].MayBeServed(), found[i].MaybeTagHeld
		failures[i] = found[i].Err
	}
	return checks, failures
}

// provisionalTTL is given to the keys of tags when an entry may or may not end up with NoExpiry.
// Nothing would give those keys a TTL again if they lost it for no reason.
const provisionalTTL = time.Hour

func (o WriteOptions) mayKeepTTL() bool { return o.KeepTTL && o.If != IfAbsent }

// expectedTTL is the TTL that item will probably have. A write that keeps an entry's TTL cannot
// know it beforehand: the entry may get another TTL meanwhile, or turn out to be invalid.
func (o WriteOptions) expectedTTL(item *Item) time.Duration {
	switch {
	case !o.mayKeepTTL():
		return item.TTL
	case o.If == IfDigest:
		return item.KeptTTL
	case item.TTL == entry.NoExpiry:
		return provisionalTTL
	}
	return item.TTL
}

// extendToKeptTTLs follows a write that kept the entries' TTLs. Where a TTL has turned out to be
// longer than expected, it extends the keys of the new tags. The tags that an entry had before
// need nothing, because whoever gave it that TTL has extended them.
func (s *Store) extendToKeptTTLs(ctx context.Context, opts WriteOptions, items []Item, replies []WriteReply) {
	var written []int
	var refs []Ref
	for i := range items {
		if replies[i].Status == Done && len(items[i].Tags) > 0 {
			written, refs = append(written, i), append(refs, items[i].Ref)
		}
	}
	var toExtend []tags.Attachment
	var failure error
	for j, r := range s.readIgnoringTags(ctx, refs, ReadHeader, &extraCmds{}) {
		failure = cmp.Or(failure, r.Err)
		if r.State == Value && r.TTL > opts.expectedTTL(&items[written[j]]) {
			toExtend = append(toExtend, tags.Attachment{TagTokens: r.TagTokens, KeyTTL: s.keyTTL(r.TTL)})
		}
	}
	failure = cmp.Or(failure, s.tags.Extend(ctx, toExtend).Err())
	// An Update has read the TTL, so only a race can have changed it. An error would make its
	// caller repeat an update that has already happened.
	if failure != nil && opts.If != IfDigest {
		for _, i := range written {
			replies[i].Err = failure
		}
	}
}

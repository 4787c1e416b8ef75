package store

import (
	"context"
	"slices"
	"time"

	"github.com/typedcache/typedcache/internal/conn"
	"github.com/typedcache/typedcache/internal/store/entry"
)

// The log outlives a load by logSlack, which covers the time to the check. maxLogLife keeps the sum from overflowing.
const (
	logSlack   = 10 * time.Second
	maxLogLife = 24 * time.Hour
)

// acquireTagged also marks the log. Each Result has the Mark, for its Settlement.
func (s *Store) acquireTagged(ctx context.Context, terms LeaseOptions, requests []LeaseRequest) []WriteReply {
	markCmd := s.tagKeys.markCmd(min(s.LoadTimeout, maxLogLife) + logSlack)
	var along riders
	if s.tagKeys.Conn == s.conn {
		along.cmds = []conn.Cmd{markCmd}
	}
	results := s.acquireUnchecked(ctx, terms, requests, &along)
	if along.replies == nil {
		along.replies = []conn.Reply{s.tagKeys.Conn.Do(ctx, markCmd)}
	}
	mark := markOf(along.replies[0])
	for i := range results {
		results[i].LogPosition = mark
	}
	s.check(ctx, len(results), func(i int) *ReadReply { return &results[i].ReadReply }, tokenSet{}, false)
	return results
}

// stampAndCheck returns for each settlement Done, Outdated or an error.
func (s *Store) stampAndCheck(ctx context.Context, settlements []LeaseUpdate, mark *LogPosition) []WriteReply {
	verdicts := make([]WriteReply, len(settlements))
	var all []entry.Tag
	items := make([]*Item, len(settlements))
	for i := range settlements {
		st := &settlements[i]
		all = append(all, st.Tags...)
		items[i] = &st.Item
		// Before the log is checked: a retry that gets through in between writes the log.
		verdicts[i].Status = Done
		if slices.ContainsFunc(st.Tags, s.Tags.queue.Has) {
			verdicts[i].Status = Outdated
		}
	}

	var tokens tokenSet
	var invalidated map[entry.Tag]bool
	err := mark.Err
	if err == nil {
		tokens, err = s.stamp(ctx, WriteOptions{}, items, false)
	}
	if err == nil {
		// After the tokens. Otherwise a whole Invalidate could fit in between, and we
		// would stamp the old result with a new token.
		invalidated, err = s.tagKeys.InvalidatedSince(ctx, mark, entry.Distinct(all))
	}
	for i := range settlements {
		switch tags := settlements[i].Tags; {
		case len(tags) > 0 && err != nil:
			verdicts[i] = WriteReply{ReadReply: ReadReply{Err: err}}
		case slices.ContainsFunc(tags, func(tag entry.Tag) bool { return invalidated[tag] }), tokens.outdate(settlements[i].TagTokens):
			verdicts[i].Status = Outdated
		}
	}
	return verdicts
}

// outdate reports whether a tag of stamp is held, or has lost the token that a loader's own read found.
func (t tokenSet) outdate(stamp entry.TagTokens) bool {
	for tag, stamped := range stamp.All() {
		token, _ := t.find(tag)
		if entry.IsHold(token.Value) || stamped != noToken && stamped != token.Value {
			return true
		}
	}
	return false
}

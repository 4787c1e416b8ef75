package store

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/typedcache/typedcache/internal/store/entry"
)

// noToken is stamped for a tag that has none to give, such as a held one. It matches nothing.
const noToken = "----------------"

// stamp adds each item's Tags to its Stamp, and makes the keys of all its tags outlive it.
// A tag that is in the Stamp already keeps its token, so that an entry which has been
// invalidated since it was read stays so. No token is made for an item without a Life.
func (s *Store) stamp(ctx context.Context, w WriteOptions, items []*Item, forWrite bool) (tokenSet, error) {
	covers := map[entry.Tag]tagCover{}
	added := make([][]entry.Tag, len(items))
	for i, item := range items {
		life := s.keyLife(expectedLife(w, item))
		kept := item.TagTokens.Tags()
		added[i] = slices.DeleteFunc(slices.Clone(item.Tags), func(tag entry.Tag) bool { return entry.Includes(kept, tag) })
		if len(kept)+len(added[i]) > entry.MaxTags {
			return tokenSet{}, entry.ErrTooManyTags
		}
		for j, tag := range slices.Concat(kept, added[i]) {
			needsToken := j >= len(kept) && item.TTL > 0
			covers[tag] = tagCover{Tag: tag, Life: max(covers[tag].Life, life), Make: covers[tag].Make || needsToken}
		}
	}
	tokens := s.cover(ctx, slices.Collect(maps.Values(covers)), forWrite)
	for _, token := range tokens.tokens {
		if token.Err != nil {
			return tokenSet{}, token.Err
		}
	}
	for i, item := range items {
		stamp := []byte(item.TagTokens)
		for _, tag := range added[i] {
			token, _ := tokens.find(tag)
			if len(token.Value) != entry.TokenSize {
				token.Value = noToken
			}
			stamp = entry.AppendPair(stamp, tag, token.Value)
		}
		item.TagTokens = entry.TagTokens(stamp)
	}
	return tokens, nil
}

func (s *Store) cover(ctx context.Context, covers []tagCover, forWrite bool) tokenSet {
	slices.SortFunc(covers, func(a, b tagCover) int { return entry.CompareTags(a.Tag, b.Tag) })
	tags := make([]entry.Tag, len(covers))
	for i, cover := range covers {
		tags[i] = cover.Tag
	}
	return tokenSet{tags, s.tagKeys.Cover(ctx, covers, forWrite)}
}

// putTagged stamps items and stores them.
func (s *Store) putTagged(ctx context.Context, w WriteOptions, items []Item) []WriteReply {
	if err := s.prepare(ctx, w, items); err != nil {
		return allFailed(err, len(items))
	}
	checks := make([]TagCheck, len(items))
	for i := range items {
		checks[i] = items[i].TagCheck
	}
	results := s.untilChecked(ctx, checks, 0, func(open []int, checks []TagCheck) []WriteReply {
		part := make([]Item, len(open))
		for j, i := range open {
			part[j] = items[i]
			part[j].TagCheck = checks[j]
		}
		return s.putUnchecked(ctx, w, part)
	})
	if keepsLife(w) {
		s.coverKeptLives(ctx, w, items, results)
	}
	return results
}

// prepare does all that must come before a write of items.
func (s *Store) prepare(ctx context.Context, w WriteOptions, items []Item) error {
	var tagged []*Item
	for i := range items {
		item := &items[i]
		if len(item.Tags) == 0 && item.TagTokens == "" {
			continue
		}
		// The retry would invalidate the new entry, which is better done to the old ones first.
		if err := s.Tags.queue.Flush(ctx, item.Tags...); err != nil {
			return err
		}
		tagged = append(tagged, item)
	}
	_, err := s.stamp(ctx, w, tagged, true)
	return err
}

// untilChecked returns a Result for each of checks, by calling act with their indexes. A script
// that meets a stamp which has not been checked does nothing, and is called again with the
// check. If newLife is not 0, the keys of the tags are first made to outlive it.
func (s *Store) untilChecked(ctx context.Context, checks []TagCheck, newLife time.Duration, act func(open []int, checks []TagCheck) []WriteReply) []WriteReply {
	results := make([]WriteReply, len(checks))
	open := make([]int, len(checks))
	for i := range open {
		open[i] = i
	}
	for len(open) > 0 {
		var unchecked []int
		var met []ReadReply
		for j, result := range act(open, checks) {
			results[open[j]] = result
			if result.Status == Unchecked {
				unchecked, met = append(unchecked, open[j]), append(met, result.ReadReply)
			}
		}
		found, failures := s.checkStamps(ctx, met, newLife)
		open, checks = nil, nil
		for j, i := range unchecked {
			if failures[j] != nil {
				results[i] = WriteReply{ReadReply: ReadReply{Err: failures[j]}}
			} else {
				open, checks = append(open, i), append(checks, found[j])
			}
		}
	}
	return results
}

// checkStamps returns a Check or an error for each value or not-found, and may change them.
func (s *Store) checkStamps(ctx context.Context, readings []ReadReply, newLife time.Duration) ([]TagCheck, []error) {
	reading := func(i int) *ReadReply { return &readings[i] }
	checks, failures := make([]TagCheck, len(readings)), make([]error, len(readings))
	for i := range readings {
		checks[i].TagTokens = readings[i].TagTokens
	}
	if newLife == entry.NoExpiry {
		// Otherwise the other tags of an invalidated entry would keep their keys for ever.
		s.check(ctx, len(readings), reading, tokenSet{}, false)
	}
	var covers []tagCover
	for _, r := range readings {
		if newLife != 0 && r.State == Value && !s.anyQueued(r.TagTokens) {
			covers = s.appendCovers(covers, r.TagTokens, newLife)
		}
	}
	s.check(ctx, len(readings), reading, s.cover(ctx, covers, true), true)
	for i := range readings {
		checks[i].Invalid, failures[i] = !readings[i].MayBeServed(), readings[i].Err
	}
	return checks, failures
}

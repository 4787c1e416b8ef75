package store

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/typedcache/typedcache/internal/store/entry"
)

// A write that keeps an entry's life cannot know that life beforehand: the entry may get
// another meanwhile, or turn out to be invalid. So the keys of its tags first get the life
// that is expected, and after the write the one that it has, if that is longer.

// interimLife stands for a Forever that may not come true, since nothing would undo it.
const interimLife = time.Hour

func keepsLife(w WriteOptions) bool { return w.KeepTTL && w.If != IfAbsent }

// expectedLife is what the keys of item's tags must outlive before it is written.
func expectedLife(w WriteOptions, item *Item) time.Duration {
	switch {
	case !keepsLife(w):
		return item.TTL
	case w.If == IfDigest:
		return item.KeptTTL
	case item.TTL == entry.NoExpiry:
		return interimLife
	}
	return item.TTL
}

// coverKeptLives follows a write that keeps lives. The tags that an entry had before
// need nothing, since whoever lengthened its life has seen to them.
func (s *Store) coverKeptLives(ctx context.Context, w WriteOptions, items []Item, results []WriteReply) {
	var written []int
	var refs []Ref
	for i := range items {
		if results[i].Status == Done && len(items[i].Tags) > 0 {
			written, refs = append(written, i), append(refs, items[i].Ref)
		}
	}
	var covers []tagCover
	var failure error
	for j, r := range s.readUnchecked(ctx, refs, ReadHeader, &riders{}) {
		failure = cmp.Or(failure, r.Err)
		if r.State == Value && r.TTL > expectedLife(w, &items[written[j]]) {
			covers = s.appendCovers(covers, r.TagTokens, r.TTL)
		}
	}
	for _, token := range s.cover(ctx, longestOfEach(covers), true).tokens {
		failure = cmp.Or(failure, token.Err)
	}
	// An Update has read the life, which only a race makes wrong, and must not be repeated.
	if failure != nil && w.If != IfDigest {
		for _, i := range written {
			results[i].Err = failure
		}
	}
}

// appendCovers asks that the keys of the tags in stamp outlive an entry with that life.
func (s *Store) appendCovers(covers []tagCover, stamp entry.TagTokens, life time.Duration) []tagCover {
	for tag := range stamp.All() {
		covers = append(covers, tagCover{Tag: tag, Life: s.keyLife(life)})
	}
	return covers
}

func longestOfEach(covers []tagCover) []tagCover {
	slices.SortFunc(covers, func(a, b tagCover) int { return cmp.Or(entry.CompareTags(a.Tag, b.Tag), cmp.Compare(b.Life, a.Life)) })
	return slices.CompactFunc(covers, func(a, b tagCover) bool { return a.Tag == b.Tag })
}

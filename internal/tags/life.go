package tags

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/typedcache/typedcache/internal/store"
	"github.com/typedcache/typedcache/internal/store/entry"
)

// A write that keeps an entry's life cannot know that life beforehand: the entry may get
// another meanwhile, or turn out to be invalid. So the keys of its tags first get the life
// that is expected, and after the write the one that it has, if that is longer.

// interimLife stands for a Forever that may not come true, since nothing would undo it.
const interimLife = time.Hour

func keepsLife(w store.Write) bool { return w.KeepLife && w.If != store.IfAbsent }

// expectedLife is what the keys of item's tags must outlive before it is written.
func expectedLife(w store.Write, item *store.Item) time.Duration {
	switch {
	case !keepsLife(w):
		return item.Life
	case w.If == store.IfDigest:
		return item.KeptLife
	case item.Life == entry.Forever:
		return interimLife
	}
	return item.Life
}

// coverKeptLives follows a write that keeps lives. The tags that an entry had before
// need nothing, since whoever lengthened its life has seen to them.
func (s *Store) coverKeptLives(ctx context.Context, w store.Write, items []store.Item, results []store.Result) {
	var written []int
	var refs []store.Ref
	for i := range items {
		if results[i].Outcome == store.Done && len(items[i].Tags) > 0 {
			written, refs = append(written, i), append(refs, items[i].Ref)
		}
	}
	var covers []store.Cover
	var failure error
	for j, r := range s.Store.ReadMany(ctx, refs, store.Brief) {
		failure = cmp.Or(failure, r.Err)
		if r.Kind == store.Value && r.Life > expectedLife(w, &items[written[j]]) {
			covers = s.appendCovers(covers, r.Stamp, r.Life)
		}
	}
	for _, token := range s.cover(ctx, longestOfEach(covers), true).tokens {
		failure = cmp.Or(failure, token.Err)
	}
	// An Update has read the life, which only a race makes wrong, and must not be repeated.
	if failure != nil && w.If != store.IfDigest {
		for _, i := range written {
			results[i].Err = failure
		}
	}
}

// appendCovers asks that the keys of the tags in stamp outlive an entry with that life.
func (s *Store) appendCovers(covers []store.Cover, stamp entry.Stamp, life time.Duration) []store.Cover {
	for tag := range stamp.All() {
		covers = append(covers, store.Cover{Tag: tag, Life: s.KeyLife(life)})
	}
	return covers
}

func longestOfEach(covers []store.Cover) []store.Cover {
	slices.SortFunc(covers, func(a, b store.Cover) int { return cmp.Or(compare(a.Tag, b.Tag), cmp.Compare(b.Life, a.Life)) })
	return slices.CompactFunc(covers, func(a, b store.Cover) bool { return a.Tag == b.Tag })
}

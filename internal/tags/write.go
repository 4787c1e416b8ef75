package tags

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/typedcache/typedcache/internal/store"
	"github.com/typedcache/typedcache/internal/store/entry"
)

// stamp adds each item's Tags to its Stamp, and makes the keys of all its tags outlive it.
// A tag that is in the Stamp already keeps its token, so that an entry which has been
// invalidated since it was read stays so.
func (s *Store) stamp(ctx context.Context, w store.Write, items []*store.Item, forWrite bool) error {
	covers := map[entry.Tag]store.Cover{}
	for _, item := range items {
		life := s.KeyLife(expectedLife(w, item))
		kept := tagsOf(item.Stamp)
		item.Tags = slices.DeleteFunc(slices.Clone(item.Tags), func(tag entry.Tag) bool { return slices.Contains(kept, tag) })
		if len(kept)+len(item.Tags) > Max {
			return ErrTooMany
		}
		for i, tag := range slices.Concat(kept, item.Tags) {
			covers[tag] = store.Cover{Tag: tag, Life: max(covers[tag].Life, life), Make: covers[tag].Make || i >= len(kept)}
		}
	}
	tokens := s.cover(ctx, slices.Collect(maps.Values(covers)), forWrite)
	for _, token := range tokens.tokens {
		if token.Err != nil {
			return token.Err
		}
	}
	for _, item := range items {
		stamp := []byte(item.Stamp)
		for _, tag := range item.Tags {
			token, _ := tokens.find(tag)
			stamp = entry.AppendPair(stamp, tag, token.Value)
		}
		item.Stamp = entry.Stamp(stamp)
	}
	return nil
}

func (s *Store) cover(ctx context.Context, covers []store.Cover, forWrite bool) tokenSet {
	slices.SortFunc(covers, func(a, b store.Cover) int { return compare(a.Tag, b.Tag) })
	tags := make([]entry.Tag, len(covers))
	for i, cover := range covers {
		tags[i] = cover.Tag
	}
	return tokenSet{tags, s.keys.Cover(ctx, covers, forWrite)}
}

func tagsOf(stamp entry.Stamp) []entry.Tag {
	tags := make([]entry.Tag, 0, stamp.Len())
	for tag := range stamp.All() {
		tags = append(tags, tag)
	}
	return tags
}

// Put stamps items and stores them. It may change the items.
func (s *Store) Put(ctx context.Context, w store.Write, items ...store.Item) []store.Result {
	if s.group == nil {
		return s.Store.Put(ctx, w, items...)
	}
	if err := s.prepare(ctx, w, items); err != nil {
		return slices.Repeat([]store.Result{{Reading: store.Reading{Err: err}}}, len(items))
	}
	results := make([]store.Result, len(items))
	s.untilChecked(ctx, results, func(open []int, checks []store.Check) []store.Result {
		part := make([]store.Item, len(open))
		for j, i := range open {
			part[j] = items[i]
			if checks != nil {
				part[j].Check = checks[j]
			}
		}
		return s.Store.Put(ctx, w, part...)
	}, 0)
	if keepsLife(w) {
		s.coverKeptLives(ctx, w, items, results)
	}
	return results
}

// prepare does all that must come before a write of items.
func (s *Store) prepare(ctx context.Context, w store.Write, items []store.Item) error {
	var tagged []*store.Item
	for i := range items {
		item := &items[i]
		if len(item.Tags) == 0 && item.Stamp == "" {
			continue
		}
		// The retry would invalidate the new entry, which is better done to the old ones first.
		if err := s.group.queue.Flush(ctx, item.Tags...); err != nil {
			return err
		}
		tagged = append(tagged, item)
	}
	return s.stamp(ctx, w, tagged, true)
}

// ReadForUpdate gives Invalidated for a value with a tag that is invalidated, or queued to be.
func (s *Store) ReadForUpdate(ctx context.Context, ref store.Ref, ifLive bool) store.Result {
	result := s.Store.ReadForUpdate(ctx, ref, ifLive)
	if s.group == nil || result.Kind != store.Value {
		return result
	}
	switch checks, failures := s.checkStamps(ctx, []store.Reading{result.Reading}, 0); {
	case failures[0] != nil:
		return store.Result{Reading: store.Reading{Err: failures[0]}}
	case checks[0].Invalid:
		result.Kind = store.Invalidated
	}
	return result
}

// Take returns a valid value and deletes it.
func (s *Store) Take(ctx context.Context, ref store.Ref) store.Result {
	return s.checked(ctx, 0, func(check store.Check) store.Result { return s.Store.Take(ctx, ref, check) })
}

// Expire gives a valid value a new life, and revokes a lease.
func (s *Store) Expire(ctx context.Context, ref store.Ref, life time.Duration) store.Result {
	return s.checked(ctx, life, func(check store.Check) store.Result { return s.Store.Expire(ctx, ref, life, check) })
}

// Persist makes a valid value live Forever.
func (s *Store) Persist(ctx context.Context, ref store.Ref) store.Result {
	return s.checked(ctx, entry.Forever, func(check store.Check) store.Result { return s.Store.Persist(ctx, ref, check) })
}

// ReadAndExpire returns a valid value and gives it a new life.
func (s *Store) ReadAndExpire(ctx context.Context, ref store.Ref, life time.Duration) store.Result {
	return s.checked(ctx, life, func(check store.Check) store.Result { return s.Store.ReadAndExpire(ctx, ref, life, check) })
}

// checked is untilChecked for one entry.
func (s *Store) checked(ctx context.Context, newLife time.Duration, act func(store.Check) store.Result) store.Result {
	if s.group == nil {
		return act(store.Check{})
	}
	results := make([]store.Result, 1)
	s.untilChecked(ctx, results, func(_ []int, checks []store.Check) []store.Result {
		if checks == nil {
			return []store.Result{act(store.Check{})}
		}
		return []store.Result{act(checks[0])}
	}, newLife)
	return results[0]
}

// untilChecked fills in results by calling act with their indexes, at first without checks.
// A script that meets a stamp which has not been checked does nothing, and is called again
// with the check. If newLife is not 0, the keys of the tags are first made to outlive it.
func (s *Store) untilChecked(
	ctx context.Context, results []store.Result, act func(open []int, checks []store.Check) []store.Result, newLife time.Duration,
) {
	open := make([]int, len(results))
	for i := range open {
		open[i] = i
	}
	var checks []store.Check
	for len(open) > 0 {
		var unchecked []int
		var met []store.Reading
		for j, result := range act(open, checks) {
			results[open[j]] = result
			if result.Outcome == store.Unchecked {
				unchecked, met = append(unchecked, open[j]), append(met, result.Reading)
			}
		}
		found, failures := s.checkStamps(ctx, met, newLife)
		open, checks = nil, nil
		for j, i := range unchecked {
			if failures[j] != nil {
				results[i] = store.Result{Reading: store.Reading{Err: failures[j]}}
			} else {
				open, checks = append(open, i), append(checks, found[j])
			}
		}
	}
}

// checkStamps returns a Check or an error for each value or not-found, and may change them.
func (s *Store) checkStamps(ctx context.Context, readings []store.Reading, newLife time.Duration) ([]store.Check, []error) {
	reading := func(i int) *store.Reading { return &readings[i] }
	checks, failures := make([]store.Check, len(readings)), make([]error, len(readings))
	for i := range readings {
		checks[i].Stamp = readings[i].Stamp
	}
	if newLife == entry.Forever {
		// Otherwise the other tags of an invalidated entry would keep their keys for ever.
		s.check(ctx, len(readings), reading, tokenSet{}, false)
	}
	var covers []store.Cover
	for _, r := range readings {
		if newLife != 0 && r.Kind == store.Value && !s.anyQueued(r.Stamp) {
			covers = s.appendCovers(covers, r.Stamp, newLife)
		}
	}
	s.check(ctx, len(readings), reading, s.cover(ctx, covers, true), true)
	for i := range readings {
		checks[i].Invalid, failures[i] = !mayBeServed(&readings[i]), readings[i].Err
	}
	return checks, failures
}

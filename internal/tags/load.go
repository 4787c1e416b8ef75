package tags

import (
	"cmp"
	"context"
	"slices"

	"github.com/typedcache/typedcache/internal/store"
	"github.com/typedcache/typedcache/internal/store/entry"
)

// Acquire also marks the log. Each Result has the Mark, for its Settlement.
func (s *Store) Acquire(ctx context.Context, terms store.Terms, requests []store.LeaseRequest) []store.Result {
	if s.group == nil {
		return s.Store.Acquire(ctx, terms, requests)
	}
	results, mark := s.AcquireWithMark(ctx, terms, requests, s.keys, s.logLife)
	for i := range results {
		results[i].Mark = mark
	}
	s.check(ctx, len(results), func(i int) *store.Reading { return &results[i].Reading }, tokenSet{}, false)
	return results
}

// Settle stamps what it stores. A result with a tag that was invalidated since its Mark
// is Outdated, and its lease is removed. Settlements with tags must have one Mark.
func (s *Store) Settle(ctx context.Context, settlements []store.Settlement) []store.Result {
	tagged := slices.IndexFunc(settlements, func(st store.Settlement) bool { return len(st.Tags) > 0 })
	if tagged < 0 {
		return s.Store.Settle(ctx, settlements)
	}
	verdicts := s.stampAndCheck(ctx, settlements, settlements[tagged].Mark)
	for i, verdict := range verdicts {
		if verdict.Outcome != store.Done {
			settlements[i].Action = store.Remove
		}
	}
	results := s.Store.Settle(ctx, settlements)
	for i, verdict := range verdicts {
		if verdict.Outcome != store.Done {
			results[i].Outcome = verdict.Outcome
			results[i].Err = cmp.Or(verdict.Err, results[i].Err)
		}
	}
	return results
}

// stampAndCheck returns for each settlement Done, Outdated or an error.
func (s *Store) stampAndCheck(ctx context.Context, settlements []store.Settlement, mark *store.Mark) []store.Result {
	verdicts := make([]store.Result, len(settlements))
	var all []entry.Tag
	var stored []*store.Item
	for i := range settlements {
		st := &settlements[i]
		all = append(all, st.Tags...)
		if st.Action == store.StoreValue || st.Action == store.StoreNotFound {
			stored = append(stored, &st.Item)
		}
		// Before the log is checked: a retry that gets through in between writes the log.
		verdicts[i].Outcome = store.Done
		if slices.ContainsFunc(st.Tags, s.group.queue.Has) {
			verdicts[i].Outcome = store.Outdated
		}
	}

	var invalidated map[entry.Tag]bool
	err := mark.Err
	if err == nil {
		err = s.stamp(ctx, store.Write{}, stored, false)
	}
	if err == nil {
		// After the tokens. Otherwise a whole Invalidate could fit in between, and we
		// would stamp the old result with a new token.
		invalidated, err = s.keys.InvalidatedSince(ctx, mark, distinct(all))
	}
	for i := range settlements {
		switch tags := settlements[i].Tags; {
		case len(tags) > 0 && err != nil:
			verdicts[i] = store.Result{Reading: store.Reading{Err: err}}
		case slices.ContainsFunc(tags, func(tag entry.Tag) bool { return invalidated[tag] }):
			verdicts[i].Outcome = store.Outdated
		}
	}
	return verdicts
}

package compare

import (
	"reflect"
	"slices"
)

// maxSearches limits how many keys of one map are searched for among all the others. Without a
// limit, that would take quadratic time.
const maxSearches = 32

// maxShallowSteps limits how many parts looksSame compares.
const maxShallowSteps = 32

type mapEntry struct{ key, value reflect.Value }

func (c *comparer) maps(t *traits, want, got reflect.Value) {
	if want.Len() != got.Len() {
		c.record()
		return
	}
	if c.isShallow || want.Len() == 0 || !c.firstVisit(t, want, got) {
		return
	}
	var missing []mapEntry
	for key, value := range want.Seq2() {
		if other := got.MapIndex(key); other.IsValid() {
			c.within(element, t.elem.get(), value, other)
		} else if len(missing) < maxSearches {
			missing = append(missing, mapEntry{key, value})
		}
	}
	if len(missing) > 0 {
		c.searchFor(t, missing, want, got)
	}
}

// searchFor pairs up the entries whose keys differ by ==, but may still have come back intact:
// pointers, times in another zone, and numbers of another type.
func (c *comparer) searchFor(t *traits, missing []mapEntry, want, got reflect.Value) {
	var spare []mapEntry
	for key, value := range got.Seq2() {
		if !want.MapIndex(key).IsValid() {
			spare = append(spare, mapEntry{key, value})
		}
	}
	for _, m := range missing {
		var matches []mapEntry
		for _, s := range spare {
			if c.looksSame(t.key.get(), m.key, s.key) {
				matches = append(matches, s)
			}
		}
		switch len(matches) {
		case 0:
			c.record()
		case 1:
			c.within(element, t.elem.get(), m.value, matches[0].value)
		default: // For example, two keys point to equal values.
			c.check(slices.ContainsFunc(matches, func(s mapEntry) bool { return c.looksSame(t.elem.get(), m.value, s.value) }))
		}
	}
}

// looksSame compares only the first few parts of two values, and only the length of maps. A search
// calls it for many pairs, and a key that is a pointer may lead to a whole graph with more maps to
// search.
func (c *comparer) looksSame(t *traits, want, got reflect.Value) bool {
	shallow := comparer{rules: c.rules, ownsBoth: c.ownsBoth, isShallow: true}
	shallow.values(t, want, got)
	return shallow.differences == 0
}

package compare

import (
	"reflect"
	"slices"
)

// maxSearches bounds the keys of one map that are searched for among all the
// others, which would otherwise take quadratic time.
const maxSearches = 32

// maxGlanceSteps bounds the parts that looksSame compares.
const maxGlanceSteps = 32

type entry struct{ key, value reflect.Value }

func (c *comparison) maps(want, got reflect.Value) {
	if want.Len() != got.Len() || c.exact && want.IsNil() != got.IsNil() {
		c.check(false)
		return
	}
	if c.isGlance || !c.firstVisit(want, got) {
		return
	}
	var missing []entry
	for key, value := range want.Seq2() {
		if other := got.MapIndex(key); other.IsValid() {
			c.within(element, value, other)
		} else if len(missing) < maxSearches {
			missing = append(missing, entry{key, value})
		}
	}
	if len(missing) > 0 {
		c.searchFor(missing, want, got)
	}
}

// searchFor pairs entries whose keys == does not find, though they may have come
// back whole: pointers, times in another zone, and numbers of another type.
func (c *comparison) searchFor(missing []entry, want, got reflect.Value) {
	var spare []entry
	for key, value := range got.Seq2() {
		if !want.MapIndex(key).IsValid() {
			spare = append(spare, entry{key, value})
		}
	}
	for _, m := range missing {
		var matches []entry
		for _, s := range spare {
			if c.looksSame(m.key, s.key) {
				matches = append(matches, s)
			}
		}
		switch len(matches) {
		case 0:
			c.check(false)
		case 1:
			c.within(element, m.value, matches[0].value)
		default: // such as two pointers to equal keys
			c.check(slices.ContainsFunc(matches, func(s entry) bool { return c.looksSame(m.value, s.value) }))
		}
	}
}

// looksSame compares the first few parts of two values, and of maps only the length.
// A search calls it for many pairs, and a pointer that is a key may lead to a whole
// graph, with more maps to search.
func (c *comparison) looksSame(want, got reflect.Value) bool {
	glance := comparison{rules: c.rules, allFields: c.allFields, exact: c.exact, isGlance: true}
	return len(run(glance, want, got)) == 0
}

package entry

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
)

// MaxTags is the most tags that an entry can have.
const MaxTags = 1000

// These errors say why an entry cannot have the tags that it was given.
var (
	ErrEmptyTag    = errors.New("a tag is empty")
	ErrTooManyTags = fmt.Errorf("too many tags: an entry can have %d", MaxTags)
)

// TagsOf returns the tags for names, sorted and without duplicates.
func TagsOf(names []string) ([]Tag, error) {
	if slices.Contains(names, "") {
		return nil, ErrEmptyTag
	}
	hashed := make([]Tag, len(names))
	for i, name := range names {
		hashed[i] = TagOf(name)
	}
	return Distinct(hashed), nil
}

// CheckTags returns an error if one of the names is empty, or if there are too many for one entry.
func CheckTags(names []string) error {
	if len(names) <= MaxTags && !slices.Contains(names, "") {
		return nil
	}
	var set TagSet
	set.Add(names)
	return set.err
}

// TagSet collects the tags of one entry. It never grows past [MaxTags]. The zero value is an empty
// set.
type TagSet struct {
	tags []Tag // They are sorted.
	err  error
}

// Add adds the tags for names. If a name is empty or the set is full, [TagSet.With] returns the
// error.
func (s *TagSet) Add(names []string) {
	for _, name := range names {
		tag := TagOf(name)
		i, known := slices.BinarySearchFunc(s.tags, tag, CompareTags)
		switch {
		case known:
		case name == "":
			s.err = ErrEmptyTag
		case len(s.tags) == MaxTags:
			s.err = cmp.Or(s.err, ErrTooManyTags)
		default:
			s.tags = slices.Insert(s.tags, i, tag)
		}
	}
}

// With returns the union of the set and others. The slice others must be sorted, and is not
// changed.
func (s *TagSet) With(others []Tag) ([]Tag, error) {
	if s.err != nil {
		return nil, s.err
	}
	return Union(others, s.tags)
}

// Union returns the tags that are in a or b, or [ErrTooManyTags]. Both slices must be sorted, and
// are not changed.
func Union(a, b []Tag) ([]Tag, error) {
	if len(b) == 0 {
		return a, nil
	}
	union := Distinct(slices.Concat(a, b))
	if len(union) > MaxTags {
		return nil, ErrTooManyTags
	}
	return union, nil
}

// Includes reports whether tag is among the sorted tags.
func Includes(tags []Tag, tag Tag) bool {
	_, found := slices.BinarySearchFunc(tags, tag, CompareTags)
	return found
}

// Distinct sorts tags in place and removes the duplicates.
func Distinct(tags []Tag) []Tag {
	slices.SortFunc(tags, CompareTags)
	return slices.Compact(tags)
}

// CompareTags orders tags by their bytes.
func CompareTags(a, b Tag) int { return bytes.Compare(a[:], b[:]) }

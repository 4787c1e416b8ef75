package tags

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/typedcache/typedcache/internal/store/entry"
)

// Max is the most tags that an entry can have.
const Max = 1000

// The errors of tags that an entry cannot have.
var (
	ErrEmpty   = errors.New("a tag is empty")
	ErrTooMany = fmt.Errorf("too many tags: an entry can have %d", Max)
)

// Hash returns the tags of names, sorted and each once.
func Hash(names []string) ([]entry.Tag, error) {
	if slices.Contains(names, "") {
		return nil, ErrEmpty
	}
	hashed := make([]entry.Tag, len(names))
	for i, name := range names {
		hashed[i] = entry.TagOf(name)
	}
	return distinct(hashed), nil
}

// Validate says why an entry cannot have the tags of names, if it cannot.
func Validate(names []string) error {
	if len(names) <= Max && !slices.Contains(names, "") {
		return nil
	}
	var set Set
	set.Add(names)
	return set.err
}

// Set gathers the tags of one entry, and never holds more than Max. The zero value is empty.
type Set struct {
	tags []entry.Tag // sorted
	err  error
}

// Add adds the tags of names. What is wrong with them comes out of With.
func (s *Set) Add(names []string) {
	for _, name := range names {
		tag := entry.TagOf(name)
		i, known := slices.BinarySearchFunc(s.tags, tag, compare)
		switch {
		case known:
		case name == "":
			s.err = ErrEmpty
		case len(s.tags) == Max:
			s.err = cmp.Or(s.err, ErrTooMany)
		default:
			s.tags = slices.Insert(s.tags, i, tag)
		}
	}
}

// With returns the Set's tags together with others, which must be sorted and are not changed.
func (s *Set) With(others []entry.Tag) ([]entry.Tag, error) {
	if len(s.tags) == 0 || s.err != nil {
		return others, s.err
	}
	union := distinct(slices.Concat(s.tags, others))
	if len(union) > Max {
		return nil, ErrTooMany
	}
	return union, nil
}

// distinct sorts tags in place, and drops the repeats.
func distinct(tags []entry.Tag) []entry.Tag {
	slices.SortFunc(tags, compare)
	return slices.Compact(tags)
}

func compare(a, b entry.Tag) int { return bytes.Compare(a[:], b[:]) }

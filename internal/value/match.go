package value

import (
	"fmt"
	"reflect"

	"github.com/typedcache/typedcache/internal/errs"
	"github.com/typedcache/typedcache/internal/value/fields"
)

// Match says how the fields of an entry compare with those of the reader's type.
type Match int

const (
	// HasAllFields means that the entry has all of the reader's fields, or that nothing is known.
	HasAllFields Match = iota
	// LacksFields means that the writer had some of the reader's fields, and no others.
	LacksFields
	// OtherFields means that the writer lacked one of the reader's fields, and had one that the reader
	// lacks. A field was renamed or changed its kind, or the value is of another type.
	OtherFields
)

var errMalformedList = fmt.Errorf("%w: its list of fields is malformed", errs.ErrCorrupt)

// typeLists has the lists of fields of one type in one format.
type typeLists struct {
	paths fields.List // This is the one that is written.
	pairs fields.List // The entries of earlier releases are compared with this one.
}

// listsOf returns the lists of t in each format. An entry is compared by the names that its own codec
// gave to the fields, and that may not be the codec that writes now.
func listsOf(t reflect.Type) map[fields.Format]*typeLists {
	lists := map[fields.Format]*typeLists{}
	for _, format := range fields.Formats {
		lists[format] = &typeLists{format.List(t), format.PairList(t)}
	}
	return lists
}

// Fields returns the list of fields to store with each value. It is empty with Plain, with a codec
// whose rules are not known, and if T has no stored fields.
func (c *Coder[T]) Fields() string { return c.list }

// MatchFields compares the list of fields that was stored with an entry to that of T. It returns an error,
// which matches [errs.ErrCorrupt], only together with [OtherFields].
func (c *Coder[T]) MatchFields(stored string) (Match, error) {
	if stored == c.list {
		return HasAllFields, nil
	}
	difference, isList := c.compareFields(stored)
	switch {
	case !isList:
		return OtherFields, errMalformedList
	case !difference.Lacks:
		return HasAllFields, nil
	case !difference.HasOther:
		return LacksFields, nil
	}
	return OtherFields, fmt.Errorf("%w: it was written from a type with other fields, and without %s as it is now",
		errs.ErrCorrupt, difference.Lacking)
}

// compareFields compares an entry's list with that of T. It returns false if the list is malformed.
func (c *Coder[T]) compareFields(stored string) (difference fields.Difference, isList bool) {
	if stored == "" || c.list == "" {
		return difference, true
	}
	mine, isKnown := c.lists[fields.FormatOfList(stored)]
	switch {
	case !isKnown:
		return difference, false
	case fields.IsPairList(stored):
		return mine.pairs.Compare(stored)
	}
	return mine.paths.Compare(stored)
}

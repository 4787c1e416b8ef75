package value

import (
	"fmt"
	"reflect"

	"github.com/typedcache/typedcache/internal/errs"
	"github.com/typedcache/typedcache/internal/value/fields"
)

// Fit says how the fields of an entry's writer compare with a reader's.
type Match int

const (
	// Whole means that the writer had all of the reader's fields, or that nothing is known.
	HasAllFields Match = iota
	// Older means that the writer had some of the reader's fields, and no others.
	LacksFields
	// Other means that the writer lacked a field of the reader's, and had one that the
	// reader lacks: a field was renamed, or the value is of another type.
	OtherFields
)

var errMalformedList = fmt.Errorf("%w: its list of fields is malformed", errs.ErrCorrupt)

// listsOf returns the list of t in each format. An entry is judged by the names that its
// own codec gives to the fields, which may not be the codec that writes now.
func listsOf(t reflect.Type) map[fields.Format]fields.List {
	lists := map[fields.Format]fields.List{}
	for _, format := range fields.Formats {
		lists[format] = format.List(t)
	}
	return lists
}

// Fields returns the list of fields to store with each value, or "" if there is none:
// with Plain, with a codec other than JSON and Msgpack, or if T has no stored fields.
func (c *Coder[T]) Fields() string { return c.list }

// Fit judges an entry by what Fields gave its writer. The error is set only for Other,
// and matches errs.ErrCorrupt.
func (c *Coder[T]) MatchFields(stored string) (Match, error) {
	if stored == c.list || stored == "" || c.list == "" {
		return HasAllFields, nil
	}
	mine, isKnown := c.lists[fields.Format(stored[0])]
	difference, isList := mine.Compare(stored)
	switch {
	case !isKnown || !isList:
		return OtherFields, errMalformedList
	case !difference.Lacks:
		return HasAllFields, nil
	case !difference.HasOther:
		return LacksFields, nil
	}
	return OtherFields, fmt.Errorf("%w: it was written from a type with other fields, and without %s", errs.ErrCorrupt, difference.Lacking)
}

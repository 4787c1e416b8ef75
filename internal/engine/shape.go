package engine

import (
	"github.com/typedcache/typedcache/internal/errs"
	"github.com/typedcache/typedcache/internal/store/entry"
	"github.com/typedcache/typedcache/internal/value"
)

// readPurpose says whether a read can fall back on a loader.
type readPurpose uint8

const (
	forRead readPurpose = iota
	forLoad
)

// checkShape compares the fields that a stored value was written with against those of T. It
// returns nil if the value is a hit, ErrMiss if it should be loaded again, and ErrCorrupt otherwise.
func (c *Cache[T]) checkShape(shape entry.Shape, purpose readPurpose) error {
	match, err := c.coder.MatchFields(shape.Fields)
	replaceable := shape.Origin == entry.FromLoader || shape.Origin == entry.FromSet && purpose == forLoad
	if match != value.HasAllFields && replaceable {
		return errs.ErrMiss
	}
	// The value may be the only copy, so a field that has been added since is just left empty.
	return err
}

// shapeFor returns the shape to store with a new value.
func (c *Cache[T]) shapeFor(origin entry.Origin) entry.Shape {
	return entry.ShapeOf(origin, c.coder.Fields())
}

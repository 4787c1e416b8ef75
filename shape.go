package typedcache

import (
	"github.com/typedcache/typedcache/internal/store/entry"
	"github.com/typedcache/typedcache/internal/value"
)

// purpose says whether a read has a loader to turn to.
type purpose uint8

const (
	toRead purpose = iota
	toLoad
)

// misfit says what becomes of a stored value that was written from another struct than T. It
// returns nil for a hit, ErrMiss for a miss, or else ErrCorrupt.
func (c *core[T]) misfit(shape entry.Shape, why purpose) error {
	fit, err := c.coder.MatchFields(shape.Fields)
	replaceable := shape.Origin == entry.FromLoader || shape.Origin == entry.FromSet && why == toLoad
	if fit != value.HasAllFields && replaceable {
		return ErrMiss
	}
	// This may be the only copy, so a field that has been added since is left empty.
	return err
}

func (c *core[T]) shape(origin entry.Origin) entry.Shape {
	return entry.ShapeOf(origin, c.coder.Fields())
}

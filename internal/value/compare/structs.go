package compare

import (
	"reflect"
	"slices"

	"github.com/typedcache/typedcache/internal/value/fields"
)

// structs compares two addressable structs.
func (c *comparer) structs(t *traits, want, got reflect.Value) {
	if len(c.rules.PartlyStored) > 0 {
		if stored, ok := c.rules.PartlyStored[want.Type()]; ok {
			c.storedFields(stored, want, got)
			return
		}
	}
	if t.load != nil {
		a, b := t.load(want), t.load(got)
		if c.differsWithin(element, traitsOf(a.Type()), a, b) {
			c.recordOpaque(want.Type())
		}
		return
	}
	var guarded []*fieldTraits
	for i := range t.fields {
		switch f := &t.fields[i]; {
		case f.isHidden && c.mayLose(t, f):
			c.skipped++
		case f.isGuarded && !c.ownsBoth:
			guarded = append(guarded, f)
		case !f.isHidden:
			c.within(f.name, f.traits.get(), fields.FieldOf(want, f.index), fields.FieldOf(got, f.index))
		case c.differsWithin(f.name, f.traits.get(), fields.FieldOf(want, f.index), fields.FieldOf(got, f.index)):
			c.recordField(t, f, want.Type())
		}
	}
	if len(guarded) > 0 {
		c.guardedFields(t, guarded, want, got)
	}
}

// storedFields compares only the stored fields of two structs whose other fields may be lost.
func (c *comparer) storedFields(stored []fields.StoredField, want, got reflect.Value) {
	c.skipped++
	for i := range stored {
		f := &stored[i]
		a, inWant := f.In(want)
		b, inGot := f.In(got)
		c.check(inWant == inGot)
		if inWant && inGot && !fields.IsLock(f.Type) {
			c.within(f.GoName, traitsOf(f.Type), a, b)
		}
	}
}

// mayLose reports whether the rules allow the loss of f, which is a hidden field of owner.
func (c *comparer) mayLose(owner *traits, f *fieldTraits) bool {
	isNamed := func(name string) bool { return slices.Contains(c.rules.Unstored, name) }
	return c.rules.IgnoreHidden && owner.hasVisible || slices.ContainsFunc(f.unstoredNames, isNamed)
}

// differsWithin reports whether two parts differ, and leaves it to the caller to record that.
func (c *comparer) differsWithin(step string, t *traits, want, got reflect.Value) bool {
	before := c.differences
	c.hiddenDepth++
	c.within(step, t, want, got)
	c.hiddenDepth--
	differs := c.differences > before
	c.differences = before
	return differs
}

// recordField records the loss of f, which is a field of a struct of type t.
func (c *comparer) recordField(owner *traits, f *fieldTraits, t reflect.Type) {
	// A struct without visible fields is one value to its users, who do not know its fields' names.
	outer := c.path
	if owner.hasVisible {
		c.path = append(c.path, f.name)
	}
	if f.isHidden {
		c.record(fields.Hidden{Owner: t, Name: f.name})
	} else {
		c.record()
	}
	c.path = outer
}

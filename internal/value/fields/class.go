// Package fields says which fields of a struct are stored, and under what names. It
// also answers the other questions about Go types that the codecs and the comparison
// of values have in common.
package fields

import (
	"reflect"
	"slices"
	"strings"
)

// Class says whether codecs in general are expected to store a field.
type Class int

// The classes of fields.
const (
	Visible    Class = iota // exported, or an embedded struct with visible fields
	Unexported              // or an embedded struct with nothing visible
	Excluded                // tagged "-"
	NoData                  // blank, or a lock
)

// ClassOf returns the class of f.
func ClassOf(f reflect.StructField) Class { return classWithin(nil, f) }

// classWithin classes f, which lies within the embedded structs outer.
func classWithin(outer []reflect.Type, f reflect.StructField) Class {
	if f.Name == "_" || IsLock(f.Type) {
		return NoData
	}
	if IsExcludedBy(f, "json") || IsExcludedBy(f, "msgpack") || IsExcludedBy(f, "cbor") {
		return Excluded
	}
	t := Pointee(f.Type)
	// An embedded struct lends its fields, unless it is a value with a form of its own.
	isOwnValue := !EmbedsStruct(f) || MarshalsItself(t) || t.PkgPath() == "sync/atomic"
	if f.IsExported() && isOwnValue {
		return Visible
	}
	if EmbedsStruct(f) && !slices.Contains(outer, t) && hasVisibleWithin(outer, t) {
		return Visible
	}
	return Unexported
}

// HasVisible reports whether the struct t has a Visible field.
func HasVisible(t reflect.Type) bool { return hasVisibleWithin(nil, t) }

func hasVisibleWithin(outer []reflect.Type, t reflect.Type) bool {
	for f := range t.Fields() {
		if classWithin(append(outer, t), f) == Visible {
			return true
		}
	}
	return false
}

// IsExcludedBy reports whether f is tagged "-" under that key.
func IsExcludedBy(f reflect.StructField, key string) bool {
	tag := f.Tag.Get(key)
	// Only the msgpack package ignores what follows the dash. To the others, "-," is a name.
	return tag == "-" || key == "msgpack" && strings.HasPrefix(tag, "-,")
}

// isInSchema reports whether JSON or Msgpack may store f. What Schema returns is pinned,
// so this cannot follow a change to the classes.
func isInSchema(f reflect.StructField) bool {
	if f.Name == "_msgpack" {
		return true // its tag holds the options of the whole struct
	}
	ownTag := f.Tag.Get("msgpack")
	excluded := IsExcludedBy(f, "json") && (ownTag == "" || ownTag == "-")
	return (f.IsExported() || EmbedsStruct(f)) && !excluded && !IsLock(f.Type)
}

// Package fields says which fields of a struct are stored, and under what names. It also answers
// the other questions about Go types that both the codecs and package compare ask.
package fields

import (
	"reflect"
	"slices"
	"strings"
)

// Class says whether codecs in general are expected to store a field.
type Class int

// These are the classes of fields.
const (
	Visible    Class = iota // It is exported, or is an embedded struct with visible fields.
	Unexported              // It is unexported, or is an embedded struct with no visible field.
	Excluded                // It is tagged "-".
	NoData                  // It is blank, or is a lock.
)

// ClassOf returns the class of f.
func ClassOf(f reflect.StructField) Class { return classWithin(nil, f) }

// classWithin returns the class of f. outer lists the embedded structs that enclose f.
func classWithin(outer []reflect.Type, f reflect.StructField) Class {
	if f.Name == "_" || IsLock(f.Type) {
		return NoData
	}
	if IsExcludedBy(f, "json") || IsExcludedBy(f, "msgpack") || IsExcludedBy(f, "cbor") {
		return Excluded
	}
	t := Pointee(f.Type)
	// The fields of an embedded struct are promoted, unless it has a stored form of its own.
	isOwnValue := !EmbedsStruct(f) || MarshalsItself(t) || t.PkgPath() == "sync/atomic"
	if f.IsExported() && isOwnValue {
		return Visible
	}
	if EmbedsStruct(f) && !slices.Contains(outer, t) && hasVisibleWithin(outer, t) {
		return Visible
	}
	return Unexported
}

// HasVisible reports whether the struct t has a [Visible] field.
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
	// Only the msgpack package ignores what follows the dash. The others read "-," as a name.
	return tag == "-" || key == "msgpack" && strings.HasPrefix(tag, "-,")
}

// isInSchema reports whether JSON or Msgpack may store f. It does not use [ClassOf], because the
// result of [Schema] must stay the same even if the classes change.
func isInSchema(f reflect.StructField) bool {
	if f.Name == "_msgpack" {
		return true // Its tag has the options of the whole struct.
	}
	ownTag := f.Tag.Get("msgpack")
	excluded := IsExcludedBy(f, "json") && (ownTag == "" || ownTag == "-")
	return (f.IsExported() || EmbedsStruct(f)) && !excluded && !IsLock(f.Type)
}

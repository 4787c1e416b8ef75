package compare

import (
	"reflect"
	"unicode/utf8"

	"github.com/typedcache/typedcache/internal/value/fields"
)

// This file finds, without decoding, the parts of a value that a codec has trouble with.

// IsAltered reports whether format changes or drops a part of v as it writes it, which
// the bytes do not show: a struct that holds data and stores none, and in JSON a string
// that is not UTF-8 or a time with an odd offset.
func IsAltered(format fields.Format, v reflect.Value) bool {
	_, found := alterations[format].find(v)
	return found
}

var alterations = map[fields.Format]*search{
	fields.JSON:    alterationsBy(fields.JSON),
	fields.Msgpack: alterationsBy(fields.Msgpack),
	fields.Arrays:  alterationsBy(fields.Arrays),
}

func alterationsBy(format fields.Format) *search {
	concerns := func(t reflect.Type) bool {
		if t == timeType || t.Kind() == reflect.String {
			return format == fields.JSON
		}
		return len(format.HiddenIn(t)) > 0 && len(format.Stored(t)) == 0
	}
	return newSearch(format, concerns, func(v reflect.Value) bool {
		switch {
		case v.Kind() == reflect.String:
			return !utf8.ValidString(v.String())
		case v.Type() == timeType:
			return hasOddOffset(v)
		}
		// A guarded struct cannot be tested for zero without a race.
		return traitsOf(v.Type()).isGuarded || !v.IsZero()
	})
}

// HasOddOffset reports whether v holds a time whose offset is not in whole minutes, as
// those of most zones before 1900 are. JSON drops the seconds, and so moves the instant.
func HasOddOffset(v reflect.Value) bool {
	_, found := oddOffsets.find(v)
	return found
}

var oddOffsets = newSearch(fields.JSON, func(t reflect.Type) bool { return t == timeType }, hasOddOffset)

func hasOddOffset(v reflect.Value) bool {
	if !v.CanInterface() {
		return true // embedded by an unexported alias, and nothing is known
	}
	_, offset := asTime(v).Zone()
	return offset%60 != 0
}

// Unbuildable finds a part of v that an encoder writes, and a decoder cannot build: what
// an interface with methods holds, such as a protobuf oneof.
func Unbuildable(v reflect.Value) (where string, found bool) { return unbuildables.find(v) }

var unbuildables = newSearch(fields.JSON,
	func(t reflect.Type) bool { return t.Kind() == reflect.Interface && t.NumMethod() > 0 },
	func(v reflect.Value) bool { return !v.IsNil() })

// IsEndless is true if v leads to a cycle that is made of pointers and interfaces alone.
// It may be true of other cyclic values.
func IsEndless(v reflect.Value) bool {
	_, found := endless.find(v)
	return found
}

var endless = newSearch(fields.JSON,
	func(t reflect.Type) bool { return t.Kind() == reflect.Pointer && t.Elem().Kind() == reflect.Pointer },
	func(reflect.Value) bool { return false })

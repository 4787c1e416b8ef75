package compare

import (
	"reflect"
	"unicode/utf8"

	"github.com/typedcache/typedcache/internal/value/fields"
)

// This file finds the parts of a value that a codec has trouble with.

// IsAltered reports whether format changes or drops a part of v as it writes it, which
// the bytes do not show: a struct that holds data and stores none, and in JSON a string
// that is not UTF-8 or a time with an odd offset.
func IsAltered(format fields.Format, v reflect.Value) bool {
	_, found := alterations[format].find(v, isAltered)
	return found
}

var alterations = searchesFor(func(format fields.Format, t reflect.Type) bool {
	if t == timeType || t.Kind() == reflect.String {
		return format == fields.JSON
	}
	return len(format.HiddenIn(t)) > 0 && len(format.Stored(t)) == 0
})

func isAltered(v reflect.Value) bool {
	switch {
	case v.Kind() == reflect.String:
		return !utf8.ValidString(v.String())
	case v.Type() == timeType:
		return hasOddOffset(v)
	}
	// A guarded struct cannot be tested for zero without a race.
	return traitsOf(v.Type()).isGuarded || !v.IsZero()
}

// HasOddOffset reports whether v holds a time whose offset is not in whole minutes, as
// those of most zones before 1900 are. JSON drops the seconds, and so moves the instant.
func HasOddOffset(v reflect.Value) bool {
	_, found := times.find(v, hasOddOffset)
	return found
}

var times = searchesFor(func(_ fields.Format, t reflect.Type) bool { return t == timeType })[fields.JSON]

func hasOddOffset(v reflect.Value) bool {
	if !v.CanInterface() {
		return true // embedded by an unexported alias, and nothing is known
	}
	_, offset := asTime(v).Zone()
	return offset%60 != 0
}

// Culprit finds a part of v on which a codec fails, as try does when it is given a pointer to
// that part alone. It returns what the part is and its path, which is "" if there is none.
func Culprit(format fields.Format, v reflect.Value, try func(pointer any) error) (what, where string) {
	var culprit reflect.Type
	steps, _ := suspects[format].find(v, func(part reflect.Value) bool {
		if part.CanInterface() && try(fields.Addressable(part).Addr().Interface()) != nil {
			culprit = part.Type()
		}
		return culprit != nil
	})
	switch {
	case culprit == nil:
		return "", ""
	case culprit.Kind() == reflect.Interface:
		return "interface", steps.String()
	case !format.WritesItself(culprit) && unsettable(culprit) != "":
		return "unexported embedded pointer", append(steps, unsettable(culprit)).String()
	}
	return culprit.String(), steps.String()
}

// A decoder cannot build what an interface with methods holds, such as a protobuf oneof.
var suspects = searchesFor(func(format fields.Format, t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Interface:
		return t.NumMethod() > 0
	case reflect.Float32, reflect.Float64, reflect.Complex64, reflect.Complex128, reflect.Func, reflect.Chan:
		return true
	}
	return format.WritesItself(t) || unsettable(t) != ""
})

// unsettable names an unexported pointer that t embeds, which encoding/json cannot set.
func unsettable(t reflect.Type) string {
	if t.Kind() != reflect.Struct {
		return ""
	}
	for _, f := range reflect.VisibleFields(t) {
		if f.Anonymous && !f.IsExported() && f.Type.Kind() == reflect.Pointer {
			return f.Name
		}
	}
	return ""
}

// IsEndless is true if v leads to a cycle that is made of pointers and interfaces alone.
// It may be true of other cyclic values.
func IsEndless(v reflect.Value) bool {
	_, found := pointerChains.find(v, func(reflect.Value) bool { return false })
	return found
}

var pointerChains = searchesFor(func(_ fields.Format, t reflect.Type) bool {
	return t.Kind() == reflect.Pointer && t.Elem().Kind() == reflect.Pointer
})[fields.JSON]

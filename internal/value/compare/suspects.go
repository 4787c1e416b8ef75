package compare

import (
	"reflect"
	"slices"
	"unicode/utf8"

	"github.com/typedcache/typedcache/internal/value/fields"
)

// This file finds the parts of a value that a codec has trouble with.

// alterationsIn reports whether the format of rules drops or changes a part of v while writing it,
// which the bytes do not show. v is in an any, so neither New nor a comparison with the decoded value
// can see those parts. It also returns the hidden fields among them.
func alterationsIn(rules *Rules, v reflect.Value) (lost []fields.Hidden, isAltered bool) {
	_, isAltered = alterations[rules.Format].find(v, func(format fields.Format, part reflect.Value) bool {
		switch {
		case part.Kind() == reflect.Interface:
			return containsError(part)
		case isTextOrTime(format, part.Type()):
			return changesInJSON(format, part)
		}
		for _, hidden := range format.HiddenIn(part.Type()) {
			if !slices.ContainsFunc(lost, hidden.SameAs) && !hidden.IsNamedIn(rules.Unstored) && mayBeSet(hidden, part) {
				lost = append(lost, hidden)
			}
		}
		return false // The search goes on, so that one error can name every hidden field.
	})
	return lost, isAltered || len(lost) > 0
}

var alterations = searchesFor(func(format fields.Format, t reflect.Type) bool {
	return t.Kind() == reflect.Interface || isTextOrTime(format, t) || len(format.HiddenIn(t)) > 0
})

// containsError reports whether the interface v contains an error.
func containsError(v reflect.Value) bool { return !v.IsNil() && traitsOf(v.Elem().Type()).isError }

// Cause is a part of a value that is lost for a reason that its path alone does not show.
type Cause struct {
	description string // It includes the remedy.
	path        fieldPath
}

// FindCause returns the first Cause in v. If there is none, the result explains no path.
func FindCause(format fields.Format, v reflect.Value) (cause Cause) {
	cause.path, _ = alterations[format].find(v, func(format fields.Format, part reflect.Value) bool {
		switch {
		case part.Kind() == reflect.Interface && containsError(part):
			cause.description = "an error, which errors.Is would not recognize afterwards. Store a code or a message instead"
		case part.Kind() == reflect.Interface && format == fields.JSON && isLargeInteger(part.Elem()):
			cause.description = "a large integer in an any, which JSON reads as a float64. Use a field of that type, or Msgpack"
		case !isTextOrTime(format, part.Type()) || !changesInJSON(format, part):
		case part.Kind() == reflect.String:
			cause.description = "a string that is not valid UTF-8, which JSON cannot keep. Use strings.ToValidUTF8, a []byte or Msgpack"
		default:
			cause.description = "a time whose offset is not in whole minutes, which JSON cannot keep. Convert it to UTC"
		}
		return cause.description != ""
	})
	return cause
}

// isLargeInteger reports whether v is an integer that a float64 cannot represent.
func isLargeInteger(v reflect.Value) bool {
	return v.CanInt() && !SameNumber(v, reflect.ValueOf(float64(v.Int()))) || v.CanUint() && !SameNumber(v, reflect.ValueOf(float64(v.Uint())))
}

// Explain returns a clause for an error message about the loss at path. It returns "" unless the cause
// is at that path or within it.
func (c Cause) Explain(path string) string {
	for length := range min(len(c.path), maxShown+1) + 1 {
		if c.description != "" && c.path[:length].String() == path {
			return ", because it contains " + c.description
		}
	}
	return ""
}

// mayBeSet reports whether a hidden field of the struct v may have a value other than zero.
func mayBeSet(hidden fields.Hidden, v reflect.Value) bool {
	// The fields of a guarded struct cannot be read without a race.
	if traitsOf(v.Type()).isGuarded || !v.CanAddr() && !v.CanInterface() {
		return true
	}
	field, present := hidden.In(fields.Addressable(v))
	return present && !field.IsZero()
}

// ChangesInJSON reports whether v contains a string that is not UTF-8, or a time for which
// [HasOddOffset] is true. JSON changes both without an error.
func ChangesInJSON(v reflect.Value) bool {
	_, found := textsAndTimes.find(v, changesInJSON)
	return found
}

var textsAndTimes = searchesFor(isTextOrTime)[fields.JSON]

func isTextOrTime(format fields.Format, t reflect.Type) bool {
	return format == fields.JSON && (t == timeType || t.Kind() == reflect.String)
}

func changesInJSON(_ fields.Format, v reflect.Value) bool {
	if v.Kind() == reflect.String {
		return !utf8.ValidString(v.String())
	}
	if !v.CanInterface() {
		return true // The time is embedded through an unexported alias, so it cannot be read.
	}
	_, offset := asTime(v).Zone()
	return offset%60 != 0
}

// HasOddOffset reports whether v contains a time whose offset is not in whole minutes, as in most
// zones before 1900. JSON drops the seconds of the offset, which moves the instant.
func HasOddOffset(v reflect.Value) bool {
	_, found := times.find(v, changesInJSON)
	return found
}

var times = searchesFor(func(_ fields.Format, t reflect.Type) bool { return t == timeType })[fields.JSON]

// Culprit finds a part of v that a codec fails on. It calls try with a pointer to each likely part
// in turn. It returns what the part is, its path, and a remedy if it knows one. The path is "" if it
// finds none.
func Culprit(format fields.Format, v reflect.Value, try func(pointer any) error) (what, where, remedy string) {
	var culprit reflect.Type
	steps, _ := suspects[format].find(v, func(_ fields.Format, part reflect.Value) bool {
		if part.CanInterface() && try(fields.Addressable(part).Addr().Interface()) != nil {
			culprit = part.Type()
		}
		return culprit != nil
	})
	switch {
	case culprit == nil:
		return "", "", ""
	case culprit == errorType:
		return "non-nil error", steps.String(), "store a code or a message instead"
	case culprit.Kind() == reflect.Interface:
		return "interface", steps.String(), ""
	case !format.WritesItself(culprit) && unsettable(culprit) != "":
		return "unexported embedded pointer", append(steps, unsettable(culprit)).String(), ""
	}
	return culprit.String(), steps.String(), ""
}

// suspects finds the parts that a codec is likely to fail on. For example, a decoder cannot build
// the value inside an interface with methods, such as a protobuf oneof.
var suspects = searchesFor(func(format fields.Format, t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Interface:
		return t.NumMethod() > 0
	case reflect.Float32, reflect.Float64, reflect.Complex64, reflect.Complex128, reflect.Func, reflect.Chan:
		return true
	}
	return format.WritesItself(t) || unsettable(t) != ""
})

// unsettable returns the name of an unexported pointer that t embeds. encoding/json cannot set such
// a pointer.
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

// IsEndless reports whether v leads to a cycle that is made only of pointers and interfaces. It may
// also report other cycles.
func IsEndless(v reflect.Value) bool {
	_, found := pointerChains.find(v, func(fields.Format, reflect.Value) bool { return false })
	return found
}

var pointerChains = searchesFor(func(_ fields.Format, t reflect.Type) bool {
	return t.Kind() == reflect.Pointer && t.Elem().Kind() == reflect.Pointer
})[fields.JSON]

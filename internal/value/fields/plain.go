package fields

import (
	"encoding"
	"encoding/json"
	"reflect"
	"slices"
	"time"
)

// IsPlain reports whether the type alone proves that f keeps every value of t that it can encode,
// apart from hidden fields. JSON can still change two things: a string that is not UTF-8, and a
// time whose offset is not in whole minutes.
func (f Format) IsPlain(t reflect.Type) bool {
	return !f.Contains(t, func(t reflect.Type) bool { return !f.isPlainItself(t) })
}

// isPlainItself checks only t. The caller checks the types within it.
func (f Format) isPlainItself(t reflect.Type) bool {
	if isKnownToBeLossless(t) || IsLock(t) {
		return true
	}
	// Only a comparison can tell whether the type's own Equal accepts what comes back.
	if _, comparesItself := EqualityMethod(t); comparesItself || f.hasOwnCode(t) {
		return false
	}
	switch t.Kind() {
	case reflect.Slice, reflect.Array:
		return true
	case reflect.Pointer:
		// Null does not say which of several pointers was nil.
		return t.Elem().Kind() != reflect.Pointer
	case reflect.Map:
		kind := t.Key().Kind()
		return kind == reflect.String || reflect.Int <= kind && kind <= reflect.Uintptr
	case reflect.Struct:
		isComplete := f == JSON || !LayoutOf(t).Incomplete
		return isComplete && !slices.ContainsFunc(f.Stored(t), f.mayLose)
	}
	// JSON writes an empty Number as 0.
	return IsScalar(t) && t != reflect.TypeFor[json.Number]()
}

// isKnownToBeLossless reports whether t is one of a few common types whose marshalers lose nothing.
func isKnownToBeLossless(t reflect.Type) bool {
	switch t.PkgPath() + "." + t.Name() {
	case "time.Time", "github.com/google/uuid.UUID", "github.com/shopspring/decimal.Decimal":
		return t == reflect.TypeFor[time.Time]() || !HasRegisteredEncoder(t)
	}
	return false
}

// hasOwnCode reports whether f may write or read a t with the program's own code.
func (f Format) hasOwnCode(t reflect.Type) bool {
	if f == JSON {
		return f.WritesItself(t) || HasJSONMethod(t) || Has[encoding.TextUnmarshaler](t)
	}
	return FormOf(t) != ByKind || ReaderOf(t) == MsgpackMethods || HasRegisteredDecoder(t) ||
		t.Kind() != reflect.Struct && ReaderOf(t) != NoMethods
}

// mayLose reports whether the way in which a field is stored can change its value.
func (f Format) mayLose(field StoredField) bool {
	// An embedded pointer comes back nil if all of its fields are left out.
	if field.Optional || field.Unusual {
		return true
	}
	// JSON leaves out whatever an IsZero method calls zero, even behind a pointer.
	asksMethod := f == JSON && field.OmitZero && Has[interface{ IsZero() bool }](Pointee(field.Type))
	return asksMethod && !isKnownToBeLossless(field.Type)
}

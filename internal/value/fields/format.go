package fields

import (
	"encoding"
	"fmt"
	"iter"
	"reflect"
	"slices"
	"strings"
)

// Format is a way of storing structs that the library knows. Lists of fields begin with
// its byte.
type Format byte

// The formats.
const (
	JSON    Format = 'j'
	Msgpack Format = 'm'
	Arrays  Format = 'a' // Msgpack with ArrayStructs
)

// Formats lists them all.
var Formats = []Format{JSON, Msgpack, Arrays}

// Field is a part of a struct that is stored, which may lie in an embedded struct.
type StoredField struct {
	Name      string // as it is stored
	GoName    string
	Index     []int // as for reflect.Value.FieldByIndex
	Type      reflect.Type
	OmitEmpty bool
	OmitZero  bool
	Optional  bool // it lies behind an embedded pointer, which may be nil
	Unusual   bool // its tag asks for more than a name, omitempty and omitzero

	// The others are set only for Msgpack.

	Position string // such as "2/5", if an array holds the struct
	Intern   bool   // tagged for the msgpack package's dictionary of strings
	Shadowed bool   // a later field has its name, so only an array stores it
	Blank    bool   // unexported: it has a place in an array, and is never stored
}

// In returns the field's value in the addressable struct v. It is absent behind a nil
// pointer.
func (f *StoredField) In(v reflect.Value) (value reflect.Value, present bool) {
	for _, i := range f.Index {
		if v.Kind() == reflect.Pointer {
			if v.IsNil() {
				return v, false
			}
			v = v.Elem()
		}
		v = FieldOf(v, i)
	}
	return v, true
}

// WritesItself reports whether the program's own code decides what f stores of a t.
func (f Format) WritesItself(t reflect.Type) bool {
	if f == JSON {
		return WritesJSON(t) || Has[encoding.TextMarshaler](t) || IsJSONv2 && Has[encoding.TextAppender](t)
	}
	// Msgpack turns to a JSON marshaler for the values that it keeps more of.
	return writesMsgpack(t) || WritesJSON(t)
}

func writesMsgpack(t reflect.Type) bool { return WriterOf(t) != NoMethods || HasRegisteredEncoder(t) }

// Stored returns the fields of the struct t that f stores, if t does not write itself.
// The result must not be changed.
func (f Format) Stored(t reflect.Type) []StoredField { return storedIn[f](t) }

var storedIn = map[Format]func(reflect.Type) []StoredField{
	JSON:    Memo(jsonFields),
	Msgpack: Memo(func(t reflect.Type) []StoredField { return msgpackFields(t, false) }),
	Arrays:  Memo(func(t reflect.Type) []StoredField { return msgpackFields(t, true) }),
}

func msgpackFields(t reflect.Type, arrays bool) (stored []StoredField) {
	layout := LayoutOf(t)
	for i, field := range layout.Fields {
		if arrays || layout.AsArray {
			field.Position = fmt.Sprintf("%d/%d", i+1, len(layout.Fields))
		}
		if !field.Shadowed && !field.Blank {
			stored = append(stored, field)
		}
	}
	return stored
}

// Types yields t, and once each type that f stores within a t. It does not look into
// locks, or into types that write themselves.
func (f Format) Types(t reflect.Type) iter.Seq[reflect.Type] {
	return reachable(t, func(t reflect.Type) (inner []reflect.Type) {
		if f.WritesItself(t) || IsLock(t) {
			return nil
		}
		if t.Kind() != reflect.Struct {
			return contents(t)
		}
		for _, field := range f.Stored(t) {
			inner = append(inner, field.Type)
		}
		return inner
	})
}

// Holds reports whether match is true of one of Types(t).
func (f Format) Contains(t reflect.Type, match func(reflect.Type) bool) bool {
	for inner := range f.Types(t) {
		if match(inner) {
			return true
		}
	}
	return false
}

// jsonTag returns the name and the options in the json tag of f.
func jsonTag(f reflect.StructField) (name string, options []string) {
	parts := strings.Split(f.Tag.Get("json"), ",")
	return parts[0], slices.DeleteFunc(parts[1:], func(option string) bool { return option == "" })
}

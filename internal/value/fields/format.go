package fields

import (
	"encoding"
	"fmt"
	"iter"
	"reflect"
	"slices"
	"strings"
)

// Format is a way of storing structs whose rules the library knows.
type Format byte

// These are the formats. A list of fields begins with the format's letter.
const (
	JSON    Format = 'j'
	Msgpack Format = 'm'
	Arrays  Format = 'a' // Msgpack with ArrayStructs
)

// Formats lists every format.
var Formats = []Format{JSON, Msgpack, Arrays}

// StoredField is a field that a format stores. It may be promoted from an embedded struct.
type StoredField struct {
	Name      string // This is the name that is stored.
	GoName    string
	Index     []int // This is the argument for reflect.Value.FieldByIndex.
	Type      reflect.Type
	OmitEmpty bool
	OmitZero  bool
	Optional  bool // It is behind an embedded pointer, which may be nil.
	Unusual   bool // Its tag asks for more than a name, omitempty and omitzero.

	// The remaining fields are set only for Msgpack.

	Position string // If the struct is stored as an array, this is a text such as "2/5".
	Intern   bool   // It is tagged for the msgpack package's dictionary of strings.
	Shadowed bool   // A later field has the same name, so only an array stores it.
	Blank    bool   // It is unexported, so it takes a position in an array but is never stored.
}

// In returns the field's value in the addressable struct v. The field is not present if it is
// behind a nil pointer.
func (f *StoredField) In(v reflect.Value) (value reflect.Value, present bool) {
	return fieldAt(v, f.Index)
}

func fieldAt(v reflect.Value, index []int) (value reflect.Value, present bool) {
	for _, i := range index {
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

// Within returns the format that applies inside a t. That is JSON for a type that Msgpack stores
// [AsJSON], and otherwise f itself.
func (f Format) Within(t reflect.Type) Format {
	if f != JSON && FormOf(t) == AsJSON {
		return JSON
	}
	return f
}

// WritesItself reports whether the program's own code decides what f stores of a t.
func (f Format) WritesItself(t reflect.Type) bool {
	if f.Within(t) == JSON {
		return WritesJSON(t) || Has[encoding.TextMarshaler](t) || IsJSONv2 && Has[encoding.TextAppender](t)
	}
	return FormOf(t) == ByMethods
}

// Stored returns the fields that f stores of the struct t, provided that t does not write itself.
// The result must not be changed.
func (f Format) Stored(t reflect.Type) []StoredField { return storedIn[f.Within(t)](t) }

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

func typesOf(stored []StoredField) (types []reflect.Type) {
	for _, field := range stored {
		types = append(types, field.Type)
	}
	return types
}

// Part is a type that is stored within another.
type Part struct {
	Type   reflect.Type
	Format Format // This format applies inside it.
	Path   string // This is one of the shortest paths to it, such as ".Lines[].Price".
}

// Parts yields t itself and every type that f stores within a t, the outermost first. It does not
// look into locks, or into types that write themselves.
func (f Format) Parts(t reflect.Type) iter.Seq[Part] {
	return func(yield func(Part) bool) {
		seen := map[Part]bool{}
		var queue []Part
		add := func(outer Part, step string, t reflect.Type) {
			part := Part{Type: t, Format: outer.Format.Within(t)}
			if !seen[part] {
				seen[part] = true
				part.Path = outer.Path + step
				queue = append(queue, part)
			}
		}
		for add(Part{Format: f}, "", t); len(queue) > 0 && yield(queue[0]); queue = queue[1:] {
			switch part := queue[0]; {
			case part.Format.WritesItself(part.Type), IsLock(part.Type):
			case part.Type.Kind() == reflect.Struct:
				for _, field := range part.Format.Stored(part.Type) {
					add(part, "."+field.GoName, field.Type)
				}
			case part.Type.Kind() == reflect.Pointer:
				add(part, "", part.Type.Elem())
			default:
				for _, inner := range contents(part.Type) {
					add(part, "[]", inner)
				}
			}
		}
	}
}

// Contains reports whether match is true of the type of one of the [Format.Parts] of t.
func (f Format) Contains(t reflect.Type, match func(reflect.Type) bool) bool {
	for part := range f.Parts(t) {
		if match(part.Type) {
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

package compare

import (
	"reflect"

	"github.com/typedcache/typedcache/internal/value/fields"
)

// MayHoldUnbuildable reports whether Unbuildable can be true of a value of type t.
func MayHoldUnbuildable(t reflect.Type) bool { return mayHoldUnbuildable(t) }

var mayHoldUnbuildable = fields.Memo(func(t reflect.Type) bool {
	isVisible := func(f reflect.StructField) bool { return fields.ClassOf(f) == fields.Visible }
	return fields.Reaches(t, isVisible, func(t reflect.Type) bool {
		if t.Kind() == reflect.Struct {
			for f := range t.Fields() {
				if isVisible(f) && isUnexportedPointer(f) {
					return true
				}
			}
		}
		return t.Kind() == reflect.Interface
	})
})

func isUnexportedPointer(f reflect.StructField) bool {
	return !f.IsExported() && f.Type.Kind() == reflect.Pointer
}

// Unbuildable finds a part of v that a decoder may be unable to build, though an
// encoder writes it: what an interface holds, unless it is an any with a plain
// JSON value, or an embedded pointer to an unexported struct.
func Unbuildable(v reflect.Value) (where string, found bool) {
	s := search{visitsLeft: maxVisits}
	found = s.value(v)
	return s.path.String(), found
}

// maxVisits ends the search of a cyclic value. The answer is then true, to be safe.
const maxVisits = 100_000

type search struct {
	path       path
	visitsLeft int
}

// within searches one step down, and leaves the path there if it finds something.
func (s *search) within(step string, v reflect.Value) bool {
	s.path = append(s.path, step)
	if s.value(v) {
		return true
	}
	s.path = s.path[:len(s.path)-1]
	return false
}

func (s *search) value(v reflect.Value) bool {
	if !mayHoldUnbuildable(v.Type()) {
		return false
	}
	s.visitsLeft--
	if s.visitsLeft < 0 {
		return true
	}
	switch v.Kind() {
	case reflect.Interface:
		return !v.IsNil() && (v.Type().NumMethod() > 0 || !s.isPlain(v.Interface()))
	case reflect.Pointer:
		return !v.IsNil() && s.value(v.Elem())
	case reflect.Struct:
		// What cannot be read without its lock may hold anything.
		return traitsOf(v.Type()).locksItself || s.fields(v)
	case reflect.Map:
		if generic, ok := reflect.TypeAssert[map[string]any](v); ok {
			return !s.isPlain(generic)
		}
		for key, value := range v.Seq2() {
			if s.value(key) || s.within(element, value) {
				return true
			}
		}
	default:
		for i := range v.Len() {
			if s.within(element, v.Index(i)) {
				return true
			}
		}
	}
	return false
}

func (s *search) fields(v reflect.Value) bool {
	for _, f := range traitsOf(v.Type()).fields {
		if f.class != fields.Visible {
			continue
		}
		value := v.Field(f.index)
		if value.Kind() == reflect.Pointer && !value.CanInterface() && !value.IsNil() {
			s.path = append(s.path, f.name)
			return true
		}
		if s.within(f.name, value) {
			return true
		}
	}
	return false
}

// isPlain reports whether held is made of what every general codec reads into an any.
func (s *search) isPlain(held any) bool {
	s.visitsLeft--
	if s.visitsLeft < 0 {
		return false
	}
	switch held := held.(type) {
	case nil, bool, string, float32, float64, int, int8, int16, int32, int64, uint, uint8, uint16, uint32, uint64:
	case []any:
		for _, item := range held {
			if !s.isPlain(item) {
				return false
			}
		}
	case map[string]any:
		for _, item := range held {
			if !s.isPlain(item) {
				return false
			}
		}
	default:
		return false
	}
	return true
}

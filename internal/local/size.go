package local

import (
	"reflect"
	"time"
)

// Sizer estimates the memory that decoded values of type T refer to.
type Sizer[T any] struct{ plain bool }

// SizerFor returns the Sizer of T. trees says that the codec makes no pointers to anything shared.
func SizerFor[T any](trees bool) Sizer[T] {
	copier := CopierFor[T]()
	return Sizer[T]{plain: copier != nil && (trees || copier.Assigns())}
}

// Size returns about how many bytes *value refers to, beyond its own.
//
// A value that is not plain data may point to what the whole program shares, such
// as a type's descriptor, which costs nothing more and which others may be changing.
// So it is compared with a twin, a second decoding of the same bytes, and whatever
// both point to is neither counted nor read.
func (s Sizer[T]) Size(value *T, twin func() *T) int {
	var m meter
	if s.plain {
		return m.referred(reflect.ValueOf(value).Elem(), reflect.Value{})
	}
	m.seen = map[visit]bool{}
	return m.referred(reflect.ValueOf(value).Elem(), reflect.ValueOf(twin()).Elem())
}

type meter struct {
	seen map[visit]bool // nil for plain data, which has no cycles
}

type visit struct {
	address uintptr
	of      reflect.Type
}

// referred returns the size of what v refers to. twin is the same place in the twin, if it has one.
func (m *meter) referred(v, twin reflect.Value) (size int) {
	if twin.IsValid() && twin.Type() != v.Type() {
		twin = reflect.Value{}
	}
	switch v.Kind() {
	case reflect.String:
		return allocation(v.Len())
	case reflect.Struct:
		if v.Type() == reflect.TypeFor[time.Time]() {
			return zoneSize(v)
		}
		for i := range v.NumField() {
			size += m.referred(v.Field(i), within(twin, func() reflect.Value { return twin.Field(i) }))
		}
	case reflect.Array:
		return m.elements(v, twin)
	case reflect.Slice:
		if m.owns(v, twin) {
			return allocation(v.Cap()*int(v.Type().Elem().Size())) + m.elements(v, twin)
		}
	case reflect.Pointer:
		if m.owns(v, twin) {
			return allocation(int(v.Type().Elem().Size())) + m.referred(v.Elem(), within(twin, twin.Elem))
		}
	case reflect.Interface:
		if !v.IsNil() {
			return allocation(int(v.Elem().Type().Size())) + m.referred(v.Elem(), within(twin, twin.Elem))
		}
	case reflect.Map:
		if m.owns(v, twin) {
			return m.entries(v, twin)
		}
	}
	return size
}

// zoneSize counts a time's zone if it has a single offset. Parsing makes one anew for
// each time whose offset is not in whole hours; a named zone is the whole program's.
func zoneSize(t reflect.Value) int {
	const fixedZone = 176 // a Location with one zone and one transition
	if !t.CanInterface() {
		return 0
	}
	value, _ := reflect.TypeAssert[time.Time](t)
	if name, offset := value.Zone(); name == "" && offset%3600 != 0 {
		return fixedZone
	}
	return 0
}

// owns reports whether a pointer, slice or map leads to memory that is the value's own, and not yet counted.
func (m *meter) owns(v, twin reflect.Value) bool {
	if v.IsNil() || twin.IsValid() && twin.Pointer() == v.Pointer() {
		return false
	}
	if m.seen == nil {
		return true
	}
	here := visit{v.Pointer(), v.Type()}
	first := !m.seen[here]
	m.seen[here] = true
	return first
}

func (m *meter) elements(v, twin reflect.Value) (size int) {
	if v.Type().Elem().Kind() <= reflect.Complex128 {
		return 0
	}
	for i := range v.Len() {
		var other reflect.Value
		if twin.IsValid() && i < twin.Len() {
			other = twin.Index(i)
		}
		size += m.referred(v.Index(i), other)
	}
	return size
}

func (m *meter) entries(v, twin reflect.Value) int {
	// A map has a header and groups of eight slots, which are about half full.
	slot := 1 + int(v.Type().Key().Size()+v.Type().Elem().Size())
	size := 48
	if v.Len() > 0 {
		size += max(8, 2*v.Len()) * slot
	}
	for key, elem := range v.Seq2() {
		size += m.referred(elem, within(twin, func() reflect.Value { return twin.MapIndex(key) }))
		// A key has no twin to be compared with, so only a string's bytes are followed.
		if key.Kind() == reflect.Interface {
			key = key.Elem()
		}
		if key.Kind() == reflect.String {
			size += allocation(key.Len())
		}
	}
	return size
}

// within returns a part of the twin, if there is a twin.
func within(twin reflect.Value, part func() reflect.Value) reflect.Value {
	if !twin.IsValid() {
		return twin
	}
	return part()
}

// allocation rounds up as the allocator does for small objects.
func allocation(size int) int { return (size + 7) &^ 7 }

package local

import (
	"reflect"
	"time"
)

// sizer estimates the memory that decoded values of type T refer to.
type sizer[T any] struct{ plain bool }

// size returns about how many bytes *value refers to, beyond its own.
//
// A value that is not plain data may point to memory that the whole program shares, such as
// a type's descriptor. That memory costs nothing more, and other goroutines may be changing
// it. The value is therefore compared with a twin, which is a second decoding of the same
// bytes. Memory that both point to is neither counted nor read.
func (s sizer[T]) size(value *T, twin func() *T) int {
	var m sizeCounter
	if s.plain {
		return m.referred(reflect.ValueOf(value).Elem(), reflect.Value{})
	}
	m.seen = map[countedPointer]bool{}
	return m.referred(reflect.ValueOf(value).Elem(), reflect.ValueOf(twin()).Elem())
}

// sizeCounter walks one value.
type sizeCounter struct {
	seen map[countedPointer]bool // It is nil for plain data, which has no cycles.
}

// countedPointer identifies memory that has been counted. It includes the type, because a
// struct and its first field have the same address.
type countedPointer struct {
	address uintptr
	of      reflect.Type
}

// referred returns the size of what v refers to. twin is the same part of the twin, or the zero Value.
func (m *sizeCounter) referred(v, twin reflect.Value) (size int) {
	if twin.IsValid() && twin.Type() != v.Type() {
		twin = reflect.Value{}
	}
	switch v.Kind() {
	case reflect.String:
		return allocation(v.Len())
	case reflect.Struct:
		if v.Type() == reflect.TypeFor[time.Time]() {
			return timeZoneSize(v)
		}
		for i := range v.NumField() {
			size += m.referred(v.Field(i), twinPart(twin, func() reflect.Value { return twin.Field(i) }))
		}
	case reflect.Array:
		return m.elements(v, twin)
	case reflect.Slice:
		if m.owns(v, twin) {
			return allocation(v.Cap()*int(v.Type().Elem().Size())) + m.elements(v, twin)
		}
	case reflect.Pointer:
		if m.owns(v, twin) {
			return allocation(int(v.Type().Elem().Size())) + m.referred(v.Elem(), twinPart(twin, twin.Elem))
		}
	case reflect.Interface:
		if !v.IsNil() {
			return allocation(int(v.Elem().Type().Size())) + m.referred(v.Elem(), twinPart(twin, twin.Elem))
		}
	case reflect.Map:
		if m.owns(v, twin) {
			return m.entries(v, twin)
		}
	}
	return size
}

// timeZoneSize counts a time's zone if it has a single offset. Parsing makes a new zone for
// each time whose offset is not in whole hours, while the whole program shares a named zone.
func timeZoneSize(t reflect.Value) int {
	const fixedZone = 176 // This is the size of a Location with one zone and one transition.
	if !t.CanInterface() {
		return 0
	}
	value, _ := reflect.TypeAssert[time.Time](t)
	if name, offset := value.Zone(); name == "" && offset%3600 != 0 {
		return fixedZone
	}
	return 0
}

// owns reports whether a pointer, slice or map leads to memory of the value's own that has not been counted yet.
func (m *sizeCounter) owns(v, twin reflect.Value) bool {
	if v.IsNil() || twin.IsValid() && twin.Pointer() == v.Pointer() {
		return false
	}
	if m.seen == nil {
		return true
	}
	here := countedPointer{v.Pointer(), v.Type()}
	first := !m.seen[here]
	m.seen[here] = true
	return first
}

func (m *sizeCounter) elements(v, twin reflect.Value) (size int) {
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

func (m *sizeCounter) entries(v, twin reflect.Value) int {
	// A map has a header and groups of eight slots, which are about half full.
	slot := 1 + int(v.Type().Key().Size()+v.Type().Elem().Size())
	size := 48
	if v.Len() > 0 {
		size += max(8, 2*v.Len()) * slot
	}
	for key, elem := range v.Seq2() {
		size += m.referred(elem, twinPart(twin, func() reflect.Value { return twin.MapIndex(key) }))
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

// twinPart returns a part of the twin, if there is a twin.
func twinPart(twin reflect.Value, part func() reflect.Value) reflect.Value {
	if !twin.IsValid() {
		return twin
	}
	return part()
}

// allocation rounds up as the allocator does for small objects.
func allocation(size int) int { return (size + 7) &^ 7 }

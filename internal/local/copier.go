package local

import (
	"encoding"
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/vmihailenco/msgpack/v5"
)

// Copier copies decoded values of type T, which is several times quicker than decoding them
// again. It handles only plain data, whose copies are exact. The zero Copier makes a plain assignment.
type Copier[T any] struct{ deep, isolate copyStep }

// copyStep replaces all that v refers to with copies. A nil copyStep has nothing to do.
type copyStep func(v reflect.Value)

// CopierFor returns a Copier whose copies share nothing that can be changed, or nil if
// T is recursive, contains an interface, or has references that are unexported or
// set by a decoding method of its own.
func CopierFor[T any]() *Copier[T] {
	deep, ok := copyPlanner{}.plan(reflect.TypeFor[T](), nil)
	if !ok {
		return nil
	}
	isolate, _ := copyPlanner{strings: true}.plan(reflect.TypeFor[T](), nil)
	return &Copier[T]{deep, isolate}
}

// plainCopier returns a Copier whose copy of a decoded T is as good as another decoding, or nil.
// noSharing says that the codec never makes a pointer to shared memory.
func plainCopier[T any](noSharing bool) *Copier[T] {
	if copier := CopierFor[T](); copier != nil && (noSharing || copier.Assigns()) {
		return copier
	}
	return nil
}

// Assigns reports whether [Copier.Copy] is a plain assignment.
func (c *Copier[T]) Assigns() bool { return c.deep == nil }

// Copy sets *to to a copy of *from. Strings stay shared, because they cannot change.
func (c *Copier[T]) Copy(to, from *T) { copyWith(c.deep, to, from) }

// Isolate is like [Copier.Copy], but also copies exported strings. A codec may cut them out of a
// much larger buffer, all of which would stay in memory for as long as they do.
func (c *Copier[T]) Isolate(to, from *T) { copyWith(c.isolate, to, from) }

func copyWith[T any](s copyStep, to, from *T) {
	if s == nil {
		*to = *from
		return
	}
	own := new(*from) // Using reflection on to would move every caller's value to the heap.
	s(reflect.ValueOf(own).Elem())
	*to = *own
}

// copyPlanner builds the copyStep of a type.
type copyPlanner struct {
	strings bool       // The step copies strings too.
	value   *valueCopy // If it is set, the step is for [TryCopy], and planning never fails.
}

// refuse is the result for a type whose values cannot be copied. TryCopy still accepts a zero one.
func (p copyPlanner) refuse() (s copyStep, ok bool) {
	if p.value == nil {
		return nil, false
	}
	return p.value.requireZero, true
}

// plan reports false if values of t cannot be copied exactly. path has the types that contain t.
func (p copyPlanner) plan(t reflect.Type, path []reflect.Type) (s copyStep, ok bool) {
	switch recursive := slices.Contains(path, t); {
	case p.value != nil && recursive:
		return p.value.copy, true
	case p.value != nil && t.Kind() == reflect.Interface:
		return p.value.copyInterface, true
	case p.value != nil && isImmutable(t):
		return nil, true
	case recursive:
		return nil, false
	}
	path = append(path, t)
	switch kind := t.Kind(); kind {
	case reflect.Struct:
		s, ok = p.planStruct(t, path)
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		s, ok = p.plan(t.Elem(), path)
		s = containerStep(t, s)
		if kind == reflect.Map {
			if key, plain := (copyPlanner{}).plan(t.Key(), path); !plain || key != nil {
				return p.refuse()
			}
		}
	case reflect.String:
		ok = true
		if p.strings {
			s = func(v reflect.Value) { v.SetString(strings.Clone(v.String())) }
		}
	default:
		if kind > reflect.Complex128 {
			return p.refuse()
		}
		ok = true
	}
	// The plan with strings is made only for a type whose plan without them is sound.
	return s, ok && (s == nil || p.strings || p.value != nil || !decodesItself(t))
}

// decodesItself reports whether t has a decoding method. It does not list t's methods by
// reflection, because that would keep the linker from dropping the program's unused methods.
func decodesItself(t reflect.Type) bool {
	switch reflect.Zero(reflect.PointerTo(t)).Interface().(type) {
	case json.Unmarshaler, msgpack.Unmarshaler, msgpack.CustomDecoder, encoding.TextUnmarshaler, encoding.BinaryUnmarshaler:
		return true
	}
	return false
}

func (p copyPlanner) planStruct(t reflect.Type, path []reflect.Type) (copyStep, bool) {
	var indexes []int
	var steps []copyStep
	for i := 0; i < t.NumField() && t != reflect.TypeFor[time.Time](); i++ {
		field := t.Field(i)
		s, ok := copyPlanner{p.strings && field.IsExported(), p.value}.plan(field.Type, path)
		// The exported fields of an embedded struct can be set even if its type is unexported.
		promotes := p.value != nil && field.Anonymous && field.Type.Kind() == reflect.Struct
		if s != nil && !field.IsExported() && !promotes {
			s, ok = p.refuse()
		}
		if !ok {
			return nil, false
		}
		if s != nil {
			indexes, steps = append(indexes, i), append(steps, s)
		}
	}
	if steps == nil {
		return nil, true
	}
	return func(v reflect.Value) {
		for j, i := range indexes {
			steps[j](v.Field(i))
		}
	}, true
}

// containerStep returns the copyStep for a container whose elements need inner.
func containerStep(t reflect.Type, inner copyStep) copyStep {
	each := func(v reflect.Value) {
		for i := 0; inner != nil && i < v.Len(); i++ {
			inner(v.Index(i))
		}
	}
	switch t.Kind() {
	case reflect.Pointer:
		return unlessNil(func(v reflect.Value) {
			own := reflect.New(t.Elem())
			own.Elem().Set(v.Elem())
			v.Set(own)
			inner.run(own.Elem())
		})
	case reflect.Slice:
		return unlessNil(func(v reflect.Value) {
			// With no room to spare, Grow moves the elements to a new array.
			v.SetCap(v.Len())
			v.Grow(1)
			each(v)
		})
	case reflect.Map:
		return unlessNil(func(v reflect.Value) {
			own, key, elem := reflect.MakeMapWithSize(t, v.Len()), reflect.New(t.Key()).Elem(), reflect.New(t.Elem()).Elem()
			for iter := v.MapRange(); iter.Next(); {
				key.SetIterKey(iter)
				elem.SetIterValue(iter)
				inner.run(elem)
				own.SetMapIndex(key, elem)
			}
			v.Set(own)
		})
	}
	if inner == nil {
		return nil
	}
	return each
}

func (s copyStep) run(v reflect.Value) {
	if s != nil {
		s(v)
	}
}

func unlessNil(s copyStep) copyStep {
	return func(v reflect.Value) {
		if !v.IsNil() {
			s(v)
		}
	}
}

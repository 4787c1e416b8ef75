// Package clone copies decoded values, which is several times quicker than
// decoding them again. It takes on only plain data, whose copies are exact.
package clone

import (
	"encoding"
	"encoding/json"
	"reflect"
	"slices"
	"time"

	"github.com/vmihailenco/msgpack/v5"
)

// Copier copies values of type T. The zero Copier assigns them.
type Copier[T any] struct{ detach step }

// step replaces all that v refers to with copies, and returns their size in
// bytes. Strings cannot change, and stay shared. A nil step has nothing to do.
type step func(v reflect.Value) int

// For returns a Copier whose copies share nothing that can be changed, or nil if
// T is recursive, holds an interface, or has references that are unexported or
// set by a decoding method of its own.
func For[T any]() *Copier[T] {
	if detach, ok := plan(reflect.TypeFor[T](), nil); ok {
		return &Copier[T]{detach}
	}
	return nil
}

// Assigns reports whether Copy is a plain assignment.
func (c *Copier[T]) Assigns() bool { return c.detach == nil }

// Copy sets *to to a copy of *from, and returns the bytes that it allocated.
func (c *Copier[T]) Copy(to, from *T) (size int) {
	if c.detach == nil {
		*to = *from
		return 0
	}
	own := new(*from) // reflection on to would move every caller's value to the heap
	size = c.detach(reflect.ValueOf(own).Elem())
	*to = *own
	return size
}

func plan(t reflect.Type, path []reflect.Type) (s step, ok bool) {
	if slices.Contains(path, t) {
		return nil, false
	}
	path = append(path, t)
	switch kind := t.Kind(); kind {
	case reflect.Struct:
		s, ok = planStruct(t, path)
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		s, ok = plan(t.Elem(), path)
		if s = around(t, s); kind == reflect.Map {
			key, plain := plan(t.Key(), path)
			ok = ok && plain && key == nil
		}
	default:
		ok = kind <= reflect.Complex128 || kind == reflect.String
	}
	return s, ok && (s == nil || !decodesItself(t))
}

// decodesItself does not list t's methods, which would keep the linker from
// dropping the unused ones of the whole program.
func decodesItself(t reflect.Type) bool {
	switch reflect.Zero(reflect.PointerTo(t)).Interface().(type) {
	case json.Unmarshaler, msgpack.Unmarshaler, msgpack.CustomDecoder, encoding.TextUnmarshaler, encoding.BinaryUnmarshaler:
		return true
	}
	return false
}

func planStruct(t reflect.Type, path []reflect.Type) (step, bool) {
	var indexes []int
	var steps []step
	for i := 0; i < t.NumField() && t != reflect.TypeFor[time.Time](); i++ {
		s, ok := plan(t.Field(i).Type, path)
		if !ok || s != nil && !t.Field(i).IsExported() {
			return nil, false
		}
		if s != nil {
			indexes, steps = append(indexes, i), append(steps, s)
		}
	}
	if steps == nil {
		return nil, true
	}
	return func(v reflect.Value) (size int) {
		for j, i := range indexes {
			size += steps[j](v.Field(i))
		}
		return size
	}, true
}

// around returns the step for a container whose elements need inner.
func around(t reflect.Type, inner step) step {
	elemSize := int(t.Elem().Size())
	each := func(v reflect.Value) (size int) {
		for i := 0; inner != nil && i < v.Len(); i++ {
			size += inner(v.Index(i))
		}
		return size
	}
	switch t.Kind() {
	case reflect.Pointer:
		return unlessNil(func(v reflect.Value) int {
			own := reflect.New(t.Elem())
			own.Elem().Set(v.Elem())
			v.Set(own)
			return elemSize + inner.run(own.Elem())
		})
	case reflect.Slice:
		return unlessNil(func(v reflect.Value) int {
			// With no room to spare, Grow moves the elements to a new array.
			n := v.Len()
			v.SetCap(n)
			v.Grow(1)
			return v.Cap()*elemSize + each(v)
		})
	case reflect.Map:
		return unlessNil(func(v reflect.Value) int {
			own, key, elem := reflect.MakeMapWithSize(t, v.Len()), reflect.New(t.Key()).Elem(), reflect.New(t.Elem()).Elem()
			size := 48 + max(8, 2*v.Len())*(int(t.Key().Size())+elemSize) // a table is about half full
			for iter := v.MapRange(); iter.Next(); {
				key.SetIterKey(iter)
				elem.SetIterValue(iter)
				size += inner.run(elem)
				own.SetMapIndex(key, elem)
			}
			v.Set(own)
			return size
		})
	}
	if inner == nil {
		return nil
	}
	return each
}

func (s step) run(v reflect.Value) int {
	if s == nil {
		return 0
	}
	return s(v)
}

func unlessNil(s step) step {
	return func(v reflect.Value) int {
		if v.IsNil() {
			return 0
		}
		return s(v)
	}
}

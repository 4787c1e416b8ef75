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
// again. It takes on only plain data, whose copies are exact. The zero Copier assigns them.
type Copier[T any] struct{ detach, isolate step }

// step replaces all that v refers to with copies. A nil step has nothing to do.
type step func(v reflect.Value)

// CopierFor returns a Copier whose copies share nothing that can be changed, or nil if
// T is recursive, holds an interface, or has references that are unexported or
// set by a decoding method of its own.
func CopierFor[T any]() *Copier[T] {
	detach, ok := planner{}.plan(reflect.TypeFor[T](), nil)
	if !ok {
		return nil
	}
	isolate, _ := planner{strings: true}.plan(reflect.TypeFor[T](), nil)
	return &Copier[T]{detach, isolate}
}

// Assigns reports whether Copy is a plain assignment.
func (c *Copier[T]) Assigns() bool { return c.detach == nil }

// Copy sets *to to a copy of *from. Strings cannot change, and stay shared.
func (c *Copier[T]) Copy(to, from *T) { copyWith(c.detach, to, from) }

// Isolate is Copy that copies exported strings too. A codec may cut them out of a
// much larger buffer, all of which would stay in memory for as long as they do.
func (c *Copier[T]) Isolate(to, from *T) { copyWith(c.isolate, to, from) }

func copyWith[T any](s step, to, from *T) {
	if s == nil {
		*to = *from
		return
	}
	own := new(*from) // reflection on to would move every caller's value to the heap
	s(reflect.ValueOf(own).Elem())
	*to = *own
}

type planner struct{ strings bool }

func (p planner) plan(t reflect.Type, path []reflect.Type) (s step, ok bool) {
	if slices.Contains(path, t) {
		return nil, false
	}
	path = append(path, t)
	switch kind := t.Kind(); kind {
	case reflect.Struct:
		s, ok = p.planStruct(t, path)
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		s, ok = p.plan(t.Elem(), path)
		s = around(t, s)
		if kind == reflect.Map {
			key, plain := planner{}.plan(t.Key(), path)
			ok = ok && plain && key == nil
		}
	case reflect.String:
		ok = true
		if p.strings {
			s = func(v reflect.Value) { v.SetString(strings.Clone(v.String())) }
		}
	default:
		ok = kind <= reflect.Complex128
	}
	// The plan with strings is made only for a type whose plan without them is sound.
	return s, ok && (s == nil || p.strings || !decodesItself(t))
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

func (p planner) planStruct(t reflect.Type, path []reflect.Type) (step, bool) {
	var indexes []int
	var steps []step
	for i := 0; i < t.NumField() && t != reflect.TypeFor[time.Time](); i++ {
		field := t.Field(i)
		s, ok := planner{p.strings && field.IsExported()}.plan(field.Type, path)
		if !ok || s != nil && !field.IsExported() {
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

// around returns the step for a container whose elements need inner.
func around(t reflect.Type, inner step) step {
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

func (s step) run(v reflect.Value) {
	if s != nil {
		s(v)
	}
}

func unlessNil(s step) step {
	return func(v reflect.Value) {
		if !v.IsNil() {
			s(v)
		}
	}
}

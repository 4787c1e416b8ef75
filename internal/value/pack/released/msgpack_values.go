package released

import (
	"cmp"
	"encoding"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/typedcache/typedcache/internal/errs"
)

// shape is what checkValue needs to know about a type.
type shape struct {
	unbounded bool  // the type alone does not limit how deep a value goes
	fields    []int // of a struct: those that are encoded
	err       error // the type itself would overflow the msgpack package's stack
}

var shapes sync.Map // reflect.Type to *shape

func shapeOf(t reflect.Type) *shape {
	if s, ok := shapes.Load(t); ok {
		return s.(*shape)
	}
	s := &shape{fields: encodedFields(t)}
	s.explore(t, nil, 0, map[reflect.Type]bool{})
	shapes.Store(t, s)
	return s
}

// explore visits the types under t. path leads to t, and its last inlined
// steps are pointers and embedded fields, which msgpack follows without end.
func (s *shape) explore(t reflect.Type, path []reflect.Type, inlined int, done map[reflect.Type]bool) {
	if i := slices.Index(path, t); i >= 0 {
		s.unbounded = true
		if i >= len(path)-inlined {
			s.err = errs.Safef(nil, "MessagePack cannot hold a %v, which embeds or points to itself", t)
		}
		return
	}
	if done[t] || marshalsItself(t) {
		return
	}
	path = append(path, t)
	switch t.Kind() {
	case reflect.Interface:
		s.unbounded = true
	case reflect.Pointer:
		s.explore(t.Elem(), path, inlined+1, done)
	case reflect.Map:
		s.explore(t.Key(), path, 0, done)
		s.explore(t.Elem(), path, 0, done)
	case reflect.Slice, reflect.Array:
		s.explore(t.Elem(), path, 0, done)
	case reflect.Struct:
		for _, i := range encodedFields(t) {
			if f := t.Field(i); f.Anonymous {
				s.explore(f.Type, path, inlined+1, done)
			} else {
				s.explore(f.Type, path, 0, done)
			}
		}
	}
	done[t] = true
}

func marshalsItself(t reflect.Type) bool {
	if t.Kind() == reflect.Interface {
		return false
	}
	switch reflect.Zero(reflect.PointerTo(t)).Interface().(type) {
	case msgpack.CustomEncoder, msgpack.Marshaler, encoding.BinaryMarshaler, encoding.TextMarshaler:
		return true
	}
	return false
}

func encodedFields(t reflect.Type) (indexes []int) {
	if t.Kind() != reflect.Struct {
		return nil
	}
	for f := range t.Fields() {
		name, _, _ := strings.Cut(cmp.Or(f.Tag.Get("msgpack"), f.Tag.Get("json")), ",")
		if name != "-" && (f.IsExported() || f.Anonymous) {
			indexes = append(indexes, f.Index[0])
		}
	}
	return indexes
}

// checkValue refuses what would overflow the encoder's stack, which is past
// recover. Most types cannot, and cost one lookup.
func checkValue(v reflect.Value) error { return walk(v, 0, 0) }

// walk has passed depth containers, and hops pointers since the last of them.
func walk(v reflect.Value, depth, hops int) error {
	if !v.IsValid() {
		return nil
	}
	s := shapeOf(v.Type())
	switch kind := v.Kind(); {
	case s.err != nil:
		return s.err
	case !s.unbounded:
		return nil
	case kind == reflect.Pointer || kind == reflect.Interface:
		if hops == maxHops {
			return errTooDeep
		}
		return walk(v.Elem(), depth, hops+1)
	case depth == maxDepth:
		return errTooDeep
	}
	var err error
	switch v.Kind() {
	case reflect.Struct:
		for i := 0; i < len(s.fields) && err == nil; i++ {
			err = walk(v.Field(s.fields[i]), depth+1, 0)
		}
	case reflect.Map:
		for iter := v.MapRange(); err == nil && iter.Next(); {
			if err = walk(iter.Key(), depth+1, 0); err == nil {
				err = walk(iter.Value(), depth+1, 0)
			}
		}
	default:
		for i := 0; i < v.Len() && err == nil; i++ {
			err = walk(v.Index(i), depth+1, 0)
		}
	}
	return err
}

// maxHops catches a cycle made of pointers and interfaces alone.
const maxHops = 32

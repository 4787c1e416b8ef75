package fields

import (
	"iter"
	"reflect"
	"sync"
	"unicode"
	"unicode/utf8"
)

// IsScalar reports whether t is a boolean, a string, or a number that is not complex.
func IsScalar(t reflect.Type) bool {
	kind := t.Kind()
	return reflect.Bool <= kind && kind <= reflect.Float64 || kind == reflect.String
}

// IsUnstorable reports whether t is a function, a channel or a complex number, which neither JSON
// nor MessagePack can represent.
func IsUnstorable(t reflect.Type) bool {
	kind := t.Kind()
	return kind == reflect.Func || kind == reflect.Chan || kind == reflect.Complex64 || kind == reflect.Complex128
}

// IsBytes reports whether t is a slice or an array of bytes.
func IsBytes(t reflect.Type) bool {
	return (t.Kind() == reflect.Slice || t.Kind() == reflect.Array) && t.Elem().Kind() == reflect.Uint8
}

// BytesOf returns the content of a value whose type satisfies [IsBytes].
func BytesOf(v reflect.Value) []byte {
	if v.Kind() == reflect.Array {
		v = Addressable(v)
	}
	return v.Bytes()
}

// IsLock reports whether t is, or points to, a type of package sync that contains no data, such as
// a Mutex or a Once.
func IsLock(t reflect.Type) bool {
	t = Pointee(t)
	return t.PkgPath() == "sync" && t != reflect.TypeFor[sync.Map]()
}

// IsGuarded reports whether a value of type t contains a lock or an atomic.
// Other goroutines may then be changing its unexported fields at any time.
func IsGuarded(t reflect.Type) bool {
	if path := Pointee(t).PkgPath(); path == "sync" || path == "sync/atomic" {
		return true
	}
	switch t.Kind() {
	case reflect.Array:
		return IsGuarded(t.Elem())
	case reflect.Struct:
		for f := range t.Fields() {
			if IsGuarded(f.Type) {
				return true
			}
		}
	}
	return false
}

// Pointee returns the type that t points to, or t itself if it is not a pointer.
func Pointee(t reflect.Type) reflect.Type {
	if t.Kind() == reflect.Pointer {
		return t.Elem()
	}
	return t
}

// EmbedsStruct reports whether f is an embedded struct, or a pointer to one.
func EmbedsStruct(f reflect.StructField) bool {
	return f.Anonymous && Pointee(f.Type).Kind() == reflect.Struct
}

// Addressable returns v, or a copy of it if v has no address.
func Addressable(v reflect.Value) reflect.Value {
	if v.CanAddr() {
		return v
	}
	copied := reflect.New(v.Type()).Elem()
	copied.Set(v)
	return copied
}

// FieldOf returns a field of an addressable struct. Unlike the result of v.Field, it can be set and
// have its methods called even if it is unexported.
func FieldOf(v reflect.Value, i int) reflect.Value {
	field := v.Field(i)
	if field.CanSet() {
		return field
	}
	return reflect.NewAt(field.Type(), field.Addr().UnsafePointer()).Elem()
}

// AppendFolded appends a form of name that is the same for all names that
// bytes.EqualFold calls equal, which is how encoding/json matches keys.
func AppendFolded(out, name []byte) []byte {
	for _, r := range string(name) {
		least := r
		for other := unicode.SimpleFold(r); other != r; other = unicode.SimpleFold(other) {
			least = min(least, other)
		}
		out = utf8.AppendRune(out, least)
	}
	return out
}

// Memo returns a function that remembers the result of compute for each type. Goroutines that race
// to be first may each call compute.
func Memo[V any](compute func(reflect.Type) V) func(reflect.Type) V {
	var results sync.Map
	return func(t reflect.Type) V {
		result, ok := results.Load(t)
		if !ok {
			result, _ = results.LoadOrStore(t, compute(t))
		}
		return result.(V)
	}
}

// Reaches reports whether match is true of t, or of a type that a value of type t can contain. It
// goes through pointers, containers and the fields that follow accepts.
func Reaches(t reflect.Type, follow func(reflect.StructField) bool, match func(reflect.Type) bool) bool {
	within := func(t reflect.Type) (inner []reflect.Type) {
		if t.Kind() != reflect.Struct {
			return contents(t)
		}
		for f := range t.Fields() {
			if follow(f) {
				inner = append(inner, f.Type)
			}
		}
		return inner
	}
	for inner := range reachable(t, within) {
		if match(inner) {
			return true
		}
	}
	return false
}

// reachable yields t and every type that within leads to, once each and the nearest first.
func reachable(t reflect.Type, within func(reflect.Type) []reflect.Type) iter.Seq[reflect.Type] {
	return func(yield func(reflect.Type) bool) {
		seen := map[reflect.Type]bool{}
		for queue := []reflect.Type{t}; len(queue) > 0; queue = queue[1:] {
			next := queue[0]
			if seen[next] {
				continue
			}
			seen[next] = true
			if !yield(next) {
				return
			}
			queue = append(queue, within(next)...)
		}
	}
}

// contents returns the types directly inside a pointer or a container.
func contents(t reflect.Type) []reflect.Type {
	switch t.Kind() {
	case reflect.Map:
		return []reflect.Type{t.Key(), t.Elem()}
	case reflect.Pointer, reflect.Slice, reflect.Array:
		return []reflect.Type{t.Elem()}
	}
	return nil
}

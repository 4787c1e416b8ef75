package compare

import (
	"reflect"
	"slices"
	"sync"

	"github.com/typedcache/typedcache/internal/value/fields"
)

// guardedFields checks fields of want that another goroutine may be changing under a lock. They cannot
// be compared one by one: that would call the program's methods while its lock is taken, and those may
// take the same lock.
func (c *comparer) guardedFields(owner *traits, guarded []*fieldTraits, want, got reflect.Value) {
	hasMarshaler := fields.HasMarshaler(want.Type())
	if hasMarshaler && !sameEncoding(want, got) {
		c.record()
		return
	}
	// The encodings do not show a field that the marshaler leaves out, but such a field comes back unset.
	isRestored := func(f *fieldTraits) bool { return isSet(got.Field(f.index)) }
	lost, isKnown := setFields(owner, guarded, want)
	switch {
	case isKnown:
		lost = slices.DeleteFunc(lost, isRestored)
	case !hasMarshaler && !slices.ContainsFunc(guarded, isRestored):
		lost = guarded // The codec presumably skips them all.
	}
	for _, f := range lost {
		c.recordField(owner, f, want.Type())
	}
}

// setFields returns those of candidates that are set in the struct v, which it reads under v's own
// mutexes. It returns false if v has none, or if one is taken. It does not wait, because the goroutine
// that has the mutex may be this one.
func setFields(t *traits, candidates []*fieldTraits, v reflect.Value) (set []*fieldTraits, isKnown bool) {
	if len(t.mutexes) == 0 {
		return nil, false
	}
	for _, index := range t.mutexes {
		field := reflect.Indirect(fields.FieldOf(v, index))
		if !field.IsValid() {
			continue // This is a nil pointer to a mutex.
		}
		mutex := field.Addr().Interface().(interface {
			sync.Locker
			TryLock() bool
		})
		if !mutex.TryLock() {
			return nil, false
		}
		defer mutex.Unlock()
	}
	for _, f := range candidates {
		// A field with a lock or an atomic of its own may change without these mutexes.
		if !f.traits.get().isGuarded && isSet(v.Field(f.index)) {
			set = append(set, f)
		}
	}
	return set, true
}

func isSet(v reflect.Value) bool {
	if v.Kind() == reflect.Slice || v.Kind() == reflect.Map {
		return v.Len() > 0
	}
	return !v.IsZero()
}

// mutexesOf returns the indexes of the mutexes in the struct t. It returns none if t has another kind of
// lock too, such as a sync.Once, because the mutexes may then not guard every field.
func mutexesOf(t reflect.Type) (indexes []int) {
	for f := range t.Fields() {
		switch {
		case isMutex(f.Type):
			indexes = append(indexes, f.Index[0])
		case fields.IsLock(f.Type):
			return nil
		}
	}
	return indexes
}

func isMutex(t reflect.Type) bool {
	t = fields.Pointee(t)
	return t == reflect.TypeFor[sync.Mutex]() || t == reflect.TypeFor[sync.RWMutex]()
}

func locksItself(t reflect.Type) bool {
	hasMutex := false
	for f := range t.Fields() {
		if f.Anonymous && fields.HasMarshaler(fields.Pointee(f.Type)) {
			return false // The marshaler may be this field's, which knows nothing of the mutex.
		}
		hasMutex = hasMutex || isMutex(f.Type)
	}
	return hasMutex && fields.HasMarshaler(t)
}

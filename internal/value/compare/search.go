package compare

import (
	"reflect"
	"slices"
	"sync"

	"github.com/typedcache/typedcache/internal/value/fields"
)

// maxSearchDepth ends the search of a cyclic value. The codecs refuse more than 10,000
// levels, and a level is a few steps at most, such as a pointer and its struct.
const maxSearchDepth = 50_000

// search looks for something among the parts of a value that a format stores. It goes
// only where the types say that it may be, and does not look into a type that writes itself.
type search struct {
	format   fields.Format
	concerns func(fields.Format, reflect.Type) bool
	routeOf  func(reflect.Type) *route
}

// route is where a search goes from a value of one type. The routes that follow are
// made on first use, since those of a recursive type have no end.
type route struct {
	concerned bool
	key, elem func() *route // nil if there is nothing to find there
	fields    []fieldRoute
}

type fieldRoute struct {
	fields.Field
	route     func() *route
	omitsZero bool // its zero value is not written
}

// searchesFor returns a search in each format.
func searchesFor(concerns func(fields.Format, reflect.Type) bool) map[fields.Format]*search {
	searches := map[fields.Format]*search{}
	for _, format := range fields.Formats {
		s := &search{format: format, concerns: concerns}
		s.routeOf = fields.Memo(s.newRoute)
		searches[format] = s
	}
	return searches
}

func (s *search) newRoute(t reflect.Type) *route {
	r := &route{concerned: s.concerns(s.format, t)}
	if s.format.WritesItself(t) || fields.IsLock(t) {
		return r
	}
	switch t.Kind() {
	case reflect.Map:
		r.key, r.elem = s.routeTo(t.Key()), s.routeTo(t.Elem())
	case reflect.Pointer, reflect.Slice, reflect.Array:
		r.elem = s.routeTo(t.Elem())
	case reflect.Struct:
		for _, f := range s.format.Stored(t) {
			if next := s.routeTo(f.Type); next != nil {
				// A guarded value cannot be tested for zero without a race.
				omitsZero := f.OmitZero && !fields.IsGuarded(f.Type) || f.OmitEmpty && fields.IsScalar(f.Type)
				r.fields = append(r.fields, fieldRoute{f, next, omitsZero})
			}
		}
	}
	return r
}

func (s *search) routeTo(t reflect.Type) func() *route {
	mayBeThere := func(t reflect.Type) bool { return t.Kind() == reflect.Interface || s.concerns(s.format, t) }
	if !s.format.Holds(t, mayBeThere) {
		return nil
	}
	return sync.OnceValue(func() *route { return s.routeOf(t) })
}

// find returns the path of the first match in v, where a value's parts come before the
// value. It asks match only about the types that s concerns. A value that is too deep is one.
func (s *search) find(v reflect.Value, match func(reflect.Value) bool) (where path, found bool) {
	w := walk{search: s, match: match}
	found = w.value(s.routeOf(v.Type()), v, 0)
	slices.Reverse(w.wayBack)
	return w.wayBack, found
}

// walk is the search of one value.
type walk struct {
	*search
	match   func(reflect.Value) bool
	wayBack path // from the match to the root
}

func (w *walk) value(r *route, v reflect.Value, depth int) bool {
	return depth == maxSearchDepth || w.parts(r, v, depth) || r.concerned && w.match(v)
}

func (w *walk) parts(r *route, v reflect.Value, depth int) bool {
	switch v.Kind() {
	case reflect.Interface:
		return !v.IsNil() && w.value(w.routeOf(v.Elem().Type()), v.Elem(), depth+1)
	case reflect.Pointer:
		return r.elem != nil && !v.IsNil() && w.value(r.elem(), v.Elem(), depth+1)
	case reflect.Slice, reflect.Array:
		for i := 0; r.elem != nil && i < v.Len(); i++ {
			if w.within(element, r.elem, v.Index(i), depth) {
				return true
			}
		}
	case reflect.Map:
		return w.entries(r, v, depth)
	case reflect.Struct:
		for i := range r.fields {
			f := &r.fields[i]
			value, err := v.FieldByIndexErr(f.Index) // It fails behind a nil embedded pointer.
			isWritten := err == nil && (!f.omitsZero || !value.IsZero())
			if isWritten && w.within(f.GoName, f.route, value, depth) {
				return true
			}
		}
	}
	return false
}

func (w *walk) entries(r *route, v reflect.Value, depth int) bool {
	if r.key == nil && r.elem == nil {
		return false
	}
	for entries := v.MapRange(); entries.Next(); {
		if r.key != nil && w.within(element, r.key, entries.Key(), depth) {
			return true
		}
		if r.elem != nil && w.within(element, r.elem, entries.Value(), depth) {
			return true
		}
	}
	return false
}

func (w *walk) within(step string, r func() *route, v reflect.Value, depth int) bool {
	found := w.value(r(), v, depth+1)
	if found {
		w.wayBack = append(w.wayBack, step)
	}
	return found
}

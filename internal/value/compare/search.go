package compare

import (
	"reflect"
	"slices"
	"sync"

	"github.com/typedcache/typedcache/internal/value/fields"
)

// maxSearchDepth ends the search of a cyclic value. The codecs refuse more than 10,000 levels, and
// each level takes only a few steps, such as a pointer and its struct.
const maxSearchDepth = 50_000

// search looks for something among the parts of a value that a format stores. It skips the parts
// whose types rule out a match, and does not look into a type that writes itself.
type search struct {
	format   fields.Format
	concerns func(fields.Format, reflect.Type) bool
	routeOf  func(reflect.Type) *searchRoute
	inJSON   *search // This is the same search, for the parts that Msgpack stores as JSON.
}

// searchRoute says where a search continues from a value of one type. The routes that follow it are
// made on first use, because a recursive type has endlessly many.
type searchRoute struct {
	search    *search
	concerned bool
	key, elem func() *searchRoute // Each is nil if there is nothing to find there.
	fields    []fieldRoute
}

type fieldRoute struct {
	fields.StoredField
	route     func() *searchRoute
	omitsZero bool // Its zero value is not written.
}

// searchesFor returns a search for each format. concerns selects the types that may match.
func searchesFor(concerns func(fields.Format, reflect.Type) bool) map[fields.Format]*search {
	searches := map[fields.Format]*search{}
	for _, format := range fields.Formats {
		s := &search{format: format, concerns: concerns}
		s.routeOf = fields.Memo(s.newRoute)
		searches[format] = s
	}
	for _, s := range searches {
		s.inJSON = searches[fields.JSON]
	}
	return searches
}

func (s *search) newRoute(t reflect.Type) *searchRoute {
	if s.format.Within(t) != s.format {
		return s.inJSON.routeOf(t)
	}
	r := &searchRoute{search: s, concerned: s.concerns(s.format, t)}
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

func (s *search) routeTo(t reflect.Type) func() *searchRoute {
	mayBeThere := func(t reflect.Type) bool {
		return t.Kind() == reflect.Interface || s.format.Within(t) != s.format || s.concerns(s.format, t)
	}
	if !s.format.Contains(t, mayBeThere) {
		return nil
	}
	return sync.OnceValue(func() *searchRoute { return s.routeOf(t) })
}

// matchFunc reports whether v, which is written in format, is what a search is looking for.
type matchFunc func(format fields.Format, v reflect.Value) bool

// find returns the path of the first match in v. It tries a value's parts before the value itself,
// and calls match only for the types that s concerns. A value that is nested too deeply counts as a
// match.
func (s *search) find(v reflect.Value, match matchFunc) (where fieldPath, found bool) {
	w := searchState{match: match}
	found = w.value(s.routeOf(v.Type()), v, 0)
	slices.Reverse(w.wayBack)
	return w.wayBack, found
}

// searchState is the state of a search through one value.
type searchState struct {
	match   matchFunc
	wayBack fieldPath // This leads from the match to the root.
}

func (w *searchState) value(r *searchRoute, v reflect.Value, depth int) bool {
	return depth == maxSearchDepth || w.parts(r, v, depth) || r.concerned && w.match(r.search.format, v)
}

func (w *searchState) parts(r *searchRoute, v reflect.Value, depth int) bool {
	switch v.Kind() {
	case reflect.Interface:
		return !v.IsNil() && w.value(r.search.routeOf(v.Elem().Type()), v.Elem(), depth+1)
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

func (w *searchState) entries(r *searchRoute, v reflect.Value, depth int) bool {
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

func (w *searchState) within(step string, r func() *searchRoute, v reflect.Value, depth int) bool {
	found := w.value(r(), v, depth+1)
	if found {
		w.wayBack = append(w.wayBack, step)
	}
	return found
}

package engine

import (
	"fmt"
	"reflect"
	"slices"

	"github.com/typedcache/typedcache/internal/store/entry"
)

// tagger has the same method as typedcache.Tagger.
type tagger interface{ CacheTags() []string }

// tagCollector adds the tags of a value to a set.
type tagCollector func(v reflect.Value, set *entry.TagSet)

// tagCollectorFor returns the collector for t, or nil if neither t nor its elements are taggers. outer
// has the types that contain t, and ends the search in a recursive type.
func tagCollectorFor(t reflect.Type, outer []reflect.Type) tagCollector {
	switch kind := t.Kind(); {
	case slices.Contains(outer, t):
		return nil
	case t.Implements(reflect.TypeFor[tagger]()):
		return collectOwnTags
	case reflect.PointerTo(t).Implements(reflect.TypeFor[tagger]()):
		return func(v reflect.Value, set *entry.TagSet) {
			pointer := reflect.New(t) // An element of a map has no address.
			pointer.Elem().Set(v)
			collectOwnTags(pointer, set)
		}
	case kind != reflect.Pointer && kind != reflect.Slice && kind != reflect.Array && kind != reflect.Map:
		return nil
	}
	collectElement := tagCollectorFor(t.Elem(), append(outer, t))
	if collectElement == nil {
		return nil
	}
	return func(v reflect.Value, set *entry.TagSet) {
		if v.Kind() != reflect.Pointer {
			for _, element := range v.Seq2() {
				collectElement(element, set)
			}
		} else if !v.IsNil() {
			collectElement(v.Elem(), set)
		}
	}
}

func collectOwnTags(v reflect.Value, set *entry.TagSet) {
	if v.Kind() == reflect.Interface {
		v = v.Elem()
	}
	if v.IsValid() && (v.Kind() != reflect.Pointer || !v.IsNil()) {
		set.Add(v.Interface().(tagger).CacheTags())
	}
}

// withValueTags returns tags, which must be sorted, together with those that value names for itself.
func (c *Cache[T]) withValueTags(tags []entry.Tag, value T) ([]entry.Tag, error) {
	if c.collectTags == nil {
		return tags, nil
	}
	return c.collectTags.with(tags, reflect.ValueOf(new(value)).Elem())
}

func (collect tagCollector) with(tags []entry.Tag, v reflect.Value) (_ []entry.Tag, err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("the method CacheTags panicked with a %T", p) // The panic may quote the value.
		}
	}()
	var set entry.TagSet
	collect(v, &set)
	return set.With(tags)
}

package fields

import (
	"cmp"
	"reflect"
	"slices"

	"github.com/vmihailenco/tagparser/v2"
)

// StructLayout describes how Msgpack stores a struct. The names and the order of Fields follow the
// msgpack package. They are part of the stored format, so they must not change.
type StructLayout struct {
	Fields   []StoredField
	AlsoRead []StoredField // The decoder also accepts these names, in order of precedence.
	AsArray  bool          // The struct asks to be stored without names.
	// Incomplete is set if Fields may not be enough to restore every value of the struct.
	Incomplete bool
}

// LayoutOf returns the layout of the struct t.
func LayoutOf(t reflect.Type) StructLayout { return layoutWithin(nil, t, hasOwnMsgpack) }

// layoutBuilder collects the layout of one struct.
type layoutBuilder struct {
	StructLayout
	ownFormat func(reflect.Type) bool // An embedded struct of such a type is one field.
	enclosing []reflect.Type          // These are this struct and those that embed it.
	taken     map[string]bool
	omitAll   bool
}

func layoutWithin(outer []reflect.Type, t reflect.Type, ownFormat func(reflect.Type) bool) StructLayout {
	b := layoutBuilder{ownFormat: ownFormat, enclosing: append(slices.Clip(outer), t), taken: map[string]bool{}}
	for f := range t.Fields() {
		b.add(f)
	}
	last := map[string]int{}
	for i, f := range b.Fields {
		if earlier, ok := last[f.Name]; ok {
			b.Fields[earlier].Shadowed = true
			b.Incomplete = true
		}
		last[f.Name] = i
	}
	return b.StructLayout
}

func (b *layoutBuilder) add(f reflect.StructField) {
	jsonName, jsonOptions := jsonTag(f)
	ownTag := f.Tag.Get("msgpack")
	tag := tagparser.Parse(cmp.Or(ownTag, f.Tag.Get("json")))
	if tag.Name == "-" {
		// To encoding/json, "-," is a name like any other.
		b.Incomplete = b.Incomplete || ownTag == "" && !IsExcludedBy(f, "json")
		return
	}
	if f.Name == "_msgpack" {
		b.AsArray = tag.HasOption("as_array") || tag.HasOption("asArray")
		b.omitAll = tag.HasOption("omitempty")
	}
	if !f.IsExported() && !f.Anonymous {
		return
	}
	field := StoredField{
		Name:      cmp.Or(tag.Name, f.Name),
		GoName:    f.Name,
		Index:     f.Index,
		Type:      f.Type,
		OmitEmpty: b.omitAll || tag.HasOption("omitempty"),
		OmitZero:  tag.HasOption("omitzero") || slices.Contains(jsonOptions, "omitzero"),
		Unusual:   tag.HasOption("intern"),
		Intern:    tag.HasOption("intern"),
		Blank:     !f.IsExported() && !EmbedsStruct(f),
	}
	// encoding/json accepts a field that no format can store, as long as omitzero leaves it out.
	if tag.HasOption("omitzero") && IsUnstorable(f.Type) {
		b.Incomplete = true
	}
	inlined := false
	if EmbedsStruct(f) {
		inlined = b.inline(field, tag)
	}
	b.taken[field.Name] = true
	if inlined {
		b.readAs(field.Name, field)
		return
	}
	b.Fields = append(b.Fields, field)
	if alias, ok := tag.Options["alias"]; ok {
		b.taken[alias] = true
		b.readAs(alias, field)
	}
	// The two packages parse a name with a colon or a space in it differently.
	if ownTag == "" && jsonName != "" && jsonName != field.Name {
		b.readAs(jsonName, field)
	}
}

func (b *layoutBuilder) readAs(name string, field StoredField) {
	field.Name = name
	b.AlsoRead = append(b.AlsoRead, field)
}

// inline adds the fields of an embedded struct, unless the struct must be stored as one field.
func (b *layoutBuilder) inline(embedded StoredField, tag *tagparser.Tag) (inlined bool) {
	t, forced := Pointee(embedded.Type), tag.HasOption("inline")
	// Whether encoding/json calls an embedded struct's marshaler depends on its neighbours and its tag.
	b.Incomplete = b.Incomplete || MarshalsItself(t)
	if tag.HasOption("noinline") || slices.Contains(b.enclosing, t) || b.ownFormat(t) && !forced {
		return false
	}
	inner := layoutWithin(b.enclosing, t, b.ownFormat)
	behindPointer := embedded.Type.Kind() == reflect.Pointer
	alwaysWritten := func(f StoredField) bool { return !f.OmitEmpty && !f.Optional && !f.Blank }
	// If none of its fields is written, the pointer comes back nil.
	mayVanish := behindPointer && !slices.ContainsFunc(inner.Fields, alwaysWritten)
	for _, list := range [][]StoredField{inner.Fields, inner.AlsoRead} {
		for i := range list {
			list[i].Index = slices.Concat(embedded.Index, list[i].Index)
			list[i].Optional = list[i].Optional || behindPointer
		}
	}
	clashes := slices.ContainsFunc(inner.Fields, func(f StoredField) bool { return b.taken[f.Name] })
	if clashes && !forced {
		// Other programs may still write these fields side by side, as encoding/json does.
		b.AlsoRead = slices.Concat(b.AlsoRead, inner.Fields)
		return false
	}
	for _, f := range inner.Fields {
		if !forced || !b.taken[f.Name] {
			f.Shadowed = false // This is decided again among this struct's fields.
			b.Fields = append(b.Fields, f)
			b.taken[f.Name] = true
		}
	}
	b.AlsoRead = slices.Concat(b.AlsoRead, inner.AlsoRead)
	b.Incomplete = b.Incomplete || inner.Incomplete || clashes || mayVanish
	return true
}

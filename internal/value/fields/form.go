package fields

import (
	"reflect"
	"slices"
)

// Form is the way in which Msgpack writes the values of a type. It depends on the type alone.
type Form int

// These are the forms.
const (
	// ByKind stores a struct by its fields, a slice by its elements, and so on.
	ByKind Form = iota
	// ByMethods stores what the type's registered encoder, or its msgpack, binary or text marshaler, returns.
	ByMethods
	// AsJSON stores the value's JSON in a MessagePack extension.
	AsJSON
)

// FormOf returns the form in which Msgpack writes a t. docs/format.md has the same rules as a table.
func FormOf(t reflect.Type) Form {
	if HasRegisteredEncoder(t) {
		return ByMethods
	}
	return unregisteredForm(t)
}

var unregisteredForm = Memo(chooseForm)

func chooseForm(t reflect.Type) Form {
	form := preferredForm(t)
	if form != AsJSON || !hidesFromMsgpack(t) {
		return form
	}
	// The JSON would contain a field that the program keeps out of MessagePack on purpose.
	if WriterOf(t) == NoMethods {
		return ByKind
	}
	return ByMethods
}

func preferredForm(t reflect.Type) Form {
	writer, reader := WriterOf(t), ReaderOf(t)
	switch {
	case writer == MsgpackMethods, t.PkgPath() == "math/big" && t.Name() == "Int":
		return ByMethods
	case writer == NoMethods && (reader == MsgpackMethods || t.Kind() == reflect.String || IsBytes(t)):
		return ByKind // The type's unmarshaler, if it has one, can read this form.
	case writer != reader:
		return AsJSON // Nothing could read what the marshaler wrote.
	case writer != NoMethods && EmbedsMarshaler(t):
		// The marshalers may be promoted from an embedded field, and know nothing of other fields.
		if only := t.Field(0).Type; t.NumField() == 1 && only.Kind() != reflect.Pointer && chooseForm(only) == ByMethods {
			return ByMethods
		}
		return AsJSON
	case writer == BinaryMethods:
		return ByMethods
	case writer == TextMethods && (t.Kind() != reflect.Struct || !ReadsJSON(t)):
		return ByMethods
	case ReadsJSON(t) && !kindIsEnough(t):
		return AsJSON
	}
	// This includes a struct with both text and JSON marshalers. Its text is often the poorer of the
	// two: that of a nullable string is the same for null and for "".
	return ByKind
}

// EmbedsMarshaler reports whether t embeds a field that may provide its msgpack, binary or text methods.
func EmbedsMarshaler(t reflect.Type) bool {
	if t.Kind() != reflect.Struct {
		return false
	}
	for f := range t.Fields() {
		if f.Anonymous && (f.Type.Kind() == reflect.Interface || HasMsgpackMethod(Pointee(f.Type))) {
			return true
		}
	}
	return false
}

// kindIsEnough reports whether [ByKind] stores all of a t, so that its UnmarshalJSON has nothing
// to add. That is not so if t contains a hidden field or an interface. A type within t that has
// marshalers of its own is not looked into, because it gets a form of its own.
func kindIsEnough(t reflect.Type) bool {
	choosesItsOwn := func(inner reflect.Type) bool {
		return inner != t && (hasOwnMsgpack(inner) || ReadsJSON(inner) || IsLock(inner))
	}
	within := func(inner reflect.Type) []reflect.Type {
		switch {
		case choosesItsOwn(inner):
			return nil
		case inner.Kind() == reflect.Struct:
			return typesOf(msgpackFields(inner, false))
		}
		return contents(inner)
	}
	for inner := range reachable(t, within) {
		switch {
		case choosesItsOwn(inner):
		case inner.Kind() == reflect.Interface, IsUnstorable(inner):
			return false
		case inner.Kind() == reflect.Struct && len(hiddenWithin(inner, nil, msgpackFields(inner, false))) > 0:
			return false
		}
	}
	return true
}

// hidesFromMsgpack reports whether t contains a field that is tagged msgpack:"-", but that
// encoding/json would write.
func hidesFromMsgpack(t reflect.Type) bool {
	isInJSON := func(f reflect.StructField) bool { return (f.IsExported() || f.Anonymous) && !IsExcludedBy(f, "json") }
	isHidden := func(f reflect.StructField) bool { return isInJSON(f) && IsExcludedBy(f, "msgpack") }
	return Reaches(t, isInJSON, func(inner reflect.Type) bool {
		return inner.Kind() == reflect.Struct && slices.ContainsFunc(slices.Collect(inner.Fields()), isHidden)
	})
}

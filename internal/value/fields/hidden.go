package fields

import (
	"cmp"
	"reflect"
	"slices"
	"strings"
)

// Hidden is a field that holds data, and is not stored.
type Hidden struct {
	Owner reflect.Type // the struct that declares it
	Name  string
}

// HiddenIn returns the hidden fields of t itself, and of the structs that it embeds.
// Only a struct that is stored by its fields has any.
func (f Format) HiddenIn(t reflect.Type) []Hidden {
	if t.Kind() != reflect.Struct || f.WritesItself(t) || IsLock(t) {
		return nil
	}
	return hiddenWithin(t, nil, f.Stored(t))
}

// hiddenWithin looks at owner, which lies at index in the struct whose fields are stored.
func hiddenWithin(owner reflect.Type, index []int, stored []StoredField) (hidden []Hidden) {
	for field := range owner.Fields() {
		here := slices.Concat(index, field.Index)
		isStored := slices.ContainsFunc(stored, func(s StoredField) bool { return slices.Equal(s.Index, here) })
		promotes := slices.ContainsFunc(stored, func(s StoredField) bool { return len(s.Index) > len(here) && slices.Equal(s.Index[:len(here)], here) })
		switch {
		case isStored, field.Name == "_", !holdsData(field.Type), isBookkeeping(owner, field):
		// An embedded pointer that promotes no field is itself lost: it comes back nil.
		case promotes, field.Anonymous && field.Type.Kind() == reflect.Struct && ClassOf(field) != Excluded:
			hidden = append(hidden, hiddenWithin(Pointee(field.Type), here, stored)...)
		default:
			hidden = append(hidden, Hidden{owner, field.Name})
		}
	}
	return hidden
}

func holdsData(t reflect.Type) bool {
	if t.Kind() == reflect.Array {
		return t.Len() > 0 && holdsData(t.Elem())
	}
	return t.Size() > 0 && !IsLock(t)
}

// IsMessage reports whether t is a protobuf message.
func IsMessage(t reflect.Type) bool {
	_, ok := reflect.PointerTo(t).MethodByName("ProtoReflect")
	return ok
}

// isBookkeeping goes by names, since a message of the opaque API keeps its data in
// unexported fields too. Older generators begin their own fields with XXX_.
func isBookkeeping(owner reflect.Type, f reflect.StructField) bool {
	switch f.Name {
	case "state", "sizeCache", "unknownFields", "extensionFields", "weakFields":
		return IsMessage(owner)
	}
	return strings.HasPrefix(f.Name, "XXX_")
}

// String returns "Type.Field".
func (h Hidden) String() string { return TypeName(h.Owner) + "." + h.Name }

// IsNamedIn reports whether names has "Type.Field", "Type" or "package.*" for h.
func (h Hidden) IsNamedIn(names []string) bool {
	if slices.Contains(names, h.String()) || slices.Contains(names, TypeName(h.Owner)) {
		return true
	}
	// The name of a package is not always the end of its path, but a type's string has it.
	packageName, _, _ := strings.Cut(h.Owner.String(), ".")
	return h.Owner.Name() != "" && slices.Contains(names, packageName+".*")
}

// TypeName returns the name of t without its package, or "struct" for a struct that
// has none. It leaves out the arguments of a generic type, which come with whole paths.
func TypeName(t reflect.Type) string {
	name, _, _ := strings.Cut(t.Name(), "[")
	if t.Kind() == reflect.Struct {
		return cmp.Or(name, "struct")
	}
	return cmp.Or(name, "("+t.String()+")")
}

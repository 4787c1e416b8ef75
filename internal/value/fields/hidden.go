package fields

import (
	"cmp"
	"reflect"
	"slices"
	"strings"
)

// Hidden is a field that contains data but is not stored.
type Hidden struct {
	Owner reflect.Type // This struct declares it.
	Name  string       // It is empty if the Hidden stands for all of Owner's hidden fields.
	Index []int        // This is its index in the struct that was given to [Format.HiddenIn].
}

// HiddenIn returns the hidden fields of t itself and of the structs that it embeds. Only a struct
// that is stored by its fields has any. The result must not be changed.
func (f Format) HiddenIn(t reflect.Type) []Hidden {
	if t.Kind() != reflect.Struct {
		return nil
	}
	return hiddenIn[f](t)
}

var hiddenIn = map[Format]func(reflect.Type) []Hidden{
	JSON:    Memo(JSON.findHidden),
	Msgpack: Memo(Msgpack.findHidden),
	Arrays:  Memo(Arrays.findHidden),
}

func (f Format) findHidden(t reflect.Type) []Hidden {
	if f.WritesItself(t) || IsLock(t) {
		return nil
	}
	return hiddenWithin(t, nil, f.Stored(t))
}

// hiddenWithin returns the hidden fields of owner, which is embedded at index in the struct that
// has the stored fields.
func hiddenWithin(owner reflect.Type, index []int, stored []StoredField) (hidden []Hidden) {
	for field := range owner.Fields() {
		here := slices.Concat(index, field.Index)
		isStored := slices.ContainsFunc(stored, func(s StoredField) bool { return slices.Equal(s.Index, here) })
		promotes := slices.ContainsFunc(stored, func(s StoredField) bool {
			return len(s.Index) > len(here) && slices.Equal(s.Index[:len(here)], here)
		})
		switch {
		case isStored, !HasData(owner, field):
		// An embedded pointer that promotes no field is itself lost, because it comes back nil.
		case promotes, field.Anonymous && field.Type.Kind() == reflect.Struct && ClassOf(field) != Excluded:
			hidden = append(hidden, hiddenWithin(Pointee(field.Type), here, stored)...)
		default:
			hidden = append(hidden, Hidden{owner, field.Name, here})
		}
	}
	return hidden
}

// HasData reports whether f, a field of owner, contains anything that could be lost. Blank fields,
// fields of zero size, locks and protobuf's bookkeeping do not.
func HasData(owner reflect.Type, f reflect.StructField) bool {
	t := f.Type
	for t.Kind() == reflect.Array {
		t = t.Elem()
	}
	return f.Name != "_" && f.Type.Size() > 0 && !IsLock(t) && !isBookkeeping(owner, f)
}

// IsMessage reports whether t is a protobuf message.
func IsMessage(t reflect.Type) bool {
	_, ok := reflect.PointerTo(t).MethodByName("ProtoReflect")
	return ok
}

// isBookkeeping goes by the field's name, because a message of protobuf's opaque API keeps its
// data in unexported fields too. Older generators begin the names of their own fields with XXX_.
func isBookkeeping(owner reflect.Type, f reflect.StructField) bool {
	switch f.Name {
	case "state", "sizeCache", "unknownFields", "extensionFields", "weakFields":
		return IsMessage(owner)
	}
	return strings.HasPrefix(f.Name, "XXX_")
}

// In returns the field's value in the addressable struct v, whose type was given to
// [Format.HiddenIn]. The field is not present if it is behind a nil pointer.
func (h Hidden) In(v reflect.Value) (value reflect.Value, present bool) { return fieldAt(v, h.Index) }

// SameAs reports whether h and other are the same field, wherever its struct is embedded.
func (h Hidden) SameAs(other Hidden) bool { return h.Owner == other.Owner && h.Name == other.Name }

// String returns "Type.Field", or "Type" if h has no Name.
func (h Hidden) String() string {
	if h.Name == "" {
		return TypeName(h.Owner)
	}
	return TypeName(h.Owner) + "." + h.Name
}

// Wildcard returns "package.*" for the package of h, or "" if its struct has no name.
func (h Hidden) Wildcard() string {
	if h.Owner.Name() == "" {
		return ""
	}
	// A package's name is not always the end of its path, but a type's string begins with it.
	packageName, _, _ := strings.Cut(h.Owner.String(), ".")
	return packageName + ".*"
}

// Names returns each of the ways in which the option Unstored can name h.
func (h Hidden) Names() []string {
	names := []string{h.String(), TypeName(h.Owner)}
	if wildcard := h.Wildcard(); wildcard != "" {
		qualifier := strings.TrimSuffix(wildcard, "*")
		names = append(names, wildcard, qualifier+names[0], qualifier+names[1])
	}
	return names
}

// IsNamedIn reports whether unstored has one of the [Hidden.Names].
func (h Hidden) IsNamedIn(unstored []string) bool {
	return slices.ContainsFunc(h.Names(), func(name string) bool { return slices.Contains(unstored, name) })
}

// TypeName returns the name of t without its package, or "struct" for a struct that has no name.
// It leaves out the arguments of a generic type, because they include whole import paths.
func TypeName(t reflect.Type) string {
	name, _, _ := strings.Cut(t.Name(), "[")
	if t.Kind() == reflect.Struct {
		return cmp.Or(name, "struct")
	}
	return cmp.Or(name, "("+t.String()+")")
}

package value

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/typedcache/typedcache/internal/value/fields"
)

const (
	maxListed      = 5  // An error shows at most this many paths.
	maxFromPackage = 10 // An error suggests "package.*" instead of more names than this.
)

// hiddenField is a hidden field, with a path from the cache's type to it.
type hiddenField struct {
	fields.Hidden
	path string
}

// isRedefined reports whether f stands for a type that is defined as another package's struct, as in
// type Date time.Time. Such a type has lost that struct's marshalers, usually by mistake.
func (f hiddenField) isRedefined() bool {
	declaredIn := f.Owner.Field(0).PkgPath
	return f.Name == "" && declaredIn != "" && declaredIn != f.Owner.PkgPath()
}

// unnamedHidden returns the fields within t that format does not store and unstored does not name.
func unnamedHidden(t reflect.Type, format fields.Format, unstored []string) (unnamed []hiddenField) {
	seen := map[string]bool{}
	for part := range format.Parts(t) {
		for _, hidden := range part.Format.HiddenIn(part.Type) {
			if hidden.IsNamedIn(unstored) {
				continue
			}
			field := hiddenField{Hidden: hidden, path: rootName(t) + part.Path}
			if len(part.Format.Stored(hidden.Owner)) == 0 && hidden.Owner.Name() != "" {
				// Nothing of this struct is stored, so it is named as a whole.
				field.Name, field.Index = "", hidden.Index[:len(hidden.Index)-1]
			}
			for depth := range field.Index {
				field.path += "." + part.Type.FieldByIndex(field.Index[:depth+1]).Name
			}
			if key := hidden.Owner.String() + "." + field.Name; !seen[key] {
				seen[key] = true
				unnamed = append(unnamed, field)
			}
		}
	}
	return unnamed
}

// checkHidden refuses a type that has a field that format would not store, unless unstored names it.
func checkHidden(t reflect.Type, format fields.Format, unstored []string) error {
	unnamed := unnamedHidden(t, format, unstored)
	if len(unnamed) == 0 {
		return nil
	}
	var paths []string
	var hidden []fields.Hidden
	for _, field := range unnamed {
		path := field.path
		if field.Name == "" {
			path += fmt.Sprintf(" (nothing of a %v would be stored)", field.Owner)
		}
		paths, hidden = append(paths, path), append(hidden, field.Hidden)
	}
	advice := "In your own types, export them or remove the tag."
	if i := slices.IndexFunc(unnamed, hiddenField.isRedefined); i >= 0 {
		advice = fmt.Sprintf("If the type %v is yours, %s.", unnamed[i].Owner, marshalerAdvice)
	}
	if format == fields.JSON && len(unnamedHidden(t, fields.Msgpack, unstored)) == 0 {
		advice = "Set the option Codec to codec.Msgpack{}, which stores them. " + advice
	}
	return fmt.Errorf(`%s has fields that would come back empty, because they are unexported, tagged "-" or shadowed: %s. %s %s`,
		rootName(t), listSome(paths), advice, unstoredAdvice(unstored, hidden))
}

const marshalerAdvice = "add marshalers to it, or embed a type that has them, as in struct{ time.Time }"

func listSome(items []string) string {
	if len(items) <= maxListed {
		return strings.Join(items, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(items[:maxListed], ", "), len(items)-maxListed)
}

// unstoredAdvice ends an error with the line to paste. The line has the names that are in unstored
// already, followed by enough names to allow the loss of hidden.
func unstoredAdvice(unstored []string, hidden []fields.Hidden) string {
	inPackage := map[string][]string{}
	for _, h := range hidden {
		if !slices.Contains(inPackage[h.Wildcard()], h.String()) {
			inPackage[h.Wildcard()] = append(inPackage[h.Wildcard()], h.String())
		}
	}
	names := slices.Clone(unstored)
	for _, h := range hidden {
		name := h.String()
		if wildcard := h.Wildcard(); wildcard != "" && len(inPackage[wildcard]) > maxFromPackage {
			name = wildcard
		}
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return fmt.Sprintf("If they may be lost, set the option below. A value from the cache is then incomplete, "+
		"so it must not be written back to its source.\n\tUnstored: %#v,", names)
}

// partlyStored returns the stored fields of each struct within t that also has hidden ones.
func partlyStored(t reflect.Type, format fields.Format) map[reflect.Type][]fields.StoredField {
	stored := map[reflect.Type][]fields.StoredField{}
	for part := range format.Parts(t) {
		if len(part.Format.HiddenIn(part.Type)) > 0 {
			stored[part.Type] = part.Format.Stored(part.Type)
		}
	}
	return stored
}

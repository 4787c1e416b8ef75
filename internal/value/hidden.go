package value

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/typedcache/typedcache/internal/value/fields"
)

// checkHidden refuses a type with a field that format would not store, unless unstored
// names it.
func checkHidden(t reflect.Type, format fields.Format, unstored []string) error {
	var unnamed []string
	for inner := range format.Types(t) {
		for _, hidden := range format.HiddenIn(inner) {
			if hidden.IsNamedIn(unstored) || slices.Contains(unnamed, hidden.String()) {
				continue
			}
			// To name such a type would be to zero each of its values.
			if len(format.Stored(hidden.Owner)) == 0 {
				return nothingStored(hidden.Owner)
			}
			unnamed = append(unnamed, hidden.String())
		}
	}
	if len(unnamed) == 0 {
		return nil
	}
	return fmt.Errorf(`%s has fields that would come back empty, being unexported, tagged "-" or shadowed: %s. `+
		"Make them stored, or if they may be lost, set the option\n\tUnstored: %#v,",
		rootName(t), strings.Join(unnamed, ", "), slices.Concat(unstored, unnamed))
}

// partlyStored returns the stored fields of each struct within t that has hidden ones.
func partlyStored(t reflect.Type, format fields.Format) map[reflect.Type][]fields.StoredField {
	stored := map[reflect.Type][]fields.StoredField{}
	for inner := range format.Types(t) {
		if len(format.HiddenIn(inner)) > 0 {
			stored[inner] = format.Stored(inner)
		}
	}
	return stored
}

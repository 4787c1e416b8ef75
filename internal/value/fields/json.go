package fields

import (
	"cmp"
	"reflect"
	"slices"
	"strings"
	"unicode"
)

// candidateField is a field that encoding/json stores, unless another field with its name takes
// precedence.
type candidateField struct {
	StoredField
	tagged bool // The name is from a tag.
}

// jsonFields follows the rules in the documentation of json.Marshal.
func jsonFields(t reflect.Type) (stored []StoredField) {
	claims := candidatesWithin([]reflect.Type{t}, StoredField{})
	for i, c := range claims {
		isBeaten := func(rival candidateField) bool { return rival.Name == c.Name && !c.beats(rival) }
		if !slices.ContainsFunc(claims[:i], isBeaten) && !slices.ContainsFunc(claims[i+1:], isBeaten) {
			stored = append(stored, c.StoredField)
		}
	}
	return stored
}

// beats reports whether c takes precedence over rival: it is less deeply embedded, or it is the
// only one of the two with a tag. If neither beats the other, neither is stored.
func (c candidateField) beats(rival candidateField) bool {
	if len(c.Index) != len(rival.Index) {
		return len(c.Index) < len(rival.Index)
	}
	return c.tagged && !rival.tagged
}

// candidatesWithin lists the fields of the last struct in enclosing. via is the embedded field that
// leads to that struct.
func candidatesWithin(enclosing []reflect.Type, via StoredField) (claims []candidateField) {
	for f := range enclosing[len(enclosing)-1].Fields() {
		if IsExcludedBy(f, "json") || !f.IsExported() && !EmbedsStruct(f) {
			continue
		}
		name, options := jsonTag(f)
		isRefused := strings.ContainsFunc(name, isRefusedInName)
		if isRefused {
			name = ""
		}
		field := StoredField{
			Name:      cmp.Or(name, f.Name),
			GoName:    f.Name,
			Index:     slices.Concat(via.Index, f.Index),
			Type:      f.Type,
			OmitEmpty: slices.Contains(options, "omitempty"),
			OmitZero:  slices.Contains(options, "omitzero"),
			Optional:  via.Optional,
			Unusual:   via.Unusual || isRefused || slices.ContainsFunc(options, isUnusualOption),
		}
		inner := Pointee(f.Type)
		promotes := EmbedsStruct(f) && name == "" || IsJSONv2 && inner.Kind() == reflect.Struct && slices.Contains(options, "inline")
		switch {
		case !promotes:
			// A decoder cannot set an unexported pointer.
			field.Unusual = field.Unusual || !f.IsExported()
			claims = append(claims, candidateField{field, name != ""})
		case !slices.Contains(enclosing, inner):
			field.Optional = field.Optional || f.Type.Kind() == reflect.Pointer
			claims = append(claims, candidatesWithin(append(slices.Clip(enclosing), inner), field)...)
		}
	}
	return claims
}

// isRefusedInName reports whether encoding/json ignores a name that has r in it.
func isRefusedInName(r rune) bool {
	isAllowed := ' ' <= r && r <= '~' || unicode.IsLetter(r) || unicode.IsDigit(r) || IsJSONv2
	return !isAllowed || strings.ContainsRune("\"'`\\", r)
}

func isUnusualOption(option string) bool { return option != "omitempty" && option != "omitzero" }

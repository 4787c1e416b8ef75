package fields

import (
	"cmp"
	"reflect"
	"slices"
	"strings"
	"unicode"
)

// claim is a field that encoding/json stores, unless another has a better right to its name.
type claim struct {
	Field
	tagged bool // the name is from a tag
}

// jsonFields follows the rules in the documentation of json.Marshal.
func jsonFields(t reflect.Type) (stored []Field) {
	claims := claimsWithin([]reflect.Type{t}, Field{})
	for i, c := range claims {
		isBeaten := func(rival claim) bool { return rival.Name == c.Name && !c.beats(rival) }
		if !slices.ContainsFunc(claims[:i], isBeaten) && !slices.ContainsFunc(claims[i+1:], isBeaten) {
			stored = append(stored, c.Field)
		}
	}
	return stored
}

// beats reports whether c is less deeply embedded than rival, or else the only one with
// a tag. If neither beats the other, neither is stored.
func (c claim) beats(rival claim) bool {
	if len(c.Index) != len(rival.Index) {
		return len(c.Index) < len(rival.Index)
	}
	return c.tagged && !rival.tagged
}

// claimsWithin lists the fields of the last of the enclosing structs, which via leads to.
func claimsWithin(enclosing []reflect.Type, via Field) (claims []claim) {
	for f := range enclosing[len(enclosing)-1].Fields() {
		if IsExcludedBy(f, "json") || !f.IsExported() && !EmbedsStruct(f) {
			continue
		}
		name, options := jsonTag(f)
		isRefused := strings.ContainsFunc(name, isRefusedInName)
		if isRefused {
			name = ""
		}
		field := Field{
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
		lends := EmbedsStruct(f) && name == "" || IsJSONv2 && inner.Kind() == reflect.Struct && slices.Contains(options, "inline")
		switch {
		case !lends:
			// A decoder cannot set an unexported pointer.
			field.Unusual = field.Unusual || !f.IsExported()
			claims = append(claims, claim{field, name != ""})
		case !slices.Contains(enclosing, inner):
			field.Optional = field.Optional || f.Type.Kind() == reflect.Pointer
			claims = append(claims, claimsWithin(append(slices.Clip(enclosing), inner), field)...)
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

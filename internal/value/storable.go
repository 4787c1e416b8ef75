package value

import (
	"fmt"
	"reflect"
	"slices"

	"github.com/typedcache/typedcache/codec"
	"github.com/typedcache/typedcache/internal/value/fields"
	"github.com/typedcache/typedcache/internal/value/wrappers"
)

type (
	// typeChecker is implemented by the result of [codec.For].
	typeChecker interface{ CheckValueType(reflect.Type) error }
	// jsonLibrary is implemented by the result of [codec.JSONFuncs].
	jsonLibrary interface{ NamesFieldsAsJSON() }
)

// checkCodec refuses a codec that cannot serve a cache of t, or that contains such a codec.
func checkCodec(t reflect.Type, c codec.Codec) error {
	switch c := c.(type) {
	case wrappers.Invalid:
		return c.Err
	case typeChecker:
		return c.CheckValueType(t)
	}
	for _, inner := range wrappers.Within(c) {
		if err := checkCodec(t, inner); err != nil {
			return err
		}
	}
	return nil
}

// formatOf returns the format in which c writes. For a codec whose rules are not known it returns
// JSON, which then stands in for it wherever a part of a value is encoded alone. Such a codec may
// accept nothing but a *T.
func formatOf(c codec.Codec) (format fields.Format, isKnown bool) {
	switch writer := wrappers.Writer(c).(type) {
	case codec.JSON, *codec.JSON, jsonLibrary:
		return fields.JSON, true
	case *codec.Msgpack:
		if writer != nil {
			return formatOf(*writer)
		}
	case codec.Msgpack:
		if writer.ArrayStructs {
			return fields.Arrays, true
		}
		return fields.Msgpack, true
	}
	return fields.JSON, false
}

// checkStorable refuses a type whose values would all come back empty, or not at all.
func checkStorable(t reflect.Type, c codec.Codec) error {
	writer := wrappers.Writer(c)
	switch writer.(type) {
	case codec.Raw:
		_, err := marshal(writer, reflect.New(t).Interface())
		return err
	case typeChecker:
		return nil
	}
	for seen := map[reflect.Type]bool{}; !seen[t]; t = t.Elem() {
		seen[t] = true
		switch t.Kind() {
		case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
			if !fields.HasMarshaler(t) {
				continue
			}
		case reflect.Chan, reflect.Func, reflect.UnsafePointer:
			return fmt.Errorf("a %v cannot be stored", t)
		case reflect.Struct:
			if t.NumField() > 0 && comesOutEmpty(t, writer) {
				return fmt.Errorf("nothing of a %v would be stored: it has no exported field that is stored, and no marshaler that the codec uses. "+
					"If the type is yours, %s. Otherwise convert it with\n\tCodec: codec.For(marshal, unmarshal),", t, marshalerAdvice)
			}
		}
		break
	}
	return nil
}

// comesOutEmpty reports whether c stores nothing of the struct t.
func comesOutEmpty(t reflect.Type, c codec.Codec) bool {
	if format, isKnown := formatOf(c); isKnown {
		return !format.WritesItself(t) && len(format.Stored(t)) == 0
	}
	if fields.HasVisible(t) || fields.HasMarshaler(t) {
		return false
	}
	// The program's own codec may see more of a struct than the library's do.
	data, err := marshal(c, reflect.New(t).Interface())
	empty := []string{"{}", "\x80", "\x90"} // These are an empty struct in JSON and in MessagePack.
	return err != nil || slices.Contains(empty, string(data))
}

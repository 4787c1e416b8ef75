package value

import (
	"fmt"
	"reflect"
	"slices"

	"github.com/typedcache/typedcache/codec"
	"github.com/typedcache/typedcache/internal/value/fields"
)

// The codecs that wrap others, and those that serve one type, have these methods.
type (
	wrapper     interface{ WrappedCodecs() []codec.Codec } // the first is the one that writes
	typeChecker interface{ CheckValueType(reflect.Type) error }
)

// checkCodec refuses a codec that cannot serve a cache of t, at any depth of wrapping.
func checkCodec(t reflect.Type, c codec.Codec) error {
	if checker, ok := c.(typeChecker); ok {
		if err := checker.CheckValueType(t); err != nil {
			return err
		}
	}
	if w, ok := c.(wrapper); ok {
		for _, inner := range w.WrappedCodecs() {
			if err := checkCodec(t, inner); err != nil {
				return err
			}
		}
	}
	return nil
}

// writerOf returns the codec within c that turns values into bytes.
func writerOf(c codec.Codec) codec.Codec {
	if w, ok := c.(wrapper); ok {
		return writerOf(w.WrappedCodecs()[0])
	}
	return c
}

// formatOf returns the format in which c writes, if it is one of the library's. Another
// codec may be given nothing but a *T, so JSON stands in for it with the parts of a value.
func formatOf(c codec.Codec) (format fields.Format, isKnown bool) {
	switch writer := writerOf(c).(type) {
	case codec.JSON, *codec.JSON:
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
	if _, raw := c.(codec.Raw); raw {
		_, err := marshal(c, reflect.New(t).Interface())
		return err
	}
	if _, madeForT := writerOf(c).(typeChecker); madeForT {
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
			if t.NumField() > 0 && comesOutEmpty(t, c) {
				return nothingStored(t)
			}
		}
		break
	}
	return nil
}

func nothingStored(t reflect.Type) error {
	return fmt.Errorf("nothing of a %v would be stored: it has no exported field that is stored, and no marshaler that the codec uses. "+
		"Give it marshalers, or embed a type that has them: struct{ time.Time } keeps those that a type defined as time.Time loses", t)
}

// comesOutEmpty reports whether c stores nothing of the struct t.
func comesOutEmpty(t reflect.Type, c codec.Codec) bool {
	if format, isKnown := formatOf(c); isKnown {
		return !format.WritesItself(t) && len(format.Stored(t)) == 0
	}
	if fields.HasVisible(t) || fields.HasMarshaler(t) {
		return false
	}
	// A codec of the user's may well see more of a struct than ours do.
	data, err := marshal(c, reflect.New(t).Interface())
	empty := []string{"{}", "\x80", "\x90"} // in JSON and MessagePack
	return err != nil || slices.Contains(empty, string(data))
}

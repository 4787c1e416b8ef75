package value

import (
	"encoding/json"
	"fmt"
	"reflect"

	"github.com/vmihailenco/msgpack/v5"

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
			if t.NumField() > 0 && !fields.HasVisible(t) && comesOutEmpty(t, c) {
				return fmt.Errorf("nothing of a %v would be stored: it has no exported field, and no marshaler that the codec uses", t)
			}
		}
		break
	}
	return nil
}

// comesOutEmpty asks the codec, since one of the user's may well see more of a
// struct than ours do.
func comesOutEmpty(t reflect.Type, c codec.Codec) bool {
	zero := reflect.New(t).Interface()
	data, err := marshal(c, zero)
	if err != nil {
		return !fields.HasMarshaler(t)
	}
	switch string(data) {
	case "{}":
		_, own := zero.(json.Marshaler)
		return !own
	case "\x80", "\x90": // MessagePack's empty map and array
		_, own := zero.(msgpack.Marshaler)
		_, custom := zero.(msgpack.CustomEncoder)
		return !own && !custom && !isOnlyEmptyWhenZero(t, c)
	}
	return false
}

// isOnlyEmptyWhenZero reports whether c is our Msgpack, and sees more of t than the
// zero value shows: it turns to MarshalJSON only for a value that needs it.
func isOnlyEmptyWhenZero(t reflect.Type, c codec.Codec) bool {
	if _, ours := writerOf(c).(codec.Msgpack); !ours {
		return false
	}
	return fields.Has[json.Marshaler](t) || len(fields.LayoutOf(t).Fields) > 0
}

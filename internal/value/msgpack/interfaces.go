package msgpack

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/vmihailenco/msgpack/v5/msgpcode"

	"github.com/typedcache/typedcache/internal/errs"
	"github.com/typedcache/typedcache/internal/value/compare"
)

var (
	errorType  = reflect.TypeFor[error]()
	listType   = reflect.TypeFor[[]any]()
	objectType = reflect.TypeFor[map[string]any]()
)

func encodeInterface(e *encoder, v reflect.Value) error {
	if !e.inAny {
		e.inAny = true
		defer func() { e.inAny = false }()
	}
	switch {
	case v.IsNil():
		return e.wire.EncodeNil()
	case v.Type() == errorType:
		return e.wire.EncodeString(v.Interface().(error).Error())
	case v.Elem().Type() == reflect.TypeFor[json.Number]():
		return e.dynamic(asNumber(v.Elem()))
	}
	return e.dynamic(v.Elem())
}

// dynamic writes a value whose type is known only at run time.
func (e *encoder) dynamic(v reflect.Value) error {
	if !v.IsValid() {
		return e.wire.EncodeNil()
	}
	return e.follow(planOf(v.Type()), v)
}

// asNumber converts a json.Number to a Go number, because JSON too decodes it into an any as a
// number. If no Go number can represent it exactly, it stays text and keeps its digits.
func asNumber(text reflect.Value) reflect.Value {
	for _, number := range []any{new(int64), new(uint64), new(float64)} {
		err := json.Unmarshal([]byte(text.String()), number)
		value := reflect.ValueOf(number).Elem()
		if err == nil && compare.SameNumber(text, value) {
			return value
		}
	}
	return text
}

func decodeInterface(d *decoder, v reflect.Value) error {
	// A caller may put a pointer into the interface, to say what type it expects.
	if inner := v.Elem(); inner.Kind() == reflect.Pointer && !inner.IsNil() {
		if kind := inner.Elem().Kind(); kind != reflect.Interface && kind != reflect.Pointer {
			return d.value(planOf(inner.Type().Elem()), inner.Elem())
		}
	}
	value, err := d.any()
	if err != nil {
		return err
	}
	if message, ok := value.(string); ok && v.Type() == errorType {
		value = errors.New(message)
	}
	switch {
	case value == nil:
		v.SetZero()
	case !reflect.TypeOf(value).AssignableTo(v.Type()):
		return errs.Safef(nil, "MessagePack does not say which type a %v contained", v.Type())
	default:
		v.Set(reflect.ValueOf(value))
	}
	return nil
}

// any reads a value as the msgpack package does for an interface. It reads the containers itself,
// so that they count against the budget.
func (d *decoder) any() (any, error) {
	code := d.in.peek()
	if code != msgpcode.Nil {
		// An interface contains a copy of its value, which is no larger than a slice header.
		if err := d.budget.spend(1, listType.Size()); err != nil {
			return nil, err
		}
	}
	switch {
	case isArray(code):
		return d.anyList()
	case isMap(code):
		return d.anyMap()
	case msgpcode.IsString(code):
		return d.anyText()
	case isExt(code):
		return d.anyExtension()
	}
	return d.wire.DecodeInterface()
}

func (d *decoder) anyExtension() (value any, err error) {
	if d.atJSON() {
		err = d.json(reflect.ValueOf(&value).Elem())
		return value, err
	}
	start := d.in.at
	err = d.handOver(func() (err error) {
		value, err = d.wire.DecodeInterface()
		return err
	})
	if t, ok := value.(time.Time); ok {
		value = d.withOffset(t, start)
	}
	return value, err
}

func (d *decoder) anyList() ([]any, error) {
	n, err := d.wire.DecodeArrayLen()
	if err != nil {
		return nil, err
	}
	if err := d.budget.spend(n, listType.Elem().Size()); err != nil {
		return nil, err
	}
	items := make([]any, n)
	for i := range items {
		items[i], err = d.any()
		if err != nil {
			return nil, err
		}
	}
	return items, nil
}

func (d *decoder) anyMap() (map[string]any, error) {
	n, err := d.mapLen(objectType)
	if err != nil {
		return nil, err
	}
	entries := make(map[string]any, n)
	for range n {
		key, err := d.anyKey()
		if err != nil {
			return nil, err
		}
		entries[key], err = d.any()
		if err != nil {
			return nil, err
		}
	}
	return entries, nil
}

// anyKey reads a key of a map in an interface. Keys become text, as they do in JSON.
func (d *decoder) anyKey() (string, error) {
	if code := d.in.peek(); msgpcode.IsString(code) || msgpcode.IsBin(code) || code == msgpcode.Nil {
		return d.string()
	}
	key, err := d.any()
	if err != nil {
		return "", err
	}
	switch key := key.(type) {
	case time.Time:
		return key.Format(time.RFC3339Nano), nil
	case string, bool, float32, float64, int8, int16, int32, int64, uint8, uint16, uint32, uint64:
		return fmt.Sprint(key), nil
	}
	return "", errs.Safef(nil, "a map in an interface cannot have a %T for a key", key)
}

// encodeInterned writes a string or an interface that is tagged "intern". The msgpack package
// remembers such a string, and writes a reference to it the next time.
func encodeInterned(e *encoder, v reflect.Value) error {
	text := v
	if v.Kind() == reflect.Interface {
		text = v.Elem()
	}
	if text.Kind() != reflect.String {
		return encodeInterface(e, v)
	}
	e.wire.UseInternedStrings(true)
	defer e.wire.UseInternedStrings(false)
	return e.wire.EncodeString(text.String())
}

func decodeInterned(d *decoder, v reflect.Value) error {
	if v.Kind() == reflect.Interface && !msgpcode.IsString(d.in.peek()) {
		return decodeInterface(d, v)
	}
	d.wire.UseInternedStrings(true)
	defer d.wire.UseInternedStrings(false)
	text, err := d.wire.DecodeString()
	v.Set(reflect.ValueOf(text).Convert(v.Type()))
	return err
}

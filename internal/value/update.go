package value

import (
	"bytes"
	"encoding/json"
	"reflect"
	"slices"
	"strings"

	"github.com/typedcache/typedcache/codec"
	"github.com/typedcache/typedcache/internal/value/fields"
	"github.com/typedcache/typedcache/internal/value/msgpack"
	"github.com/typedcache/typedcache/internal/value/wrappers"
)

// EncodeUpdate encodes the value that an Update puts in the place of an old entry. It returns the
// payload and the list of fields to store. Pass empty strings if the Update's function was called
// without an old value.
//
// The results are usually those of [Coder.EncodeWrite] and [Coder.Fields]. But if the old entry has
// fields that T lacks, every top-level field that the Update did not change keeps its old bytes. An
// older version of a program then does not erase what a newer one wrote.
func (c *Coder[T]) EncodeUpdate(value T, oldPayload, oldFields string) (payload, fields string, err error) {
	payload, err = c.EncodeWrite(value)
	if err != nil {
		return "", "", err
	}
	if oldFields != c.list {
		if merged, list, ok := c.keepUnknownFields(&value, oldPayload, oldFields); ok {
			return merged, list, nil
		}
	}
	return payload, c.list, nil
}

// keepUnknownFields merges value into the old entry. It returns false if there is nothing to keep, or
// if the result would not be stored and read back as value. An Update must not fail because of a
// field that was removed on purpose, so the caller then writes the value alone.
func (c *Coder[T]) keepUnknownFields(value *T, oldPayload, oldFields string) (payload, list string, ok bool) {
	difference, isList := c.compareFields(oldFields)
	if !isList || !difference.HasUnknown || difference.Lacks && difference.HasOther {
		return "", "", false
	}
	// The Update's function may have changed its old value in place, so this decodes another.
	old, err := c.Decode(oldPayload)
	if err != nil {
		return "", "", false
	}
	merged, ok := c.merge(&old, value, oldPayload)
	if !ok {
		return "", "", false
	}
	merged, err = wrappers.Wrap(c.config.Codec, merged)
	payload = string(merged)
	if err != nil || c.CheckSize(payload) != nil {
		return "", "", false
	}
	if _, losses := c.readBack(value, payload, false); len(losses) > 0 {
		return "", "", false
	}
	mine := c.lists[fields.FormatOfList(oldFields)].paths
	return payload, mine.Carrying(oldFields), mine.Bytes != ""
}

// merge returns the merged entry before any compression or encryption. It works in the format of
// the old entry, because a field cannot be converted to another format without knowing its type.
func (c *Coder[T]) merge(old, value *T, oldPayload string) (merged []byte, ok bool) {
	format, _ := formatOf(c.config.Codec)
	for _, data := range wrappers.Unwrap(c.config.Codec, []byte(oldPayload)) {
		if members, isMap := msgpack.SplitMap(data); isMap {
			members, ok = mergeMembers(codec.Msgpack{}, msgpack.SplitMap, members, old, value)
			return msgpack.JoinMap(members), ok
		}
		if text, isJSON := msgpack.ToJSON(data); isJSON {
			data = text
		}
		members, isObject := splitObject(data)
		switch {
		case !isObject:
		case format == fields.JSON:
			members, ok = mergeMembers(wrappers.Writer(c.config.Codec), splitObject, members, old, value)
			return joinObject(members), ok
		default:
			// The result must be MessagePack, so that it can be read once the JSON codec is gone.
			members, ok = mergeMembers(codec.JSON{}, splitObject, members, old, value)
			return msgpack.FromJSON(joinObject(members)), ok
		}
	}
	return nil, false
}

// member is a top-level field of an encoded struct.
type member interface {
	Content() (name string, raw []byte)
}

// mergeMembers returns the members of old that value leaves unchanged, followed by the remaining
// members of value as c encodes it. It returns false if that is no more than value alone has.
func mergeMembers[T any, M member](c codec.Codec, split func([]byte) ([]M, bool), oldMembers []M, old, value *T) (merged []M, ok bool) {
	// Both sides of the comparison are decoded, so that a monotonic clock reading or the type of a
	// number in an any does not count as a change.
	var decoded T
	data, err := marshal(c, value)
	if err != nil || unmarshal(c, bytes.Clone(data), &decoded) != nil {
		return nil, false
	}
	newMembers, ok := split(data)
	before, after := structIn(old), structIn(&decoded)
	if !ok || !before.IsValid() || !after.IsValid() {
		return nil, false
	}
	format, _ := formatOf(c)
	stored := format.Stored(before.Type())

	isKept := map[*fields.StoredField]bool{}
	keepsMore := false
	for _, m := range oldMembers {
		field := fieldOf(stored, m)
		if field == nil || isUnchanged(field, before, after) {
			merged, isKept[field] = append(merged, m), true
			keepsMore = keepsMore || !slices.ContainsFunc(newMembers, func(other M) bool { return isSameMember(m, other) })
		}
	}
	for _, m := range newMembers {
		if field := fieldOf(stored, m); field == nil || !isKept[field] {
			merged = append(merged, m)
		}
	}
	return merged, keepsMore
}

// structIn returns the struct that pointer leads to. The result is invalid if there is none.
func structIn(pointer any) reflect.Value {
	v := reflect.ValueOf(pointer)
	for v.Kind() == reflect.Pointer {
		v = v.Elem()
	}
	if v.Kind() != reflect.Struct {
		return reflect.Value{}
	}
	return v
}

// fieldOf returns the field that a decoder reads m into, or nil if there is none.
func fieldOf(stored []fields.StoredField, m member) *fields.StoredField {
	name, _ := m.Content()
	i := slices.IndexFunc(stored, func(f fields.StoredField) bool { return f.Name == name })
	if i < 0 {
		i = slices.IndexFunc(stored, func(f fields.StoredField) bool { return strings.EqualFold(f.Name, name) })
	}
	if i < 0 {
		return nil
	}
	return &stored[i]
}

func isUnchanged(field *fields.StoredField, before, after reflect.Value) bool {
	a, inBefore := field.In(before)
	b, inAfter := field.In(after)
	return inBefore && inAfter && reflect.DeepEqual(a.Interface(), b.Interface())
}

func isSameMember(a, b member) bool {
	_, rawA := a.Content()
	_, rawB := b.Content()
	return bytes.Equal(rawA, rawB)
}

// jsonMember is a member of a JSON object. raw has its name, a colon and its value.
type jsonMember struct {
	name string
	raw  []byte
}

func (m jsonMember) Content() (name string, raw []byte) { return m.name, m.raw }

// splitObject returns the members of a JSON object, or false if text is anything else.
func splitObject(text []byte) (members []jsonMember, ok bool) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	if opening, _ := decoder.Token(); opening != json.Delim('{') || !json.Valid(text) {
		return nil, false
	}
	for decoder.More() {
		start := decoder.InputOffset()
		key, _ := decoder.Token() // The text is valid.
		name, _ := key.(string)
		if decoder.Decode(new(json.RawMessage)) != nil {
			return nil, false
		}
		members = append(members, jsonMember{name, bytes.TrimLeft(text[start:decoder.InputOffset()], ", \t\r\n")})
	}
	return members, true
}

func joinObject(members []jsonMember) []byte {
	raws := make([][]byte, len(members))
	for i, m := range members {
		raws[i] = m.raw
	}
	return slices.Concat([]byte("{"), bytes.Join(raws, []byte(",")), []byte("}"))
}

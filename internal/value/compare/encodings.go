package compare

import (
	"bytes"
	"encoding"
	"encoding/gob"
	"encoding/json"
	"reflect"
	"regexp"
	"strconv"
	"time"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/typedcache/typedcache/internal/errs"
	"github.com/typedcache/typedcache/internal/value/fields"
)

// sameEncoding compares two addressable structs by the output of their own marshaler, which takes
// whatever lock is needed.
func sameEncoding(want, got reflect.Value) bool {
	a, err := ownEncoding(want)
	if err != nil {
		return true // Nothing is known.
	}
	raw, err := ownEncoding(got)
	if err != nil {
		return false
	}
	a, b := inUTC(a), inUTC(raw)
	if bytes.Equal(a, b) || sameJSON(a, b) {
		return true
	}
	// A marshaler that ranges over a map, as that of a set does, writes the same bytes in another order
	// each time. But an unmarshaler that swaps or sorts something changes only their order too.
	return countBytes(a) == countBytes(b) && orderVaries(got, raw) && decodesAs(raw, got)
}

func countBytes(data []byte) (counts [256]int) {
	for _, b := range data {
		counts[b]++
	}
	return counts
}

// maxReencodings is enough to see a map's order change. That of a map with two keys changes in only
// one range out of eight.
const maxReencodings = 256

// orderVaries reports whether the marshaler of v ever returns something other than first.
func orderVaries(v reflect.Value, first []byte) bool {
	for range maxReencodings {
		if again, err := ownEncoding(v); err != nil || !bytes.Equal(first, again) {
			return err == nil
		}
	}
	return false
}

// decodesAs reports whether the unmarshaler of v turns data into a value with the same fields as v.
// No other goroutine may have v.
func decodesAs(data []byte, v reflect.Value) bool {
	again := reflect.New(v.Type())
	if ownDecoding(data, again.Interface()) != nil {
		return false
	}
	c := comparer{rules: &Rules{}, ownsBoth: true}
	c.values(traitsOf(v.Type()), v, again.Elem())
	return c.differences == 0
}

var quotedTime = regexp.MustCompile(`"\d{4}-\d\d-\d\dT[^"]+"`)

// inUTC rewrites the times in a JSON text in UTC, because another zone is not a loss.
func inUTC(text []byte) []byte {
	return quotedTime.ReplaceAllFunc(text, func(quoted []byte) []byte {
		var t time.Time
		if t.UnmarshalJSON(quoted) != nil {
			return quoted
		}
		return strconv.AppendQuote(nil, t.UTC().Format(time.RFC3339Nano))
	})
}

// ownEncoding calls one of the methods that [fields.HasMarshaler] looks for.
func ownEncoding(v reflect.Value) (data []byte, err error) {
	defer errs.Recover(&err)
	switch m := v.Addr().Interface().(type) {
	case json.Marshaler:
		return m.MarshalJSON()
	case encoding.TextMarshaler:
		return m.MarshalText()
	case encoding.BinaryMarshaler:
		return m.MarshalBinary()
	case gob.GobEncoder:
		return m.GobEncode()
	case msgpack.Marshaler, msgpack.CustomEncoder:
		var out bytes.Buffer
		err := msgpack.NewEncoder(&out).SetSortMapKeys(true).Encode(m)
		return out.Bytes(), err
	}
	return json.Marshal(v.Addr().Interface()) // This calls MarshalJSONTo.
}

// ownDecoding is the inverse of ownEncoding. If the type lacks the matching unmarshaler, the failed
// type assertion becomes the error.
func ownDecoding(data []byte, pointer any) (err error) {
	defer errs.Recover(&err)
	if fields.WritesJSON(reflect.TypeOf(pointer).Elem()) {
		return json.Unmarshal(data, pointer)
	}
	switch pointer.(type) {
	case encoding.TextMarshaler:
		return pointer.(encoding.TextUnmarshaler).UnmarshalText(data)
	case encoding.BinaryMarshaler:
		return pointer.(encoding.BinaryUnmarshaler).UnmarshalBinary(data)
	case gob.GobEncoder:
		return pointer.(gob.GobDecoder).GobDecode(data)
	}
	return msgpack.Unmarshal(data, pointer)
}

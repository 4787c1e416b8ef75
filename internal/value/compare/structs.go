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

// structs compares two addressable structs.
func (c *comparer) structs(traits *traits, want, got reflect.Value) {
	if stored, ok := c.rules.PartlyStored[want.Type()]; ok {
		c.storedFields(stored, want, got)
		return
	}
	if traits.load != nil {
		c.values(traits.load(want), traits.load(got))
		return
	}
	if traits.locksItself {
		c.check(sameEncoding(want, got))
		return
	}
	// Unexported fields beside exported ones are taken for caches and the like.
	// Where they are all that there is, they are the value.
	hiddenMatters := traits.hasHidden && (c.allFields || !traits.hasVisible)
	for _, f := range traits.fields {
		a, b := fields.FieldOf(want, f.index), fields.FieldOf(got, f.index)
		switch {
		case c.allFields && f.notForMsgpack:
			c.within(f.name, reflect.Zero(b.Type()), b)
		case f.class == fields.Visible, f.class == fields.Excluded && c.allFields:
			c.within(f.name, a, b)
		case f.class == fields.Unexported && hiddenMatters && !traits.isGuarded:
			c.hiddenField(f.name, a, b)
		case f.class == fields.Unexported && c.allFields && f.isExported && a.Kind() == reflect.Pointer:
			// This is embedded in a guarded struct. Codecs read the pointer, so we may too.
			c.check(a.IsNil() == b.IsNil())
		}
	}
	// The unexported fields of a guarded struct cannot be read without a race.
	switch {
	case !hiddenMatters || !traits.isGuarded:
	case fields.HasMarshaler(want.Type()):
		c.check(sameEncoding(want, got))
	default:
		// got is ours alone. If it is untouched, then the codec does not see into this type.
		c.check(!got.IsZero())
	}
}

func (c *comparer) storedFields(stored []fields.StoredField, want, got reflect.Value) {
	for i := range stored {
		f := &stored[i]
		a, inWant := f.In(want)
		b, inGot := f.In(got)
		c.check(inWant == inGot)
		if inWant && inGot && !fields.IsLock(f.Type) {
			c.within(f.GoName, a, b)
		}
	}
}

// hiddenField compares an unexported field. A loss in it is the struct's own, since
// the name would mean nothing to the struct's user.
func (c *comparer) hiddenField(name string, want, got reflect.Value) {
	if c.allFields {
		c.within(name, want, got)
		return
	}
	found := c.found
	c.found = nil
	c.within(name, want, got)
	same := len(c.found) == 0
	c.found = found
	c.check(same)
}

// sameEncoding compares two structs by what their own marshaler makes of them,
// which takes whatever lock is needed.
func sameEncoding(want, got reflect.Value) bool {
	a, err := ownEncoding(want)
	if err != nil {
		return true // nothing is known
	}
	b, err := ownEncoding(got)
	if err != nil {
		return false
	}
	a, b = inUTC(a), inUTC(b)
	// A marshaler that ranges over a map, as a set's does, writes the same bytes in
	// another order each time.
	return countBytes(a) == countBytes(b) || sameJSON(a, b)
}

func countBytes(data []byte) (counts [256]int) {
	for _, b := range data {
		counts[b]++
	}
	return counts
}

var quotedTime = regexp.MustCompile(`"\d{4}-\d\d-\d\dT[^"]+"`)

// inUTC rewrites the times in a JSON text, whose zones are no loss.
func inUTC(text []byte) []byte {
	return quotedTime.ReplaceAllFunc(text, func(quoted []byte) []byte {
		var t time.Time
		if t.UnmarshalJSON(quoted) != nil {
			return quoted
		}
		return strconv.AppendQuote(nil, t.UTC().Format(time.RFC3339Nano))
	})
}

// ownEncoding calls one of the methods that fields.HasMarshaler looks for.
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
	return json.Marshal(v.Addr().Interface()) // by MarshalJSONTo
}

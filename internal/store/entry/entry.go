// Package entry reads and writes the stored format, which docs/format.md specifies. The scripts use
// the same format through lua/header.lua.
package entry

import (
	"crypto/sha1"
	"encoding/hex"
	"math"
	"strconv"
	"strings"
)

// Kind says what an entry is.
type Kind byte

// The first four kinds are the bytes that are stored in a header.
const (
	Value     Kind = 'v'
	Lease     Kind = 'l'
	NotFound  Kind = 'n'
	Hold      Kind = 'h' // The payload has the names of the Changes that hold the entry.
	Unknown   Kind = '?' // The header has a later version or kind.
	Malformed Kind = '!' // The bytes begin like a header, but are not one.
)

// A cache with tags stores these bytes instead of Value and NotFound.
const (
	taggedValue    = 'V'
	taggedNotFound = 'N'
)

const (
	marker  = "\xc1"
	version = 1
	endTag  = 0

	// MaxAttribute is the length of the longest attribute, such as a schema, that fits in a header.
	MaxAttribute = math.MaxUint16
	// A Lua number can represent every integer of up to 15 digits exactly.
	maxDigits = 15
)

// IsHold reports whether the stored bytes are a [Hold].
func IsHold(raw string) bool { return Parse(raw).Kind == Hold }

// Entry is the content of a key or a hash field. Durations are in milliseconds, and deadlines are
// Unix milliseconds by the server's clock. A zero field is not stored.
type Entry struct {
	Kind        Kind
	Deadline    int64  // A hash field that was written in fallback mode expires at this time.
	Refresh     int64  // No other refresh may start until this time.
	Schema      string // This is the writer's Schema.
	Token       string // The load with this token may store here.
	StaleWindow int64  // The value is stale during this last part of the key's TTL.
	Tagged      bool   // A cache with tags wrote this Value or NotFound, which may still have no tags.
	TagTokens   TagTokens
	Shape       Shape
	Payload     string // These are the codec's bytes, or all the bytes if Kind is Unknown or Malformed.
}

// Shape describes the type that a value was written from, and the kind of call that wrote it. The
// zero Shape means that neither is known.
type Shape struct {
	Origin Origin
	Fields string // This is the list of fields, which package value writes and reads.
}

// letter returns the attribute that stores s. A list of whole paths begins with an upper-case letter
// and is stored as F. The older kind of list begins with a lower-case letter and is stored as f.
func (s Shape) letter() byte {
	if s.Fields != "" && s.Fields[0] < 'a' {
		return 'F'
	}
	return 'f'
}

// Origin is the kind of call that wrote a value. It tells a reader whether a loader can make the
// value again.
type Origin byte

// These are the origins, as they are stored in a header.
const (
	FromLoader Origin = 'l'
	FromSet    Origin = 's'
	FromUpdate Origin = 'u'
)

// ShapeOf returns the Shape to store with a value. It is the zero Shape if fields is empty.
func ShapeOf(origin Origin, fields string) Shape {
	if fields == "" {
		return Shape{}
	}
	return Shape{origin, fields}
}

// Parse reads stored bytes. It skips attributes that it does not know.
func Parse(raw string) Entry {
	if !strings.HasPrefix(raw, marker) {
		return Entry{Kind: Value, Payload: raw}
	}
	malformed := Entry{Kind: Malformed, Payload: raw}
	if len(raw) > 1 && raw[1] != version {
		return Entry{Kind: Unknown, Payload: raw}
	}
	if len(raw) < 3 {
		return malformed
	}
	e := Entry{Kind: Kind(raw[2])}
	switch e.Kind {
	case Value, Lease, NotFound, Hold:
	case taggedValue:
		e.Kind, e.Tagged = Value, true
	case taggedNotFound:
		e.Kind, e.Tagged = NotFound, true
	default:
		return Entry{Kind: Unknown, Payload: raw}
	}
	rest := raw[3:]
	for len(rest) >= 3 && rest[0] != endTag {
		end := 3 + int(rest[1])<<8 + int(rest[2])
		if end > len(rest) || !e.set(rest[0], rest[3:end]) {
			return malformed
		}
		rest = rest[end:]
	}
	if rest == "" || rest[0] != endTag || e.Kind == Lease && e.Token == "" {
		return malformed
	}
	e.Payload = rest[1:]
	return e
}

func (e *Entry) set(tag byte, data string) (ok bool) {
	switch tag {
	case 'd':
		e.Deadline, ok = number(data)
	case 'r':
		e.Refresh, ok = number(data)
	case 'w':
		e.StaleWindow, ok = number(data)
	case 's':
		e.Schema, ok = data, true
	case 't':
		e.Token, ok = data, true
	case 'T':
		if !e.Tagged {
			return true // For the other kinds, it is an unknown attribute.
		}
		e.TagTokens, ok = TagTokens(data), len(data)%pairSize == 0
	case 'f', 'F':
		if data != "" {
			e.Shape = Shape{Origin: Origin(data[0]), Fields: data[1:]}
		}
		ok = true
	default:
		ok = true
	}
	return ok
}

func number(text string) (int64, bool) {
	n, err := strconv.ParseUint(text, 10, 63)
	return int64(n), err == nil && n > 0 && len(text) <= maxDigits
}

// Encode returns the bytes to store. They are the payload alone unless the entry needs a header.
func (e Entry) Encode() string {
	if e == (Entry{Kind: Value, Payload: e.Payload}) && !strings.HasPrefix(e.Payload, marker) {
		return e.Payload
	}
	kind := byte(e.Kind)
	switch {
	case e.Tagged && e.Kind == Value:
		kind = taggedValue
	case e.Tagged:
		kind = taggedNotFound
	}
	head := append(make([]byte, 0, 160), marker[0], version, kind)
	head = appendAttribute(head, 'd', digits(e.Deadline))
	head = appendAttribute(head, 'r', digits(e.Refresh))
	head = appendAttribute(head, 's', e.Schema)
	head = appendAttribute(head, 't', e.Token)
	head = appendAttribute(head, 'w', digits(e.StaleWindow))
	head = appendAttribute(head, 'T', string(e.TagTokens))
	if e.Shape != (Shape{}) {
		head = appendAttribute(head, e.Shape.letter(), string([]byte{byte(e.Shape.Origin)})+e.Shape.Fields)
	}
	return string(append(head, endTag)) + e.Payload
}

func appendAttribute(head []byte, tag byte, data string) []byte {
	if data == "" {
		return head
	}
	return append(append(head, tag, byte(len(data)>>8), byte(len(data))), data...)
}

func digits(n int64) string {
	if n == 0 {
		return ""
	}
	return strconv.FormatInt(n, 10)
}

// Digest lets a script check that an entry is still the one that was read, so that the value need
// not be sent back to Redis. It leaves out the times, because renewals change them. SHA-1 is the
// only hash that scripts can compute.
func Digest(token string, tagTokens TagTokens, payload string) string {
	sum := sha1.Sum([]byte(token + string(tagTokens) + payload))
	return hex.EncodeToString(sum[:])
}

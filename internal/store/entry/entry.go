// Package entry reads and writes the stored format, which docs/format.md
// specifies. The scripts' half of it is lua/frame.lua.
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

// The first four kinds are the bytes that frames carry.
const (
	Value     Kind = 'v'
	Lease     Kind = 'l'
	NotFound  Kind = 'n'
	Hold      Kind = 'h' // its payload has the names of the Changes that hold the entry
	Unknown   Kind = '?' // a frame of a later version or kind
	Malformed Kind = '!' // starts as a frame and is none
)

// In a frame that a cache with tags wrote, these take the places of Value and NotFound.
const (
	taggedValue    = 'V'
	taggedNotFound = 'N'
)

const (
	marker  = "\xc1"
	version = 1
	endTag  = 0

	// MaxAttribute is the longest attribute, such as a schema, that a frame holds.
	MaxAttribute = math.MaxUint16
	// Fifteen digits stay exact in a Lua number.
	maxDigits = 15
)

// IsHold reports whether stored bytes are a Hold.
func IsHold(raw string) bool { return Parse(raw).Kind == Hold }

// Entry is what a key or a field holds. Times are milliseconds, deadlines by
// the server's clock, and zero means absent.
type Entry struct {
	Kind        Kind
	Deadline    int64  // end of a hash field written in fallback mode
	Refresh     int64  // until when no other refresh may start
	Schema      string // the writer's Schema
	Token       string // the load that may store here
	StaleWindow int64  // the tail of the key's TTL in which the value is stale
	Tagged      bool   // a value or a not-found of a cache with tags, though it may have none
	TagTokens   TagTokens
	Shape       Shape
	Payload     string // the codec's bytes; all the bytes if Unknown or Malformed
}

// Shape says from which fields a value was written, and how. The zero value says nothing.
type Shape struct {
	Origin Origin
	Fields string // the list of package value
}

// Origin is what made a value, and so tells whether it can be made again.
type Origin byte

// The origins, as frames carry them.
const (
	FromLoader Origin = 'l'
	FromSet    Origin = 's'
	FromUpdate Origin = 'u'
)

// ShapeOf returns the zero Shape if there is no list of fields.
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
			return true // to the other kinds it is an unknown attribute
		}
		e.TagTokens, ok = TagTokens(data), len(data)%pairSize == 0
	case 'f':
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

// Encode returns the bytes to store: the payload alone where nothing calls for
// a frame.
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
		head = appendAttribute(head, 'f', string([]byte{byte(e.Shape.Origin)})+e.Shape.Fields)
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

// Digest lets a script check that an entry is still the one that was read,
// without the value travelling back. It leaves out the times, which renewals
// change. SHA-1 is the only hash that scripts have.
func Digest(token string, stamp TagTokens, payload string) string {
	sum := sha1.Sum([]byte(token + string(stamp) + payload))
	return hex.EncodeToString(sum[:])
}

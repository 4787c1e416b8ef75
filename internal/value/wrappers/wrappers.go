// Package wrappers has the codecs that contain other codecs. The public packages construct them, and
// package value looks through them to find the codec that writes the values.
package wrappers

import (
	"bytes"
	"reflect"
	"slices"

	"github.com/typedcache/typedcache/internal/errs"
)

// Codec is the interface codec.Codec, which this package cannot import.
type Codec interface {
	Marshal(v any) ([]byte, error)
	Unmarshal(data []byte, v any) error
}

// Invalid is what a constructor returns for a bad argument. A cache refuses it in New.
type Invalid struct{ Err error }

// Invalidf returns an [Invalid] codec whose error has that message.
func Invalidf(format string, args ...any) Invalid { return Invalid{errs.Safef(nil, format, args...)} }

// Marshal returns the error.
func (c Invalid) Marshal(any) ([]byte, error) { return nil, c.Err }

// Unmarshal returns the error.
func (c Invalid) Unmarshal([]byte, any) error { return c.Err }

// EncryptedMarker begins every value that package encrypt writes.
const EncryptedMarker = "\xc1TCX"

// Transform passes the bytes of another codec through a pair of functions. It is behind codec.Wrap,
// compression and encryption.
type Transform struct {
	Inner          Codec
	Encode, Decode func([]byte) ([]byte, error)
	// IsLossless is set if Decode is known to undo Encode, so that a write need not try it.
	IsLossless bool
	// Marker, if it is set, begins everything that Encode returns. A [Fallback] gives bytes that begin
	// with it only to codecs that know it, so that codec.Raw never returns ciphertext as a value.
	Marker string
}

// Marshal encodes what the inner codec writes.
func (c *Transform) Marshal(v any) ([]byte, error) {
	data, err := c.Inner.Marshal(v)
	if err != nil {
		return nil, err
	}
	return c.Encode(data)
}

// Unmarshal decodes data, and passes the result to the inner codec.
func (c *Transform) Unmarshal(data []byte, v any) error {
	data, err := c.Decode(data)
	if err != nil {
		return err
	}
	return c.Inner.Unmarshal(data, v)
}

// Fallback writes with its first codec, and reads with the first one that accepts the bytes.
type Fallback struct {
	codecs   []Codec
	byMarker []markedCodecs
}

// markedCodecs are the codecs of a [Fallback] that know a marker.
type markedCodecs struct {
	marker []byte
	codecs []Codec
}

// NewFallback returns a Fallback of codecs, which must not be empty.
func NewFallback(codecs []Codec) *Fallback {
	f := &Fallback{codecs: codecs}
	for _, marker := range markersIn(f) {
		lacksMarker := func(c Codec) bool { return !slices.Contains(markersIn(c), marker) }
		f.byMarker = append(f.byMarker, markedCodecs{[]byte(marker), slices.DeleteFunc(slices.Clone(codecs), lacksMarker)})
	}
	return f
}

func markersIn(c Codec) (markers []string) {
	if t, ok := c.(*Transform); ok && t.Marker != "" {
		markers = append(markers, t.Marker)
	}
	for _, inner := range Within(c) {
		markers = append(markers, markersIn(inner)...)
	}
	return markers
}

// readersOf returns the codecs to try on data, in order.
func (f *Fallback) readersOf(data []byte) []Codec {
	for _, marked := range f.byMarker {
		if bytes.HasPrefix(data, marked.marker) {
			return marked.codecs
		}
	}
	return f.codecs
}

// Marshal encodes *v with the first codec.
func (f *Fallback) Marshal(v any) ([]byte, error) { return f.codecs[0].Marshal(v) }

// Unmarshal tries each codec in turn. If they all fail, it returns the first error.
func (f *Fallback) Unmarshal(data []byte, v any) error {
	target := reflect.ValueOf(v)
	if target.Kind() != reflect.Pointer || target.IsNil() {
		return errs.Safef(nil, "codec.Fallback needs a pointer that is not nil, but was given a %T", v)
	}
	var first error
	for _, c := range f.readersOf(data) {
		err := tryUnmarshal(c, data, v)
		if err == nil {
			return nil
		}
		if first == nil {
			first = err
		}
		// A codec that failed may have filled in some fields, which the next one would leave alone.
		target.Elem().SetZero()
	}
	return first
}

// tryUnmarshal treats a panic as an error, because each codec is given the bytes of the others.
func tryUnmarshal(c Codec, data []byte, v any) (err error) {
	defer errs.Recover(&err)
	return c.Unmarshal(data, v)
}

// Within returns the codecs directly inside c. The first is the one that writes.
func Within(c Codec) []Codec {
	switch c := c.(type) {
	case *Transform:
		return []Codec{c.Inner}
	case *Fallback:
		return c.codecs
	}
	return nil
}

// Writer returns the codec within c that converts values to bytes.
func Writer(c Codec) Codec {
	if inner := Within(c); len(inner) > 0 {
		return Writer(inner[0])
	}
	return c
}

// Wrap returns what c would write if its [Writer] had written data.
func Wrap(c Codec, data []byte) (wrapped []byte, err error) {
	defer errs.Recover(&err)
	if inner := Within(c); len(inner) > 0 {
		data, err = Wrap(inner[0], data)
	}
	if t, ok := c.(*Transform); ok && err == nil {
		return t.Encode(data)
	}
	return data, err
}

// Unwrap returns the bytes that c could pass to its innermost codecs when it reads data, in the
// order in which it would try them.
func Unwrap(c Codec, data []byte) (candidates [][]byte) {
	switch c := c.(type) {
	case *Transform:
		if decoded, err := tryDecode(c, data); err == nil {
			return Unwrap(c.Inner, decoded)
		}
	case *Fallback:
		for _, inner := range c.readersOf(data) {
			candidates = append(candidates, Unwrap(inner, data)...)
		}
	default:
		candidates = append(candidates, data)
	}
	return candidates
}

func tryDecode(c *Transform, data []byte) (decoded []byte, err error) {
	defer errs.Recover(&err)
	return c.Decode(data)
}

// Package value turns values into the bytes that are stored, and back. It holds
// the size limit, the check for losses, the list of fields, and all that the
// library knows about particular codecs.
package value

import (
	"context"
	"fmt"
	"reflect"
	"sync"
	"unsafe"

	"github.com/typedcache/typedcache/codec"
	"github.com/typedcache/typedcache/internal/errs"
	"github.com/typedcache/typedcache/internal/value/compare"
	"github.com/typedcache/typedcache/internal/value/fields"
)

// Config describes a Coder.
type Config struct {
	Codec   codec.Codec
	MaxSize int // of a payload, in bytes
	// Verify makes a loss in a loaded value an error, and counts another type in an any
	// as a loss, unless it is a number of the same value.
	Verify bool
	// Plain has no list of fields written, and any ignored.
	Plain bool
	// Unstored names the hidden fields that may be lost: "Type.Field", "Type" or "package.*".
	Unstored []string
	// DeferHiddenCheck makes other hidden fields an error of each encoding, rather than of New.
	DeferHiddenCheck bool
	// Report is told of the losses in loaded values without Verify, once for each
	// path. It is called by the goroutine that encodes, and may be nil.
	Report func(context.Context, error)
}

// Coder encodes and decodes values of type T. Its errors never quote a value.
type Coder[T any] struct {
	config    Config
	hiddenErr error
	list      string
	lists     map[fields.Format]fields.List
	isProven  proof
	rules     compare.Rules

	mu       sync.Mutex
	reported map[string]bool // the ids of losses
}

// New returns a Coder. It refuses a codec that was made for another type, a T of which
// nothing would be stored, and one with hidden fields that Unstored does not name.
func New[T any](config Config) (*Coder[T], error) {
	t := reflect.TypeFor[T]()
	if err := checkCodec(t, config.Codec); err != nil {
		return nil, err
	}
	if err := checkStorable(t, config.Codec); err != nil {
		return nil, err
	}
	c := &Coder[T]{config: config, isProven: proofFor(t, config.Codec), rules: rulesFor(t, config), reported: map[string]bool{}}
	format, isKnown := formatOf(config.Codec)
	if !isKnown {
		return c, nil
	}
	c.hiddenErr = checkHidden(t, format, config.Unstored)
	if c.hiddenErr != nil && !config.DeferHiddenCheck {
		return nil, c.hiddenErr
	}
	if !config.Plain {
		c.lists = listsOf(t)
		c.list = c.lists[format].Bytes
	}
	return c, nil
}

// EncodeWrite returns the payload of a value that a caller writes. It gives
// errs.ErrTooLarge for one over the limit, and errs.ErrLossy for one that would not
// come back whole. If the bytes would not decode, that also matches errs.ErrCorrupt.
func (c *Coder[T]) EncodeWrite(value T) (string, error) {
	payload, err := c.encode(&value)
	if err != nil {
		return "", err
	}
	if err := c.CheckSize(payload); err != nil {
		return "", err
	}
	if c.isProven(reflect.ValueOf(&value).Elem(), payload) {
		return payload, nil
	}
	if _, losses := c.readBack(&value, payload, false); len(losses) > 0 {
		return "", losses[0].err
	}
	return payload, nil
}

// Loaded is a loader's result, ready to be stored and returned.
type Loaded[T any] struct {
	// Payload is "" if Lossy is set.
	Payload string
	// Value may be given to one caller. It is a decoding of Payload, or with Lossy the
	// loader's own value.
	Value T
	// Lossy is set for a value that would change. It can be neither stored nor shared.
	Lossy bool
}

// EncodeLoaded encodes a loader's result. It leaves CheckSize to whoever stores the
// payload, since callers get a value of any size. A value that would not come back
// whole is Lossy and goes to Report, or with Verify gives the error of EncodeWrite.
func (c *Coder[T]) EncodeLoaded(ctx context.Context, value T) (Loaded[T], error) {
	payload, err := c.encode(&value)
	if err != nil {
		return Loaded[T]{}, err
	}
	isProven := c.isProven(reflect.ValueOf(&value).Elem(), payload)
	decoded, losses := c.readBack(&value, payload, isProven)
	if len(losses) == 0 {
		return Loaded[T]{Payload: payload, Value: decoded}, nil
	}
	if c.config.Verify {
		return Loaded[T]{}, losses[0].err
	}
	for _, l := range losses {
		if c.config.Report != nil && c.isNew(l) {
			c.config.Report(ctx, l.err)
		}
	}
	return Loaded[T]{Value: value, Lossy: true}, nil
}

func (c *Coder[T]) encode(value *T) (string, error) {
	if c.hiddenErr != nil {
		return "", c.hiddenErr
	}
	data, err := marshal(c.config.Codec, value)
	if err != nil {
		why := blame(writerOf(c.config.Codec), reflect.ValueOf(value).Elem(), marshal)
		return "", fmt.Errorf("encoding %v failed%s: %w", reflect.TypeFor[T](), why, errs.Redact(err))
	}
	return string(data), nil
}

// Decode returns a value that shares nothing with any other, whatever the
// payload's size. Its error matches errs.ErrCorrupt.
func (c *Coder[T]) Decode(payload string) (T, error) {
	var value T
	var data []byte
	switch c.config.Codec.(type) {
	case codec.Msgpack, codec.Raw:
		// These only ever copy out of their input. Other codecs are not trusted with shared bytes.
		data = unsafe.Slice(unsafe.StringData(payload), len(payload))
	default:
		data = []byte(payload)
	}
	if err := unmarshal(c.config.Codec, data, &value); err != nil {
		var zero T
		return zero, errs.Mark(errs.ErrCorrupt, fmt.Errorf("%s as %v: %w", errs.ErrCorrupt.Error(), reflect.TypeFor[T](), errs.Redact(err)))
	}
	return value, nil
}

// DecodeStored is Decode for a payload from Redis, which must first pass CheckSize.
func (c *Coder[T]) DecodeStored(payload string) (zero T, _ error) {
	if err := c.CheckSize(payload); err != nil {
		return zero, err
	}
	return c.Decode(payload)
}

// CheckSize gives errs.ErrTooLarge for a payload over the limit.
func (c *Coder[T]) CheckSize(payload string) error {
	if len(payload) > c.config.MaxSize {
		return fmt.Errorf("%w: %d bytes, and MaxValueSize is %d", errs.ErrTooLarge, len(payload), c.config.MaxSize)
	}
	return nil
}

// BuildsTrees reports whether the codec is known to decode into values without
// pointers to anything shared, so that nobody can tell a copy from another decoding.
func (c *Coder[T]) DecodesWithoutSharing() bool {
	switch c.config.Codec.(type) {
	case codec.JSON, codec.Msgpack, codec.Raw:
		return true
	}
	return false
}

func marshal(c codec.Codec, pointer any) (data []byte, err error) {
	defer errs.Recover(&err)
	return c.Marshal(pointer)
}

func unmarshal(c codec.Codec, data []byte, pointer any) (err error) {
	defer errs.Recover(&err)
	return c.Unmarshal(data, pointer)
}

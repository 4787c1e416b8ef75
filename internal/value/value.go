// Package value turns values into the bytes that are stored, and back. It holds
// the size limit, the check for losses, and all that the library knows about
// particular codecs.
package value

import (
	"context"
	"fmt"
	"reflect"
	"unsafe"

	"github.com/typedcache/typedcache/codec"
	"github.com/typedcache/typedcache/internal/errs"
	"github.com/typedcache/typedcache/internal/value/compare"
)

// Config describes a Coder.
type Config struct {
	Codec   codec.Codec
	MaxSize int // of a payload, in bytes
	// Verify has every value checked for losses, and a lossy one refused.
	Verify bool
	// Report is told of the losses that are found without Verify, once for each
	// path. It is called by the goroutine that encodes, and may be nil.
	Report func(context.Context, error)
}

// Coder encodes and decodes values of type T. Its errors never quote a value.
type Coder[T any] struct {
	config   Config
	sampler  sampler
	reported pathSet
	// mayBeUnreadable is set if some values of T may decode and others not, for a
	// reason that shows in the value.
	mayBeUnreadable bool
}

// New returns a Coder. It refuses a T of which nothing would be stored, and a
// codec that was made for another type.
func New[T any](config Config) (*Coder[T], error) {
	t := reflect.TypeFor[T]()
	if err := checkCodec(t, config.Codec); err != nil {
		return nil, err
	}
	if err := checkStorable(t, config.Codec); err != nil {
		return nil, err
	}
	return &Coder[T]{config: config, mayBeUnreadable: compare.MayHoldUnbuildable(t)}, nil
}

// EncodeWrite returns the payload of a value that a caller writes. It gives
// errs.ErrTooLarge for one over the limit, and with Verify, errs.ErrLossy for one
// that would not come back whole. Without Verify, losses go to Report, and so do
// bytes that would not decode: a program may write only for others to read.
func (c *Coder[T]) EncodeWrite(ctx context.Context, value T) (string, error) {
	payload, err := c.encode(&value)
	if err != nil {
		return "", err
	}
	if err := c.CheckSize(payload); err != nil {
		return "", err
	}
	if err := c.checkWrite(ctx, &value, payload); err != nil {
		return "", err
	}
	return payload, nil
}

// EncodeLoaded returns the payload of a loader's result, and a decoding of it that
// one caller may be given. It leaves CheckSize to whoever stores the payload, since
// callers get a value of any size. Bytes that would not decode give an error that
// matches both errs.ErrLossy and errs.ErrCorrupt. Other losses are treated as by
// EncodeWrite.
func (c *Coder[T]) EncodeLoaded(ctx context.Context, value T) (payload string, decoded T, err error) {
	var zero T
	payload, err = c.encode(&value)
	if err != nil {
		return "", zero, err
	}
	decoded, err = c.Decode(payload)
	if err != nil {
		return "", zero, unreadable(&value, err).err
	}
	if c.isDue() {
		if err := c.tell(ctx, lossesOf(&value, decoded)); err != nil {
			return "", zero, err
		}
	}
	return payload, decoded, nil
}

func (c *Coder[T]) encode(value *T) (string, error) {
	data, err := marshal(c.config.Codec, value)
	if err != nil {
		return "", fmt.Errorf("encoding %v: %w", reflect.TypeFor[T](), errs.Redact(err))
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
func (c *Coder[T]) BuildsTrees() bool {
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

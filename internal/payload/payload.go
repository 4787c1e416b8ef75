// Package payload turns values into the bytes that are stored, and back. It holds
// the size limit, and all that the library knows about particular codecs.
package payload

import (
	"fmt"
	"reflect"
	"unsafe"

	"github.com/typedcache/typedcache/codec"
	"github.com/typedcache/typedcache/internal/errs"
)

// Config describes a Coder.
type Config struct {
	Codec   codec.Codec
	MaxSize int // of a payload, in bytes
}

// Coder encodes and decodes values of type T. Its errors never quote a value.
type Coder[T any] struct{ config Config }

// New returns a Coder. It refuses a T of which nothing would be stored.
func New[T any](config Config) (*Coder[T], error) {
	if err := checkStorable(reflect.TypeFor[T](), config.Codec); err != nil {
		return nil, err
	}
	return &Coder[T]{config: config}, nil
}

// Encode returns a value's payload, whatever its size.
func (c *Coder[T]) Encode(value T) (string, error) {
	data, err := marshal(c.config.Codec, &value)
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
		return zero, fmt.Errorf("%w as %v: %w", errs.ErrCorrupt, reflect.TypeFor[T](), errs.Redact(err))
	}
	return value, nil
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

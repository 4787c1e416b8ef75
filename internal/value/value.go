// Package value converts values to the bytes that are stored, and back. It enforces the size
// limit, checks that a value would come back intact, and writes and checks the list of fields.
// No other internal package knows about particular codecs.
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

// Config configures a [Coder].
type Config struct {
	// Codec encodes and decodes the values.
	Codec codec.Codec
	// MaxSize is the size in bytes of the largest payload.
	MaxSize int
	// Verify makes a loss in a loaded value an error. It also makes it a loss if an any comes back
	// with another type, unless that is a number of the same value.
	Verify bool
	// Plain turns off the list of fields: none is written, and an entry's list is ignored.
	Plain bool
	// Unstored names the hidden fields that may be lost, as "Type.Field", "Type" or "package.*".
	Unstored []string
	// DeferHiddenCheck moves the error about other hidden fields from [New] to each encoding.
	DeferHiddenCheck bool
	// Report is called with the losses in loaded values, once for each path, unless Verify is set.
	// It runs on the goroutine that encodes. It may be nil.
	Report func(context.Context, error)
}

// Coder encodes and decodes values of type T. Its errors never quote a value.
type Coder[T any] struct {
	config    Config
	hiddenErr error
	list      string
	lists     map[fields.Format]*typeLists
	isProven  intactCheck
	rules     compare.Rules

	decodesPlainly bool      // See the function of that name.
	spareValues    sync.Pool // It has pointers to zero values, which plain decodings fill.

	mu       sync.Mutex
	reported map[string]bool // Its keys are the ids of the losses.
}

// New returns a Coder. It refuses an invalid codec, a codec that was made for another type, a T of
// which nothing would be stored, and a T with hidden fields that Unstored does not name.
func New[T any](config Config) (*Coder[T], error) {
	t := reflect.TypeFor[T]()
	if err := checkCodec(t, config.Codec); err != nil {
		return nil, err
	}
	if err := checkStorable(t, config.Codec); err != nil {
		return nil, err
	}
	c := &Coder[T]{config: config, isProven: intactCheckFor(t, config.Codec), rules: rulesFor(t, config), reported: map[string]bool{}}
	c.decodesPlainly, c.spareValues.New = decodesPlainly(t, config.Codec), func() any { return new(T) }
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
		c.list = c.lists[format].paths.Bytes
	}
	return c, nil
}

// EncodeWrite returns the payload of a value that a caller writes. It returns
// [errs.ErrTooLarge] if the payload is over the limit, and [errs.ErrLossy] if the value would not
// come back intact. If the payload would not decode at all, the error also matches
// [errs.ErrCorrupt].
func (c *Coder[T]) EncodeWrite(value T) (string, error) {
	if c.hiddenErr != nil {
		return "", c.hiddenErr
	}
	payload, err := c.encode(&value)
	if err != nil {
		return "", c.unencodable(&value, err).err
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
	// Payload is the encoded value. It is empty if Lossy is set.
	Payload string
	// Value may be given to one caller. It is a decoding of Payload, or the loader's own value if
	// Lossy is set.
	Value T
	// Lossy is set if the value would change, or cannot be encoded. It must not be stored.
	Lossy bool
}

// EncodeLoaded encodes a loader's result. It does not call [Coder.CheckSize], because callers get
// a value of any size, even one that is too large to store.
//
// A value that cannot be encoded, or would not come back intact, is returned as Lossy and
// reported. With Verify it is an error instead. Both errors match [errs.ErrLossy].
func (c *Coder[T]) EncodeLoaded(ctx context.Context, value T) (Loaded[T], error) {
	if c.hiddenErr != nil {
		return Loaded[T]{}, c.hiddenErr
	}
	payload, err := c.encode(&value)
	if err != nil {
		failure := c.unencodable(&value, err)
		failure.err = errs.Mark(errs.ErrLossy, failure.err)
		return c.lossy(ctx, value, []loss{failure})
	}
	isProven := c.isProven(reflect.ValueOf(&value).Elem(), payload)
	decoded, losses := c.readBack(&value, payload, isProven)
	if len(losses) > 0 {
		return c.lossy(ctx, value, losses)
	}
	return Loaded[T]{Payload: payload, Value: decoded}, nil
}

// lossy returns the result of [Coder.EncodeLoaded] for a value that has losses.
func (c *Coder[T]) lossy(ctx context.Context, value T, losses []loss) (Loaded[T], error) {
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
	data, err := marshal(c.config.Codec, value)
	return string(data), err
}

// Decode decodes a payload of any size. The value shares no memory with any other. The error
// matches [errs.ErrCorrupt].
func (c *Coder[T]) Decode(payload string) (T, error) {
	if !c.decodesPlainly {
		return c.decodeInto(new(T), payload)
	}
	spare := c.spareValues.Get().(*T)
	value, err := c.decodeInto(spare, payload)
	*spare = *new(T)
	c.spareValues.Put(spare)
	return value, err
}

func (c *Coder[T]) decodeInto(target *T, payload string) (zero T, _ error) {
	if err := unmarshal(c.config.Codec, c.inputFor(payload), target); err != nil {
		return zero, errs.Mark(errs.ErrCorrupt, fmt.Errorf("%s as %v: %w", errs.ErrCorrupt.Error(), reflect.TypeFor[T](), errs.Redact(err)))
	}
	return *target, nil
}

// inputFor returns the bytes of payload, which other callers may be decoding too. It copies them
// unless the decoding is known neither to change nor to keep its input.
func (c *Coder[T]) inputFor(payload string) []byte {
	onlyReads := c.decodesPlainly
	switch c.config.Codec.(type) {
	case codec.Msgpack, codec.Raw:
		onlyReads = true // These two only ever copy from their input.
	}
	if onlyReads {
		return unsafe.Slice(unsafe.StringData(payload), len(payload))
	}
	return []byte(payload)
}

// DecodeStored decodes a payload from Redis, if it passes [Coder.CheckSize].
func (c *Coder[T]) DecodeStored(payload string) (zero T, _ error) {
	if err := c.CheckSize(payload); err != nil {
		return zero, err
	}
	return c.Decode(payload)
}

// CheckSize returns [errs.ErrTooLarge] if payload is over the limit.
func (c *Coder[T]) CheckSize(payload string) error {
	if len(payload) > c.config.MaxSize {
		return fmt.Errorf("%w: %d bytes, and MaxValueSize is %d", errs.ErrTooLarge, len(payload), c.config.MaxSize)
	}
	return nil
}

// DecodesWithoutSharing reports whether the codec is known to build values that point to nothing
// shared. If so, a deep copy of a decoded value is as good as another decoding.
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

// Package compress wraps a codec so that large values are stored compressed.
//
// Each wrapper reads what the other wrote, and what the inner codec wrote alone,
// so compression can be turned on, or changed, over existing entries.
package compress

import (
	"bytes"
	"errors"
	"sync"

	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"

	"github.com/typedcache/typedcache/codec"
	"github.com/typedcache/typedcache/internal/errs"
)

// magic begins no JSON, MessagePack or UTF-8 text. A byte for the method follows.
const magic = "\xc1TCZ"

const (
	methodNone = '0' // inner bytes that begin with magic themselves
	methodS2   = 's'
	methodZstd = 'z'

	headerSize = len(magic) + 1
	maxSize    = 64 << 20
)

var (
	errTooLarge = errs.Safef(errs.ErrTooLarge, "the value is over 64 MiB uncompressed")
	errNoInner  = errs.Safef(nil, "compress was given a nil inner codec")
)

// These start no goroutines, since only EncodeAll and DecodeAll are used.
var (
	zstdEncoder = sync.OnceValues(func() (*zstd.Encoder, error) {
		// A single segment always states its size, which unzstd relies on.
		return zstd.NewWriter(nil, zstd.WithSingleSegment(true))
	})
	zstdDecoder = sync.OnceValues(func() (*zstd.Decoder, error) {
		return zstd.NewReader(nil, zstd.WithDecoderConcurrency(0), zstd.WithDecoderMaxMemory(maxSize), zstd.WithDecodeAllCapLimit(true))
	})
)

// S2 compresses what inner writes with S2, which costs little time. A value
// under minSize bytes, or one that would not shrink, stays as inner wrote it.
// A value over 64 MiB uncompressed gives typedcache.ErrTooLarge.
func S2(inner codec.Codec, minSize int) codec.Codec { return &wrapper{inner, minSize, methodS2} }

// Zstd is S2 with Zstandard, which saves more bytes and takes longer.
func Zstd(inner codec.Codec, minSize int) codec.Codec { return &wrapper{inner, minSize, methodZstd} }

type wrapper struct {
	inner   codec.Codec
	minSize int
	method  byte
}

func (w *wrapper) Marshal(v any) ([]byte, error) {
	if w.inner == nil {
		return nil, errNoInner
	}
	data, err := w.inner.Marshal(v)
	switch {
	case err != nil:
		return nil, err
	case len(data) > maxSize:
		return nil, errTooLarge
	case len(data) >= w.minSize:
		if packed, err := pack(w.method, data); err != nil || len(packed) < len(data) {
			return packed, err
		}
	}
	if bytes.HasPrefix(data, []byte(magic)) {
		return append(header(methodNone, len(data)), data...), nil
	}
	return data, nil
}

func (w *wrapper) Unmarshal(data []byte, v any) error {
	if w.inner == nil {
		return errNoInner
	}
	if bytes.HasPrefix(data, []byte(magic)) {
		var err error
		if data, err = unpack(data); errors.Is(err, errs.ErrTooLarge) {
			return err
		} else if err != nil {
			return errs.Safef(err, "the compressed bytes are damaged")
		}
	}
	return w.inner.Unmarshal(data, v)
}

// WrappedCodecs shows internal/value the codec within.
func (w *wrapper) WrappedCodecs() []codec.Codec { return []codec.Codec{w.inner} }

func header(method byte, room int) []byte {
	return append(append(make([]byte, 0, headerSize+room), magic...), method)
}

func pack(method byte, data []byte) ([]byte, error) {
	if method == methodS2 {
		out := header(method, s2.MaxEncodedLen(len(data)))
		//nolint:staticcheck // Its successor has another format.
		return out[:headerSize+len(s2.Encode(out[headerSize:cap(out)], data))], nil
	}
	encoder, err := zstdEncoder()
	if err != nil {
		return nil, err
	}
	return encoder.EncodeAll(data, header(method, len(data)/2)), nil
}

func unpack(data []byte) ([]byte, error) {
	if len(data) < headerSize {
		return nil, errors.New("no method")
	}
	switch body := data[headerSize:]; data[len(magic)] {
	case methodNone:
		return body, nil
	case methodS2:
		if size, err := s2.DecodedLen(body); err == nil && size > maxSize {
			return nil, errTooLarge
		}
		return s2.Decode(nil, body)
	case methodZstd:
		return unzstd(body)
	}
	return nil, errors.New("unknown method")
}

func unzstd(body []byte) ([]byte, error) {
	var h zstd.Header
	if err := h.Decode(body); err != nil {
		return nil, err
	}
	if !h.HasFCS {
		return nil, errors.New("the frame does not state its size")
	}
	if h.FrameContentSize > maxSize {
		return nil, errTooLarge
	}
	decoder, err := zstdDecoder()
	if err != nil {
		return nil, err
	}
	// The capacity is the limit. A little more than the size lets the decoder copy in wider steps.
	return decoder.DecodeAll(body, make([]byte, 0, h.FrameContentSize+16))
}

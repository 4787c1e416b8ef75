// Package compress wraps a codec so that large values are stored compressed.
//
// [S2] and [Zstd] each read what the other wrote, and what the inner codec wrote alone. Compression
// can therefore be turned on or changed over existing entries.
package compress

import (
	"bytes"
	"errors"
	"sync"

	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"

	"github.com/typedcache/typedcache/codec"
	"github.com/typedcache/typedcache/internal/errs"
	"github.com/typedcache/typedcache/internal/value/wrappers"
)

// magic begins a compressed value, and is followed by a byte for the method. No JSON, MessagePack or
// UTF-8 text begins like this.
const magic = "\xc1TCZ"

const (
	methodNone = '0' // The inner codec's own bytes begin with magic.
	methodS2   = 's'
	methodZstd = 'z'

	headerSize = len(magic) + 1
	maxSize    = 64 << 20
)

var errTooLarge = errs.Safef(errs.ErrTooLarge, "the value is over 64 MiB uncompressed")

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

// S2 compresses what inner writes with S2, which is very fast. A value is left as inner wrote it if
// it is under minSize bytes, or would not shrink. A value that is over 64 MiB uncompressed returns
// typedcache.ErrTooLarge.
func S2(inner codec.Codec, minSize int) codec.Codec {
	return wrap(inner, compressor{minSize, methodS2})
}

// Zstd is like [S2], but uses Zstandard, which saves more bytes and takes longer.
func Zstd(inner codec.Codec, minSize int) codec.Codec {
	return wrap(inner, compressor{minSize, methodZstd})
}

func wrap(inner codec.Codec, c compressor) codec.Codec {
	if inner == nil {
		return wrappers.Invalidf("compress was given a nil inner codec")
	}
	return &wrappers.Transform{Inner: inner, Encode: c.encode, Decode: decode, IsLossless: true}
}

type compressor struct {
	minSize int
	method  byte
}

func (c compressor) encode(data []byte) ([]byte, error) {
	if len(data) > maxSize {
		return nil, errTooLarge
	}
	if len(data) >= c.minSize {
		if packed, err := pack(c.method, data); err != nil || len(packed) < len(data) {
			return packed, err
		}
	}
	if bytes.HasPrefix(data, []byte(magic)) {
		return append(header(methodNone, len(data)), data...), nil
	}
	return data, nil
}

func decode(data []byte) ([]byte, error) {
	if !bytes.HasPrefix(data, []byte(magic)) {
		return data, nil
	}
	data, err := unpack(data)
	if err != nil && !errors.Is(err, errs.ErrTooLarge) {
		return nil, errs.Safef(err, "the compressed bytes are damaged")
	}
	return data, err
}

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

package msgpack

import (
	"io"

	"github.com/typedcache/typedcache/internal/errs"
)

// inputReader supplies the input to the msgpack package, and keeps it out of the bytes that scan
// could not check.
type inputReader struct {
	data  []byte
	at    int
	traps []int // See scan.
}

func (r *inputReader) Read(p []byte) (int, error) {
	if r.at == len(r.data) && len(p) > 0 {
		return 0, io.EOF
	}
	n := copy(p, r.data[r.at:])
	r.at += n
	return n, nil
}

func (r *inputReader) ReadByte() (byte, error) {
	for len(r.traps) > 0 && r.traps[0] <= r.at {
		if r.traps[0] == r.at {
			return 0, errs.Safef(nil, "an extension stands where a map belongs")
		}
		r.traps = r.traps[1:]
	}
	if r.at == len(r.data) {
		return 0, io.EOF
	}
	r.at++
	return r.data[r.at-1], nil
}

func (r *inputReader) UnreadByte() error {
	if r.at == 0 {
		return io.ErrNoProgress
	}
	r.at--
	return nil
}

// rest returns the bytes that are still to be read.
func (r *inputReader) rest() []byte { return r.data[r.at:] }

// peek returns the next code without reading it, or an invalid one at the end.
func (r *inputReader) peek() byte {
	if r.at == len(r.data) {
		return neverUsed
	}
	return r.data[r.at]
}

// take reads n bytes without copying them.
func (r *inputReader) take(n int) ([]byte, error) {
	if n < 0 || n > len(r.rest()) {
		return nil, errCutShort
	}
	r.at += n
	return r.data[r.at-n : r.at], nil
}

package released

import (
	"bytes"
	"io"
	"reflect"
	"sync"

	"github.com/vmihailenco/msgpack/v5"
	"github.com/vmihailenco/msgpack/v5/msgpcode"

	"github.com/typedcache/typedcache/internal/errs"
)

// Msgpack is MessagePack: smaller than JSON, and quicker to decode. A field
// without a msgpack tag follows its json tag.
type Msgpack struct {
	// ArrayStructs writes structs without their field names. Entries shrink, but
	// adding, removing or reordering fields then calls for a new Schema.
	ArrayStructs bool
}

// maxPooled keeps one huge value from pinning its buffer.
const maxPooled = 1 << 20

type encoder struct {
	*msgpack.Encoder
	out bytes.Buffer
}

type decoder struct {
	*msgpack.Decoder
	in    reader
	sound reflect.Type // the last type that passed shapeOf
}

var (
	encoders = sync.Pool{New: func() any { return &encoder{Encoder: msgpack.NewEncoder(nil)} }}
	decoders = sync.Pool{New: func() any { return &decoder{Decoder: msgpack.NewDecoder(nil)} }}
)

// Marshal returns the MessagePack of *v.
func (m Msgpack) Marshal(v any) (data []byte, err error) {
	defer errs.Recover(&err)
	if err := checkValue(reflect.ValueOf(v)); err != nil {
		return nil, err
	}
	e := encoders.Get().(*encoder)
	e.out.Reset()
	e.Reset(&e.out)
	e.SetCustomStructTag("json")
	e.UseArrayEncodedStructs(m.ArrayStructs)
	if err := e.Encode(v); err != nil {
		return nil, errs.Safef(err, "MessagePack cannot hold this %T", v)
	}
	data = bytes.Clone(e.out.Bytes())
	if e.out.Cap() <= maxPooled {
		encoders.Put(e)
	}
	if isJSONDigit(data) {
		return []byte{msgpcode.Uint8, data[0]}, nil
	}
	// checkValue stops at the last part that could recurse, a few levels short of the true depth.
	if len(data) > maxDepth && shapeOf(reflect.TypeOf(v)).unbounded {
		if _, err := checkBytes(data); err != nil {
			return nil, err
		}
	}
	return data, nil
}

// Unmarshal decodes MessagePack into *v.
func (Msgpack) Unmarshal(data []byte, v any) (err error) {
	defer errs.Recover(&err)
	if isJSONDigit(data) {
		return errs.Safef(nil, "the bytes are JSON, not MessagePack")
	}
	traps, err := checkBytes(data)
	if err != nil {
		return err
	}
	d := decoders.Get().(*decoder)
	if t := reflect.TypeOf(v); t != d.sound {
		if t != nil && shapeOf(t).err != nil {
			return shapeOf(t).err
		}
		d.sound = t
	}
	d.in = reader{data: data, traps: traps}
	d.Reset(&d.in)
	d.SetCustomStructTag("json")
	if err := d.Decode(v); err != nil {
		return errs.Safef(err, "the MessagePack near byte %d does not fit a %T", d.in.at, v)
	}
	if d.in.at != len(data) {
		return errs.Safef(nil, "a %T left MessagePack unread from byte %d", v, d.in.at)
	}
	if d.in = (reader{}); len(data) <= maxPooled {
		decoders.Put(d)
	}
	return nil
}

// isJSONDigit spots the only inputs that are valid in both formats: JSON's 0 to
// 9 are MessagePack's 48 to 57. Those ten numbers take the two-byte form here,
// so that changing a cache's codec never yields a wrong value.
func isJSONDigit(data []byte) bool {
	return len(data) == 1 && '0' <= data[0] && data[0] <= '9'
}

// reader feeds the decoder, and keeps it out of the bytes that checkBytes could
// not vouch for.
type reader struct {
	data  []byte
	at    int
	traps []int // see checkBytes
}

func (r *reader) Read(p []byte) (int, error) {
	if r.at == len(r.data) && len(p) > 0 {
		return 0, io.EOF
	}
	n := copy(p, r.data[r.at:])
	r.at += n
	return n, nil
}

func (r *reader) ReadByte() (byte, error) {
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

func (r *reader) UnreadByte() error {
	if r.at == 0 {
		return io.ErrNoProgress
	}
	r.at--
	return nil
}

package msgpack

import (
	"bytes"
	"errors"
	"maps"
	"reflect"
	"time"
	"unsafe"

	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

// MessagePack's timestamp has no offset, so it is read as UTC. The outermost struct therefore lists
// the offsets of all the times within it under this extra key, which comes first. A reader that
// skips the key still gets the right instants. No tag can give a field this name.
const offsetsKey = "\xa8,offsets"

// A time in an any that is outside every struct has no map for that key, so it is written as text
// if it has an offset. It gets the longest string header, which no real string of under 256 bytes
// uses, so that the decoder can tell the two apart. The last byte of the length follows this
// constant.
const timeTextHeader = "\xdb\x00\x00\x00"

// zoneOffset is the offset from UTC of the timestamp that begins at byte at of the encoding.
type zoneOffset struct{ at, seconds int }

func encodeTime(e *encoder, v reflect.Value) error {
	t, _ := reflect.TypeAssert[time.Time](v)
	_, seconds := t.Zone()
	switch {
	case seconds == 0:
	case e.listsOffsets:
		e.offsets = append(e.offsets, zoneOffset{e.out.Len(), seconds})
	case e.inAny:
		layout := time.RFC3339Nano
		if seconds%60 != 0 {
			layout += ":00" // This is not RFC 3339, and comes back as text.
		}
		text := t.Format(layout)
		e.out.WriteString(timeTextHeader)
		e.out.WriteByte(byte(len(text)))
		e.out.WriteString(text)
		return nil
	case seconds%60 == 0:
		// Outside every struct, only text has room for the offset. A time that RFC 3339 cannot
		// express is written as a timestamp, which keeps its instant.
		if text, err := t.MarshalText(); err == nil {
			return e.wire.EncodeString(string(text))
		}
	}
	return e.wire.EncodeTime(t)
}

// encodeOutermost writes a struct together with the offsets of all the times within it.
func (r *structPlan) encodeOutermost(e *encoder, v reflect.Value, asArray bool) error {
	e.listsOffsets = true
	defer func() { e.listsOffsets = false }()
	start := e.checkpoint()
	if asArray {
		err := r.encodeArray(e, v)
		if err != nil || len(e.offsets) == 0 {
			return err
		}
		e.rewind(start) // An array has no room for them.
	}
	err := r.encodeMap(e, v)
	if err != nil || len(e.offsets) == 0 {
		return err
	}
	return e.insertOffsets(start.size, r.mapLen(v))
}

// checkpoint is a state that the encoder can go back to.
type checkpoint struct {
	size, interned, hops int
	budget               budget
}

func (e *encoder) checkpoint() checkpoint {
	return checkpoint{e.out.Len(), len(e.interned), e.hops, e.budget}
}

// rewind discards the outermost struct, which was written after the checkpoint.
func (e *encoder) rewind(to checkpoint) {
	e.out.Truncate(to.size)
	e.offsets = e.offsets[:0]
	e.hops, e.budget = to.hops, to.budget
	maps.DeleteFunc(e.interned, func(_ string, index int) bool { return index >= to.interned })
}

// insertOffsets adds offsetsKey to the map of count entries that begins at byte start. The key's
// value lists each timestamp's position, counted from the end of the list, and its offset.
func (e *encoder) insertOffsets(start, count int) error {
	written := e.out.Bytes()
	firstEntry := start + 1 + int(codeShapes[written[start]].lenBytes)
	entries := bytes.Clone(written[firstEntry:])
	e.out.Truncate(start)
	if err := e.budget.spend(len(e.offsets), unsafe.Sizeof(zoneOffset{})); err != nil {
		return err
	}
	if err := e.openMap(count + 1); err != nil {
		return err
	}
	e.out.WriteString(offsetsKey)
	if err := e.openArray(2 * len(e.offsets)); err != nil {
		return err
	}
	for _, o := range e.offsets {
		// A bytes.Buffer cannot fail.
		_ = e.wire.EncodeInt(int64(o.at - firstEntry))
		_ = e.wire.EncodeInt(int64(o.seconds))
	}
	e.offsets = e.offsets[:0]
	e.close()
	e.out.Write(entries)
	e.close()
	return nil
}

var errOffsets = errors.New("the offsets of the times are not a list of pairs")

func (d *decoder) atOffsets() bool { return bytes.HasPrefix(d.in.rest(), []byte(offsetsKey)) }

// readOffsets reads the key that atOffsets has found, and its value.
func (d *decoder) readOffsets() error {
	d.in.at += len(offsetsKey)
	n, err := d.wire.DecodeArrayLen()
	if err != nil {
		return err
	}
	if n < 0 || n%2 != 0 {
		return errOffsets
	}
	if err := d.budget.spend(n/2, unsafe.Sizeof(zoneOffset{})); err != nil {
		return err
	}
	d.offsets = make([]zoneOffset, n/2)
	for i := range d.offsets {
		d.offsets[i].at, err = d.wire.DecodeInt()
		if err != nil {
			return err
		}
		d.offsets[i].seconds, err = d.wire.DecodeInt()
		if err != nil {
			return err
		}
	}
	for i := range d.offsets {
		d.offsets[i].at += d.in.at
	}
	return nil
}

func decodeTime(d *decoder, v reflect.Value) error {
	start, code := d.in.at, d.in.peek()
	if code == msgpcode.Nil {
		return d.zero(v)
	}
	t, err := d.wire.DecodeTime()
	if !msgpcode.IsString(code) {
		t = d.withOffset(t, start)
	}
	target, _ := reflect.TypeAssert[*time.Time](v.Addr())
	*target = t
	return err
}

// anyText reads a string in an any, or the time that it stands for.
func (d *decoder) anyText() (any, error) {
	isTime := bytes.HasPrefix(d.in.rest(), []byte(timeTextHeader))
	text, err := d.string()
	if isTime {
		if t, err := time.Parse(time.RFC3339Nano, text); err == nil {
			return t, nil
		}
	}
	return text, err
}

// withOffset restores the offset of the timestamp that began at byte start. As with JSON, the time
// is in the local zone if that has the same offset.
func (d *decoder) withOffset(t time.Time, start int) time.Time {
	// Earlier ones belong to fields that were skipped.
	for len(d.offsets) > 0 && d.offsets[0].at < start {
		d.offsets = d.offsets[1:]
	}
	if len(d.offsets) == 0 || d.offsets[0].at != start {
		return t.UTC()
	}
	seconds := d.offsets[0].seconds
	if _, local := t.Local().Zone(); local == seconds {
		return t.Local()
	}
	return t.In(time.FixedZone("", seconds))
}

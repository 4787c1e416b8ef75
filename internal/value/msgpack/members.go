package msgpack

import "github.com/vmihailenco/msgpack/v5/msgpcode"

// Member is one field of an encoded struct. It can be moved into another encoded struct without
// knowing its Go type.
type Member struct {
	name    string
	raw     []byte       // This has the key and the value.
	offsets []zoneOffset // These belong to the times in the value, whose positions count from the start of raw.
}

// Content returns the field's name, and the bytes of its key and value.
func (m Member) Content() (name string, raw []byte) { return m.name, m.raw }

// SplitMap returns the fields of a struct that is encoded as a map. It returns false for anything
// else, and for a map whose fields depend on each other because they share interned strings.
func SplitMap(data []byte) (members []Member, ok bool) {
	if size, _, err := scan(data); err != nil || size != len(data) || !isMap(data[0]) || refersToInterned(data) {
		return nil, false
	}
	d := newDecoder(data)
	n, _ := d.wire.DecodeMapLen() // scan has checked the map and everything in it.
	if n > 0 && d.atOffsets() {
		if d.readOffsets() != nil {
			return nil, false
		}
		n--
	}
	for range n {
		start := d.in.at
		name, err := d.text()
		if err != nil {
			return nil, false
		}
		size, _, _ := scan(d.in.rest())
		d.in.at += size
		member := Member{name: string(name), raw: data[start:d.in.at]}
		for ; len(d.offsets) > 0 && d.offsets[0].at < d.in.at; d.offsets = d.offsets[1:] {
			member.offsets = append(member.offsets, zoneOffset{d.offsets[0].at - start, d.offsets[0].seconds})
		}
		members = append(members, member)
	}
	return members, true
}

// JoinMap is the inverse of [SplitMap].
func JoinMap(members []Member) []byte {
	e := newEncoder()
	_ = e.wire.EncodeMapLen(len(members)) // A bytes.Buffer cannot fail.
	for _, member := range members {
		for _, offset := range member.offsets {
			e.offsets = append(e.offsets, zoneOffset{e.out.Len() + offset.at, offset.seconds})
		}
		e.out.Write(member.raw)
	}
	if len(e.offsets) > 0 {
		_ = e.insertOffsets(0, len(members)) // It fails only deep inside another value.
	}
	return e.out.Bytes()
}

// internedExtension is the extension in which the msgpack package refers to an earlier string.
const internedExtension = 0x80

// refersToInterned reports whether data, which scan has accepted, refers to an interned string.
func refersToInterned(data []byte) bool {
	for len(data) > 0 {
		code := data[0]
		if shape := codeShapes[code]; shape.items > 0 {
			data = data[1+shape.lenBytes:] // The container's items follow.
			continue
		}
		if msgpcode.IsFixedExt(code) && data[1] == internedExtension {
			return true
		}
		size, _, _ := scan(data)
		data = data[size:]
	}
	return false
}

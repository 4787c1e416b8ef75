package msgpack

import (
	"github.com/vmihailenco/msgpack/v5/msgpcode"

	"github.com/typedcache/typedcache/internal/errs"
)

// codeShape says what follows a MessagePack code byte.
type codeShape struct {
	lenBytes uint8 // If this is not zero, a big-endian length of this many bytes comes first.
	length   uint8 // Otherwise this is the length.
	items    uint8 // Each unit of length is this many values. It is 0 if the length counts bytes.
	ext      bool  // A type byte precedes the data.
}

var codeShapes = func() (l [256]codeShape) {
	for n := range uint8(16) {
		l[msgpcode.FixedMapLow+n] = codeShape{length: n, items: 2}
		l[msgpcode.FixedArrayLow+n] = codeShape{length: n, items: 1}
	}
	for n := range uint8(32) {
		l[msgpcode.FixedStrLow+n] = codeShape{length: n}
	}
	// Each family's codes are consecutive, and its sizes double.
	for i := range uint8(5) {
		size := uint8(1) << i
		l[msgpcode.FixExt1+i] = codeShape{length: size, ext: true}
		if i < 4 {
			l[msgpcode.Uint8+i] = codeShape{length: size}
			l[msgpcode.Int8+i] = codeShape{length: size}
		}
		if i < 3 {
			l[msgpcode.Bin8+i] = codeShape{lenBytes: size}
			l[msgpcode.Str8+i] = codeShape{lenBytes: size}
			l[msgpcode.Ext8+i] = codeShape{lenBytes: size, ext: true}
		}
		if i < 2 {
			l[msgpcode.Float+i] = codeShape{length: 4 * size}
			l[msgpcode.Array16+i] = codeShape{lenBytes: 2 * size, items: 1}
			l[msgpcode.Map16+i] = codeShape{lenBytes: 2 * size, items: 2}
		}
	}
	return l
}()

const neverUsed = 0xc1

var errCutShort = errs.Safef(nil, "the MessagePack is cut short, or a length in it is wrong")

// scan returns the size of the value that data begins with. It checks that every length fits the
// input and that the nesting is bounded. The msgpack package trusts both, and neither a huge
// allocation nor a stack overflow can be recovered from.
//
// When a type's own decoder asks for a map, that package also reads on into an extension's data,
// which scan does not look at. traps lists the offsets of extension data that could be mistaken for
// a map.
func scan(data []byte) (size int, traps []int, err error) {
	outer := make([]uint64, 0, 8) // This many values are still due at each enclosing level.
	at, due := 0, uint64(1)
	for due > 0 || len(outer) > 0 {
		if due == 0 {
			due, outer = outer[len(outer)-1], outer[:len(outer)-1]
			continue
		}
		due--
		if at == len(data) {
			return 0, nil, errCutShort
		}
		code := data[at]
		if code&^msgpcode.FixedStrMask == msgpcode.FixedStrLow {
			// Most values are short strings, especially field names.
			at += 1 + int(code&msgpcode.FixedStrMask)
			if at > len(data) {
				return 0, nil, errCutShort
			}
			continue
		}
		if code == neverUsed {
			return 0, nil, errs.Safef(nil, "invalid MessagePack at byte %d", at)
		}
		l := codeShapes[code]
		at++
		n := uint64(l.length)
		if l.lenBytes > 0 {
			if int(l.lenBytes) > len(data)-at {
				return 0, nil, errCutShort
			}
			for _, b := range data[at : at+int(l.lenBytes)] {
				n = n<<8 | uint64(b)
			}
			at += int(l.lenBytes)
		}
		if l.ext {
			n++
		}
		if n > uint64(len(data)-at) {
			return 0, nil, errCutShort
		}
		if l.items > 0 {
			if len(outer) == MaxDepth {
				return 0, nil, ErrTooDeep
			}
			outer, due = append(outer, due), n*uint64(l.items)
			continue
		}
		if l.ext && n > 1 && (codeShapes[data[at+1]].items == 2 || data[at+1] == msgpcode.Nil) {
			traps = append(traps, at+1)
		}
		at += int(n)
	}
	return at, traps, nil
}

func isArray(code byte) bool { return codeShapes[code].items == 1 }
func isMap(code byte) bool   { return codeShapes[code].items == 2 }
func isExt(code byte) bool   { return codeShapes[code].ext }

package fields

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"
)

// A field's kind is part of its hash only if the bytes of another kind would decode into it without
// an error. A string decodes into a []byte and back, and any integer into a time.Duration.
const (
	bytesMark    = "\x01b"
	durationMark = "\x01d"
)

var kindMarks = []string{"", bytesMark, durationMark, bytesMark + durationMark}

// List returns the list of t. It has a hash of the whole path of each field.
func (f Format) List(t reflect.Type) List {
	fields := f.paths(t)
	switch {
	case len(fields) == 0:
		return List{}
	case len(fields) > maxPaths:
		return List{Bytes: string([]byte{f.letter(), fingerprintMark}) + f.fingerprint(t)}
	}
	sorted, hashes := sortedByHash(fields)
	return List{Bytes: string([]byte{f.letter(), byte(len(sorted))}) + hashes, fields: sorted}
}

// paths lists the fields within t, the outermost first. A path ends where a struct recurs. Types
// that refer to each other can still have billions of paths, so it stops once it has too many.
func (f Format) paths(t reflect.Type) (fields []listedField) {
	type pending struct {
		structs   []Part
		path      string
		enclosing []reflect.Type
	}
	structs, _ := f.leavesOf(t)
	for queue := []pending{{structs: structs}}; len(queue) > 0 && len(fields) <= maxPaths; queue = queue[1:] {
		for _, s := range queue[0].structs {
			if slices.Contains(queue[0].enclosing, s.Type) {
				continue
			}
			enclosing := append(slices.Clip(queue[0].enclosing), s.Type)
			stored := s.Format.Stored(s.Type)
			for i, name := range listedNames(stored) {
				path := queue[0].path + "\x00" + name
				inner, mark := s.Format.leavesOf(stored[i].Type)
				field := listedField{hash: digest(path+mark, hashSize), name: TypeName(s.Type) + "." + stored[i].GoName, rank: len(fields)}
				for _, other := range kindMarks {
					if other != mark {
						field.otherKinds = append(field.otherKinds, digest(path+other, hashSize))
					}
				}
				fields = append(fields, field)
				queue = append(queue, pending{inner, path, enclosing})
			}
		}
	}
	return fields
}

// leavesOf looks through the pointers and containers of t. It returns the structs that it finds
// there, and the mark for the other kinds.
func (f Format) leavesOf(t reflect.Type) (structs []Part, mark string) {
	var bytes, duration string
	seen := map[reflect.Type]bool{}
	var look func(Format, reflect.Type)
	look = func(f Format, t reflect.Type) {
		f = f.Within(t)
		switch {
		case seen[t], f.WritesItself(t):
		case t.Kind() == reflect.Struct:
			structs = append(structs, Part{Type: t, Format: f})
		case IsBytes(t):
			bytes = bytesMark
		case t == reflect.TypeFor[time.Duration]():
			duration = durationMark
		default:
			seen[t] = true
			for _, inner := range contents(t) {
				look(f, inner)
			}
		}
	}
	look(f, t)
	return structs, bytes + duration
}

// fingerprint hashes a description of t that has each struct once. The structs are numbered as they
// are met and the fields are sorted, so neither Go's type names nor the order of fields matters.
func (f Format) fingerprint(t reflect.Type) string {
	var text strings.Builder
	var queue []Part
	numbers := map[Part]int{}
	describe := func(f Format, name string, t reflect.Type) {
		structs, mark := f.leavesOf(t)
		text.WriteString("\x00" + name + mark)
		for _, s := range structs {
			if _, met := numbers[s]; !met {
				numbers[s] = len(numbers)
				queue = append(queue, s)
			}
			fmt.Fprintf(&text, "\x02%d", numbers[s])
		}
	}
	for describe(f, "", t); len(queue) > 0; queue = queue[1:] {
		stored := queue[0].Format.Stored(queue[0].Type)
		types := map[string]reflect.Type{}
		for i, name := range listedNames(stored) {
			types[name] = stored[i].Type
		}
		text.WriteByte('\n')
		for _, name := range slices.Sorted(maps.Keys(types)) {
			describe(queue[0].Format, name, types[name])
		}
	}
	return digest(text.String(), fingerprintSize)
}

// listedNames returns the names of stored as a list hashes them. It folds their case, because the
// decoders ignore case. A name that differs from an earlier one only in case is followed by its
// own spelling.
func listedNames(stored []StoredField) (names []string) {
	for _, field := range stored {
		name := string(AppendFolded(nil, []byte(field.Name)))
		if field.Position != "" {
			name += "," + field.Position
		}
		if slices.Contains(names, name) {
			name += "," + field.Name
		}
		names = append(names, name)
	}
	return names
}

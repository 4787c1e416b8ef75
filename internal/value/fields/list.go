package fields

import (
	"cmp"
	"crypto/sha256"
	"maps"
	"reflect"
	"slices"
	"strings"
)

// What a List's bytes are made of is part of the stored format: see docs/format.md.
const (
	pairSize        = 3
	maxPairs        = 100
	fingerprintSize = 8 // no multiple of pairSize, which is how the two are told apart
)

// List stands for the names of the fields that a format stores of a type, at any depth.
type List struct {
	// Bytes is the format and then the sorted pairs, or their fingerprint. It is "" for
	// a type that has no stored fields.
	Bytes string

	sources []listedField // of each pair
}

// source is the field that a pair stands for.
type listedField struct {
	name string // "Type.Field"
	rank int    // outer fields come first
}

// List returns the list of t.
func (f Format) List(t reflect.Type) List {
	sources := f.pairs(t)
	if len(sources) == 0 {
		return List{}
	}
	sorted := slices.Sorted(maps.Keys(sources))
	pairs := strings.Join(sorted, "")
	if len(sorted) > maxPairs {
		return List{Bytes: string(f) + digest(pairs, fingerprintSize)}
	}
	l := List{Bytes: string(f) + pairs}
	for _, pair := range sorted {
		l.sources = append(l.sources, sources[pair])
	}
	return l
}

// pairs finds each distinct pair of a field's name and the name of the field that holds
// its struct. Whole paths would have no end in a recursive type.
func (f Format) pairs(t reflect.Type) map[string]listedField {
	type child struct {
		parent string
		typ    reflect.Type
	}
	sources := map[string]listedField{}
	seen := map[child]bool{}
	for queue := []child{{"", t}}; len(queue) > 0; queue = queue[1:] {
		c := queue[0]
		if seen[c] || f.isOneField(c.typ) {
			continue
		}
		seen[c] = true
		for _, inner := range contents(c.typ) {
			queue = append(queue, child{c.parent, inner})
		}
		if c.typ.Kind() != reflect.Struct {
			continue
		}
		stored := f.Stored(c.typ)
		for i, name := range listedNames(stored) {
			pair := digest(c.parent+"\x00"+name, pairSize)
			sources[pair] = cmp.Or(sources[pair], listedField{TypeName(c.typ) + "." + stored[i].GoName, len(sources)})
			queue = append(queue, child{name, stored[i].Type})
		}
	}
	return sources
}

// isOneField is WritesItself, except that Msgpack stores most values of a type with a
// JSON marshaler by their fields, so that a renamed one would come back empty.
func (f Format) isOneField(t reflect.Type) bool {
	if f == JSON {
		return f.WritesItself(t)
	}
	return writesMsgpack(t)
}

// listedNames folds the names, since the decoders match them in any case. One that
// differs from an earlier one only in case is followed by its own spelling.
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

func digest(text string, size int) string {
	sum := sha256.Sum256([]byte(text))
	return string(sum[:size])
}

// Difference is how a writer's list differs from a reader's.
type Difference struct {
	Lacks    bool   // the writer lacks a field of the reader's
	Lacking  string // the outermost such field, as "Type.Field", if it is known
	HasOther bool   // the writer has a field that the reader lacks
}

// Compare takes the Bytes of a writer's list in the same format. If either is a
// fingerprint, any difference is taken for a field that the writer lacks. It returns
// false for bytes that are no list.
func (l List) Compare(written string) (d Difference, ok bool) {
	isFingerprint := len(written) == 1+fingerprintSize
	switch {
	case !isFingerprint && (len(written) < 1+pairSize || len(written)%pairSize != 1):
		return d, false
	case l.Bytes == "" || l.Bytes == written:
		return d, true
	case isFingerprint || l.sources == nil:
		return Difference{Lacks: true}, true
	}
	mine, theirs := l.Bytes[1:], written[1:]
	var lacking listedField
	for i, s := range l.sources {
		pair := mine[i*pairSize:][:pairSize]
		for theirs != "" && theirs[:pairSize] < pair {
			d.HasOther = true
			theirs = theirs[pairSize:]
		}
		if strings.HasPrefix(theirs, pair) {
			theirs = theirs[pairSize:]
		} else if !d.Lacks || s.rank < lacking.rank {
			d.Lacks = true
			lacking = s
		}
	}
	d.Lacking = lacking.name
	d.HasOther = d.HasOther || theirs != ""
	return d, true
}

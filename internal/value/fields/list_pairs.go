package fields

import "reflect"

// maxPairs is the most hashes that a list of pairs has. A type with more has their fingerprint.
const maxPairs = 100

// PairList returns the list that earlier releases stored for t. It is no longer written, and exists
// to check their entries, so its result must never change. It has a hash of each field's name
// together with the name of the field that contains its struct.
func (f Format) PairList(t reflect.Type) List {
	sorted, hashes := sortedByHash(f.pairs(t))
	switch {
	case len(sorted) == 0:
		return List{}
	case len(sorted) > maxPairs:
		return List{Bytes: string(f) + digest(hashes, fingerprintSize)}
	}
	return List{Bytes: string(f) + hashes, fields: sorted}
}

func (f Format) pairs(t reflect.Type) (fields []listedField) {
	type child struct {
		parent string
		typ    reflect.Type
	}
	seen := map[child]bool{}
	for queue := []child{{"", t}}; len(queue) > 0; queue = queue[1:] {
		c := queue[0]
		if seen[c] || f.isOnePair(c.typ) {
			continue
		}
		seen[c] = true
		for _, inner := range contents(c.typ) {
			queue = append(queue, child{c.parent, inner})
		}
		if c.typ.Kind() != reflect.Struct {
			continue
		}
		stored := storedIn[f](c.typ)
		for i, name := range listedNames(stored) {
			hash := digest(c.parent+"\x00"+name, hashSize)
			fields = append(fields, listedField{hash: hash, name: TypeName(c.typ) + "." + stored[i].GoName, rank: len(fields)})
			queue = append(queue, child{name, stored[i].Type})
		}
	}
	return fields
}

// isOnePair reports whether a list of pairs leaves out the fields within t.
func (f Format) isOnePair(t reflect.Type) bool {
	if f == JSON {
		return f.WritesItself(t)
	}
	return WriterOf(t) != NoMethods || HasRegisteredEncoder(t)
}

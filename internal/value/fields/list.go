package fields

import (
	"crypto/sha256"
	"slices"
	"strings"
)

// These sizes are part of the stored format, which docs/format.md specifies.
const (
	hashSize        = 3
	fingerprintSize = 8
	maxPaths        = 250 // A type with more has a fingerprint instead of a hash for each path.
	fingerprintMark = 255 // This takes the place of the number of hashes.
)

// List describes the fields that a format stores of a type, at any depth. It is stored with each
// entry, so that a reader can tell whether the writer's type had the same fields.
type List struct {
	// Bytes is the list as it is stored. It is empty for a type that has no stored fields.
	Bytes string

	fields []listedField // They are sorted by hash. There are none if the list is a fingerprint.
}

// listedField is a field of a [List].
type listedField struct {
	hash       string
	otherKinds []string // The field would have these hashes if it had another kind.
	name       string   // "Type.Field"
	rank       int      // Outer fields have lower ranks.
}

// sortedByHash sorts fields and keeps the outermost one for each hash. It also returns the hashes.
func sortedByHash(fields []listedField) (sorted []listedField, hashes string) {
	slices.SortStableFunc(fields, func(a, b listedField) int { return strings.Compare(a.hash, b.hash) })
	sorted = slices.CompactFunc(fields, func(a, b listedField) bool { return a.hash == b.hash })
	for _, field := range sorted {
		hashes += field.hash
	}
	return sorted, hashes
}

func digest(text string, size int) string {
	sum := sha256.Sum256([]byte(text))
	return string(sum[:size])
}

// letter returns the byte that begins a list of paths. A list of pairs begins with f itself.
func (f Format) letter() byte { return byte(f) - 'a' + 'A' }

// FormatOfList returns the format of a stored list, which must not be empty.
func FormatOfList(list string) Format { return Format(list[0] | ('a' - 'A')) }

// IsPairList reports whether a stored list, which must not be empty, was made by [Format.PairList].
func IsPairList(list string) bool { return list[0] >= 'a' }

// storedList is a parsed list.
type storedList struct {
	own           string // These are the hashes of the writer's fields, or their fingerprint.
	carried       string // These are the hashes of fields that the writer kept without knowing them.
	isFingerprint bool
}

func parseList(list string) (parsed storedList, ok bool) {
	if len(list) < 1+hashSize {
		return parsed, false
	}
	if IsPairList(list) {
		// The size of a fingerprint is not a multiple of hashSize, which tells the two apart.
		parsed = storedList{own: list[1:], isFingerprint: len(list) == 1+fingerprintSize}
		return parsed, parsed.isFingerprint || len(parsed.own)%hashSize == 0
	}
	size, rest := int(list[1])*hashSize, list[2:]
	if list[1] == fingerprintMark {
		size, parsed.isFingerprint = fingerprintSize, true
	}
	if size == 0 || size > len(rest) {
		return parsed, false
	}
	parsed.own, parsed.carried = rest[:size], rest[size:]
	return parsed, len(parsed.carried)%hashSize == 0
}

// Difference says how an entry's list differs from the reader's.
type Difference struct {
	// Lacks is set if the entry lacks one of the reader's fields.
	Lacks bool
	// Lacking is the outermost such field as "Type.Field", if it is known.
	Lacking string
	// HasOther is set if the writer's type had a field that the reader lacks. Fields that the writer
	// only carried do not count. Otherwise a field that was removed long ago would make each later
	// addition look like a rename.
	HasOther bool
	// HasUnknown is set if the entry may contain any field that the reader lacks.
	HasUnknown bool
}

// Compare compares l with an entry's list that begins with the same letter. If either is a
// fingerprint, any difference counts as a field that the entry lacks. It returns false if the
// entry's list is malformed.
func (l List) Compare(list string) (d Difference, ok bool) {
	stored, ok := parseList(list)
	switch {
	case !ok || l.Bytes == "" || l.Bytes == list:
		return d, ok
	case stored.isFingerprint || l.fields == nil:
		return Difference{Lacks: !strings.HasPrefix(list, l.Bytes), HasUnknown: true}, true
	}
	own, carried := hashCursor{rest: stored.own}, hashCursor{rest: stored.carried}
	var lacking *listedField
	for i := range l.fields {
		field := &l.fields[i]
		if own.seek(field.hash) || carried.seek(field.hash) {
			continue
		}
		if lacking == nil || field.rank < lacking.rank {
			lacking = field
		}
		// A carried field of another kind would be misread, just like one of the writer's own.
		d.HasOther = d.HasOther || slices.ContainsFunc(splitHashes(stored.carried), func(hash string) bool {
			return slices.Contains(field.otherKinds, hash)
		})
	}
	if lacking != nil {
		d.Lacks, d.Lacking = true, lacking.name
	}
	d.HasOther = d.HasOther || own.hasOthers()
	d.HasUnknown = d.HasOther || carried.hasOthers()
	return d, true
}

// hashCursor moves through sorted hashes.
type hashCursor struct {
	rest    string
	skipped bool
}

// seek moves past hash, and reports whether it was there.
func (c *hashCursor) seek(hash string) bool {
	for c.rest != "" && c.rest[:hashSize] < hash {
		c.rest, c.skipped = c.rest[hashSize:], true
	}
	rest, found := strings.CutPrefix(c.rest, hash)
	c.rest = rest
	return found
}

// hasOthers reports whether there is a hash that seek was not asked for.
func (c *hashCursor) hasOthers() bool { return c.skipped || c.rest != "" }

func splitHashes(hashes string) (split []string) {
	for ; hashes != ""; hashes = hashes[hashSize:] {
		split = append(split, hashes[:hashSize])
	}
	return split
}

// Carrying returns the list for an entry that has l's fields, and also keeps the unknown fields of
// an entry with the list old. [List.Compare] must have accepted old.
func (l List) Carrying(old string) string {
	stored, _ := parseList(old)
	var carried []string
	if !stored.isFingerprint && !IsPairList(old) {
		carried = slices.DeleteFunc(splitHashes(stored.own+stored.carried), func(hash string) bool {
			return slices.ContainsFunc(l.fields, func(field listedField) bool { return field.hash == hash })
		})
	}
	if len(carried) == 0 {
		// The paths of the unknown fields are not known. A hash that matches no path still tells the
		// next Update to look for them.
		return l.Bytes + strings.Repeat("\x00", hashSize)
	}
	slices.Sort(carried)
	carried = slices.Compact(carried)
	return l.Bytes + strings.Join(carried[:min(len(carried), maxPaths)], "")
}

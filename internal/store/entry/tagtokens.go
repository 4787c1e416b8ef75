package entry

import (
	"crypto/sha256"
	"encoding/hex"
	"iter"
)

// These are the sizes in bytes of the two parts of each pair in [TagTokens].
const (
	TagSize   = 16
	TokenSize = 16
	pairSize  = TagSize + TokenSize
)

// Tag is the first half of the SHA-256 of a tag's name. Redis only ever sees this hash.
type Tag [TagSize]byte

// TagOf returns the Tag for a name that the user chose.
func TagOf(name string) Tag {
	sum := sha256.Sum256([]byte(name))
	return Tag(sum[:TagSize])
}

// Name returns the tag in hexadecimal, as it appears in the tag's Redis key.
func (t Tag) Name() string { return hex.EncodeToString(t[:]) }

// TagTokens lists an entry's tags, each with the token that it had when the entry was stored.
type TagTokens string

// AppendPair appends a tag and its token to the bytes of a [TagTokens]. The token must be
// [TokenSize] bytes long.
func AppendPair(tagTokens []byte, tag Tag, token string) []byte {
	return append(append(tagTokens, tag[:]...), token...)
}

// Len returns the number of tags.
func (s TagTokens) Len() int { return len(s) / pairSize }

// All yields each tag with its token.
func (s TagTokens) All() iter.Seq2[Tag, string] {
	return func(yield func(Tag, string) bool) {
		for rest := string(s); len(rest) >= pairSize; rest = rest[pairSize:] {
			var tag Tag
			copy(tag[:], rest)
			if !yield(tag, rest[TagSize:pairSize]) {
				return
			}
		}
	}
}

// Tags returns the tags, sorted.
func (s TagTokens) Tags() []Tag {
	tags := make([]Tag, 0, s.Len())
	for tag := range s.All() {
		tags = append(tags, tag)
	}
	return Distinct(tags)
}

// Lacks reports whether one of tags, which must be sorted, is missing from s.
func (s TagTokens) Lacks(tags []Tag) bool {
	found := 0
	for tag := range s.All() {
		if Includes(tags, tag) {
			found++
		}
	}
	return found < len(tags)
}

package entry

import (
	"crypto/sha256"
	"encoding/hex"
	"iter"
)

// The sizes of a stamp's parts, in bytes.
const (
	TagSize   = 16
	TokenSize = 16
	pairSize  = TagSize + TokenSize
)

// Tag is the start of a tag's SHA-256, which stands for it everywhere in Redis.
type Tag [TagSize]byte

// TagOf returns the Tag of the user's name for it.
func TagOf(name string) Tag {
	sum := sha256.Sum256([]byte(name))
	return Tag(sum[:TagSize])
}

// Name stands for the tag in its key.
func (t Tag) Name() string { return hex.EncodeToString(t[:]) }

// Stamp is an entry's tags, each with the token that it had when the entry was stored.
type TagTokens string

// AppendPair appends a tag and its token, which must have TokenSize, to the bytes of a Stamp.
func AppendPair(stamp []byte, tag Tag, token string) []byte {
	return append(append(stamp, tag[:]...), token...)
}

// Len is the number of tags.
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

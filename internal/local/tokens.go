package local

import (
	"encoding/hex"
	"strings"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/typedcache/typedcache/internal/store/entry"
)

// tokenEntry is the token of one tag. A cache with tags keeps these in a second Tier.
type tokenEntry struct {
	entryMeta
	token [entry.TokenSize]byte
}

// KeepToken keeps the token that a read has found under a tag's name.
func (t *Tier) KeepToken(version Version, name, token string) {
	if !version.Valid() || len(token) != entry.TokenSize || t.hasToken(name, token) {
		return
	}
	e := new(tokenEntry)
	copy(e.token[:], token)
	// The TTL of the tag's key does not matter, because that key outlives the tagged entries.
	t.add(version, name, e, int(unsafe.Sizeof(*e)), entry.NoExpiry)
}

func (t *Tier) hasToken(name, token string) bool {
	found, _ := t.get(name)
	e, ok := found.(*tokenEntry)
	return ok && string(e.token[:]) == token
}

// namedTokens is the tag tokens of an entry, in the form in which a Tier of tokens looks them
// up. It has the name of each tag, followed by its token.
type namedTokens string

const (
	nameSize       = 2 * entry.TagSize
	namedTokenSize = nameSize + entry.TokenSize
)

func namedTokensOf(tokens entry.TagTokens) namedTokens {
	var pairs strings.Builder
	pairs.Grow(tokens.Len() * namedTokenSize)
	for tag, token := range tokens.All() {
		pairs.WriteString(tag.Name())
		pairs.WriteString(token)
	}
	return namedTokens(pairs.String())
}

// lacks reports whether one of the caller's tags is missing.
func (n namedTokens) lacks(tags []string) bool {
	for _, tag := range tags {
		hash := entry.TagOf(tag)
		var name [nameSize]byte
		hex.Encode(name[:], hash[:])
		if !strings.Contains(string(n), string(name[:])) {
			return true
		}
	}
	return false
}

// hasTokens reports whether all of an entry's tag tokens are known to be current. The entry's
// checked field saves the lookups as long as nothing has been removed from t. It is one more
// than t's count of removals at the last successful check.
func (t *Tier) hasTokens(tokens namedTokens, checked *atomic.Uint64, now time.Time) bool {
	if tokens == "" {
		return true
	}
	// With several servers, a tag can move to an untracked one without any removal.
	state := t.removals.Load() + 1
	if checked.Load() == state && t.watch.SingleServer() && t.lastEpoch.Load().Current(now) {
		return true
	}
	for rest := string(tokens); rest != ""; rest = rest[namedTokenSize:] {
		if !t.hasToken(rest[:nameSize], rest[nameSize:namedTokenSize]) {
			return false
		}
	}
	checked.Store(state)
	return true
}

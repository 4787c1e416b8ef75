package local

import (
	"encoding/hex"
	"strings"
	"sync/atomic"
	"unsafe"

	"github.com/typedcache/typedcache/internal/store/entry"
)

// heldToken is the token of a tag, in a tier of tokens.
type heldToken struct {
	Item
	token [entry.TokenSize]byte
}

// KeepToken holds the token that a read has found under a tag's name.
func (t *Tier) KeepToken(ticket Version, name, token string) {
	if !ticket.Valid() || len(token) != entry.TokenSize || t.holdsToken(name, token) {
		return
	}
	h := new(heldToken)
	copy(h.token[:], token)
	// The key's own TTL does not matter: it outlives the entries, whose TTLs do.
	t.Fill(ticket, name, h, int(unsafe.Sizeof(*h)), entry.NoExpiry)
}

func (t *Tier) holdsToken(name, token string) bool {
	h, ok := t.Get(name).(*heldToken)
	return ok && string(h.token[:]) == token
}

// localStamp is a stamp in the form that a tier of tokens is asked in: the name of
// each tag, and its token.
type localStamp string

const (
	nameSize      = 2 * entry.TagSize
	localPairSize = nameSize + entry.TokenSize
)

func localStampOf(stamp entry.TagTokens) localStamp {
	var pairs strings.Builder
	pairs.Grow(stamp.Len() * localPairSize)
	for tag, token := range stamp.All() {
		pairs.WriteString(tag.Name())
		pairs.WriteString(token)
	}
	return localStamp(pairs.String())
}

// lacks reports whether one of the user's tags is missing.
func (s localStamp) lacks(tags []string) bool {
	for _, tag := range tags {
		hash := entry.TagOf(tag)
		var name [nameSize]byte
		hex.Encode(name[:], hash[:])
		if !strings.Contains(string(s), string(name[:])) {
			return true
		}
	}
	return false
}

// holdsTokens reports whether an entry with that stamp is known to be valid. confirmed is
// the entry's own note of when that was last found, as one more than the tier's losses.
func (t *Tier) holdsTokens(stamp localStamp, confirmed *atomic.Uint64) bool {
	if stamp == "" {
		return true
	}
	// Among several servers a token can move without any loss.
	now := t.losses.Load() + 1
	if confirmed.Load() == now && t.watch.Single() {
		return true
	}
	for rest := string(stamp); rest != ""; rest = rest[localPairSize:] {
		if !t.holdsToken(rest[:nameSize], rest[nameSize:localPairSize]) {
			return false
		}
	}
	confirmed.Store(now)
	return true
}

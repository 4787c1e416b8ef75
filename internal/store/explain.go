package store

import (
	"context"
	"slices"

	"github.com/typedcache/typedcache/internal/conn"
	"github.com/typedcache/typedcache/internal/store/entry"
)

var kindWords = [...]struct{ state, reason string }{
	Absent:      {"absent", "Nothing is stored: it never was, or it has expired, been deleted or been evicted."},
	Value:       {"hit", "A fresh value is stored."},
	Stale:       {"stale", "The value is past its TTL, and only StaleWhileRevalidate or StaleIfError can still serve it."},
	Lease:       {"loading", "A loader is running for it, or its process has died and the lease is running out."},
	NotFound:    {"not found", "A loader found nothing in the source, and that is remembered."},
	OtherSchema: {"other schema", "Its writer has another Schema, differs in having Tags, or uses a later format."},
	Held:        {"held", "A Change or SourceLag holds it or one of its tags, so loads of it store nothing."},
	Malformed:   {"corrupt", "It begins as a header does, but has none that can be read."},
	Deleting:    {"absent", "This process is retrying a failed removal of it, and until then others may read the old value."},
	OtherShape:  {"other shape", "It was loaded into a type with other fields, and so is a miss."},
	Invalidated: {"invalidated", "One of its tags has been invalidated, or the tag's key evicted, since it was stored."},
}

// Words returns the state of an entry of that kind, as Explain names it, and a sentence about it.
func (k State) Describe() (state, reason string) { return kindWords[k].state, kindWords[k].reason }

// Examine is Read for Explain. It leaves the local tier alone, and takes an entry with a held tag for Held.
func (s *Store) Examine(ctx context.Context, ref Ref) ReadReply {
	withoutTier := Store{Config: s.Config, conn: s.conn, scripts: s.scripts, tagKeys: s.tagKeys, removals: s.removals}
	reading := withoutTier.Read(ctx, ref, ReadWithTTL)
	if reading.State != Invalidated {
		return reading
	}
	kinds, err := s.Tags.Examine(ctx, reading.TagTokens)
	if slices.Contains(kinds, Held) {
		reading.State = Held
	}
	reading.Err = err
	return reading
}

// Examine returns Value, Invalidated or Held for each tag of stamp, in its order.
func (t *Tags) Examine(ctx context.Context, stamp entry.TagTokens) (kinds []State, _ error) {
	var gets []conn.Cmd
	var stamped []string
	for tag, token := range stamp.All() {
		gets = append(gets, conn.Cmd{Name: "get", Key: t.keys.keyOf(tag), Flags: conn.Merge | conn.ReadOnly | conn.WithTTL})
		stamped = append(stamped, token)
	}
	for i, reply := range t.keys.Conn.DoMany(ctx, gets) {
		switch token, _ := reply.Val.(string); {
		case reply.Err != nil:
			return nil, reply.Err
		case token == stamped[i]:
			kinds = append(kinds, Value)
		case entry.IsHold(token) && reply.TTL > entry.Millis(lapsedHoldLife): // a lapsed one stops no load
			kinds = append(kinds, Held)
		default:
			kinds = append(kinds, Invalidated)
		}
	}
	return kinds, nil
}

// ClassifyUnchecked says what e is to the cache that wrote it, if its PTTL is ttl.
func ClassifyUnchecked(e entry.Entry, ttl int64) Contents {
	e.Schema, e.Tagged = "", false
	found := new(Store).classify(&e)
	found.age(ttl, e.StaleWindow)
	return found
}

package store

import (
	"context"
	"slices"

	"github.com/typedcache/typedcache/internal/store/entry"
	"github.com/typedcache/typedcache/internal/store/tags"
)

var descriptions = [...]struct{ name, reason string }{
	Absent:      {"absent", "Nothing is stored. It never was, or it has expired, been deleted or been evicted."},
	Value:       {"hit", "A fresh value is stored."},
	Stale:       {"stale", "The value is past its TTL, and only StaleWhileRevalidate or StaleIfError can still serve it."},
	Lease:       {"loading", "A loader is running for it, or its process has died and the lease is running out."},
	NotFound:    {"not found", "A loader returned ErrNotFound, and that answer is cached."},
	OtherSchema: {"other schema", "It was written with another Schema, in a later format, or by a cache that differs in whether it has Tags."},
	Held:        {"held", "A Change or SourceLag holds it or one of its tags, so loads of it store nothing."},
	Malformed:   {"corrupt", "Its header is malformed."},
	Deleting:    {"absent", "This process is retrying a failed removal of it. Until that succeeds, other processes may read the old value."},
	OtherShape:  {"other shape", "It was loaded into a type with other fields, so it is a miss."},
	Invalidated: {"invalidated", "Since it was stored, one of its tags has been invalidated, or that tag's key has been evicted."},
}

// Describe returns the name that Explain uses for the state, and an explanation for people.
func (s State) Describe() (name, reason string) { return descriptions[s].name, descriptions[s].reason }

// Examine is [Store.Read] for Explain. It does not change the local tier, and it reports an entry
// with a held tag as Held.
func (s *Store) Examine(ctx context.Context, ref Ref) ReadReply {
	reader := Store{Config: s.Config, conn: s.conn, scripts: s.scripts, removals: s.removals}
	if s.tags != nil {
		reader.tags = s.tags.WithoutLocalTier()
	}
	reply := reader.Read(ctx, ref, ReadWithTTL)
	if reply.State != Invalidated {
		return reply
	}
	validities, err := s.Tags.Examine(ctx, reply.TagTokens)
	if slices.Contains(validities, tags.Held) {
		reply.State = Held
	}
	reply.Err = err
	return reply
}

// ClassifyIgnoringTags returns what the cache that wrote e would make of it, if PTTL returns ttl.
func ClassifyIgnoringTags(e entry.Entry, ttl int64) Contents {
	e.Schema, e.Tagged = "", false
	found := new(Store).classify(&e)
	found.setTTL(ttl, e.StaleWindow)
	return found
}

package main

import (
	"context"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/typedcache/typedcache/internal/conn"
	"github.com/typedcache/typedcache/internal/store"
	"github.com/typedcache/typedcache/internal/store/entry"
	"github.com/typedcache/typedcache/internal/store/tags"
)

const (
	// usualHeader holds a header with a few tags and fields, and maxHeader any that the library writes.
	usualHeader = 512
	maxHeader   = 128 << 10
	// These bound what one batch brings into memory.
	bytesPerBatch = 8 << 20
	tagsPerBatch  = 10_000
)

// unchecked is the state of an entry with tags, and of its tags, without -tags.
const unchecked = "unchecked"

// place is a key, or a field of one.
type place struct {
	Key   text  `json:"key"`
	Field *text `json:"field,omitempty"`
}

func (p place) String() string {
	if p.Field == nil {
		return p.Key.String()
	}
	return p.Key.String() + " (field " + p.Field.String() + ")"
}

// stored is an entry, as the cache that wrote it would find it. It is read with plain
// commands, so that a user who may only read can look at it.
type stored struct {
	place
	store.Contents // its Payload may be cut short
	whole          bool
	hasValue       bool // though it may be stale or invalidated
	schema         string
	tagKinds       []tags.Validity // for each tag of the Stamp; nil until checkTags
}

// storedAt judges raw, which is the start of size bytes whose PTTL is ttl.
func storedAt(at place, raw string, size int, ttl int64) stored {
	if ttl == conn.NoKey {
		return stored{place: at}
	}
	parsed := entry.Parse(raw)
	e := stored{place: at, Contents: store.ClassifyUnchecked(parsed, ttl), whole: len(raw) >= size, schema: parsed.Schema}
	e.Size, e.hasValue = size, parsed.Kind == entry.Value
	return e
}

// words is Kind.Words, with one more state: only its tags' keys tell a hit from an invalidated entry.
func (e *stored) words() (state, reason string) {
	if e.MayBeServed() && e.TagTokens != "" && e.tagKinds == nil {
		return unchecked, "It has tags, which may have been invalidated: add -tags to find out."
	}
	return e.State.Describe()
}

// readKeys reads at most limit bytes of each of keys, which are strings in Redis.
func (s *server) readKeys(ctx context.Context, keys []string, limit int) ([]stored, error) {
	type reads struct {
		start *redis.StringCmd
		size  *redis.IntCmd
		ttl   *redis.Cmd
	}
	pipe, cmds := s.client.Pipeline(), make([]reads, len(keys))
	for i, key := range keys {
		// PTTL comes last, to tell of a key that has gone meanwhile.
		cmds[i] = reads{pipe.GetRange(ctx, key, 0, int64(limit-1)), pipe.StrLen(ctx, key), pipe.Do(ctx, "pttl", key)}
	}
	if _, err := pipe.Exec(ctx); err != nil {
		return nil, err
	}
	entries := make([]stored, len(keys))
	for i, cmd := range cmds {
		raw := cmd.start.Val()
		size := len(raw)
		if size == limit {
			size = int(cmd.size.Val())
		}
		ttl, _ := cmd.ttl.Int64()
		if raw == "" && cmd.size.Val() > 0 {
			ttl = conn.NoKey // it was absent, and has been written since
		}
		entries[i] = storedAt(place{Key: text(keys[i])}, raw, size, ttl)
	}
	return entries, nil
}

// eachHeader visits the entries of keys with their tags checked. It reads limit bytes of
// each, and more only of those whose header is longer.
func (s *server) eachHeader(ctx context.Context, keys []string, limit int, visit func(stored)) error {
	var longer []string
	for batch := range slices.Chunk(keys, bytesPerBatch/limit) {
		entries, err := s.readKeys(ctx, batch, limit)
		if err == nil {
			err = s.checkTags(ctx, entries)
		}
		if err != nil {
			return err
		}
		for _, e := range entries {
			if e.State == store.Malformed && !e.whole && limit < maxHeader {
				longer = append(longer, string(e.Key))
			} else {
				visit(e)
			}
		}
	}
	if len(longer) == 0 {
		return nil
	}
	return s.eachHeader(ctx, longer, 16*limit, visit)
}

// checkTags changes the entries whose tags are invalidated or held, if -tags says where those are.
func (s *server) checkTags(ctx context.Context, entries []stored) error {
	for s.tagsPrefix != "" && len(entries) > 0 {
		var stamps []byte
		count := 0
		for tags := 0; count < len(entries) && tags < tagsPerBatch; count++ {
			stamps = append(stamps, entries[count].TagTokens...)
			tags += entries[count].TagTokens.Len()
		}
		kinds, err := s.examineTags(ctx, entry.TagTokens(stamps))
		if err != nil {
			return err
		}
		for i := range count {
			tags := entries[i].TagTokens.Len()
			entries[i].judgeBy(kinds[:tags])
			kinds = kinds[tags:]
		}
		entries = entries[count:]
	}
	return nil
}

func (s *server) examineTags(ctx context.Context, stamp entry.TagTokens) ([]tags.Validity, error) {
	c, err := conn.NewForCache(s.client, timeout)
	if err != nil {
		return nil, err
	}
	defer c.Close()
	group := tags.NewGroup(c, s.tagsPrefix, 0)
	defer group.Close()
	return group.Examine(ctx, stamp)
}

func (e *stored) judgeBy(tagKinds []tags.Validity) {
	e.tagKinds = tagKinds
	switch {
	case slices.Contains(tagKinds, tags.Held):
		e.State = store.Held
	case slices.Contains(tagKinds, tags.Invalidated):
		e.State = store.Invalidated
	}
}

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
	// usualHeader is enough bytes for a header with a few tags and fields. maxHeader is enough for
	// any header that the library writes.
	usualHeader = 512
	maxHeader   = 128 << 10
	// These limit how much one batch brings into memory.
	bytesPerBatch = 8 << 20
	tagsPerBatch  = 10_000
)

// unchecked is the state of an entry that has tags, and of those tags, if -tags was not given.
const unchecked = "unchecked"

// location is a Redis key, or a field of a hash.
type location struct {
	Key   text  `json:"key"`
	Field *text `json:"field,omitempty"`
}

func (p location) String() string {
	if p.Field == nil {
		return p.Key.String()
	}
	return p.Key.String() + " (field " + p.Field.String() + ")"
}

// storedEntry is an entry as the cache that wrote it would find it. It is read with plain commands,
// so that a user with only read access can look at it.
type storedEntry struct {
	location
	store.Contents // Its Payload may be cut short.
	whole          bool
	hasValue       bool // The value may still be stale or invalidated.
	schema         string
	validities     []tags.Validity // This has one item for each tag, and is nil until checkTags runs.
}

// storedAt classifies an entry of size bytes, of which raw is the beginning. ttl is its PTTL.
func storedAt(at location, raw string, size int, ttl int64) storedEntry {
	if ttl == conn.NoKey {
		return storedEntry{location: at}
	}
	parsed := entry.Parse(raw)
	e := storedEntry{location: at, Contents: store.ClassifyIgnoringTags(parsed, ttl), whole: len(raw) >= size, schema: parsed.Schema}
	e.Size, e.hasValue = size, parsed.Kind == entry.Value
	return e
}

// describe is like [store.State.Describe], with one more state. Without the tags' keys, a hit
// cannot be distinguished from an invalidated entry.
func (e *storedEntry) describe() (state, reason string) {
	if e.MayBeServed() && e.TagTokens != "" && e.validities == nil {
		return unchecked, "It has tags, which may have been invalidated: add -tags to find out."
	}
	return e.State.Describe()
}

// readKeys reads at most limit bytes of each of keys, which must be Redis strings.
func (s *server) readKeys(ctx context.Context, keys []string, limit int) ([]storedEntry, error) {
	type reads struct {
		start *redis.StringCmd
		size  *redis.IntCmd
		ttl   *redis.Cmd
	}
	pipe, cmds := s.client.Pipeline(), make([]reads, len(keys))
	for i, key := range keys {
		// PTTL comes last, so that it shows if the key has disappeared in the meantime.
		cmds[i] = reads{pipe.GetRange(ctx, key, 0, int64(limit-1)), pipe.StrLen(ctx, key), pipe.Do(ctx, "pttl", key)}
	}
	if _, err := pipe.Exec(ctx); err != nil {
		return nil, err
	}
	entries := make([]storedEntry, len(keys))
	for i, cmd := range cmds {
		raw := cmd.start.Val()
		size := len(raw)
		if size == limit {
			size = int(cmd.size.Val())
		}
		ttl, _ := cmd.ttl.Int64()
		if raw == "" && cmd.size.Val() > 0 {
			ttl = conn.NoKey // The key was absent, and has been written since.
		}
		entries[i] = storedAt(location{Key: text(keys[i])}, raw, size, ttl)
	}
	return entries, nil
}

// eachHeader calls visit with the entry of each key, after checking its tags. It reads limit bytes
// of each entry, and more only if the header is longer.
func (s *server) eachHeader(ctx context.Context, keys []string, limit int, visit func(storedEntry)) error {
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

// checkTags updates the state of the entries whose tags are invalidated or held. It needs -tags to
// find the tags' keys.
func (s *server) checkTags(ctx context.Context, entries []storedEntry) error {
	for s.tagsPrefix != "" && len(entries) > 0 {
		var tagTokens []byte
		count := 0
		for tags := 0; count < len(entries) && tags < tagsPerBatch; count++ {
			tagTokens = append(tagTokens, entries[count].TagTokens...)
			tags += entries[count].TagTokens.Len()
		}
		validities, err := s.examineTags(ctx, entry.TagTokens(tagTokens))
		if err != nil {
			return err
		}
		for i := range count {
			tags := entries[i].TagTokens.Len()
			entries[i].applyValidities(validities[:tags])
			validities = validities[tags:]
		}
		entries = entries[count:]
	}
	return nil
}

func (s *server) examineTags(ctx context.Context, tagTokens entry.TagTokens) ([]tags.Validity, error) {
	c, err := conn.NewForCache(s.client, timeout)
	if err != nil {
		return nil, err
	}
	defer c.Close()
	group := tags.NewGroup(c, s.tagsPrefix, 0)
	defer group.Close()
	return group.Examine(ctx, tagTokens)
}

func (e *storedEntry) applyValidities(validities []tags.Validity) {
	e.validities = validities
	switch {
	case slices.Contains(validities, tags.Held):
		e.State = store.Held
	case slices.Contains(validities, tags.Invalidated):
		e.State = store.Invalidated
	}
}

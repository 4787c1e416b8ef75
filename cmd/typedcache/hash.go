package main

import (
	"context"
	"errors"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/typedcache/typedcache/internal/conn"
	"github.com/typedcache/typedcache/internal/store/entry"
)

// Not every server can read only the start of a field, so these limits keep a batch of whole values
// small.
const (
	hashesPerBatch = 32
	fieldsPerPage  = 100
)

// hashPage is one HSCAN reply for one hash.
type hashPage struct {
	key    string
	cursor uint64   // This is the cursor of the next page.
	pairs  []string // This has each field's name, followed by its bytes.
}

// eachField calls visit with each field of hashes until it returns false. The hashes must be on
// node.
func (s *server) eachField(ctx context.Context, node *redis.Client, hashes []string, visit func(storedEntry) bool) error {
	for batch := range slices.Chunk(hashes, hashesPerBatch) {
		pages := make([]hashPage, len(batch))
		for i, key := range batch {
			pages[i].key = key
		}
		for len(pages) > 0 {
			if err := s.nextPages(ctx, pages); err != nil {
				return err
			}
			fields, err := s.fieldsOf(ctx, node, pages)
			if err != nil {
				return err
			}
			for _, field := range fields {
				if !visit(field) {
					return nil
				}
			}
			pages = slices.DeleteFunc(pages, func(p hashPage) bool { return p.cursor == 0 })
		}
	}
	return nil
}

// nextPages replaces each page with the one that follows it.
func (s *server) nextPages(ctx context.Context, pages []hashPage) error {
	pipe, scans := s.client.Pipeline(), make([]*redis.ScanCmd, len(pages))
	for i, p := range pages {
		scans[i] = pipe.HScan(ctx, p.key, p.cursor, "", fieldsPerPage)
	}
	_, err := pipe.Exec(ctx)
	for i, scan := range scans {
		pages[i].pairs, pages[i].cursor = scan.Val()
	}
	return err
}

// readField is like readKeys, but for one field. If the field is over limit, it returns only the
// size.
func (s *server) readField(ctx context.Context, key, field string, limit int) (storedEntry, error) {
	at := location{Key: text(key), Field: new(text(field))}
	length, err := s.client.HStrLen(ctx, key, field).Result()
	if err != nil || length > int64(limit) {
		return storedAt(at, "", int(length), conn.NoTTL), err
	}
	raw, err := s.client.HGet(ctx, key, field).Result()
	if errors.Is(err, redis.Nil) {
		return storedEntry{location: at}, nil
	}
	if err != nil {
		return storedEntry{}, err
	}
	node, err := s.nodeOf(ctx, key)
	if err != nil {
		return storedEntry{}, err
	}
	fields, err := s.fieldsOf(ctx, node, []hashPage{{key: key, pairs: []string{field, raw}}})
	if err != nil {
		return storedEntry{}, err
	}
	return fields[0], nil
}

// fieldsOf classifies the fields of pages by their own TTLs, their deadlines and their keys' TTLs.
func (s *server) fieldsOf(ctx context.Context, node *redis.Client, pages []hashPage) (fields []storedEntry, _ error) {
	pipe := s.client.Pipeline()
	keyTTLs, ownTTLs := make([]*redis.Cmd, len(pages)), make([]*redis.IntSliceCmd, len(pages))
	for i, p := range pages {
		keyTTLs[i] = pipe.Do(ctx, "pttl", p.key)
		if names := p.names(); len(names) > 0 {
			ownTTLs[i] = pipe.HPTTL(ctx, p.key, names...)
		}
	}
	cmds, _ := pipe.Exec(ctx)
	for _, cmd := range cmds {
		// A server without HPTTL gives no field a TTL of its own.
		if err := cmd.Err(); err != nil && !conn.HasCode(err, "unknown command") {
			return nil, err
		}
	}
	var now int64 // TIME needs its own ACL right, so it is sent only if a field has a deadline.
	for i, p := range pages {
		for j, name := range p.names() {
			raw := p.pairs[2*j+1]
			ttl, _ := keyTTLs[i].Int64()
			if own := ownTTLs[i].Val(); j < len(own) {
				ttl = sooner(ttl, own[j])
			}
			deadline := entry.Parse(raw).Deadline
			if deadline != 0 && now == 0 {
				clock, err := node.Time(ctx).Result()
				if err != nil {
					return nil, err
				}
				now = clock.UnixMilli()
			}
			if deadline != 0 {
				ttl = sooner(ttl, ttlUntil(deadline, now))
			}
			fields = append(fields, storedAt(location{Key: text(p.key), Field: new(text(name))}, raw, len(raw), ttl))
		}
	}
	return fields, nil
}

func (p hashPage) names() (names []string) {
	for pair := range slices.Chunk(p.pairs, 2) {
		names = append(names, pair[0])
	}
	return names
}

func ttlUntil(deadline, now int64) int64 {
	if deadline <= now {
		return conn.NoKey
	}
	return deadline - now
}

// sooner returns whichever of two PTTL replies ends first.
func sooner(a, b int64) int64 {
	switch {
	case a == conn.NoTTL:
		return b
	case b == conn.NoTTL:
		return a
	}
	return min(a, b)
}

package main

import (
	"context"
	"errors"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/typedcache/typedcache/internal/conn"
	"github.com/typedcache/typedcache/internal/store/entry"
)

// Not every server can read only the start of a field, so these keep a batch of whole values small.
const (
	hashesPerBatch = 32
	fieldsPerPage  = 100
)

// page is some fields of one hash.
type page struct {
	key    string
	cursor uint64   // of the next page
	pairs  []string // each field's name, and its bytes
}

// eachField visits the fields of hashes, which are on node, until visit returns false.
func (s *server) eachField(ctx context.Context, node *redis.Client, hashes []string, visit func(stored) bool) error {
	for batch := range slices.Chunk(hashes, hashesPerBatch) {
		pages := make([]page, len(batch))
		for i, key := range batch {
			pages[i].key = key
		}
		for len(pages) > 0 {
			if err := s.turn(ctx, pages); err != nil {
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
			pages = slices.DeleteFunc(pages, func(p page) bool { return p.cursor == 0 })
		}
	}
	return nil
}

// turn replaces each page with the next.
func (s *server) turn(ctx context.Context, pages []page) error {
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

// readField is readKeys for one field. Of one over limit it returns only the size.
func (s *server) readField(ctx context.Context, key, field string, limit int) (stored, error) {
	at := place{Key: text(key), Field: new(text(field))}
	length, err := s.client.HStrLen(ctx, key, field).Result()
	if err != nil || length > int64(limit) {
		return storedAt(at, "", int(length), conn.NoTTL), err
	}
	raw, err := s.client.HGet(ctx, key, field).Result()
	if errors.Is(err, redis.Nil) {
		return stored{place: at}, nil
	}
	if err != nil {
		return stored{}, err
	}
	node, err := s.nodeOf(ctx, key)
	if err != nil {
		return stored{}, err
	}
	fields, err := s.fieldsOf(ctx, node, []page{{key: key, pairs: []string{field, raw}}})
	if err != nil {
		return stored{}, err
	}
	return fields[0], nil
}

// fieldsOf judges the fields of pages by their own TTLs, their deadlines and their keys' TTLs.
func (s *server) fieldsOf(ctx context.Context, node *redis.Client, pages []page) (fields []stored, _ error) {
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
	var now int64 // asked only for a deadline, since TIME is a right of its own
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
			fields = append(fields, storedAt(place{Key: text(p.key), Field: new(text(name))}, raw, len(raw), ttl))
		}
	}
	return fields, nil
}

func (p page) names() (names []string) {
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

// sooner returns the earlier of two answers of PTTL.
func sooner(a, b int64) int64 {
	switch {
	case a == conn.NoTTL:
		return b
	case b == conn.NoTTL:
		return a
	}
	return min(a, b)
}

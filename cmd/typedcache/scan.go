package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/typedcache/typedcache/internal/store"
)

const (
	keysPerPage   = 1000
	progressEvery = 200 * time.Millisecond
	// clearLine moves a terminal's cursor back to the start of its line, and erases the line.
	clearLine = "\r\x1b[K"
)

// scanner scans all the nodes at once. It keeps one page of keys for each node, and nothing for the
// keys that it has passed.
type scanner struct {
	*server
	prefix string

	mu      sync.Mutex
	tally   *tally
	shownAt time.Time
}

func (s *server) scan(ctx context.Context, operands []string) (printable, error) {
	sc := &scanner{server: s, prefix: operands[0], tally: newTally()}
	defer fmt.Fprint(s.progress, clearLine)
	if err := s.eachNode(ctx, sc.scanNode); err != nil {
		return nil, err
	}
	if err := sc.compressSample(ctx); err != nil {
		return nil, err
	}
	return sc.tally, nil
}

func (sc *scanner) scanNode(ctx context.Context, node *redis.Client) error {
	for cursor := uint64(0); ; {
		keys, next, err := node.Scan(ctx, cursor, store.Pattern(sc.prefix), keysPerPage).Result()
		if err != nil {
			return err
		}
		keys = slices.DeleteFunc(keys, func(key string) bool { return !strings.HasPrefix(key, sc.prefix) })
		if err := sc.scanPage(ctx, node, keys); err != nil || next == 0 {
			return err
		}
		cursor = next
	}
}

func (sc *scanner) scanPage(ctx context.Context, node *redis.Client, keys []string) error {
	types, err := sc.typesOf(ctx, keys...)
	if err != nil {
		return err
	}
	byType := map[string][]string{}
	for i, key := range keys {
		byType[types[i]] = append(byType[types[i]], key)
	}
	found := len(keys) - len(byType["none"])
	sc.record(func(t *tally) {
		t.Keys += int64(found)
		t.OtherKeys += int64(found - len(byType["string"]) - len(byType["hash"]))
	})
	if err := sc.eachHeader(ctx, byType["string"], usualHeader, sc.add); err != nil {
		return err
	}
	return sc.eachField(ctx, node, byType["hash"], func(field storedEntry) bool {
		sc.add(field)
		return true
	})
}

func (sc *scanner) add(e storedEntry) { sc.record(func(t *tally) { t.add(&e) }) }

// record updates the tally and the progress line.
func (sc *scanner) record(change func(*tally)) {
	sc.mu.Lock()
	defer sc.mu.Unlock()
	change(sc.tally)
	if time.Since(sc.shownAt) >= progressEvery {
		sc.shownAt = time.Now()
		fmt.Fprintf(sc.progress, "%sscanning: %d keys, %v", clearLine, sc.tally.Keys, sc.tally.Bytes)
	}
}

// compressSample reads the sampled values whole, and compresses them as they would be stored.
func (sc *scanner) compressSample(ctx context.Context) error {
	for i, at := range sc.tally.sample {
		fmt.Fprintf(sc.progress, "%scompressing a sample: %d of %d", clearLine, i+1, len(sc.tally.sample))
		e, err := sc.readSampled(ctx, at)
		if err != nil {
			return err
		}
		var data []byte
		if !e.whole || !e.hasValue || zstd.Unmarshal([]byte(e.Payload), &data) != nil {
			continue // The entry has changed since it was sampled, or is damaged.
		}
		compressed, err := zstd.Marshal(&data)
		if err != nil {
			return err
		}
		sc.tally.Zstd.add(e.Size, e.Size-len(e.Payload)+len(compressed))
	}
	return nil
}

func (sc *scanner) readSampled(ctx context.Context, at location) (storedEntry, error) {
	if at.Field != nil {
		return sc.readField(ctx, string(at.Key), string(*at.Field), maxSampledSize)
	}
	entries, err := sc.readKeys(ctx, []string{string(at.Key)}, maxSampledSize)
	if err != nil {
		return storedEntry{}, err
	}
	return entries[0], nil
}

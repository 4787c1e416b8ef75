package main

import (
	"context"
	"fmt"

	"github.com/typedcache/typedcache"
)

func warmBatches(l *lab) []contender { return batches(l, false) }
func coldBatches(l *lab) []contender { return batches(l, true) }

func batches(l *lab, cold bool) []contender {
	c, value := newCache[login](l, l.addr, typedcache.Options{Prefix: "batch:"}), newSource().login()
	load := func(_ context.Context, missing []string) (map[string]login, error) {
		values := make(map[string]login, len(missing))
		for _, key := range missing {
			values[key] = value
		}
		return values, nil
	}
	count := 0
	batch := func(size int) contender {
		keys := numbered("", size)
		b := contender{name: batchName(size), units: size, op: func(int) error {
			if cold {
				count++
				keys = numbered(fmt.Sprint(count, "-"), size)
			}
			return errOf(c.GetManyOrLoad(ctx, keys, load))
		}}
		if cold {
			b.reset = func() error { return c.Clear(ctx) }
		}
		return b
	}
	return []contender{batch(l.keys), batch(10 * l.keys)}
}

func batchName(size int) string { return whole(size) + " keys" }

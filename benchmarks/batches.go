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
	refuse := func(context.Context, []string) (map[string]login, error) { return nil, errCold }
	count := 0
	batch := func(size int) contender {
		keys := numbered("", size)
		b := contender{name: batchName(size), units: size, verify: throughRedis(c.Stats)}
		if !cold {
			must(c.GetManyOrLoad(ctx, keys, load))
			b.op = func(int) error { return errOf(c.GetManyOrLoad(ctx, keys, refuse)) }
			return b
		}
		b.reset = func() error { return c.Clear(ctx) }
		b.op = func(int) error {
			count++
			return errOf(c.GetManyOrLoad(ctx, numbered(fmt.Sprint(count, "-"), size), load))
		}
		return b
	}
	return []contender{batch(l.Keys), batch(10 * l.Keys)}
}

func batchName(size int) string { return whole(size) + " keys" }

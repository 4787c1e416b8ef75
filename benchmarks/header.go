package main

import (
	"time"

	"github.com/typedcache/typedcache"
)

// headerHits compares a cache whose entries have the list of fields with a Plain one.
func headerHits(l *lab) []contender {
	with, without := logins(l, "with:"), logins(l, "none:")
	return []contender{
		with.typed(ctx, ours, with.fill(l.client(l.addr), typedcache.Options{})),
		without.typed(ctx, oursPlain, without.fill(l.client(l.addr), typedcache.Options{Plain: true})),
	}
}

// headerFieldReads compares fields that have the list of fields with Plain ones.
func headerFieldReads(renews bool) func(*lab) []contender {
	const size = 100
	return func(l *lab) []contender {
		read := func(name string, opts typedcache.HashOptions) contender {
			h, _, fields := hashOf(l, opts, size)
			if renews {
				return contender{name: name, op: func(i int) error { return errOf(h.GetEx(ctx, "h", fields[i%size], time.Hour)) }}
			}
			return contender{name: name, op: func(i int) error { return errOf(h.Get(ctx, "h", fields[i%size])) }}
		}
		return []contender{read(ours, typedcache.HashOptions{}), read(oursPlain, typedcache.HashOptions{Plain: true})}
	}
}

// withAndWithoutHeader returns the same work on a cache with the list of fields, and on a Plain one.
func withAndWithoutHeader(l *lab, work func(*typedcache.Typed[login]) contender) []contender {
	with := work(newCache[login](l, l.addr, typedcache.Options{Prefix: "with:"}))
	without := work(newCache[login](l, l.addr, typedcache.Options{Prefix: "none:", Plain: true}))
	with.name, without.name = ours, oursPlain
	return []contender{with, without}
}

func headerSets(l *lab) []contender {
	keys, value := numbered("", l.Keys), newSource().login()
	return withAndWithoutHeader(l, func(c *typedcache.Typed[login]) contender {
		return contender{op: func(i int) error { return c.Set(ctx, keys[i%len(keys)], value) }}
	})
}

func headerMisses(l *lab) []contender {
	next, load := newKeys(), loaderTaking(0)
	return withAndWithoutHeader(l, func(c *typedcache.Typed[login]) contender {
		return contender{
			reset:  func() error { return c.Clear(ctx) },
			verify: throughRedis(c.Stats),
			op:     func(int) error { return errOf(c.GetOrLoad(ctx, next(), load)) },
		}
	})
}

package main

import (
	"math/rand/v2"
	"time"

	"github.com/redis/rueidis"
	"github.com/vmihailenco/msgpack/v5"

	"github.com/typedcache/typedcache"
)

// access is a read or a write of the key with that number.
type access struct {
	key   int
	write bool
}

// zipfAccesses returns the same accesses on every run. One in ten is a write.
func zipfAccesses(keys int) []access {
	random := newSource().Rand
	rank := rand.NewZipf(random, 1.01, 1, uint64(keys-1))
	return repeat(1<<16, func() access { return access{int(rank.Uint64()), random.IntN(10) == 0} })
}

// zipfMix gives each contender keys of its own, so that its writes do not empty
// another's local tier.
func zipfMix(l *lab) []contender {
	accesses, value := zipfAccesses(l.Keys), newSource().login()
	mix := func(read contender, write func(key int) error) contender {
		return contender{name: read.name, op: func(i int) error {
			a := accesses[i%len(accesses)]
			if a.write {
				return write(a.key)
			}
			return read.op(a.key)
		}}
	}
	stored := func(prefix string) reads[login] {
		r := logins(l, prefix)
		r.fill(l.client(l.addr), typedcache.Options{})
		return r
	}
	typed := func(r reads[login], name string, local typedcache.LocalOptions) contender {
		c := r.cache(l.client(l.addr), typedcache.Options{Local: local})
		return mix(r.typed(ctx, name, c), func(key int) error { return c.Set(ctx, r.keys[key], value) })
	}
	byHand := func(r reads[login]) contender {
		client := l.client(l.addr)
		return mix(r.get(plain, client), func(key int) error { return setByHand(client, r.whole[key], value) })
	}
	byRueidis := func(r reads[login], read func(reads[login], rueidis.Client) contender) contender {
		client := l.rueidisClient(single(l.addr))
		return mix(read(r, client), func(key int) error {
			data, err := msgpack.Marshal(&value)
			if err != nil {
				return err
			}
			return client.Do(ctx, client.B().Set().Key(r.whole[key]).Value(rueidis.BinaryString(data)).Ex(time.Hour).Build()).Error()
		})
	}
	return []contender{
		typed(stored("a:"), ours, typedcache.LocalOptions{}),
		typed(stored("b:"), oursLocal, localTier),
		byHand(stored("c:")),
		byRueidis(stored("d:"), reads[login].rueidisGet),
		byRueidis(stored("e:"), reads[login].doCache),
	}
}

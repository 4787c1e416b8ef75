package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	rediscache "github.com/go-redis/cache/v9"
	"github.com/go-redis/redis_rate/v10"
	"github.com/redis/go-redis/v9"
	"github.com/redis/rueidis"
	"github.com/vmihailenco/msgpack/v5"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/codec"
	"github.com/typedcache/typedcache/ratelimit"
)

const keyCount = 10_000

// The names that targets refer to.
const (
	ours         = "typedcache"
	oursShared   = "typedcache, Shared"
	plain        = "go-redis"
	peerCache    = "go-redis/cache"
	peerPipeline = "go-redis AutoPipeline"
	peerRueidis  = "rueidis"
	peerDoCache  = "rueidis DoCache"
	peerRate     = "redis_rate"
)

var errCold = errors.New("a key that should be warm was loaded")

func neverLoad(context.Context) (login, error) { return login{}, errCold }

func decode(data []byte, err error) error {
	if err != nil {
		return err
	}
	return msgpack.Unmarshal(data, new(login))
}

// reads makes contenders that all read the same stored logins. Those of other
// libraries are given their whole keys ready-made.
type reads struct {
	*lab
	keys, whole []string
}

func newReads(l *lab) reads {
	r := reads{l, numbered("", keyCount), numbered(l.prefix+"hit:", keyCount)}
	s, values, writer := newSource(), map[string]login{}, newCache[login](l, l.addr, typedcache.Options{Prefix: "hit:"})
	for _, key := range r.keys {
		values[key] = s.login()
	}
	check(writer.SetMany(ctx, values))
	// go-redis/cache adds a byte of its own to each value.
	peer := rediscache.New(&rediscache.Options{Redis: l.client(l.addr)})
	for i, key := range r.whole {
		check(peer.Set(&rediscache.Item{Key: key + "c", Value: values[r.keys[i]], TTL: time.Hour}))
	}
	return r
}

func (r reads) typed(ctx context.Context, name, addr string, local typedcache.LocalOptions) contender {
	c := newCache[login](r.lab, addr, typedcache.Options{Prefix: "hit:", Local: local})
	return contender{name: name, op: func(i int) error { return errOf(c.GetOrLoad(ctx, r.keys[i%keyCount], neverLoad)) }}
}

func (r reads) get(name string, client redis.StringCmdable) contender {
	return contender{name: name, op: func(i int) error { return decode(client.Get(ctx, r.whole[i%keyCount]).Bytes()) }}
}

func (r reads) cache(addr string) contender {
	c, keys := rediscache.New(&rediscache.Options{Redis: r.client(addr)}), make([]string, keyCount)
	for i, key := range r.whole {
		keys[i] = key + "c"
	}
	return contender{name: peerCache, op: func(i int) error { return c.Get(ctx, keys[i%keyCount], new(login)) }}
}

func (r reads) rueidis(addr string) rueidis.Client {
	client := must(rueidis.NewClient(rueidis.ClientOption{InitAddress: []string{addr}, ForceSingleClient: true}))
	r.onClose(client.Close)
	return client
}

func (r reads) remote(addr string) []contender {
	client := r.rueidis(addr)
	limited, cancel := context.WithTimeout(ctx, 24*time.Hour)
	r.onClose(cancel)
	return []contender{
		r.typed(ctx, ours, addr, typedcache.LocalOptions{}),
		r.typed(limited, "typedcache, with a deadline", addr, typedcache.LocalOptions{}),
		r.get(plain, r.client(addr)),
		r.cache(addr),
		r.get(peerPipeline, must(r.client(addr).AutoPipeline())),
		{name: peerRueidis, op: func(i int) error {
			return decode(client.Do(ctx, client.B().Get().Key(r.whole[i%keyCount]).Build()).AsBytes())
		}},
	}
}

func (r reads) local() []contender {
	client := r.rueidis(r.addr)
	contenders := []contender{
		r.typed(ctx, ours, r.addr, typedcache.LocalOptions{MaxBytes: 64 << 20, TTL: time.Hour}),
		r.typed(ctx, oursShared, r.addr, typedcache.LocalOptions{MaxBytes: 64 << 20, TTL: time.Hour, Shared: true}),
		{name: peerDoCache, op: func(i int) error {
			return decode(client.DoCache(ctx, client.B().Get().Key(r.whole[i%keyCount]).Cache(), time.Hour).AsBytes())
		}},
	}
	for _, c := range contenders {
		for i := range 2 * keyCount {
			check(c.op(i))
		}
	}
	return contenders
}

func coldKeys(l *lab) []contender {
	c, client := newCache[login](l, l.addr, typedcache.Options{Prefix: "cold:"}), l.client(l.addr)
	value, reset := newSource().login(), func() error { return c.Clear(ctx) }
	load, count := func(context.Context) (login, error) { return value, nil }, 0
	next := func() string { count++; return strconv.Itoa(count) }
	return []contender{
		{name: ours, reset: reset, op: func(int) error { return errOf(c.GetOrLoad(ctx, next(), load)) }},
		{name: plain, reset: reset, op: func(int) error {
			key := l.prefix + "cold:" + next()
			if err := client.Get(ctx, key).Err(); !errors.Is(err, redis.Nil) {
				return fmt.Errorf("the key is not cold: %w", err)
			}
			data, err := msgpack.Marshal(&value)
			return errors.Join(err, client.Set(ctx, key, data, time.Hour).Err())
		}},
	}
}

// limiters have room for every call, so that each decision writes.
func limiters(l *lab) []contender {
	const rate = 20_000
	keys, whole, peer := numbered("", keyCount), numbered(l.prefix, keyCount), redis_rate.NewLimiter(l.client(l.addr))
	l.onClose(func() {
		for _, key := range whole {
			_ = peer.Reset(ctx, key) // its keys begin with a prefix of its own
		}
	})
	limiter := func(name string, algorithm ratelimit.Algorithm) contender {
		limiter := must(ratelimit.New(l.client(l.addr), ratelimit.Options{Prefix: l.prefix, Algorithm: algorithm, Limits: []ratelimit.Limit{ratelimit.PerHour(rate)}}))
		return contender{name: name, op: func(i int) error { return errOf(limiter.Allow(ctx, keys[i%keyCount])) }}
	}
	return []contender{
		limiter(ours, ratelimit.TokenBucket),
		{name: peerRate, op: func(i int) error { return errOf(peer.Allow(ctx, whole[i%keyCount], redis_rate.PerHour(rate))) }},
		limiter("typedcache, FixedWindow", ratelimit.FixedWindow),
		limiter("typedcache, SlidingWindow", ratelimit.SlidingWindow),
	}
}

// hashOf returns a HashField whose hash "h" holds that many logins.
func hashOf(l *lab, mode typedcache.HashMode, size int) (h *typedcache.HashField[login], key string, fields []string) {
	prefix := fmt.Sprint(l.prefix, "hash", mode, "-", size, ":")
	h = must(typedcache.NewHashField[login](l.client(l.addr), typedcache.HashOptions{Prefix: prefix, TTL: time.Hour, Codec: codec.Msgpack{}, Mode: mode}))
	l.onClose(func() { _ = h.Close() })
	s, values, fields := newSource(), map[string]login{}, numbered("", size)
	for _, field := range fields {
		values[field] = s.login()
	}
	check(h.SetMany(ctx, "h", values))
	return h, prefix + "h", fields
}

func fieldReads(l *lab) []contender {
	const size = 100
	native, key, fields := hashOf(l, typedcache.HashAuto, size)
	fallback, _, _ := hashOf(l, typedcache.HashFallback, size)
	if must(native.Mode(ctx)) != typedcache.HashNative {
		check(errors.New("the hash benchmarks need Redis 7.4, Valkey 9 or later"))
	}
	client := l.client(l.addr)
	return []contender{
		{name: "native", op: func(i int) error { return errOf(native.Get(ctx, "h", fields[i%size])) }},
		{name: "fallback", op: func(i int) error { return errOf(fallback.Get(ctx, "h", fields[i%size])) }},
		{name: plain, op: func(i int) error { return decode(client.HGet(ctx, key, fields[i%size]).Bytes()) }},
	}
}

func fieldWrites(l *lab) []contender {
	value := newSource().login()
	write := func(name string, mode typedcache.HashMode, size int) contender {
		h, _, fields := hashOf(l, mode, size)
		return contender{name: name, op: func(i int) error { return h.Set(ctx, "h", fields[i%size], value) }}
	}
	return []contender{
		write("fallback, 200 fields", typedcache.HashFallback, 200),
		write("fallback, 20,000 fields", typedcache.HashFallback, 20_000),
		write("native, 200 fields", typedcache.HashAuto, 200),
	}
}

func batches(l *lab, small int, cold bool) []contender {
	c, value := newCache[login](l, l.addr, typedcache.Options{Prefix: fmt.Sprint("batch-", cold, ":")}), newSource().login()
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
			if count++; cold {
				keys = numbered(fmt.Sprint(count, "-"), size)
			}
			return errOf(c.GetManyOrLoad(ctx, keys, load))
		}}
		if cold {
			b.reset = func() error { return c.Clear(ctx) }
		}
		return b
	}
	return []contender{batch(small), batch(10 * small)}
}

func batchName(size int) string { return whole(size) + " keys" }

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	rediscache "github.com/go-redis/cache/v9"
	"github.com/redis/go-redis/v9"
	"github.com/redis/rueidis"
	"github.com/vmihailenco/msgpack/v5"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/codec"
)

var (
	errCold = errors.New("a key that should be warm was loaded")

	localTier  = typedcache.LocalOptions{MaxBytes: 64 << 20, TTL: time.Hour}
	sharedTier = typedcache.LocalOptions{MaxBytes: 64 << 20, TTL: time.Hour, Shared: true}
)

// format pairs our codec with the function that the peers use to decode the same bytes.
type format struct {
	codec     codec.Codec
	unmarshal func([]byte, any) error
}

var (
	inMsgpack = format{codec.Msgpack{}, msgpack.Unmarshal}
	inJSON    = format{codec.JSON{}, json.Unmarshal}
)

func decodeLogin(data []byte, err error) error {
	if err != nil {
		return err
	}
	return msgpack.Unmarshal(data, new(login))
}

// reads makes contenders that all read the same values. The other libraries get
// keys that already have their prefix, so they spend no time on adding it.
type reads[T any] struct {
	format
	lab         *lab
	prefix      string
	keys, whole []string
	values      map[string]T
}

func newReads[T any](l *lab, prefix string, f format, count int, next func() T) reads[T] {
	keys := numbered("", count)
	return reads[T]{f, l, prefix, keys, numbered(l.prefix+"peer:"+prefix, count), valuesFor(keys, next)}
}

// logins returns reads of the small struct. Nothing is stored until [reads.fill] is called.
func logins(l *lab, prefix string) reads[login] {
	return newReads(l, prefix, inMsgpack, l.Keys, newSource().login)
}

func (r reads[T]) cache(client redis.UniversalClient, opts typedcache.Options) *typedcache.Typed[T] {
	opts.Prefix, opts.Codec = r.prefix, r.codec
	return newCacheOn[T](r.lab, client, opts)
}

// fill stores the values through a new cache, which it returns. It also stores them without a header for the peers.
func (r reads[T]) fill(client redis.UniversalClient, opts typedcache.Options) *typedcache.Typed[T] {
	c := r.cache(client, opts)
	check(c.SetMany(ctx, r.values))
	bare := newCacheOn[T](r.lab, client, typedcache.Options{Prefix: "peer:" + r.prefix, Codec: r.codec, Plain: true})
	check(bare.SetMany(ctx, r.values))
	return c
}

func (r reads[T]) decode(data []byte, err error) error {
	if err != nil {
		return err
	}
	return r.unmarshal(data, new(T))
}

func neverLoad[T any](context.Context) (zero T, err error) { return zero, errCold }

func (r reads[T]) typed(ctx context.Context, name string, c *typedcache.Typed[T]) contender {
	keys, load := r.keys, neverLoad[T]
	return contender{name: name, op: func(i int) error { return errOf(c.GetOrLoad(ctx, keys[i%len(keys)], load)) }}
}

func (r reads[T]) get(name string, client redis.StringCmdable) contender {
	return contender{name: name, op: func(i int) error { return r.decode(client.Get(ctx, r.whole[i%len(r.whole)]).Bytes()) }}
}

func (r reads[T]) rueidisGet(client rueidis.Client) contender {
	return contender{name: peerRueidis, op: func(i int) error {
		return r.decode(client.Do(ctx, client.B().Get().Key(r.whole[i%len(r.whole)]).Build()).AsBytes())
	}}
}

func (r reads[T]) cachedReply(client rueidis.Client, i int) rueidis.RedisResult {
	return client.DoCache(ctx, client.B().Get().Key(r.whole[i%len(r.whole)]).Cache(), time.Hour)
}

func (r reads[T]) doCache(client rueidis.Client) contender {
	return contender{name: peerDoCache, op: func(i int) error { return r.decode(r.cachedReply(client, i).AsBytes()) }}
}

// goRedisCache has keys of its own, since it adds a byte to each value.
func (r reads[T]) goRedisCache(addr string) contender {
	c, keys := rediscache.New(&rediscache.Options{Redis: r.lab.client(addr)}), numbered(r.lab.prefix+"own:", len(r.keys))
	pipe := r.lab.client(r.lab.addr).Pipeline()
	for i, key := range keys {
		pipe.Set(ctx, key, must(c.Marshal(r.values[r.keys[i]])), time.Hour)
	}
	must(pipe.Exec(ctx))
	return contender{name: peerCache, op: func(i int) error { return c.Get(ctx, keys[i%len(keys)], new(T)) }}
}

// withMainPeers stores the values, and returns typedcache, go-redis and rueidis.
func (r reads[T]) withMainPeers() []contender {
	l := r.lab
	return []contender{
		r.typed(ctx, ours, r.fill(l.client(l.addr), typedcache.Options{})),
		r.get(plain, l.client(l.addr)),
		r.rueidisGet(l.rueidisClient(single(l.addr))),
	}
}

func nearHits(l *lab) []contender    { return hits(l, l.addr) }
func distantHits(l *lab) []contender { return hits(l, l.distant()) }

func hits(l *lab, addr string) []contender {
	r := logins(l, "hit:")
	r.fill(l.client(l.addr), typedcache.Options{})
	limited, cancel := context.WithTimeout(ctx, 24*time.Hour)
	l.onClose(cancel)
	return []contender{
		r.typed(ctx, ours, r.cache(l.client(addr), typedcache.Options{})),
		r.typed(limited, "typedcache, with a deadline", r.cache(l.client(addr), typedcache.Options{})),
		r.get(plain, l.client(addr)),
		r.goRedisCache(addr),
		r.get(peerPipeline, must(l.client(addr).AutoPipeline())),
		r.rueidisGet(l.rueidisClient(single(addr))),
	}
}

// defaultHits reads the 2 KB product with each library's default codec, and with our Msgpack.
func defaultHits(l *lab) []contender {
	withCodec := func(name, prefix string, f format) (reads[product], contender) {
		r := newReads(l, prefix, f, l.Keys, newSource().product)
		c := r.cache(l.client(l.addr), typedcache.Options{})
		check(c.SetMany(ctx, r.values))
		return r, r.typed(ctx, name, c)
	}
	r, withJSON := withCodec(ours, "json:", inJSON)
	_, withMsgpack := withCodec(oursMsgpack, "pack:", inMsgpack)
	return []contender{withJSON, withMsgpack, r.goRedisCache(l.addr)}
}

func localHits(l *lab) []contender {
	r := logins(l, "hit:")
	r.fill(l.client(l.addr), typedcache.Options{})
	local := func(name string, tier typedcache.LocalOptions) contender {
		c := r.cache(l.client(l.addr), typedcache.Options{Local: tier})
		return localOnly(l, r.typed(ctx, name, c), c.Stats)
	}
	client := l.rueidisClient(single(l.addr))
	l.forEachKey(r.doCache(client).op)
	peer := contender{name: peerDoCache, op: func(i int) error {
		reply := r.cachedReply(client, i)
		if !reply.IsCacheHit() {
			return errors.Join(errors.New("a hit was not local"), reply.Error())
		}
		return r.decode(reply.AsBytes())
	}}
	return []contender{local(ours, localTier), local(oursShared, sharedTier), peer}
}

func staleWindowHits(l *lab) []contender {
	with, without := logins(l, "with:"), logins(l, "none:")
	return []contender{
		with.typed(ctx, ours, with.fill(l.client(l.addr), typedcache.Options{StaleWhileRevalidate: time.Minute})),
		without.typed(ctx, noWindow, without.fill(l.client(l.addr), typedcache.Options{})),
	}
}

func clusterHits(l *lab) []contender {
	l.startCluster(newestBinary())
	r := logins(l, "hit:")
	return []contender{
		r.typed(ctx, ours, r.fill(l.clusterClient(), typedcache.Options{})),
		r.get(plain, l.clusterClient()),
		r.rueidisGet(l.rueidisClient(rueidis.ClientOption{InitAddress: l.nodes})),
	}
}

func jsonHits(l *lab) []contender {
	return newReads(l, "hit:", inJSON, l.Keys, newSource().login).withMainPeers()
}

func largeHits(l *lab) []contender {
	return newReads(l, "hit:", inMsgpack, l.Keys/100, newSource().largeDocument).withMainPeers()
}

func absentKeys(l *lab) []contender {
	r := logins(l, "hit:")
	c := r.cache(l.client(l.addr), typedcache.Options{})
	get := contender{name: ours, op: func(i int) error { return errOf(c.Get(ctx, r.keys[i%l.Keys])) }}
	return []contender{
		missing(get, typedcache.ErrMiss),
		missing(r.get(plain, l.client(l.addr)), redis.Nil),
		missing(r.rueidisGet(l.rueidisClient(single(l.addr))), rueidis.Nil),
	}
}

// missing returns a contender that succeeds when c fails with the error miss.
func missing(c contender, miss error) contender {
	return contender{name: c.name, op: func(i int) error {
		err := c.op(i)
		if !errors.Is(err, miss) {
			return errors.Join(fmt.Errorf("the result is not %q", miss.Error()), err)
		}
		return nil
	}}
}

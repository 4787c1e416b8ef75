package main

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/codec"
)

// service describes reads at a real service's size. The keys are uniformly random, the caches
// share one client, and every contender decodes with the same codec.
type service[T any] struct {
	caches, keys int
	codec        codec.Codec
	next         func() T
	distant      bool
}

func manyCaches(l *lab) []contender {
	return service[login]{caches: 12, keys: 60 * l.Keys, codec: codec.JSON{}, next: newSource().login}.contenders(l)
}

func manyDistantCaches(l *lab) []contender {
	return service[login]{caches: 12, keys: 60 * l.Keys, codec: codec.JSON{}, next: newSource().login, distant: true}.contenders(l)
}

func manyKeys(l *lab) []contender {
	return service[login]{caches: 1, keys: 100 * l.Keys, codec: codec.Msgpack{}, next: newSource().login}.contenders(l)
}

func manySizes(l *lab) []contender {
	return service[document]{caches: 1, keys: 30 * l.Keys, codec: codec.Msgpack{}, next: newSource().logNormalDocuments()}.contenders(l)
}

func distantService(l *lab) []contender {
	return service[login]{caches: 1, keys: l.Keys, codec: codec.Msgpack{}, next: newSource().login, distant: true}.contenders(l)
}

// logNormalDocuments gives texts whose sizes have a median of 400 bytes, a mean of about 800, and a limit of 30 KB.
func (s *source) logNormalDocuments() func() document {
	const median, spread, limit = 400, 1.2, 30_000
	text := s.text(limit)
	return func() document {
		size := min(int(median*math.Exp(spread*s.NormFloat64())), limit)
		return document{ID: s.Int64N(1e7), Title: s.text(4), Paragraphs: []string{text[:size]}, EditedAt: s.time()}
	}
}

func (s service[T]) contenders(l *lab) []contender {
	addr := l.addr
	if s.distant {
		addr = l.distant()
	}
	client, keys := l.client(addr), numbered("", s.keys/s.caches)
	var caches []*typedcache.Typed[T]
	var peerKeys []string
	for i := range s.caches {
		caches = append(caches, newCacheOn[T](l, client, typedcache.Options{Prefix: fmt.Sprint("ours", i, ":"), Codec: s.codec}))
		peerPrefix := fmt.Sprint(l.prefix, "peer", i, ":")
		peerKeys = append(peerKeys, numbered(peerPrefix, len(keys))...)
		if !l.filled {
			s.fill(l, caches[i], peerPrefix, keys)
		}
	}
	l.filled = true

	decode := func(data []byte, err error) error {
		if err != nil {
			return err
		}
		return s.codec.Unmarshal(data, new(T))
	}
	get := func(name string, client redis.StringCmdable) contender {
		return contender{name: name, op: func(int) error { return decode(client.Get(ctx, anyOf(peerKeys)).Bytes()) }}
	}
	peer, load := l.rueidisClient(single(addr)), neverLoad[T]
	return []contender{
		{name: ours, op: func(int) error { return errOf(anyOf(caches).GetOrLoad(ctx, anyOf(keys), load)) }},
		get(plain, l.client(addr)),
		get(peerPipeline, must(l.client(addr).AutoPipeline())),
		{name: peerRueidis, op: func(int) error {
			return decode(peer.Do(ctx, peer.B().Get().Key(anyOf(peerKeys)).Build()).AsBytes())
		}},
	}
}

// fill stores the same values through c, and as the codec's bare bytes for the peers.
func (s service[T]) fill(l *lab, c *typedcache.Typed[T], peerPrefix string, keys []string) {
	client := l.client(l.addr)
	// Two chunks at a time keep both this process and the server busy.
	var group errgroup.Group
	group.SetLimit(2)
	for some := range slices.Chunk(keys, 5000) {
		values := valuesFor(some, s.next)
		group.Go(func() error {
			if err := c.SetMany(ctx, values); err != nil || l.oursOnly {
				return err
			}
			pipe := client.Pipeline()
			for key, value := range values {
				data, err := s.codec.Marshal(&value)
				if err != nil {
					return err
				}
				pipe.Set(ctx, peerPrefix+key, data, time.Hour)
			}
			return errOf(pipe.Exec(ctx))
		})
	}
	check(group.Wait())
}

func anyOf[E any](list []E) E { return list[rand.IntN(len(list))] }

package main

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/vmihailenco/msgpack/v5"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/codec"
)

func newHashField(l *lab, opts typedcache.HashOptions) *typedcache.HashField[login] {
	opts.TTL, opts.Codec = time.Hour, codec.Msgpack{}
	h := must(typedcache.NewHashField[login](l.client(l.addr), opts))
	l.onClose(func() { _ = h.Close() })
	return h
}

func needFieldExpiry(h *typedcache.HashField[login]) {
	if must(h.Mode(ctx)) != typedcache.HashNative {
		check(errors.New("the hash benchmarks need Redis 7.4, Valkey 9 or later"))
	}
}

// hashOf returns a HashField whose hash "h" contains that many logins.
func hashOf(l *lab, opts typedcache.HashOptions, size int) (h *typedcache.HashField[login], key string, fields []string) {
	opts.Prefix = fmt.Sprint(l.prefix, "hash", opts.Mode, opts.Plain, size, ":")
	h, fields = newHashField(l, opts), numbered("", size)
	values := newSource()
	// One script that writes a whole large hash can outlast the Timeout on a busy machine.
	for part := range slices.Chunk(fields, 500) {
		check(h.SetMany(ctx, "h", valuesFor(part, values.login)))
	}
	return h, opts.Prefix + "h", fields
}

func fieldReads(l *lab) []contender {
	const size = 100
	_, key, fields := hashOf(l, typedcache.HashOptions{Plain: true}, size)
	native, _, _ := hashOf(l, typedcache.HashOptions{}, size)
	fallback, _, _ := hashOf(l, typedcache.HashOptions{Mode: typedcache.HashFallback}, size)
	needFieldExpiry(native)
	client := l.client(l.addr)
	return []contender{
		{name: "native", op: func(i int) error { return errOf(native.Get(ctx, "h", fields[i%size])) }},
		{name: "fallback", op: func(i int) error { return errOf(fallback.Get(ctx, "h", fields[i%size])) }},
		{name: plain, op: func(i int) error { return decodeLogin(client.HGet(ctx, key, fields[i%size]).Bytes()) }},
	}
}

func fieldWrites(l *lab) []contender {
	value := newSource().login()
	write := func(name string, mode typedcache.HashMode, size int) contender {
		h, _, fields := hashOf(l, typedcache.HashOptions{Mode: mode}, size)
		return contender{name: name, op: func(i int) error { return h.Set(ctx, "h", fields[i%size], value) }}
	}
	return []contender{
		write("fallback, 200 fields", typedcache.HashFallback, 200),
		write("fallback, 20,000 fields", typedcache.HashFallback, 20_000),
		write("native, 200 fields", typedcache.HashAuto, 200),
	}
}

const fieldsInHash = 10

// hashes has the same small hashes twice: once for a HashField, and once for hand-written code.
type hashes struct {
	field               *typedcache.HashField[login]
	byHand              *redis.Client
	keys, whole, fields []string
	fieldExpiry         bool
}

func nativeHashes(l *lab) hashes {
	h := newHashes(l)
	needFieldExpiry(h.field)
	return h
}

func oldHashes(l *lab) hashes {
	l.startServer(binaryOf("redis-7.2"))
	return newHashes(l)
}

func newHashes(l *lab) hashes {
	h := hashes{
		field:  newHashField(l, typedcache.HashOptions{Prefix: l.prefix + "ours:"}),
		byHand: l.client(l.addr),
		keys:   numbered("", l.Keys/fieldsInHash),
		whole:  numbered(l.prefix+"hand:", l.Keys/fieldsInHash),
		fields: numbered("", fieldsInHash),
	}
	h.fieldExpiry = must(h.field.Mode(ctx)) == typedcache.HashNative
	values, pipe := valuesFor(h.fields, newSource().login), h.byHand.Pipeline()
	for i, key := range h.keys {
		check(h.field.SetMany(ctx, key, values))
		for field, value := range values {
			pipe.HSet(ctx, h.whole[i], field, must(msgpack.Marshal(&value)))
			h.expire(pipe, h.whole[i], field)
		}
	}
	must(pipe.Exec(ctx))
	return h
}

// at returns the number of a hash, and one of its fields.
func (h hashes) at(i int) (int, string) {
	return i / fieldsInHash % len(h.keys), h.fields[i%fieldsInHash]
}

// expire gives the field a TTL. If the server cannot do that, it gives the whole key one.
func (h hashes) expire(pipe redis.Pipeliner, key, field string) {
	if h.fieldExpiry {
		pipe.HExpire(ctx, key, time.Hour, field)
	} else {
		pipe.Expire(ctx, key, time.Hour)
	}
}

func (h hashes) slidingReads() []contender {
	return []contender{
		{name: ours, op: func(i int) error {
			n, field := h.at(i)
			return errOf(h.field.GetEx(ctx, h.keys[n], field, time.Hour))
		}},
		{name: peerMulti, op: func(i int) error {
			n, field := h.at(i)
			pipe := h.byHand.TxPipeline()
			get := pipe.HGet(ctx, h.whole[n], field)
			h.expire(pipe, h.whole[n], field)
			_, err := pipe.Exec(ctx)
			if err != nil {
				return err
			}
			return decodeLogin(get.Bytes())
		}},
	}
}

func (h hashes) guardedWrites() []contender {
	value := newSource().login()
	return []contender{
		{name: ours, op: func(i int) error {
			n, field := h.at(i)
			return h.field.Set(ctx, h.keys[n], field, value, typedcache.IfKeyExists())
		}},
		{name: peerMulti, op: func(i int) error {
			n, field := h.at(i)
			data, err := msgpack.Marshal(&value)
			if err != nil {
				return err
			}
			pipe := h.byHand.TxPipeline()
			pipe.HSet(ctx, h.whole[n], field, data)
			h.expire(pipe, h.whole[n], field)
			return errOf(pipe.Exec(ctx))
		}},
	}
}

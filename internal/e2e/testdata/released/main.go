// This program made keys.json. Built in a checkout of commit 266437c, it writes one
// entry of each kind through that release, and prints what the server then holds.
package main

import (
	"context"
	"encoding/json"
	"log"
	"os"
	"strings"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/codec"
	"github.com/typedcache/typedcache/codec/compress"
)

type line struct {
	SKU   string `json:"sku"`
	Cents int64
}

type order struct {
	ID     uint64
	Placed time.Time
	Note   string `json:",omitempty"`
	Lines  []line
	Labels map[string]float64
	Parent *order
}

type key struct {
	Value  []byte            `json:",omitempty"`
	Fields map[string][]byte `json:",omitempty"`
	TTL    time.Duration
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func main() {
	ctx := context.Background()
	server := must(miniredis.Run())
	server.SetTime(time.Date(2200, 1, 1, 0, 0, 0, 0, time.UTC)) // No field's deadline will then have passed.
	client := redis.NewClient(&redis.Options{Addr: server.Addr()})
	value := order{
		ID: 1 << 60, Placed: time.Unix(1_700_000_000, 5).UTC(), Note: strings.Repeat("é", 100),
		Lines: []line{{"tea", -2400}}, Labels: map[string]float64{"kg": 0.5}, Parent: &order{ID: 7, Placed: time.Unix(1, 0).UTC()},
	}
	for prefix, opts := range map[string]typedcache.Options{
		"json:":    {},
		"msgpack:": {Codec: codec.Msgpack{}},
		"s2:":      {Codec: compress.S2(codec.Msgpack{}, 1)},
		"zstd:":    {Codec: compress.Zstd(codec.JSON{}, 1)},
		"schema:":  {Schema: "v2"},
		"window:":  {StaleIfError: time.Hour},
	} {
		opts.Prefix, opts.TTL, opts.NotFoundTTL, opts.Jitter = prefix, time.Hour, time.Hour, typedcache.NoJitter
		cache := must(typedcache.New[order](client, opts))
		check(cache.Set(ctx, "set", value))
		check(cache.Set(ctx, "forever", value, typedcache.WithTTL(typedcache.NoExpiry)))
		must(cache.GetOrLoad(ctx, "loaded", func(context.Context) (order, error) { return value, nil }))
		_, _ = cache.GetOrLoad(ctx, "gone", func(context.Context) (order, error) { return order{}, typedcache.ErrNotFound })
	}
	for prefix, mode := range map[string]typedcache.HashMode{"native:": typedcache.HashNative, "fallback:": typedcache.HashFallback} {
		hash := must(typedcache.NewHashField[order](client, typedcache.HashOptions{Prefix: prefix, FieldPrefix: "f:", TTL: time.Hour, Mode: mode}))
		check(hash.SetMany(ctx, "hash", map[string]order{"a": value, "b": value}))
	}

	keys := map[string]key{}
	for _, name := range server.Keys() {
		k := key{TTL: server.TTL(name), Fields: map[string][]byte{}}
		if server.Type(name) == "string" {
			k.Value = must(client.Get(ctx, name).Bytes())
		}
		for field, raw := range client.HGetAll(ctx, name).Val() {
			k.Fields[field] = []byte(raw)
		}
		keys[name] = k
	}
	out := json.NewEncoder(os.Stdout)
	out.SetIndent("", " ")
	check(out.Encode(keys))
}

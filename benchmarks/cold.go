package main

import (
	"context"
	"errors"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/rueidis"
	"github.com/redis/rueidis/rueidisaside"
	"github.com/vmihailenco/msgpack/v5"

	"github.com/typedcache/typedcache"
)

type loader = func(context.Context) (login, error)

// loaderTaking returns a loader that sleeps for d.
func loaderTaking(d time.Duration) loader {
	value := newSource().login()
	return func(context.Context) (login, error) {
		time.Sleep(d)
		return value, nil
	}
}

// newKeys returns a function that never gives a key twice.
func newKeys() func() string {
	var count atomic.Int64
	return func() string { return strconv.FormatInt(count.Add(1), 10) }
}

func setByHand(client *redis.Client, key string, value login) error {
	data, err := msgpack.Marshal(&value)
	if err != nil {
		return err
	}
	return client.Set(ctx, key, data, time.Hour).Err()
}

// loadByHand sends GET, and on a miss runs the loader and sends SET.
// Like typedcache, it loads if the GET fails.
func loadByHand(client *redis.Client, key string, load loader) error {
	data, readErr := client.Get(ctx, key).Bytes()
	if readErr == nil {
		return decodeLogin(data, nil)
	}
	if errors.Is(readErr, redis.Nil) {
		readErr = nil
	}
	value, err := load(ctx)
	if err != nil {
		return err
	}
	return errors.Join(readErr, setByHand(client, key, value))
}

func newAside(l *lab) rueidisaside.TypedCacheAsideClient[login] {
	client := must(rueidisaside.NewClient(rueidisaside.ClientOption{ClientOption: single(l.addr)}))
	l.onClose(client.Close)
	encode := func(value *login) (string, error) {
		data, err := msgpack.Marshal(value)
		return rueidis.BinaryString(data), err
	}
	decode := func(text string) (*login, error) {
		value := new(login)
		return value, msgpack.Unmarshal([]byte(text), value)
	}
	return rueidisaside.NewTypedCacheAsideClient(client, encode, decode)
}

func coldKeys(l *lab) []contender {
	c, client, aside := newCache[login](l, l.addr, typedcache.Options{Prefix: "cold:"}), l.client(l.addr), newAside(l)
	next, prefix := newKeys(), l.prefix+"cold:"
	load, value := loaderTaking(0), newSource().login()
	loadAside := func(context.Context, string) (*login, error) { return &value, nil }
	reset := func() error { return c.Clear(ctx) }
	return []contender{
		{name: ours, reset: reset, verify: throughRedis(c.Stats), op: func(int) error { return errOf(c.GetOrLoad(ctx, next(), load)) }},
		{name: peerAside, reset: reset, op: func(int) error { return errOf(aside.Get(ctx, time.Hour, prefix+next(), loadAside)) }},
		{name: plain, reset: reset, op: func(int) error { return loadByHand(client, prefix+next(), load) }},
	}
}

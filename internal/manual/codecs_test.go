package manual_test

// This file compiles the Go blocks of docs/codecs.md.

import (
	"encoding/base64"
	"encoding/hex"
	"os"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/codec"
	"github.com/typedcache/typedcache/codec/codectest"
	"github.com/typedcache/typedcache/codec/compress"
	"github.com/typedcache/typedcache/codec/encrypt"
)

func _(client *redis.Client) (*typedcache.Typed[Product], error) {
	products, err := typedcache.New[Product](client, typedcache.Options{
		Prefix: "product:",
		TTL:    time.Hour,
		Codec:  codec.Msgpack{},
	})
	return products, err
}

func _() any {
	type Product struct {
		Price  int64 // This was called Cents.
		Banned bool  // This is new.
	}
	return Product{}
}

func _() typedcache.Options {
	opts := typedcache.Options{Prefix: "product:", TTL: time.Hour, Schema: "2"}
	return opts
}

func _(client *redis.Client) error {
	type User struct {
		Name     string
		Password string `json:"-"`
	}

	users, err := typedcache.New[User](client, typedcache.Options{
		Prefix:   "user:",
		TTL:      time.Hour,
		Unstored: []string{"User.Password"}, // This field comes back empty.
	})
	if err != nil {
		return err
	}
	return users.Close()
}

func _() typedcache.Options {
	opts := typedcache.Options{Prefix: "page:", TTL: time.Hour, Codec: compress.Zstd(codec.Msgpack{}, 1024)}
	return opts
}

func _(client *redis.Client) error {
	key, err := hex.DecodeString(os.Getenv("CACHE_KEY")) // Make one with: openssl rand -hex 32
	if err != nil {
		return err
	}
	users, err := typedcache.New[User](client, typedcache.Options{
		Prefix: "user:",
		TTL:    time.Hour,
		Codec:  encrypt.XChaCha20(codec.Msgpack{}, key),
	})
	if err != nil {
		return err
	}
	return users.Close()
}

func _(key []byte) []codec.Codec {
	plain, encrypted := codec.JSON{}, encrypt.XChaCha20(codec.JSON{}, key)

	steps := []codec.Codec{
		codec.Fallback(plain, encrypted), // 1. Every process learns to read both.
		codec.Fallback(encrypted, plain), // 2. New writes are encrypted.
		encrypted,                        // 3. Take this step once the plain entries have expired.
	}
	return steps
}

func _(oldKey, newKey []byte) []codec.Codec {
	steps := []codec.Codec{
		encrypt.XChaCha20(codec.JSON{}, oldKey, newKey), // 1. Every process learns the new key.
		encrypt.XChaCha20(codec.JSON{}, newKey, oldKey), // 2. New writes use it.
		encrypt.XChaCha20(codec.JSON{}, newKey),         // 3. Take this step once the old entries have expired.
	}
	return steps
}

func _() codec.Codec {
	inBase64 := codec.Wrap(codec.JSON{},
		func(data []byte) ([]byte, error) { return base64.StdEncoding.AppendEncode(nil, data), nil },
		func(data []byte) ([]byte, error) { return base64.StdEncoding.AppendDecode(nil, data) },
	)
	return inBase64
}

type myCodec struct{ codec.JSON }

func TestMyCodec(t *testing.T) { codectest.Run(t, myCodec{}) }

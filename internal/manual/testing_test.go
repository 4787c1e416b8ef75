package manual_test

// This file compiles the Go blocks of docs/testing.md.

import (
	"context"
	"errors"
	"fmt"
	"log"
	"testing"
	"time"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/cachetest"
	"github.com/typedcache/typedcache/embedded"
)

func TestNames_Expire(t *testing.T) {
	server := cachetest.New(t)
	names, err := typedcache.New[string](server.Client(), typedcache.Options{
		Prefix: "name:",
		TTL:    time.Hour,
		Jitter: typedcache.NoJitter, // This makes the TTL exact.
	})
	if err != nil {
		t.Fatal(err)
	}
	defer names.Close()

	if err := names.Set(t.Context(), "42", "Teapot"); err != nil {
		t.Fatal(err)
	}
	server.Advance(time.Hour)
	if _, err := names.Get(t.Context(), "42"); !errors.Is(err, typedcache.ErrMiss) {
		t.Errorf("got %v, want a miss", err)
	}
}

func _(ctx context.Context, server *cachetest.Server, names *typedcache.Typed[string]) {
	server.Down()
	fmt.Println(names.Get(ctx, "42")) // The error is typedcache.ErrUnavailable.

	server.Up()
	fmt.Println(names.Get(ctx, "42")) // This works again, and the data is still there.
}

func _() {
	server, err := embedded.Start()
	if err != nil {
		log.Fatal(err)
	}
	defer server.Close() // This closes its clients too.
	client := server.Client()
	log.Print(client)
}

type productCache interface {
	GetOrLoad(ctx context.Context, key string, load func(context.Context) (Product, error), opts ...typedcache.Option) (Product, error)
	Delete(ctx context.Context, keys ...string) error
}

var _ productCache = (*typedcache.Typed[Product])(nil)

package cachetest_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/cachetest"
)

func Example() {
	t := &exampleT{} // In your test, use its own t.
	defer t.end()

	server := cachetest.New(t)
	names, err := typedcache.New[string](server.Client(), typedcache.Options{Prefix: "name:", TTL: time.Hour})
	if err != nil {
		panic(err)
	}
	defer names.Close()
	ctx := context.Background()
	fmt.Println(names.Set(ctx, "42", "Teapot"))

	server.Down()
	_, err = names.Get(ctx, "42")
	fmt.Println("unavailable:", errors.Is(err, typedcache.ErrUnavailable))

	server.Up()
	fmt.Println(names.Get(ctx, "42"))

	server.Advance(time.Hour)
	_, err = names.Get(ctx, "42")
	fmt.Println("expired:", errors.Is(err, typedcache.ErrMiss))
	// Output:
	// <nil>
	// unavailable: true
	// Teapot <nil>
	// expired: true
}

// exampleT has the methods of a test that New needs, because an example is given no test.
type exampleT struct {
	testing.TB
	cleanups []func()
}

func (t *exampleT) Helper()          {}
func (t *exampleT) Cleanup(f func()) { t.cleanups = append(t.cleanups, f) }

func (t *exampleT) end() {
	for _, cleanup := range slices.Backward(t.cleanups) {
		cleanup()
	}
}

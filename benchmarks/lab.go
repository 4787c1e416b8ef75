package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/rueidis"
	"golang.org/x/sync/errgroup"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/codec"
	"github.com/typedcache/typedcache/internal/redistest"
)

var (
	ctx         = context.Background()
	errNoServer = errors.New("no server")
)

// lab is a server, and all that was set up on it. Setting up stops at the first
// error, which check raises as a panic and catch turns back.
type lab struct {
	scale
	addr    string
	nodes   []string // the addresses of the servers that do the work: addr, or a Cluster's
	prefix  string   // of every key, so that nobody else's is touched
	closers []func()
}

// scale is how large the work is. Tests make it small.
type scale struct {
	keys     int           // that a contender reads
	loaders  int           // slow ones, that run at once
	loadTime time.Duration // of each of those
}

var fullScale = scale{keys: 10_000, loaders: 50_000, loadTime: 5 * time.Second}

type setupError struct{ error }

func check(err error) {
	if err != nil {
		panic(setupError{err})
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func catch(fn func()) (err error) {
	defer func() {
		p := recover()
		if failure, ok := p.(setupError); ok {
			err = failure.error
		} else if p != nil {
			panic(p)
		}
	}()
	fn()
	return nil
}

// withLab calls fn with a lab on the server at addr, or on one of its own if that is empty.
func withLab(addr string, size scale, fn func(*lab)) error {
	l := &lab{scale: size, addr: addr, nodes: []string{addr}, prefix: "bench:" + rand.Text()[:6] + ":"}
	defer func() {
		for _, end := range slices.Backward(l.closers) {
			end()
		}
	}()
	return catch(func() {
		if addr == "" {
			l.startServer(newestBinary())
		}
		check(l.client(l.addr).Ping(ctx).Err())
		everything := newCache[string](l, l.addr, typedcache.Options{})
		l.onClose(func() { _ = everything.Clear(ctx) })
		fn(l)
	})
}

func (l *lab) onClose(end func()) { l.closers = append(l.closers, end) }

// forEachKey calls fn with the number of each key, many at once to keep setting up short.
func (l *lab) forEachKey(fn func(i int) error) {
	var group errgroup.Group
	group.SetLimit(64)
	for i := range l.keys {
		group.Go(func() error { return fn(i) })
	}
	check(group.Wait())
}

// client has default options, and is one contender's alone.
func (l *lab) client(addr string) *redis.Client {
	client := redis.NewClient(&redis.Options{Addr: addr})
	l.onClose(func() { _ = client.Close() })
	return client
}

func (l *lab) rueidisClient(opts rueidis.ClientOption) rueidis.Client {
	client := must(rueidis.NewClient(opts))
	l.onClose(client.Close)
	return client
}

// single is rueidis's default options for one server.
func single(addr string) rueidis.ClientOption {
	return rueidis.ClientOption{InitAddress: []string{addr}, ForceSingleClient: true}
}

// distant returns the address of a proxy that holds each reply for a millisecond.
func (l *lab) distant() string {
	proxy := must(redistest.NewProxy(l.addr))
	proxy.Delay(time.Millisecond)
	l.onClose(proxy.Close)
	return proxy.Addr
}

func newCache[T any](l *lab, addr string, opts typedcache.Options) *typedcache.Typed[T] {
	return newCacheOn[T](l, l.client(addr), opts)
}

func newCacheOn[T any](l *lab, client redis.UniversalClient, opts typedcache.Options) *typedcache.Typed[T] {
	opts.Prefix, opts.TTL = l.prefix+opts.Prefix, time.Hour
	if opts.Codec == nil {
		opts.Codec = codec.Msgpack{}
	}
	c := must(typedcache.New[T](client, opts))
	l.onClose(func() { _ = c.Close() })
	return c
}

func numbered(prefix string, n int) []string {
	keys := make([]string, n)
	for i := range keys {
		keys[i] = fmt.Sprint(prefix, i)
	}
	return keys
}

func valuesFor[T any](keys []string, next func() T) map[string]T {
	values := make(map[string]T, len(keys))
	for _, key := range keys {
		values[key] = next()
	}
	return values
}

func errOf[T any](_ T, err error) error { return err }

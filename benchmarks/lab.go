package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/codec"
	"github.com/typedcache/typedcache/internal/redistest"
)

var (
	ctx         = context.Background()
	errNoServer = errors.New("no server: put redis-server on PATH, set " + redistest.ServersVariable + ", or give an address")
)

// lab is a server, and all that was set up on it. Setting up stops at the first
// error, which check raises as a panic and catch turns back.
type lab struct {
	addr    string
	prefix  string // of every key, so that nobody else's is touched
	closers []func()
}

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
func withLab(addr string, fn func(*lab)) error {
	l := &lab{addr: addr, prefix: "bench:" + rand.Text()[:6] + ":"}
	defer func() {
		for _, end := range slices.Backward(l.closers) {
			end()
		}
	}()
	return catch(func() {
		if addr == "" {
			l.startServer()
		}
		check(l.client(l.addr).Ping(ctx).Err())
		everything := newCache[string](l, l.addr, typedcache.Options{})
		l.onClose(func() { _ = everything.Clear(ctx) })
		fn(l)
	})
}

func (l *lab) onClose(end func()) { l.closers = append(l.closers, end) }

func (l *lab) startServer() {
	binaries := redistest.Binaries()
	if len(binaries) == 0 {
		check(errNoServer)
	}
	dir := must(os.MkdirTemp("", "benchmarks"))
	l.onClose(func() { _ = os.RemoveAll(dir) })
	server := must(redistest.Launch(binaries[len(binaries)-1], dir, ""))
	l.onClose(server.Stop)
	l.addr = server.Addr
}

// client has default options, and is one contender's alone.
func (l *lab) client(addr string) *redis.Client {
	client := redis.NewClient(&redis.Options{Addr: addr})
	l.onClose(func() { _ = client.Close() })
	return client
}

// distant returns the address of a proxy that holds each reply for a millisecond.
func (l *lab) distant() string {
	proxy := must(redistest.NewProxy(l.addr))
	proxy.Delay(time.Millisecond)
	l.onClose(proxy.Close)
	return proxy.Addr
}

func newCache[T any](l *lab, addr string, opts typedcache.Options) *typedcache.Typed[T] {
	opts.Prefix, opts.TTL = l.prefix+opts.Prefix, time.Hour
	if opts.Codec == nil {
		opts.Codec = codec.Msgpack{}
	}
	c := must(typedcache.New[T](l.client(addr), opts))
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

func errOf[T any](_ T, err error) error { return err }

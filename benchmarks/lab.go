package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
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

// lab is a server and everything that a row has set up on it. The set-up stops at
// its first error: [check] raises the error as a panic, and [catch] returns it.
type lab struct {
	scale
	addr      string
	nodes     []string // The addresses of the servers that do the work: addr, or those of a Cluster.
	prefix    string   // Every key begins with it, so that nobody else's keys are touched.
	external  bool     // The server is the user's, so the lab must remove its keys.
	oursOnly  bool     // No other library will be measured, so a large data set can leave out their keys.
	filled    bool     // An earlier row has stored the data set.
	processes []*process
	closers   []func()
}

// scale is the size of the work. Tests make it small. Its fields are exported so that
// it can be sent to a baseline as JSON.
type scale struct {
	Keys       int           // The number of keys that most rows read.
	Loaders    int           // The number of slow loaders that run at once.
	LoadTime   time.Duration // The time that a slow loader takes.
	FaultTime  time.Duration // The length of a fault.
	IdleTime   time.Duration // The least time for which a connection is idle before it is dropped.
	SlowReply  time.Duration // The delay of a slow reply.
	OutageTime time.Duration // The length of the outage.
}

var fullScale = scale{
	Keys: 10_000, Loaders: 50_000, LoadTime: 5 * time.Second,
	FaultTime: 3 * time.Second, IdleTime: 11 * time.Second, SlowReply: 200 * time.Millisecond, OutageTime: 10 * time.Second,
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

// withLab calls fn with a lab on the server at addr. If addr is empty, the lab starts its own server.
func withLab(addr string, size scale, fn func(*lab)) error {
	stem := "bench:" + rand.Text()[:6]
	l := &lab{scale: size, addr: addr, nodes: []string{addr}, prefix: stem + ":", external: addr != ""}
	defer l.close()
	return catch(func() {
		if l.external {
			client := l.client(addr)
			check(client.Ping(ctx).Err())
			everything := must(typedcache.New[string](client, typedcache.Options{Prefix: stem, TTL: time.Hour}))
			l.onClose(func() {
				_ = everything.Clear(ctx)
				_ = everything.Close()
			})
		} else {
			l.startServer(newestBinary())
		}
		fn(l)
	})
}

// baselinePrefix is as long as the lab's own prefix, and its keys are removed with the lab's.
func (l *lab) baselinePrefix() string { return strings.TrimSuffix(l.prefix, ":") + "/" }

func (l *lab) onClose(end func()) { l.closers = append(l.closers, end) }

func (l *lab) close() {
	for _, end := range slices.Backward(l.closers) {
		end()
	}
}

// forEachKey calls fn with the number of each key. It makes many calls at once, to keep the set-up short.
func (l *lab) forEachKey(fn func(i int) error) {
	var group errgroup.Group
	group.SetLimit(64)
	for i := range l.Keys {
		group.Go(func() error { return fn(i) })
	}
	check(group.Wait())
}

// client returns a new client with default options. Contenders never share one.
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

// single returns the default options of rueidis for one server.
func single(addr string) rueidis.ClientOption {
	return rueidis.ClientOption{InitAddress: []string{addr}, ForceSingleClient: true}
}

// distance is the delay of the rows whose server is "1 ms away".
const distance = time.Millisecond

func (l *lab) testProxy() *redistest.Proxy {
	proxy := must(redistest.NewProxy(l.addr))
	l.onClose(proxy.Close)
	return proxy
}

// distant returns the address of a proxy that delays each reply by distance.
func (l *lab) distant() string {
	proxy := l.testProxy()
	proxy.Delay(distance)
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

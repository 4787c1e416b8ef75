package e2e_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/internal/conn"
	"github.com/typedcache/typedcache/internal/load"
	"github.com/typedcache/typedcache/internal/redistest"
)

func TestMain(m *testing.M) {
	seedRapid()
	goleak.VerifyTestMain(redistest.Sharing{M: m})
}

const (
	// patient is a Timeout that no busy machine reaches.
	patient = redistest.Patience
	// slack allows for the real time that passes on a real server during a test.
	slack = float64(20 * time.Second)
)

var (
	ctx       = context.Background()
	errSource = errors.New("the source failed")
)

// withTestDefaults makes any report fail t, unless o has an OnError: see expect and reports.
func withTestDefaults(t testing.TB, o typedcache.Options) typedcache.Options {
	o.Prefix, o.TTL, o.Timeout = cmp.Or(o.Prefix, "p:"), cmp.Or(o.TTL, time.Hour), cmp.Or(o.Timeout, patient)
	o.LoadTimeout = cmp.Or(o.LoadTimeout, patient)
	o.Jitter = cmp.Or(o.Jitter, typedcache.NoJitter)
	if o.OnError == nil {
		o.OnError = expect(t)
	}
	return o
}

// closeAtEnd allows for a test that ends in an outage, with removals undone.
func closeAtEnd(t testing.TB, c io.Closer) {
	t.Cleanup(func() {
		if err := c.Close(); err != nil {
			assert.ErrorIs(t, err, typedcache.ErrUnavailable)
		}
	})
}

func newTyped[T any](t testing.TB, client redis.UniversalClient, o typedcache.Options) *typedcache.Typed[T] {
	t.Helper()
	c, err := typedcache.New[T](client, withTestDefaults(t, o))
	require.NoError(t, err)
	closeAtEnd(t, c)
	return c
}

func newHash[T any](t testing.TB, client redis.UniversalClient, mode typedcache.HashMode, fieldPrefix string, o typedcache.Options) *typedcache.HashField[T] {
	t.Helper()
	o = withTestDefaults(t, o)
	h, err := typedcache.NewHashField[T](client, typedcache.HashOptions{
		Prefix: o.Prefix, TTL: o.TTL, Codec: o.Codec, Schema: o.Schema, NotFoundTTL: o.NotFoundTTL, Timeout: o.Timeout,
		Verify: o.Verify, Plain: o.Plain, MaxLoads: o.MaxLoads, SourceLag: o.SourceLag, Observer: o.Observer,
		LoadTimeout: o.LoadTimeout, MaxValueSize: o.MaxValueSize, OnError: o.OnError, FieldPrefix: fieldPrefix, Mode: mode,
		Disabled: o.Disabled,
	})
	require.NoError(t, err)
	closeAtEnd(t, h)
	return h
}

// cache lets one suite test Typed and both modes of HashField.
type cache[T any] interface {
	Get(ctx context.Context, key string) (T, error)
	GetEx(ctx context.Context, key string, ttl time.Duration) (T, error)
	GetDel(ctx context.Context, key string) (T, error)
	Set(ctx context.Context, key string, value T, opts ...typedcache.Option) error
	SetNX(ctx context.Context, key string, value T, opts ...typedcache.Option) (bool, error)
	Update(ctx context.Context, key string, fn func(T, bool) (T, error), opts ...typedcache.Option) (T, error)
	Delete(ctx context.Context, keys ...string) error
	TTL(ctx context.Context, key string) (time.Duration, error)
	Expire(ctx context.Context, key string, ttl time.Duration) error
	Persist(ctx context.Context, key string) error
	GetOrLoad(ctx context.Context, key string, load func(context.Context) (T, error), opts ...typedcache.Option) (T, error)
	Stats() typedcache.Stats
	Close() error
}

// inHash keeps each key as a field of the hash "h".
type inHash[T any] struct{ *typedcache.HashField[T] }

func (h inHash[T]) Get(ctx context.Context, k string) (T, error) { return h.HashField.Get(ctx, "h", k) }
func (h inHash[T]) GetEx(ctx context.Context, k string, ttl time.Duration) (T, error) {
	return h.HashField.GetEx(ctx, "h", k, ttl)
}
func (h inHash[T]) GetDel(ctx context.Context, k string) (T, error) {
	return h.HashField.GetDel(ctx, "h", k)
}
func (h inHash[T]) Set(ctx context.Context, k string, v T, o ...typedcache.Option) error {
	return h.HashField.Set(ctx, "h", k, v, o...)
}
func (h inHash[T]) SetNX(ctx context.Context, k string, v T, o ...typedcache.Option) (bool, error) {
	return h.HashField.SetNX(ctx, "h", k, v, o...)
}
func (h inHash[T]) Update(ctx context.Context, k string, fn func(T, bool) (T, error), o ...typedcache.Option) (T, error) {
	return h.HashField.Update(ctx, "h", k, fn, o...)
}
func (h inHash[T]) Delete(ctx context.Context, k ...string) error {
	return h.HashField.Delete(ctx, "h", k...)
}
func (h inHash[T]) TTL(ctx context.Context, k string) (time.Duration, error) {
	return h.HashField.TTL(ctx, "h", k)
}
func (h inHash[T]) Expire(ctx context.Context, k string, ttl time.Duration) error {
	return h.HashField.Expire(ctx, "h", k, ttl)
}
func (h inHash[T]) Persist(ctx context.Context, k string) error {
	return h.HashField.Persist(ctx, "h", k)
}
func (h inHash[T]) GetOrLoad(ctx context.Context, k string, load func(context.Context) (T, error), o ...typedcache.Option) (T, error) {
	return h.HashField.GetOrLoad(ctx, "h", k, load, o...)
}

// backend is a server, and where on it entries are kept.
type backend struct {
	*redistest.Server
	mode typedcache.HashMode // HashAuto stands for whole keys.
}

func (p backend) hashed() bool { return p.mode != typedcache.HashAuto }

var placeNames = map[typedcache.HashMode]string{typedcache.HashAuto: "keys", typedcache.HashNative: "native", typedcache.HashFallback: "fallback"}

func modesOf(s *redistest.Server) []typedcache.HashMode {
	if s.FieldExpiry() {
		return []typedcache.HashMode{typedcache.HashFallback, typedcache.HashNative}
	}
	return []typedcache.HashMode{typedcache.HashFallback}
}

func inBackends(t *testing.T, s *redistest.Server, modes []typedcache.HashMode, test func(*testing.T, backend)) {
	for _, mode := range modes {
		s.Do("flushall")
		t.Run(placeNames[mode], func(t *testing.T) { test(t, backend{s, mode}) })
	}
}

// everywhere runs test on each server, with keys and with each mode of hash fields.
func everywhere(t *testing.T, test func(*testing.T, backend)) {
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		inBackends(t, s, append(modesOf(s), typedcache.HashAuto), test)
	})
}

func everywhereReal(t *testing.T, test func(*testing.T, backend)) {
	redistest.EachReal(t, func(t *testing.T, s *redistest.Server) {
		inBackends(t, s, append(modesOf(s), typedcache.HashAuto), test)
	})
}

func inEachMode(t *testing.T, test func(*testing.T, backend)) {
	redistest.Each(t, func(t *testing.T, s *redistest.Server) { inBackends(t, s, modesOf(s), test) })
}

// open returns a cache on a client of its own, as another process would have.
func open[T any](t testing.TB, p backend, o typedcache.Options) cache[T] {
	t.Helper()
	return openOn[T](t, p, p.Client(), o)
}

func openOn[T any](t testing.TB, p backend, client redis.UniversalClient, o typedcache.Options) cache[T] {
	t.Helper()
	if p.hashed() {
		return inHash[T]{newHash[T](t, client, p.mode, "", o)}
	}
	return newTyped[T](t, client, o)
}

// raw returns the stored bytes, or "".
func (p backend) raw(key string) string {
	if p.hashed() {
		return p.Admin.HGet(ctx, "p:h", key).Val()
	}
	return p.Admin.Get(ctx, "p:"+key).Val()
}

// plant and remove act as another program would.
func (p backend) plant(key, raw string) {
	if p.hashed() {
		p.Do("hset", "p:h", key, raw)
	} else {
		p.Do("set", "p:"+key, raw)
	}
}

func (p backend) remove(key string) {
	if p.hashed() {
		p.Do("hdel", "p:h", key)
	} else {
		p.Do("del", "p:"+key)
	}
}

type answer[T any] struct {
	value T
	err   error
}

func is[T any](value T, err error) answer[T] { return answer[T]{value, err} }

func ok[T any](value T) answer[T] { return answer[T]{value: value} }

func errOf[T any](_ T, err error) error { return err }

func async[T any](fn func() (T, error)) <-chan answer[T] {
	done := make(chan answer[T], 1)
	go func() { done <- is(fn()) }()
	return done
}

func returning[T any](value T) func(context.Context) (T, error) {
	return func(context.Context) (T, error) { return value, nil }
}

func failing[T any](err error) func(context.Context) (T, error) {
	return func(context.Context) (zero T, _ error) { return zero, err }
}

func forbidden[T any](t testing.TB) func(context.Context) (T, error) {
	return func(context.Context) (zero T, _ error) {
		t.Error("the loader was called")
		return zero, errSource
	}
}

// gate is a loader that waits until the test gives it a result.
type gate[T any] struct {
	entered chan context.Context
	results chan answer[T]
	calls   atomic.Int64
}

func newGate[T any]() *gate[T] {
	return &gate[T]{entered: make(chan context.Context, 1000), results: make(chan answer[T], 1000)}
}

func (g *gate[T]) load(ctx context.Context) (zero T, _ error) {
	g.calls.Add(1)
	g.entered <- ctx
	select {
	case r := <-g.results:
		return r.value, r.err
	case <-ctx.Done():
		return zero, ctx.Err()
	}
}

// startLoad starts a load of key, and returns once its loader runs. finish lets it
// return a result, and gives what its caller got.
func startLoad[T any](t testing.TB, c cache[T], key string, opts ...typedcache.Option) (finish func(T, error) answer[T]) {
	t.Helper()
	g := newGate[T]()
	done := async(func() (T, error) { return c.GetOrLoad(ctx, key, g.load, opts...) })
	select {
	case <-g.entered:
	case r := <-done:
		t.Fatalf("GetOrLoad returned %v without loading", r)
	}
	return func(value T, err error) answer[T] {
		g.results <- is(value, err)
		return <-done
	}
}

// awaitMisses returns once n reads of c have found no value.
func awaitMisses[T any](t testing.TB, c cache[T], n int) {
	t.Helper()
	redistest.Eventually(t, "the callers have missed", func() bool { return c.Stats().Misses >= uint64(n) })
}

// join calls GetOrLoad, and returns once that waits for the load that is running.
func join[T any](ctx context.Context, t testing.TB, c cache[T], key string, load func(context.Context) (T, error), opts ...typedcache.Option) <-chan answer[T] {
	t.Helper()
	return joinWith(ctx, t, func(ctx context.Context) (T, error) { return c.GetOrLoad(ctx, key, load, opts...) })
}

// joinWith is join for any call that loads.
func joinWith[T any](ctx context.Context, t testing.TB, call func(context.Context) (T, error)) <-chan answer[T] {
	t.Helper()
	var waits atomic.Bool
	done := async(func() (T, error) { return call(load.TraceWaits(ctx, func() { waits.Store(true) })) })
	redistest.Eventually(t, "the caller waits", func() bool { return len(done) > 0 || waits.Load() })
	return done
}

func together(n int, fn func(i int)) {
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() { fn(i) })
	}
	wg.Wait()
}

func names(n int) []string {
	keys := make([]string, n)
	for i := range keys {
		keys[i] = fmt.Sprint("k", i)
	}
	return keys
}

func assertTTL[T any](t testing.TB, c cache[T], key string, want time.Duration) {
	t.Helper()
	got, err := c.TTL(ctx, key)
	if assert.NoError(t, err) {
		assert.InDelta(t, want, got, slack, "the TTL is %v, not %v", got, want)
		assert.LessOrEqual(t, got, want)
	}
}

func add(n int) func(int, bool) (int, error) {
	return func(old int, _ bool) (int, error) { return old + n, nil }
}

func heapSize() int64 {
	runtime.GC()
	runtime.GC() // A sync.Pool frees its items only at the second collection.
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	return int64(memory.HeapAlloc)
}

// awaitQueued returns once n calls are waiting in the queues of client for a pipeline to take them.
func awaitQueued(t testing.TB, client redis.UniversalClient, n int) {
	t.Helper()
	c, err := conn.New(client, 0)
	require.NoError(t, err)
	defer c.Close()
	redistest.Eventually(t, strconv.Itoa(n)+" calls are queued", func() bool { return c.Queued() >= n })
}

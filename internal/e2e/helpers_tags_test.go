package e2e_test

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/internal/redistest"
)

// site is one server, or the servers of a topology.
type site struct{ redistest.Topology }

func siteOf(s *redistest.Server) site {
	return site{redistest.Topology{Servers: []*redistest.Server{s}, Client: func() redis.UniversalClient { return s.Client() }}}
}

// onEachSite runs the tests on every server and every topology, which are started once for all.
func onEachSite(t *testing.T, tests map[string]func(*testing.T, site)) {
	runAll := func(t *testing.T, s site) {
		for _, name := range slices.Sorted(maps.Keys(tests)) {
			for _, server := range s.Servers {
				server.Do("flushall")
			}
			t.Run(name, func(t *testing.T) { tests[name](t, s) })
		}
	}
	t.Run("servers", func(t *testing.T) {
		redistest.Each(t, func(t *testing.T, s *redistest.Server) { runAll(t, siteOf(s)) })
	})
	t.Run("topologies", func(t *testing.T) {
		redistest.EachTopology(t, func(t *testing.T, top redistest.Topology) { runAll(t, site{top}) })
	})
}

func (s site) advance(d time.Duration) {
	for _, server := range s.Servers {
		server.Advance(d)
	}
}

// tagged is a process: a client, its Tags and a cache with them.
type tagged[T any] struct {
	*typedcache.Typed[T]
	tags   *typedcache.Tags
	client redis.UniversalClient
	// around, if it is set, wraps each of the client's round trips.
	around atomic.Pointer[redistest.Hook]
}

func newTags(t testing.TB, client redis.UniversalClient, o typedcache.TagOptions) *typedcache.Tags {
	o.Prefix, o.Timeout = "tag:", cmp.Or(o.Timeout, patient)
	if o.OnError == nil {
		o.OnError = expect(t)
	}
	tags, err := typedcache.NewTags(client, o)
	require.NoError(t, err)
	closeAtEnd(t, tags)
	return tags
}

func openTagged[T any](t testing.TB, client redis.UniversalClient, o opts) *tagged[T] {
	c := &tagged[T]{client: client, tags: newTags(t, client, typedcache.TagOptions{Timeout: o.Timeout, SourceLag: o.SourceLag, OnError: o.OnError})}
	redistest.AddHook(client, func(ctx context.Context, cmds []redis.Cmder, send func() error) error {
		if around := c.around.Load(); around != nil {
			return (*around)(ctx, cmds, send)
		}
		return send()
	})
	o.Tags = c.tags
	c.Typed = newTyped[T](t, client, o)
	return c
}

func (c *tagged[T]) hook(around redistest.Hook) { c.around.Store(&around) }

func (c *tagged[T]) invalidate(t testing.TB, tags ...string) {
	t.Helper()
	assert.NoError(t, c.tags.Invalidate(ctx, tags...))
}

// beforeTrip calls fn just before the client's nth round trip from now on, counted from 1.
func (c *tagged[T]) beforeTrip(n int64, fn func()) (trips *atomic.Int64) {
	trips = new(atomic.Int64)
	c.hook(func(_ context.Context, _ []redis.Cmder, send func() error) error {
		if trips.Add(1) == n {
			fn()
		}
		return send()
	})
	return trips
}

// tagging is a loader that names its tags after it has its result.
func tagging[T any](load func(context.Context) (T, error), tags ...string) func(context.Context) (T, error) {
	return func(ctx context.Context) (T, error) {
		defer typedcache.AddTags(ctx, tags...)
		return load(ctx)
	}
}

// startTaggingLoad is startLoad with a loader that adds tags at its end.
func startTaggingLoad[T any](c cache[T], key string, tags ...string) (finish func(T, error) answer[T]) {
	g := newGate[T]()
	done := async(func() (T, error) { return c.GetOrLoad(ctx, key, tagging(g.load, tags...)) })
	<-g.entered
	return func(value T, err error) answer[T] {
		g.results <- is(value, err)
		return <-done
	}
}

func tagHash(tag string) []byte {
	sum := sha256.Sum256([]byte(tag))
	return sum[:16]
}

func tagKey(tag string) string { return fmt.Sprintf("tag:t:%x", tagHash(tag)) }

const logKey = "tag:log"

var withTags = typedcache.WithTags

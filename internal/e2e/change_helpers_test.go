package e2e_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/internal/store/entry"
)

// guarded is one process's cache, with the way that a Change removes its entries.
type guarded struct {
	cache[int]
	client redis.UniversalClient
	remove func(ctx context.Context, keys ...string) error
	label  func(ctx context.Context, key string) // A loader calls this so that remove reaches its entry.
	raw    func(key string) string               // This returns what is stored where the hold goes.
}

func (g guarded) load(ctx context.Context, key string, load func(context.Context) (int, error)) answer[int] {
	return is(g.GetOrLoad(ctx, key, func(ctx context.Context) (int, error) {
		defer g.label(ctx, key)
		return load(ctx)
	}))
}

// labelled returns the options with which a write lets remove reach its entry.
func (g guarded) labelled(key string) []typedcache.Option {
	if _, hasTags := g.cache.(*tagged[int]); hasTags {
		return []typedcache.Option{withTags(key)}
	}
	return nil
}

func (g guarded) set(key string, value int) error { return g.Set(ctx, key, value, g.labelled(key)...) }

// startSlowLoad starts a load, and returns once its loader runs.
func (g guarded) startSlowLoad(key string) (finish func(int) answer[int]) {
	gate := newGate[int]()
	done := make(chan answer[int], 1)
	go func() { done <- g.load(ctx, key, gate.load) }()
	<-gate.entered
	return func(value int) answer[int] {
		gate.results <- ok(value)
		return <-done
	}
}

func (g guarded) isHeld(key string) bool { return entry.IsHold(g.raw(key)) }

// stores reports whether a load of key is stored. The first may only finish a lapsed hold.
func (g guarded) stores(t *testing.T, key string, value int) bool {
	t.Helper()
	for range 2 {
		assert.Equal(t, ok(value), g.load(ctx, key, returning(value)))
	}
	return is(g.Get(ctx, key)) == ok(value)
}

// arena is a site, and one kind of cache on it.
type arena struct {
	site
	open func(t *testing.T, o opts) guarded
}

func guardedKinds(s site) map[string]func(*testing.T, opts) guarded {
	noLabel := func(context.Context, string) {}
	kinds := map[string]func(*testing.T, opts) guarded{
		"keys": func(t *testing.T, o opts) guarded {
			client := s.Client()
			c := newTyped[int](t, client, o)
			keyed := typedcache.Keyed(c, strings.Clone)
			return guarded{c, client, keyed.Delete, noLabel, func(key string) string { return client.Get(ctx, "p:"+key).Val() }}
		},
		"tags": func(t *testing.T, o opts) guarded {
			c := openTagged[int](t, s.Client(), o)
			label := func(ctx context.Context, key string) { typedcache.AddTags(ctx, key) }
			return guarded{c, c.client, c.tags.Invalidate, label, func(key string) string { return c.client.Get(ctx, tagKey(key)).Val() }}
		},
	}
	for _, mode := range modesOf(s.Servers[0]) {
		kinds[placeNames[mode]] = func(t *testing.T, o opts) guarded {
			client := s.Client()
			c := inHash[int]{newHash[int](t, client, mode, "", o)}
			return guarded{c, client, c.Delete, noLabel, func(key string) string { return client.HGet(ctx, "p:h", key).Val() }}
		}
	}
	return kinds
}

// inEachArena runs the tests for keys, tags and both modes of hashes, on every server and topology.
func inEachArena(t *testing.T, tests map[string]func(*testing.T, arena)) {
	onSites := map[string]func(*testing.T, site){}
	for name, test := range tests {
		onSites[name] = func(t *testing.T, s site) {
			for kind, open := range guardedKinds(s) {
				for _, server := range s.Servers {
					server.Do("flushall")
				}
				t.Run(kind, func(t *testing.T) { test(t, arena{s, open}) })
			}
		}
	}
	onEachSite(t, onSites)
}

// beginChange returns once a Change has removed keys. finish lets its fn return.
func beginChange(t *testing.T, g guarded, keys ...string) (finish func(error)) {
	t.Helper()
	removed, result, done := make(chan error), make(chan error), make(chan struct{})
	go func() {
		defer close(done)
		_ = typedcache.Change(ctx, func(ctx context.Context) error {
			removed <- g.remove(ctx, keys...)
			return <-result
		})
	}()
	assert.NoError(t, <-removed)
	return func(err error) {
		result <- err
		<-done
	}
}

// advanceKeepingLeases moves the clock as if the process had gone on renewing a tagged load's lease, and keeps the log from expiring.
func advanceKeepingLeases(a arena, key string, d time.Duration) {
	client := a.Client()
	if entry.Parse(client.Get(ctx, "p:"+key).Val()).Kind == entry.Lease {
		client.Expire(ctx, "p:"+key, d+time.Minute)
		client.Expire(ctx, logKey, d+time.Minute)
	}
	a.advance(d)
}

package e2e_test

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/codec"
	"github.com/typedcache/typedcache/internal/redistest"
)

// loadWorld is a cache with random options, and another process that writes to its entries.
type loadWorld struct {
	t *testing.T
	backend
	o             opts
	client        redis.UniversalClient
	cache, writer cache[article]
	writerTags    *typedcache.Tags // It is nil unless the cache has Tags.
	parts         cache[int]       // A loader may build on its entries.
	disabled      atomic.Bool
}

var optionSetters = map[string]func(w *loadWorld){
	"Jitter":               func(w *loadWorld) { w.o.Jitter = 0.5 },
	"Codec":                func(w *loadWorld) { w.o.Codec = codec.Msgpack{} },
	"Schema":               func(w *loadWorld) { w.o.Schema = "2" },
	"Plain":                func(w *loadWorld) { w.o.Plain = true },
	"Verify":               func(w *loadWorld) { w.o.Verify = true },
	"NotFoundTTL":          func(w *loadWorld) { w.o.NotFoundTTL = time.Hour },
	"MaxLoads":             func(w *loadWorld) { w.o.MaxLoads = 1 },
	"SourceLag":            func(w *loadWorld) { w.o.SourceLag = time.Hour },
	"StaleWhileRevalidate": func(w *loadWorld) { w.o.StaleWhileRevalidate = time.Hour },
	"StaleIfError":         func(w *loadWorld) { w.o.StaleIfError, w.o.StaleAfter = time.Hour, time.Millisecond },
	"OutageTTL":            func(w *loadWorld) { w.o.OutageTTL = time.Hour },
	"Audit":                func(w *loadWorld) { w.o.Audit = 1 },
	"Observer": func(w *loadWorld) {
		w.o.Observer = func(ctx context.Context, _ typedcache.Op) (context.Context, func(typedcache.Outcome)) {
			return ctx, func(typedcache.Outcome) {}
		}
	},
	"Local": func(w *loadWorld) {
		if w.Real() {
			w.o = withLocal(w.o)
		}
	},
}

func drawLoadWorld(t *testing.T, draws *rapid.T, p backend, hasTags bool) *loadWorld {
	p.Do("flushall")
	w := &loadWorld{t: t, backend: p, client: p.Client()}
	w.o = opts{MaxValueSize: smallValues, Disabled: w.disabled.Load, OnError: func(context.Context, error) {}}
	for _, name := range slices.Sorted(maps.Keys(optionSetters)) {
		if rapid.Bool().Draw(draws, name) {
			optionSetters[name](w)
		}
	}
	writer, writerClient := opts{Codec: w.o.Codec, Schema: w.o.Schema, Plain: w.o.Plain}, p.Client()
	if hasTags {
		w.o.Tags, w.writerTags = newTags(t, w.client, typedcache.TagOptions{}), newTags(t, writerClient, typedcache.TagOptions{})
		writer.Tags = w.writerTags
	}
	w.cache, w.writer = openOn[article](t, p, w.client, w.o), openOn[article](t, p, writerClient, writer)
	w.parts = newTyped[int](t, w.client, opts{Prefix: "part:"})
	return w
}

// during begins a Change that makes remove, and returns the function that ends it.
func (w *loadWorld) during(remove func(ctx context.Context, keys ...string) error, key string) (end func()) {
	finish := beginChange(w.t, guarded{remove: remove}, key)
	return func() { finish(nil) }
}

// everyCaller is the number of loads if callers share nothing.
const everyCaller = -1

// obstacle is something that may keep a load's result from being stored, with what must follow from it.
type obstacle struct {
	before    func() (end func())
	meanwhile func() // It runs during the first load.
	inLoader  func(ctx context.Context, result *article) error
	path      string // It is a key of loadPaths.

	// loads is how many loads answer any number of callers. All but the first caller get the last.
	loads int
	err   error
	// stored is true if the last load's result is stored, or at least remembered.
	stored bool
	// overtakes is true if the second load does not wait for the first.
	overtakes bool
	// leasesRefused is as in [stampede].
	leasesRefused bool
}

// obstacles returns those that can occur in w. The tag of an entry is its key.
func (w *loadWorld) obstacles(key func() string) map[string]obstacle {
	returns := func(err error) func(context.Context, *article) error {
		return func(context.Context, *article) error { return err }
	}
	readPart := func(ctx context.Context, _ *article) error { return errOf(w.parts.GetOrLoad(ctx, key(), returning(1))) }
	all := map[string]obstacle{
		"none":        {loads: 1, stored: true},
		"failure":     {inLoader: returns(errSource), loads: 1, err: errSource},
		"not found":   {inLoader: returns(typedcache.ErrNotFound), loads: 1, err: typedcache.ErrNotFound, stored: w.o.NotFoundTTL > 0},
		"deleted":     {meanwhile: func() { assert.NoError(w.t, w.writer.Delete(ctx, key())) }, loads: 2, stored: true, overtakes: true},
		"held":        {before: func() func() { return w.during(w.writer.Delete, key()) }, loads: 2},
		"held part":   {before: func() func() { return w.during(w.parts.Delete, key()) }, inLoader: readPart, loads: 1},
		"Bypass":      {path: "Bypass", loads: everyCaller},
		"in a Change": {path: "in a Change", loads: everyCaller},
		"private":     {inLoader: func(ctx context.Context, _ *article) error { typedcache.OverrideTTL(ctx, 0); return nil }, loads: everyCaller},
		"bypassed part": {
			inLoader: func(ctx context.Context, a *article) error { return readPart(typedcache.Bypass(ctx), a) }, loads: everyCaller,
		},
		"Disabled": {loads: 2, before: func() func() {
			w.disabled.Store(true)
			return func() { w.disabled.Store(false) }
		}},
	}
	for name, spoil := range unstorable {
		o := obstacle{inLoader: func(_ context.Context, a *article) error { spoil(a); return nil }, loads: 1}
		if w.o.Verify && name != "too large" {
			o.err = typedcache.ErrLossy
		}
		if w.o.Codec == nil || name == "too large" { // MessagePack can store the others.
			all[name] = o
		}
	}
	badTag := obstacle{inLoader: func(ctx context.Context, _ *article) error { typedcache.AddTags(ctx, ""); return nil }, loads: 1}
	if w.writerTags != nil {
		badTag.loads = 2 // Nobody can tell whether the first result was invalidated.
		all["invalidated"] = obstacle{meanwhile: func() { assert.NoError(w.t, w.writerTags.Invalidate(ctx, key())) }, loads: 2, stored: true}
		all["held tag"] = obstacle{before: func() func() { return w.during(w.writerTags.Invalidate, key()) }, loads: 2}
	}
	all["bad tag"] = badTag
	if w.o.SourceLag > 0 {
		all["lag"] = obstacle{loads: 2, before: func() func() {
			assert.NoError(w.t, w.cache.Delete(ctx, key()))
			return func() {}
		}}
	}
	if w.Real() {
		// With MaxLoads, callers ask for the lease only when the first load has given up its slot.
		all["full server"] = obstacle{loads: 1 + w.o.MaxLoads, leasesRefused: w.o.MaxLoads == 0, before: func() func() {
			w.Do("config", "set", "maxmemory", 1)
			return func() { w.Do("config", "set", "maxmemory", 0) }
		}}
	}
	return all
}

// outage must come last, because it does not end.
func (w *loadWorld) outage() obstacle {
	return obstacle{loads: 1, stored: w.o.OutageTTL > 0 && !w.hashed(), before: func() func() {
		sever(w.client).Store(true)
		redistest.Eventually(w.t, "the breaker is open", func() bool { return errOf(w.cache.Get(ctx, "k")) != nil && w.cache.Stats().Unavailable })
		return func() {}
	}}
}

// loadCall is one of the ways to ask for a key.
type loadCall struct{ inBatch, tagsInLoader bool }

func (w *loadWorld) call(ctx context.Context, how loadCall, key string, load func(context.Context) (article, error)) (article, error) {
	var options []typedcache.Option
	if w.writerTags != nil && how.tagsInLoader {
		load = tagging(load, key)
	} else if w.writerTags != nil {
		options = append(options, withTags(key))
	}
	typed, isTyped := w.cache.(*typedcache.Typed[article])
	if !isTyped || !how.inBatch {
		return w.cache.GetOrLoad(ctx, key, load, options...)
	}
	rows, err := typed.GetManyOrLoad(ctx, []string{key}, func(ctx context.Context, _ []string) (map[string]article, error) {
		a, err := load(ctx)
		if errors.Is(err, typedcache.ErrNotFound) {
			return map[string]article{}, nil
		}
		return map[string]article{key: a}, err
	}, options...)
	if err == nil && len(rows) == 0 {
		err = typedcache.ErrNotFound
	}
	return rows[key], err
}

// check sends a stampede at key. Each result says which load it came from.
func (w *loadWorld) check(t *rapid.T, key string, o obstacle) {
	how := loadCall{rapid.Bool().Draw(t, "in a batch"), rapid.Bool().Draw(t, "tags in the loader")}
	s, got := newStampede(), make([]answer[article], rapid.IntRange(3, 12).Draw(t, "callers"))
	s.leasesRefused = o.leasesRefused
	end, meanwhile, waits := func() {}, func() {}, int64(2)
	if o.before != nil {
		end = o.before()
	}
	if o.meanwhile != nil {
		meanwhile = o.meanwhile
	}
	if o.overtakes {
		waits = 1
	} else if o.path != "" {
		waits = 0
	}
	before := w.cache.Stats()
	s.run(w.t, len(got), waits, meanwhile, func(ctx context.Context, i int) {
		got[i].err = loadPaths[cmp.Or(o.path, "plain")](ctx, func(ctx context.Context) (err error) {
			got[i].value, err = w.call(ctx, how, key, func(ctx context.Context) (_ article, err error) {
				a := newArticle()
				if o.inLoader != nil {
					err = o.inLoader(ctx, &a)
				}
				a.Counts["load"] = s.pause()
				return a, err
			})
			return err
		})
	})
	end()

	loads, want := o.loads, append([]int{1}, slices.Repeat([]int{o.loads}, len(got)-1)...)
	if loads == everyCaller {
		loads = len(got)
		for i := range want {
			want[i] = i + 1
		}
	}
	require.EqualValues(t, loads, w.cache.Stats().Loads-before.Loads, "%s: Loads", key)
	var from []int
	for _, answer := range got {
		require.ErrorIs(t, answer.err, o.err, key)
		from = append(from, answer.value.Counts["load"])
	}
	if o.err == nil {
		slices.Sort(from[1:])
		require.Equal(t, want, from, key)
		if o.stored && !w.cache.Stats().Unavailable {
			loads--
		}
		require.EqualValues(t, loads, w.cache.Stats().NotStored-before.NotStored, "%s: NotStored", key)
	}
	w.checkNextCall(t, how, key, o)
}

func (w *loadWorld) checkNextCall(t *rapid.T, how loadCall, key string, o obstacle) {
	var next answer[article]
	if o.stored && w.o.Audit > 0 && !w.cache.Stats().Unavailable {
		next = is(w.cache.Get(ctx, key)) // An audit's load would be counted for the next key.
	} else {
		next = is(w.call(ctx, how, key, returning(newArticle())))
	}
	if !o.stored {
		require.Equal(t, ok(newArticle()), next, "%s: the next call loads", key)
		return
	}
	require.ErrorIs(t, next.err, o.err, key)
	if o.err == nil {
		require.Equal(t, o.loads, next.value.Counts["load"], "%s: the next call is a hit", key)
	}
}

func TestModel_LoadsWithEachOptionAndEachReasonNotToStore(t *testing.T) {
	t.Parallel()
	everywhere(t, func(t *testing.T, p backend) {
		for _, hasTags := range slices.Compact([]bool{false, !p.hashed()}) {
			rapid.Check(t, func(draws *rapid.T) {
				w := drawLoadWorld(t, draws, p, hasTags)
				defer func() { assert.NoError(t, w.cache.Close()) }()
				var key string
				obstacles := w.obstacles(func() string { return key })
				for _, key = range slices.Sorted(maps.Keys(obstacles)) {
					w.check(draws, key, obstacles[key])
				}
				w.check(draws, "outage", w.outage())
			})
		}
	})
}

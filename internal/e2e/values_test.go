package e2e_test

import (
	"math"
	"math/big"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/cachetest"
	"github.com/typedcache/typedcache/codec"
	"github.com/typedcache/typedcache/internal/redistest"
)

func roundTrips[T any](t *testing.T, p backend, c codec.Codec, values ...T) {
	t.Helper()
	cache := open[T](t, p, opts{Codec: c})
	for _, value := range values {
		require.NoError(t, cache.Set(ctx, "k", value))
		assert.Equal(t, ok(value), is(cache.GetOrLoad(ctx, "k", forbidden[T](t))))
		assert.Equal(t, ok(value), is(cache.GetEx(ctx, "k", time.Hour)))
		assert.Equal(t, ok(value), is(cache.GetDel(ctx, "k")))
		assert.Equal(t, ok(value), is(cache.GetOrLoad(ctx, "k", returning(value))))
		assert.Equal(t, ok(value), is(cache.Update(ctx, "k", func(old T, found bool) (T, error) {
			assert.True(t, found)
			return old, nil
		})))
	}
}

type user struct {
	Name string `json:"name"`
	Age  int    `json:"age"`
}

func TestValues_EmptyNilAndZeroAreHits(t *testing.T) {
	t.Parallel()
	everywhere(t, func(t *testing.T, p backend) {
		for _, c := range []codec.Codec{codec.JSON{}, codec.Msgpack{}} {
			roundTrips(t, p, c, "")
			roundTrips(t, p, c, 0, 49)
			roundTrips(t, p, c, false)
			roundTrips(t, p, c, struct{}{})
			roundTrips(t, p, c, nil, &user{})
			roundTrips(t, p, c, nil, []int{})
			roundTrips(t, p, c, nil, map[string]int{})
		}
	})
}

func TestValues_NoRawValueIsTakenForAHeader(t *testing.T) {
	t.Parallel()
	everywhere(t, func(t *testing.T, p backend) {
		roundTrips(t, p, codec.Raw{}, "", "\x00", "\xc1", "\xc1\x01n\x00", "\xc1\x01lt\x00\x01x\x00", "\xc1\x02", "\xc1\x01vd\x00\x011\x00", "\xff\xc1")
		roundTrips(t, p, codec.Raw{}, []byte{}, []byte{0xc1, 1, 'v', 0})
	})
}

func TestJSON_IsSharedWithOtherPrograms(t *testing.T) {
	t.Parallel()
	everywhere(t, func(t *testing.T, p backend) {
		c := open[user](t, p, opts{Plain: true})
		p.plant("k", ` {"age": 7, "name": "x", "more": null}`)
		assert.Equal(t, ok(user{"x", 7}), is(c.Get(ctx, "k")))
		require.NoError(t, c.Set(ctx, "k", user{"y", 8}))
		if p.mode != typedcache.HashFallback {
			assert.JSONEq(t, `{"name":"y","age":8}`, p.raw("k"))
		}
	})
}

func TestValues_BadBytesAreAnErrorAndAreReplaced(t *testing.T) {
	t.Parallel()
	const asJSON, asMsgpack = `["secret"]`, "\x91\xa6secret"
	bad := map[codec.Codec][]string{
		codec.JSON{}:    {"", asJSON[:8], asMsgpack, `"secret"`, "secret", strings.Repeat("[", 100_000), "\xc1"},
		codec.Msgpack{}: {"", asMsgpack[:5], asJSON, "\xa6secret", "\xdd\xff\xff\xff\xff", strings.Repeat("\x91", 100_000) + "\x90"},
	}
	everywhere(t, func(t *testing.T, p backend) {
		for c, inputs := range bad {
			var reported reports
			cache := open[[]string](t, p, opts{Codec: c, MaxValueSize: 200_000, OnError: reported.add})
			for i, raw := range append(inputs[:len(inputs):len(inputs)], strings.Repeat("secret", 40_000)) {
				want := typedcache.ErrCorrupt
				if i == len(inputs) {
					want = typedcache.ErrTooLarge
				}
				p.plant("k", raw)
				got, err := cache.Get(ctx, "k")
				require.ErrorIs(t, err, want)
				assert.Nil(t, got)
				assert.Equal(t, ok([]string{"new"}), is(cache.GetOrLoad(ctx, "k", returning([]string{"new"}))))
				assert.Equal(t, ok([]string{"new"}), is(cache.Get(ctx, "k")))
				require.ErrorIs(t, reported.all(), want)
				assert.NotContains(t, err.Error()+reported.all().Error(), "secret")
			}
			assert.EqualValues(t, 2*(len(inputs)+1), cache.Stats().DecodeErrors)
		}
	})
}

func TestValues_ThatCannotBeStored(t *testing.T) {
	t.Parallel()
	everywhere(t, func(t *testing.T, p backend) {
		var reported reports
		text, long := open[string](t, p, opts{MaxValueSize: 10, OnError: reported.add}), strings.Repeat("x", 11)
		require.NoError(t, text.Set(ctx, "k", "old"))
		require.ErrorIs(t, text.Set(ctx, "k", long), typedcache.ErrTooLarge)
		assert.Equal(t, ok("old"), is(text.Get(ctx, "k")))
		assert.Equal(t, ok(long), is(text.GetOrLoad(ctx, "new", returning(long))))
		require.ErrorIs(t, reported.all(), typedcache.ErrTooLarge)

		var unencodable reports
		number := open[float64](t, p, opts{OnError: unencodable.add})
		require.ErrorContains(t, number.Set(ctx, "new", math.NaN()), "NaN")
		assert.Equal(t, ok(math.Inf(1)), is(number.GetOrLoad(ctx, "new", returning(math.Inf(1)))))
		require.ErrorIs(t, unencodable.all(), typedcache.ErrLossy)
		assert.Empty(t, p.raw("new"))

		panics := codec.Funcs(func(any) ([]byte, error) { panic("secret") }, func([]byte, any) error { panic("secret") })
		broken := open[string](t, p, opts{Codec: panics})
		for _, err := range []error{broken.Set(ctx, "k", ""), errOf(broken.Get(ctx, "k"))} {
			require.ErrorContains(t, err, "panicked")
			assert.NotContains(t, err.Error(), "secret")
		}
	})
}

func TestSchema_OthersAreMissesAndShareADelete(t *testing.T) {
	t.Parallel()
	everywhere(t, func(t *testing.T, p backend) {
		caches := []cache[int]{open[int](t, p, opts{}), open[int](t, p, opts{Schema: "1"}), open[int](t, p, opts{Schema: "2"})}
		for i := range 6 {
			assert.Equal(t, ok(i), is(caches[i%3].GetOrLoad(ctx, "k", returning(i))))
			assert.Equal(t, ok(i), is(caches[i%3].Get(ctx, "k")))
			assert.Same(t, miss, errOf(caches[(i+2)%3].Get(ctx, "k")))
		}
		require.NoError(t, caches[0].Delete(ctx, "k"))
		assert.Same(t, miss, errOf(caches[2].Get(ctx, "k")))
	})
}

func TestFullServer_ServesReadsAndRemovals(t *testing.T) {
	t.Parallel()
	everywhereReal(t, func(t *testing.T, p backend) {
		var reported reports
		c := open[int](t, p, opts{OnError: reported.add})
		for _, key := range []string{"hit", "deleted", "taken"} {
			require.NoError(t, c.Set(ctx, key, 1))
		}
		finish := startLoad(t, c, "loading")
		p.Do("config", "set", "maxmemory", 1)
		defer p.Do("config", "set", "maxmemory", 0)

		assert.Equal(t, ok(1), is(c.Get(ctx, "hit")))
		assertTTL(t, c, "hit", time.Hour)
		require.NoError(t, c.Delete(ctx, "deleted"))
		assert.Equal(t, ok(1), is(c.GetDel(ctx, "taken")))
		assert.Equal(t, ok(2), is(c.GetOrLoad(ctx, "deleted", returning(2))))
		require.ErrorIs(t, reported.all(), typedcache.ErrOutOfMemory)
		assert.Equal(t, ok(3), finish(3, nil))
		assert.Empty(t, p.raw("loading"), "the lease is released")
		for _, err := range []error{c.Set(ctx, "new", 1), errOf(c.SetNX(ctx, "new", 1)), errOf(c.Update(ctx, "hit", add(1)))} {
			require.ErrorIs(t, err, typedcache.ErrOutOfMemory)
			require.NotErrorIs(t, err, typedcache.ErrUnavailable)
			assert.ErrorContains(t, err, "maxmemory-policy")
		}
	})
}

func TestTyped_RoundTrips(t *testing.T) {
	t.Parallel()
	everywhere(t, func(t *testing.T, p backend) {
		client := p.Client()
		tap := redistest.NewTap(client)
		c := openOn[int](t, p, client, opts{})
		assert.Empty(t, tap.Take(), "the constructor")
		assert.Equal(t, ok(1), is(c.GetOrLoad(ctx, "k", returning(1))))
		assert.Len(t, tap.Take(), 3, "a miss")
		hit := map[typedcache.HashMode]string{typedcache.HashAuto: "get", typedcache.HashNative: "hget", typedcache.HashFallback: "evalsha"}[p.mode]
		assert.Equal(t, ok(1), is(c.GetOrLoad(ctx, "k", returning(1))))
		assert.Equal(t, ok(1), is(c.Get(ctx, "k")))
		if trips := tap.Take(); assert.Len(t, trips, 2) && p.Real() {
			assert.Equal(t, [][]string{{hit}, {hit}}, trips)
		}
		require.NoError(t, c.Set(ctx, "k", 2))
		assert.Len(t, tap.Take(), 1, "Set")
	})
}

func TestNew_NamesTheInvalidOption(t *testing.T) {
	t.Parallel()
	client := cachetest.New(t).Client()
	tap := redistest.NewTap(client)
	for cause, o := range map[string]opts{
		"Jitter is 1": {Jitter: 1}, "Jitter is -0.5": {Jitter: -0.5}, "Jitter is NaN": {Jitter: math.NaN()},
		"NotFoundTTL": {NotFoundTTL: typedcache.NoExpiry}, "StaleIfError": {StaleIfError: -1},
		"StaleWhileRevalidate": {StaleWhileRevalidate: typedcache.NoExpiry}, "Timeout is negative": {Timeout: -1},
		"LoadTimeout": {LoadTimeout: -1}, "MaxValueSize": {MaxValueSize: -1}, "Schema": {Schema: strings.Repeat("s", 1<<16)},
		"Local.MaxBytes": {Local: typedcache.LocalOptions{MaxBytes: -1}}, "Local.TTL": {Local: typedcache.LocalOptions{TTL: -1}},
		"codec.Raw needs": {Codec: codec.Raw{}}, "OutageTTL is -1s": {OutageTTL: -time.Second}, "OutageTTL": {OutageTTL: typedcache.NoExpiry},
		"Audit is -0.1": {Audit: -0.1}, "Audit is 5": {Audit: 5}, "Audit is NaN": {Audit: math.NaN()},
	} {
		o.TTL = time.Hour
		assert.ErrorContains(t, errOf(typedcache.New[int](client, o)), cause)
	}
	type hidden struct{ n int } //nolint:unused // The point is that nothing can read it.
	o, c := opts{TTL: time.Hour}, newTyped[int](t, client, opts{})
	unprefixed, err := typedcache.New[int](client, o)
	require.NoError(t, err)
	for cause, err := range map[string]error{
		"client is nil":              errOf(typedcache.New[int]((*redis.Client)(nil), o)),
		"no exported field":          errOf(typedcache.New[hidden](client, o)),
		"nothing of a":               errOf(typedcache.New[[]*hidden](client, opts{TTL: time.Hour, Codec: codec.Msgpack{}})),
		"chan int cannot":            errOf(typedcache.New[chan int](client, o)),
		"func() cannot":              errOf(typedcache.New[func()](client, o)),
		"Mode is 3":                  errOf(typedcache.NewHashField[int](client, typedcache.HashOptions{TTL: time.Hour, Mode: 3})),
		"IfKeyExists does not apply": c.Set(ctx, "k", 1, typedcache.IfKeyExists()),
		"IfExists does not apply":    errOf(c.SetNX(ctx, "k", 1, typedcache.IfExists())),
		"KeepTTL does not apply":     errOf(c.GetOrLoad(ctx, "k", returning(1), typedcache.KeepTTL())),
		"contradict":                 c.Set(ctx, "k", 1, typedcache.KeepTTL(), typedcache.WithTTL(1)),
		"WithOutcome does not apply": c.Set(ctx, "k", 1, typedcache.WithOutcome(new(typedcache.Outcome))),
		"nil pointer":                errOf(c.GetOrLoad(ctx, "k", returning(1), typedcache.WithOutcome(nil))),
		"Option is nil":              c.Set(ctx, "k", 1, nil),
		"loader is nil":              errOf(c.GetOrLoad(ctx, "k", nil)),
		"fn is nil":                  errOf(c.Update(ctx, "k", nil)),
		"context is nil":             errOf(c.Get(nil, "k")), //nolint:staticcheck // On purpose.
		"empty Prefix":               unprefixed.Clear(ctx),
	} {
		assert.ErrorContains(t, err, cause)
	}
	assert.Empty(t, tap.Take(), "nothing is sent")
	newTyped[time.Time](t, client, opts{Prefix: "time:"})
	newTyped[*big.Int](t, client, opts{Prefix: "big:"})
}

package e2e_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/big"
	"strings"
	"sync/atomic"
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

type opts = typedcache.Options

var miss = typedcache.ErrMiss

func TestValueLivesForItsTTL(t *testing.T) {
	everywhere(t, func(t *testing.T, p place) {
		c := open[string](t, p, opts{})
		assert.Same(t, miss, errOf(c.Get(ctx, "k")), "unwrapped")
		require.NoError(t, c.Set(ctx, "k", "v"))
		p.Advance(59 * time.Minute)
		assert.Equal(t, ok("v"), is(c.Get(ctx, "k")))
		assertTTL(t, c, "k", time.Minute)
		p.Advance(time.Minute)
		assert.Same(t, miss, errOf(c.Get(ctx, "k")))
		assert.Zero(t, p.Admin.DBSize(ctx).Val())
		assert.Equal(t, typedcache.Stats{Hits: 1, Misses: 2}, c.Stats())
	})
}

func TestEachWayToSetATTL(t *testing.T) {
	everywhere(t, func(t *testing.T, p place) {
		c := open[int](t, p, opts{})
		for i, step := range []struct {
			err  func() error
			want time.Duration
		}{
			{func() error { return c.Set(ctx, "k", 1, typedcache.KeepTTL()) }, time.Hour},
			{func() error { return c.Set(ctx, "k", 1, typedcache.WithTTL(5*time.Hour)) }, 5 * time.Hour},
			{func() error { return c.Set(ctx, "k", 2, typedcache.KeepTTL()) }, 5 * time.Hour},
			{func() error { return errOf(c.Update(ctx, "k", add(1))) }, 5 * time.Hour},
			{func() error { return errOf(c.Update(ctx, "k", add(1), typedcache.WithTTL(2*time.Hour))) }, 2 * time.Hour},
			{func() error { return errOf(c.GetEx(ctx, "k", 7*time.Hour)) }, 7 * time.Hour},
			{func() error { return c.Expire(ctx, "k", 3*time.Minute) }, 3 * time.Minute},
			{func() error { return c.Persist(ctx, "k") }, typedcache.NoExpiry},
			{func() error { return c.Set(ctx, "k", 3, typedcache.KeepTTL()) }, typedcache.NoExpiry},
			{func() error { return c.Set(ctx, "k", 4, typedcache.IfExists()) }, time.Hour},
			{func() error { return c.Expire(ctx, "k", typedcache.NoExpiry) }, typedcache.NoExpiry},
			{func() error { return c.Expire(ctx, "k", 99*365*24*time.Hour) }, 99 * 365 * 24 * time.Hour},
		} {
			require.NoError(t, step.err(), i)
			assertTTL(t, c, "k", step.want)
		}
		assert.Equal(t, ok(4), is(c.GetDel(ctx, "k")))
		assert.Zero(t, p.Admin.DBSize(ctx).Val())
	})
}

func TestTTLsAreSentExactly(t *testing.T) {
	everywhere(t, func(t *testing.T, p place) {
		client := p.Client()
		var sent []any
		client.AddHook(redistest.Hook(func(_ context.Context, cmds []redis.Cmder, send func() error) error {
			sent = cmds[0].Args()
			return send()
		}))
		c := openOn[int](t, p, client, opts{})
		for ttl, ms := range map[time.Duration]int64{1: 1, 500 * time.Microsecond: 1, 500 * time.Millisecond: 500, 1900 * time.Millisecond: 1900} {
			require.NoError(t, c.Set(ctx, "k", 7, typedcache.WithTTL(ttl)))
			assert.Contains(t, sent, ms)
			// On a real server it may be over already.
			if got, err := c.TTL(ctx, "k"); p.Real() {
				assert.LessOrEqual(t, got.Milliseconds(), ms)
			} else {
				assert.Equal(t, ok(time.Duration(ms)*time.Millisecond), is(got, err))
			}
		}
	})
}

func TestBadTTLsChangeNothing(t *testing.T) {
	everywhere(t, func(t *testing.T, p place) {
		c := open[int](t, p, opts{})
		require.NoError(t, c.Set(ctx, "k", 1))
		for _, ttl := range []time.Duration{0, -1, -time.Second, 101 * 365 * 24 * time.Hour} {
			with := typedcache.WithTTL(ttl)
			for _, err := range []error{
				c.Set(ctx, "k", 2, with), errOf(c.SetNX(ctx, "k", 2, with)), errOf(c.Update(ctx, "k", add(1), with)),
				errOf(c.GetOrLoad(ctx, "k", returning(2), with)), errOf(c.GetEx(ctx, "k", ttl)), c.Expire(ctx, "k", ttl),
				errOf(typedcache.New[int](p.Admin, opts{TTL: ttl})), errOf(typedcache.NewHashField[int](p.Admin, typedcache.HashOptions{TTL: ttl})),
			} {
				require.ErrorIs(t, err, typedcache.ErrInvalidTTL)
				assert.ErrorContains(t, err, ttl.String())
			}
		}
		assert.Equal(t, ok(1), is(c.Get(ctx, "k")))
		assertTTL(t, c, "k", time.Hour)
	})
}

func TestDefaultTTLIsJittered(t *testing.T) {
	client := cachetest.New(t).Client()
	c, err := typedcache.New[int](client, opts{TTL: 100 * time.Hour})
	require.NoError(t, err)
	shortest, longest := typedcache.NoExpiry, time.Duration(0)
	for range 200 {
		require.NoError(t, c.Set(ctx, "k", 1))
		ttl := client.PTTL(ctx, "k").Val()
		shortest, longest = min(shortest, ttl), max(longest, ttl)
	}
	assert.InDelta(t, 91*time.Hour, shortest, float64(time.Hour))
	assert.InDelta(t, 99*time.Hour, longest, float64(time.Hour))

	require.NoError(t, c.Set(ctx, "k", 1, typedcache.WithTTL(time.Hour)))
	assert.Equal(t, time.Hour, client.PTTL(ctx, "k").Val())
	forever := newTyped[int](t, client, opts{TTL: typedcache.NoExpiry, Jitter: 0.9})
	require.NoError(t, forever.Set(ctx, "k", 1))
	assert.Equal(t, ok(typedcache.NoExpiry), is(forever.TTL(ctx, "k")))
}

func TestWhatEachMethodDoesWithEachKindOfEntry(t *testing.T) {
	notFound, corrupt := typedcache.ErrNotFound, typedcache.ErrCorrupt
	refused := errors.New("SetNX returned false")
	methods := []struct {
		name   string
		call   func(c cache[int]) error
		stores bool
	}{
		{"Get", func(c cache[int]) error { return errOf(c.Get(ctx, "k")) }, false},
		{"GetEx", func(c cache[int]) error { return errOf(c.GetEx(ctx, "k", time.Hour)) }, false},
		{"KeepTTL", func(c cache[int]) error { return c.Set(ctx, "k", 9, typedcache.KeepTTL()) }, true},
		{"IfExists", func(c cache[int]) error { return c.Set(ctx, "k", 9, typedcache.IfExists()) }, true},
		{"SetNX", func(c cache[int]) error {
			if stored, err := c.SetNX(ctx, "k", 9); stored || err != nil {
				return err
			}
			return refused
		}, true},
		{"Update", func(c cache[int]) error { return errOf(c.Update(ctx, "k", add(9))) }, true},
		{"GetDel", func(c cache[int]) error { return errOf(c.GetDel(ctx, "k")) }, false},
		{"Expire", func(c cache[int]) error { return c.Expire(ctx, "k", time.Hour) }, false},
		{"TTL", func(c cache[int]) error { return errOf(c.TTL(ctx, "k")) }, false},
		{"Persist", func(c cache[int]) error { return c.Persist(ctx, "k") }, false},
	}
	want := map[string][]error{
		"nothing":     {miss, miss, nil, miss, nil, nil, miss, miss, miss, miss},
		"lease":       {miss, miss, nil, miss, nil, nil, miss, miss, miss, miss},
		"stale":       {miss, miss, nil, miss, nil, nil, miss, miss, miss, miss},
		"not-found":   {notFound, notFound, nil, miss, nil, nil, miss, miss, miss, miss},
		"schema":      {miss, miss, nil, nil, refused, corrupt, miss, miss, miss, miss},
		"later":       {miss, miss, nil, nil, refused, corrupt, miss, miss, miss, miss},
		"undecodable": {corrupt, corrupt, nil, nil, refused, corrupt, corrupt, nil, nil, nil},
		"malformed":   {corrupt, corrupt, nil, nil, refused, corrupt, corrupt, nil, nil, nil},
	}
	leavesLease := "Get GetEx TTL Persist"
	everywhere(t, func(t *testing.T, p place) {
		c, other := open[int](t, p, opts{NotFoundTTL: time.Minute}), open[int](t, p, opts{})
		stamped, windowed := open[int](t, p, opts{Schema: "2"}), open[int](t, p, opts{StaleIfError: time.Hour})
		for kind, errs := range want {
			for i, method := range methods {
				p.Do("flushall")
				var finish func(int, error) answer[int]
				switch kind {
				case "lease":
					finish = hold(t, other, "k")
				case "stale":
					require.NoError(t, windowed.Set(ctx, "k", 1))
					p.Advance(61 * time.Minute)
				case "not-found":
					require.ErrorIs(t, errOf(c.GetOrLoad(ctx, "k", failing[int](notFound))), notFound)
				case "schema":
					require.NoError(t, stamped.Set(ctx, "k", 1))
				default:
					if raw := map[string]string{"later": "\xc1\x02v\x001", "undecodable": "{", "malformed": "\xc1\x01vs"}[kind]; raw != "" {
						p.plant("k", raw)
					}
				}
				err := method.call(c)
				require.ErrorIs(t, err, errs[i], "%s of %s", method.name, kind)
				stored := method.stores && err == nil
				if finish != nil {
					require.Equal(t, ok(1), finish(1, nil))
					if !stored {
						kept := errOf(c.Get(ctx, "k")) == nil
						assert.Equal(t, strings.Contains(leavesLease+" ", method.name+" "), kept, "the lease after %s", method.name)
					}
				}
				if stored {
					assert.Equal(t, ok(9), is(c.Get(ctx, "k")), "%s of %s", method.name, kind)
					if errs[3] != nil {
						assertTTL(t, c, "k", time.Hour)
					}
				} else if kind == "not-found" {
					p.Advance(time.Minute)
					assert.Same(t, miss, errOf(c.Get(ctx, "k")), "%s renewed a not-found", method.name)
				}
			}
		}
	})
}

func TestKeyOfAnotherType(t *testing.T) {
	everywhere(t, func(t *testing.T, p place) {
		var told reports
		c, key := open[int](t, p, opts{OnError: told.add}), "p:h"
		p.Do("rpush", key, "precious")
		for i, err := range []error{
			errOf(c.Get(ctx, "h")), errOf(c.GetEx(ctx, "h", time.Hour)), errOf(c.GetDel(ctx, "h")), errOf(c.SetNX(ctx, "h", 1)),
			errOf(c.Update(ctx, "h", add(1))), c.Expire(ctx, "h", time.Hour), c.Persist(ctx, "h"), errOf(c.TTL(ctx, "h")),
		} {
			assert.ErrorContains(t, err, "WRONGTYPE", i)
		}
		assert.Equal(t, ok(5), is(c.GetOrLoad(ctx, "h", returning(5))))
		require.ErrorContains(t, told.all(), "WRONGTYPE")
		assert.Equal(t, []string{"precious"}, p.Admin.LRange(ctx, key, 0, -1).Val())
		assert.EqualValues(t, -1, p.Admin.PTTL(ctx, key).Val())

		if err := c.Set(ctx, "h", 1, typedcache.KeepTTL()); p.hashed() {
			assert.ErrorContains(t, err, "WRONGTYPE")
		} else {
			assert.Equal(t, ok(1), is(c.Get(ctx, "h")))
		}
	})
}

func TestUpdateLosesNothing(t *testing.T) {
	everywhere(t, func(t *testing.T, p place) {
		caches := []cache[int]{open[int](t, p, opts{}), open[int](t, p, opts{})}
		together(64, func(i int) { assert.NoError(t, errOf(caches[i%2].Update(ctx, "k", add(1)))) })
		assert.Equal(t, ok(64), is(caches[0].Get(ctx, "k")))

		assert.Same(t, errSource, errOf(caches[0].Update(ctx, "k", func(int, bool) (int, error) { return 0, errSource })))
		assert.Equal(t, ok(64), is(caches[0].Get(ctx, "k")))
	})
}

func TestOneCallerWinsGetDelAndSetNX(t *testing.T) {
	everywhere(t, func(t *testing.T, p place) {
		c := open[int](t, p, opts{})
		var stored, taken atomic.Int64
		together(32, func(i int) {
			if won, err := c.SetNX(ctx, "code", i); assert.NoError(t, err) && won {
				stored.Add(1)
			}
		})
		together(32, func(int) {
			if _, err := c.GetDel(ctx, "code"); !errors.Is(err, miss) && assert.NoError(t, err) {
				taken.Add(1)
			}
		})
		assert.EqualValues(t, 1, stored.Load())
		assert.EqualValues(t, 1, taken.Load())
	})
}

func TestLostReplyAppliesNothingTwice(t *testing.T) {
	everywhere(t, func(t *testing.T, p place) {
		proxy, client := p.Proxy()
		c := openOn[int](t, p, client, opts{})
		require.NoError(t, c.Set(ctx, "k", 1))
		_, err := c.Update(ctx, "k", func(old int, _ bool) (int, error) {
			proxy.LoseReplies(1, "eval")
			return old + 1, nil
		})
		require.ErrorIs(t, err, typedcache.ErrUnavailable)
		assert.Equal(t, ok(2), is(c.Get(ctx, "k")))

		// Sent again, these would report a miss and a refusal.
		proxy.LoseReplies(1, "eval")
		require.ErrorIs(t, errOf(c.GetDel(ctx, "k")), typedcache.ErrUnavailable)
		proxy.LoseReplies(1, "eval")
		require.ErrorIs(t, errOf(c.SetNX(ctx, "k", 3)), typedcache.ErrUnavailable)
		assert.Equal(t, ok(3), is(c.Get(ctx, "k")))

		var sure, unsure atomic.Int64
		together(32, func(i int) {
			if i%8 == 0 {
				proxy.LoseReplies(1, "eval")
			}
			if _, err := c.Update(ctx, "sum", add(1)); err == nil {
				sure.Add(1)
			} else if assert.ErrorIs(t, err, typedcache.ErrUnavailable) {
				unsure.Add(1)
			}
		})
		sum, _ := open[int64](t, p, opts{}).Get(ctx, "sum")
		assert.GreaterOrEqual(t, sum, sure.Load())
		assert.LessOrEqual(t, sum, sure.Load()+unsure.Load())
	})
}

func TestScriptFlushIsUnnoticed(t *testing.T) {
	everywhere(t, func(t *testing.T, p place) {
		var told reports
		c := open[int](t, p, opts{OnError: told.add})
		together(8, func(i int) {
			for n, key := range names(5) {
				assert.NoError(t, p.Admin.ScriptFlush(ctx).Err())
				assert.Equal(t, ok(n+1), is(c.Update(ctx, fmt.Sprint("sum", i), add(1))))
				assert.Equal(t, ok(n), is(c.GetOrLoad(ctx, key, returning(n))))
			}
		})
		assert.NoError(t, told.all())
		assert.EqualValues(t, 5, c.Stats().Loads)
	})
}

func roundTrips[T any](t *testing.T, p place, c codec.Codec, values ...T) {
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

func TestEmptyNilAndZeroValuesAreHits(t *testing.T) {
	everywhere(t, func(t *testing.T, p place) {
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

func TestNoRawValueIsTakenForAMarker(t *testing.T) {
	everywhere(t, func(t *testing.T, p place) {
		roundTrips(t, p, codec.Raw{}, "", "\x00", "\xc1", "\xc1\x01n\x00", "\xc1\x01lt\x00\x01x\x00", "\xc1\x02", "\xc1\x01vd\x00\x011\x00", "\xff\xc1")
		roundTrips(t, p, codec.Raw{}, []byte{}, []byte{0xc1, 1, 'v', 0})
	})
}

func TestJSONIsSharedWithOtherPrograms(t *testing.T) {
	everywhere(t, func(t *testing.T, p place) {
		c := open[user](t, p, opts{})
		p.plant("k", ` {"age": 7, "name": "x", "more": null}`)
		assert.Equal(t, ok(user{"x", 7}), is(c.Get(ctx, "k")))
		require.NoError(t, c.Set(ctx, "k", user{"y", 8}))
		if p.mode != typedcache.HashFallback {
			assert.JSONEq(t, `{"name":"y","age":8}`, p.raw("k"))
		}
	})
}

func TestBadBytesAreAnErrorAndAreReplaced(t *testing.T) {
	const asJSON, asMsgpack = `["secret"]`, "\x91\xa6secret"
	bad := map[codec.Codec][]string{
		codec.JSON{}:    {"", asJSON[:8], asMsgpack, `"secret"`, "secret", strings.Repeat("[", 100_000), "\xc1"},
		codec.Msgpack{}: {"", asMsgpack[:5], asJSON, "\xa6secret", "\xdd\xff\xff\xff\xff", strings.Repeat("\x91", 100_000) + "\x90"},
	}
	everywhere(t, func(t *testing.T, p place) {
		for c, inputs := range bad {
			var told reports
			cache := open[[]string](t, p, opts{Codec: c, MaxValueSize: 200_000, OnError: told.add})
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
				require.ErrorIs(t, told.all(), want)
				assert.NotContains(t, err.Error()+told.all().Error(), "secret")
			}
			assert.EqualValues(t, 2*(len(inputs)+1), cache.Stats().DecodeErrors)
		}
	})
}

func TestValuesThatCannotBeStored(t *testing.T) {
	everywhere(t, func(t *testing.T, p place) {
		var told reports
		text, long := open[string](t, p, opts{MaxValueSize: 10, OnError: told.add}), strings.Repeat("x", 11)
		require.NoError(t, text.Set(ctx, "k", "old"))
		require.ErrorIs(t, text.Set(ctx, "k", long), typedcache.ErrTooLarge)
		assert.Equal(t, ok("old"), is(text.Get(ctx, "k")))
		assert.Equal(t, ok(long), is(text.GetOrLoad(ctx, "new", returning(long))))
		require.ErrorIs(t, told.all(), typedcache.ErrTooLarge)

		number := open[float64](t, p, opts{})
		require.ErrorContains(t, number.Set(ctx, "new", math.NaN()), "NaN")
		require.ErrorContains(t, errOf(number.GetOrLoad(ctx, "new", returning(math.NaN()))), "NaN")
		assert.Empty(t, p.raw("new"))

		panics := codec.Funcs(func(any) ([]byte, error) { panic("secret") }, func([]byte, any) error { panic("secret") })
		broken := open[string](t, p, opts{Codec: panics})
		for _, err := range []error{broken.Set(ctx, "k", ""), errOf(broken.Get(ctx, "k"))} {
			require.ErrorContains(t, err, "panicked")
			assert.NotContains(t, err.Error(), "secret")
		}
	})
}

func TestSchemasMissEachOtherAndShareADelete(t *testing.T) {
	everywhere(t, func(t *testing.T, p place) {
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

func TestFullServer(t *testing.T) {
	everywhereReal(t, func(t *testing.T, p place) {
		var told reports
		c := open[int](t, p, opts{OnError: told.add})
		for _, key := range []string{"hit", "deleted", "taken"} {
			require.NoError(t, c.Set(ctx, key, 1))
		}
		finish := hold(t, c, "loading")
		p.Do("config", "set", "maxmemory", 1)
		defer p.Do("config", "set", "maxmemory", 0)

		assert.Equal(t, ok(1), is(c.Get(ctx, "hit")))
		assertTTL(t, c, "hit", time.Hour)
		require.NoError(t, c.Delete(ctx, "deleted"))
		assert.Equal(t, ok(1), is(c.GetDel(ctx, "taken")))
		assert.Equal(t, ok(2), is(c.GetOrLoad(ctx, "deleted", returning(2))))
		require.ErrorIs(t, told.all(), typedcache.ErrOutOfMemory)
		assert.Equal(t, ok(3), finish(3, nil))
		assert.Empty(t, p.raw("loading"), "the lease is released")
		for _, err := range []error{c.Set(ctx, "new", 1), errOf(c.SetNX(ctx, "new", 1)), errOf(c.Update(ctx, "hit", add(1)))} {
			require.ErrorIs(t, err, typedcache.ErrOutOfMemory)
			require.NotErrorIs(t, err, typedcache.ErrUnavailable)
			assert.ErrorContains(t, err, "maxmemory-policy")
		}
	})
}

func TestRoundTrips(t *testing.T) {
	everywhere(t, func(t *testing.T, p place) {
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

func TestBadOptionsNameTheirCause(t *testing.T) {
	client := cachetest.New(t).Client()
	tap := redistest.NewTap(client)
	for cause, o := range map[string]opts{
		"Jitter is 1": {Jitter: 1}, "Jitter is -0.5": {Jitter: -0.5}, "Jitter is NaN": {Jitter: math.NaN()},
		"NotFoundTTL": {NotFoundTTL: typedcache.NoExpiry}, "StaleIfError": {StaleIfError: -1},
		"StaleWhileRevalidate": {StaleWhileRevalidate: typedcache.NoExpiry}, "Timeout is negative": {Timeout: -1},
		"LoadTimeout": {LoadTimeout: -1}, "MaxValueSize": {MaxValueSize: -1}, "Schema": {Schema: strings.Repeat("s", 1<<16)},
		"Local.MaxBytes": {Local: typedcache.LocalOptions{MaxBytes: -1}}, "Local.TTL": {Local: typedcache.LocalOptions{TTL: -1}},
		"codec.Raw needs": {Codec: codec.Raw{}},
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
		"Option is nil":              c.Set(ctx, "k", 1, nil),
		"loader is nil":              errOf(c.GetOrLoad(ctx, "k", nil)),
		"fn is nil":                  errOf(c.Update(ctx, "k", nil)),
		"context is nil":             errOf(c.Get(nil, "k")), //nolint:staticcheck // On purpose.
		"empty Prefix":               unprefixed.Clear(ctx),
	} {
		assert.ErrorContains(t, err, cause)
	}
	assert.Empty(t, tap.Take(), "nothing is sent")
	require.NoError(t, errOf(typedcache.New[time.Time](client, o)))
	assert.NoError(t, errOf(typedcache.New[*big.Int](client, o)))
}

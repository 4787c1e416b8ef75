package e2e_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/cachetest"
	"github.com/typedcache/typedcache/internal/redistest"
)

type opts = typedcache.Options

var miss = typedcache.ErrMiss

func TestTTL_ValueExpiresAfterIt(t *testing.T) {
	t.Parallel()
	everywhere(t, func(t *testing.T, p backend) {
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

func TestTTL_EachWayToSetIt(t *testing.T) {
	t.Parallel()
	everywhere(t, func(t *testing.T, p backend) {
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

func TestTTL_IsSentExactly(t *testing.T) {
	t.Parallel()
	everywhere(t, func(t *testing.T, p backend) {
		client := p.Client()
		var sent []any
		redistest.AddHook(client, func(_ context.Context, cmds []redis.Cmder, send func() error) error {
			sent = cmds[0].Args()
			return send()
		})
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

func TestTTL_InvalidOneChangesNothing(t *testing.T) {
	t.Parallel()
	everywhere(t, func(t *testing.T, p backend) {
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

func TestTTL_DefaultHasJitter(t *testing.T) {
	t.Parallel()
	client := cachetest.New(t).Client()
	c, err := typedcache.New[int](client, opts{TTL: 100 * time.Hour, OnError: expect(t)})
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

func TestTyped_EachMethodWithEachKindOfEntry(t *testing.T) {
	t.Parallel()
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
		"ErrNotFound": {notFound, notFound, nil, miss, nil, nil, miss, miss, miss, miss},
		"schema":      {miss, miss, nil, nil, refused, corrupt, miss, miss, miss, miss},
		"later":       {miss, miss, nil, nil, refused, corrupt, miss, miss, miss, miss},
		"undecodable": {corrupt, corrupt, nil, nil, refused, corrupt, corrupt, nil, nil, nil},
		"malformed":   {corrupt, corrupt, nil, nil, refused, corrupt, corrupt, nil, nil, nil},
	}
	leavesLease := "Get GetEx TTL Persist"
	everywhere(t, func(t *testing.T, p backend) {
		c, other := open[int](t, p, opts{NotFoundTTL: time.Minute}), open[int](t, p, opts{})
		otherSchema, windowed := open[int](t, p, opts{Schema: "2"}), open[int](t, p, opts{StaleIfError: time.Hour})
		for kind, errs := range want {
			for i, method := range methods {
				p.Do("flushall")
				var finish func(int, error) answer[int]
				switch kind {
				case "lease":
					finish = startLoad(t, other, "k")
				case "stale":
					require.NoError(t, windowed.Set(ctx, "k", 1))
					p.Advance(61 * time.Minute)
				case "ErrNotFound":
					require.ErrorIs(t, errOf(c.GetOrLoad(ctx, "k", failing[int](notFound))), notFound)
				case "schema":
					require.NoError(t, otherSchema.Set(ctx, "k", 1))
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
				} else if kind == "ErrNotFound" {
					p.Advance(time.Minute)
					assert.Same(t, miss, errOf(c.Get(ctx, "k")), "%s renewed a cached ErrNotFound", method.name)
				}
			}
		}
	})
}

func TestTyped_KeyOfAnotherType(t *testing.T) {
	t.Parallel()
	everywhere(t, func(t *testing.T, p backend) {
		var reported reports
		c, key := open[int](t, p, opts{OnError: reported.add}), "p:h"
		p.Do("rpush", key, "precious")
		for i, err := range []error{
			errOf(c.Get(ctx, "h")), errOf(c.GetEx(ctx, "h", time.Hour)), errOf(c.GetDel(ctx, "h")), errOf(c.SetNX(ctx, "h", 1)),
			errOf(c.Update(ctx, "h", add(1))), c.Expire(ctx, "h", time.Hour), c.Persist(ctx, "h"), errOf(c.TTL(ctx, "h")),
		} {
			assert.ErrorContains(t, err, "WRONGTYPE", i)
		}
		assert.Equal(t, ok(5), is(c.GetOrLoad(ctx, "h", returning(5))))
		require.ErrorContains(t, reported.all(), "WRONGTYPE")
		assert.Equal(t, []string{"precious"}, p.Admin.LRange(ctx, key, 0, -1).Val())
		assert.EqualValues(t, -1, p.Admin.PTTL(ctx, key).Val())

		if err := c.Set(ctx, "h", 1, typedcache.KeepTTL()); p.hashed() {
			assert.ErrorContains(t, err, "WRONGTYPE")
		} else {
			assert.Equal(t, ok(1), is(c.Get(ctx, "h")))
		}
	})
}

func TestUpdate_LosesNothing(t *testing.T) {
	t.Parallel()
	everywhere(t, func(t *testing.T, p backend) {
		caches := []cache[int]{open[int](t, p, opts{}), open[int](t, p, opts{})}
		together(64, func(i int) { assert.NoError(t, errOf(caches[i%2].Update(ctx, "k", add(1)))) })
		assert.Equal(t, ok(64), is(caches[0].Get(ctx, "k")))

		assert.Same(t, errSource, errOf(caches[0].Update(ctx, "k", func(int, bool) (int, error) { return 0, errSource })))
		assert.Equal(t, ok(64), is(caches[0].Get(ctx, "k")))
	})
}

func TestGetDelAndSetNX_OneCallerWins(t *testing.T) {
	t.Parallel()
	everywhere(t, func(t *testing.T, p backend) {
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

func TestLostReply_AppliesNothingTwice(t *testing.T) {
	t.Parallel()
	everywhere(t, func(t *testing.T, p backend) {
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

func TestScripts_FlushIsUnnoticed(t *testing.T) {
	t.Parallel()
	everywhere(t, func(t *testing.T, p backend) {
		var reported reports
		c := open[int](t, p, opts{OnError: reported.add})
		together(8, func(i int) {
			for n, key := range names(5) {
				assert.NoError(t, p.Admin.ScriptFlush(ctx).Err())
				assert.Equal(t, ok(n+1), is(c.Update(ctx, fmt.Sprint("sum", i), add(1))))
				assert.Equal(t, ok(n), is(c.GetOrLoad(ctx, key, returning(n))))
			}
		})
		assert.NoError(t, reported.all())
		assert.EqualValues(t, 5, c.Stats().Loads)
	})
}

package e2e_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/internal/redistest"
)

type fields = map[string]int

func hashIn(t testing.TB, p backend, o opts) *typedcache.HashField[int] {
	t.Helper()
	return newHash[int](t, p.Client(), p.mode, "", o)
}

func TestHashField_ShortFieldExpiresBesideALongOne(t *testing.T) {
	t.Parallel()
	inEachMode(t, func(t *testing.T, p backend) {
		h := hashIn(t, p, opts{})
		ttls := map[string]time.Duration{"short": time.Minute, "long": time.Hour}
		for _, order := range [][]string{{"short", "long"}, {"long", "short"}} {
			for _, field := range order {
				require.NoError(t, h.Set(ctx, "h", field, 1, typedcache.WithTTL(ttls[field])))
			}
			assert.Equal(t, []string{"p:h"}, p.Admin.Keys(ctx, "*").Val())
			p.Advance(time.Minute)
			for i, err := range []error{
				errOf(h.GetEx(ctx, "h", "short", time.Hour)), h.Expire(ctx, "h", "short", time.Hour), h.Persist(ctx, "h", "short"),
				h.Set(ctx, "h", "short", 1, typedcache.IfExists()), errOf(h.Update(ctx, "h", "short", add(1), typedcache.IfExists())),
				errOf(h.TTL(ctx, "h", "short")), errOf(h.GetDel(ctx, "h", "short")), errOf(h.Get(ctx, "h", "short")),
			} {
				assert.Same(t, miss, err, i)
			}
			assert.Equal(t, ok(fields{"long": 1}), is(h.GetAll(ctx, "h")))
			assert.Equal(t, ok(fields{"long": 1}), is(h.GetMany(ctx, "h", []string{"short", "long", "long"})))
			p.Advance(59 * time.Minute)
			assert.Zero(t, p.Admin.DBSize(ctx).Val())
		}
	})
}

func TestHashField_ExpiresByARealClock(t *testing.T) {
	t.Parallel()
	everywhereReal(t, func(t *testing.T, p backend) {
		c, start := open[int](t, p, opts{}), time.Now()
		require.NoError(t, c.Set(ctx, "long", 1))
		require.NoError(t, c.Set(ctx, "short", 1, typedcache.WithTTL(50*time.Millisecond)))
		redistest.Eventually(t, "it expires", func() bool { return errOf(c.Get(ctx, "short")) != nil })
		assert.GreaterOrEqual(t, time.Since(start), 49*time.Millisecond)
		assert.Equal(t, ok(1), is(c.GetDel(ctx, "long")))

		p.Do("flushall")
		require.NoError(t, c.Set(ctx, "short", 1, typedcache.WithTTL(20*time.Millisecond)))
		redistest.Eventually(t, "Redis removes the key", func() bool { return p.Admin.DBSize(ctx).Val() == 0 })
	})
}

func TestHashField_KeyExpiresAgainAfterItsLastNoExpiryField(t *testing.T) {
	t.Parallel()
	inEachMode(t, func(t *testing.T, p backend) {
		h := hashIn(t, p, opts{})
		for i, end := range []func() error{
			func() error { return h.Delete(ctx, "h", "forever") },
			func() error { return errOf(h.GetDel(ctx, "h", "forever")) },
			func() error { return h.Expire(ctx, "h", "forever", time.Minute) },
			func() error { return h.Set(ctx, "h", "forever", 1) },
		} {
			require.NoError(t, h.Set(ctx, "h", "timed", 1))
			require.NoError(t, h.Set(ctx, "h", "forever", 1, typedcache.WithTTL(typedcache.NoExpiry)))
			p.Advance(2 * time.Hour)
			assert.Equal(t, ok(fields{"forever": 1}), is(h.GetAll(ctx, "h")))
			require.NoError(t, h.Set(ctx, "h", "later", 1))
			require.NoError(t, end())
			assertTTL(t, inHash[int]{h}, "later", time.Hour)
			p.Advance(time.Hour)
			assert.Zero(t, p.Admin.DBSize(ctx).Val(), i)
		}
	})
}

func TestHashField_TypesShareOneHash(t *testing.T) {
	t.Parallel()
	inEachMode(t, func(t *testing.T, p backend) {
		var reported reports
		counts := newHash[int](t, p.Client(), p.mode, "n*:", opts{OnError: reported.add, NotFoundTTL: time.Hour})
		users := newHash[user](t, p.Client(), p.mode, "user", opts{})
		require.NoError(t, users.Set(ctx, "h", "", user{"x", 1}))
		want := fields{}
		for i, name := range names(32) {
			want[name] = i
		}
		together(32, func(i int) { assert.NoError(t, errOf(counts.Update(ctx, "h", fmt.Sprint("k", i), add(i)))) })

		p.plant("n*:bad", "{")
		require.NoError(t, newHash[int](t, p.Client(), p.mode, "n*:", opts{Schema: "2"}).Set(ctx, "h", "other schema", 1))
		require.Error(t, errOf(counts.GetOrLoad(ctx, "h", "gone", failing[int](typedcache.ErrNotFound))))
		defer startLoad(t, inHash[int]{counts}, "leased")(1, nil)

		assert.Equal(t, ok(want), is(counts.GetAll(ctx, "h")))
		assert.Equal(t, ok(fields{"k3": 3}), is(counts.GetMany(ctx, "h", []string{"bad", "other schema", "k3", "gone", "leased", "none"})))
		require.ErrorIs(t, reported.all(), typedcache.ErrCorrupt)
		assert.Equal(t, 2, reported.count())
		assert.Equal(t, ok(map[string]user{"": {"x", 1}}), is(users.GetAll(ctx, "h")))
		assert.Equal(t, ok(fields{}), is(counts.GetAll(ctx, "none")))
		assert.Equal(t, ok(fields{}), is(counts.GetMany(ctx, "h", nil)))
	})
}

func TestIfKeyExists_LogoutCannotBeUndone(t *testing.T) {
	t.Parallel()
	inEachMode(t, func(t *testing.T, p backend) {
		h, live := hashIn(t, p, opts{NotFoundTTL: time.Hour}), typedcache.IfKeyExists()
		refused := func() {
			t.Helper()
			for i, err := range []error{
				h.Set(ctx, "h", "f", 1, live), h.SetMany(ctx, "h", fields{"f": 1}, live), errOf(h.SetNX(ctx, "h", "f", 1, live)),
				errOf(h.Update(ctx, "h", "f", add(1), live)), errOf(h.GetOrLoad(ctx, "h", "f", forbidden[int](t), live)),
			} {
				assert.Same(t, miss, err, i)
			}
		}
		require.NoError(t, h.Set(ctx, "h", "user", 1))
		require.NoError(t, h.Set(ctx, "h", "cart", 1, live))
		assert.Equal(t, ok(2), is(h.GetOrLoad(ctx, "h", "loaded", returning(2), live)))
		plain, guarded := startLoad(t, inHash[int]{h}, "a"), startLoad(t, inHash[int]{h}, "b", live)
		_, err := h.Update(ctx, "h", "cart", func(int, bool) (int, error) { return 2, h.DeleteKey(ctx, "h") }, live)
		assert.Same(t, miss, err)
		assert.Equal(t, ok(1), plain(1, nil))
		assert.Same(t, miss, guarded(1, nil).err)
		refused()
		assert.Zero(t, p.Admin.DBSize(ctx).Val())

		// Expired values, cached ErrNotFounds and leases do not satisfy IfKeyExists.
		require.NoError(t, h.Set(ctx, "h", "user", 1, typedcache.WithTTL(time.Minute)))
		require.Error(t, errOf(h.GetOrLoad(ctx, "h", "gone", failing[int](typedcache.ErrNotFound))))
		p.Advance(time.Minute)
		defer startLoad(t, inHash[int]{h}, "leased")(1, nil)
		refused()

		proxy, client := p.Proxy()
		proxy.HangUp()
		unavailable := newHash[int](t, client, p.mode, "", opts{Timeout: 20 * time.Millisecond})
		assert.ErrorIs(t, errOf(unavailable.GetOrLoad(ctx, "h", "f", forbidden[int](t), live)), typedcache.ErrUnavailable)
	})
}

func TestHashField_SetManyIsAtomic(t *testing.T) {
	t.Parallel()
	inEachMode(t, func(t *testing.T, p backend) {
		h := hashIn(t, p, opts{MaxValueSize: 3})
		require.NoError(t, h.Set(ctx, "h", "a", 1, typedcache.WithTTL(5*time.Hour)))
		assert.Same(t, miss, h.SetMany(ctx, "h", fields{"a": 2, "b": 2}, typedcache.IfExists()))
		require.ErrorIs(t, h.SetMany(ctx, "h", fields{"a": 2, "b": 2000}), typedcache.ErrTooLarge)
		assert.Equal(t, ok(fields{"a": 1}), is(h.GetAll(ctx, "h")))
		require.NoError(t, h.SetMany(ctx, "h", fields{"a": 3, "b": 3}, typedcache.KeepTTL()))
		assertTTL(t, inHash[int]{h}, "a", 5*time.Hour)
		assertTTL(t, inHash[int]{h}, "b", time.Hour)
	})
}

func TestHashField_TwentyThousandFields(t *testing.T) {
	t.Parallel()
	inEachMode(t, func(t *testing.T, p backend) {
		count := 20_000
		if !p.Real() {
			count = 5200 // That is still more than its slow Lua can unpack.
		}
		h, all, want := hashIn(t, p, opts{}), names(count), fields{}
		for i, name := range all {
			want[name] = i
		}
		require.NoError(t, h.SetMany(ctx, "h", want))
		assert.Equal(t, ok(want), is(h.GetAll(ctx, "h")))
		assert.Equal(t, ok(want), is(h.GetMany(ctx, "h", all)))
		assertTTL(t, inHash[int]{h}, all[count-1], time.Hour)
		require.NoError(t, h.Delete(ctx, "h", all...))
		assert.Zero(t, p.Admin.DBSize(ctx).Val())
	})
}

func TestHashField_FallbackPrunesExpiredFields(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		h := hashIn(t, backend{s, typedcache.HashFallback}, opts{TTL: time.Minute})
		require.NoError(t, h.Set(ctx, "h", "user", 1, typedcache.WithTTL(24*time.Hour)))
		for i, name := range names(1000) {
			require.NoError(t, h.Set(ctx, "h", name, i))
			if i%250 == 249 {
				require.Less(t, s.Admin.HLen(ctx, "p:h").Val(), int64(500))
				s.Advance(time.Minute)
			}
		}
		assert.Equal(t, ok(fields{"user": 1}), is(h.GetAll(ctx, "h")))
	})
}

func TestHashField_ModeFollowsTheServer(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		auto, native := hashIn(t, backend{s, typedcache.HashAuto}, opts{}), hashIn(t, backend{s, typedcache.HashNative}, opts{})
		assert.Equal(t, ok(typedcache.HashFallback), is(hashIn(t, backend{s, typedcache.HashFallback}, opts{}).Mode(ctx)))
		require.NoError(t, auto.Set(ctx, "h", "f", 1))
		if s.FieldExpiry() {
			assert.Equal(t, ok(typedcache.HashNative), is(auto.Mode(ctx)))
			assert.Equal(t, "1", s.Admin.HGet(ctx, "p:h", "f").Val())
			return
		}
		assert.Equal(t, ok(typedcache.HashFallback), is(auto.Mode(ctx)))
		for _, err := range []error{
			native.Set(ctx, "h", "secret", 1), errOf(native.Get(ctx, "h", "f")), errOf(native.Mode(ctx)),
			errOf(native.GetOrLoad(ctx, "h", "secret", forbidden[int](t))),
		} {
			require.ErrorContains(t, err, "Redis 7.4")
			assert.NotContains(t, err.Error(), "secret")
		}
		assert.Equal(t, []string{"f"}, s.Admin.HKeys(ctx, "p:h").Val())
	})
}

func TestHashField_UpgradeAndFailoverToAnOlderServer(t *testing.T) {
	t.Parallel()
	older, newer := redistest.Binary(t, "redis-7.2"), redistest.Binary(t, "redis-7.4")
	s := redistest.Start(t, older)
	h := hashIn(t, backend{s, typedcache.HashAuto}, opts{})
	require.NoError(t, h.Set(ctx, "h", "user", 1))
	require.NoError(t, h.Set(ctx, "h", "code", 2, typedcache.WithTTL(time.Minute)))
	s.Do("save")

	s.Restart(newer)
	assert.Equal(t, ok(fields{"user": 1, "code": 2}), is(h.GetAll(ctx, "h")))
	require.NoError(t, h.Set(ctx, "h", "cart", 3, typedcache.WithTTL(5*time.Hour)))
	assert.Equal(t, "3", s.Admin.HGet(ctx, "p:h", "cart").Val(), "a native field")
	s.Advance(time.Minute)
	assert.Same(t, miss, errOf(h.Get(ctx, "h", "code")))
	assert.Equal(t, ok(1), is(h.Get(ctx, "h", "user")))
	s.Advance(time.Hour)
	assert.Equal(t, ok(fields{"cart": 3}), is(h.GetAll(ctx, "h")))

	s.Restart(older, "dbfilename none.rdb")
	require.NoError(t, h.Set(ctx, "h", "user", 4))
	assert.Equal(t, ok(4), is(h.Get(ctx, "h", "user")))
	assert.InDelta(t, time.Hour, s.Admin.PTTL(ctx, "p:h").Val(), slack)
}

func TestDeleteKey_EndsALoadWithoutALease(t *testing.T) {
	t.Parallel()
	inEachMode(t, func(t *testing.T, p backend) {
		client := p.Client()
		client.AddHook(redistest.Hook(func(context.Context, []redis.Cmder, func() error) error { return errSource }))
		h := newHash[int](t, client, p.mode, "", opts{OnError: expect(t, typedcache.ErrUnavailable)})
		finish := startLoad(t, inHash[int]{h}, "f")
		require.Error(t, h.DeleteKey(ctx, "h"))
		assert.Equal(t, ok(2), is(h.GetOrLoad(ctx, "h", "f", returning(2))))
		assert.Equal(t, ok(1), finish(1, nil))
	})
}

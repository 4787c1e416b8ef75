package e2e_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/internal/redistest"
)

func TestTags(t *testing.T) {
	t.Parallel()
	onEachSite(t, map[string]func(*testing.T, site){
		"one Invalidate reaches every type and process":    reachesEveryCache,
		"each method takes an invalidated entry as absent": invalidatedIsAbsent,
		"writes keep, add and replace tags":                writesAndTags,
		"each key of a batch has its own":                  batchTags,
		"nothing invalidated is served stale":              neverStale,
		"a tag's key outlives its entries, and then goes":  keysOutliveEntries,
		"no key stays for an entry that does not":          noKeyStays,
	})
}

func reachesEveryCache(t *testing.T, s site) {
	a, other := openTagged[int](t, s.Client(), opts{NotFoundTTL: time.Hour}), openTagged[int](t, s.Client(), opts{})
	words := newTyped[string](t, s.Client(), opts{Prefix: "w:", Tags: a.tags}) // This cache has another client than its Tags.
	require.NoError(t, a.SetMany(ctx, map[string]int{"set": 1, "set too": 1}, withTags("x", "y")))
	require.NoError(t, a.Set(ctx, "other tag", 1, withTags("y")))
	require.NoError(t, a.Set(ctx, "no tag", 1))
	assert.Equal(t, ok(1), is(a.GetOrLoad(ctx, "given", returning(1), withTags("x"))))
	assert.Equal(t, ok(1), is(a.GetOrLoad(ctx, "added", tagging(returning(1), "new", "x"))))
	assert.Equal(t, ok("w"), is(words.GetOrLoad(ctx, "k", returning("w"), withTags("x"))))
	require.ErrorIs(t, errOf(a.GetOrLoad(ctx, "gone", tagging(failing[int](typedcache.ErrNotFound), "x"))), typedcache.ErrNotFound)

	keys := []string{"set", "set too", "other tag", "no tag", "given", "added"}
	assert.Len(t, is(other.GetMany(ctx, keys)).value, len(keys), "a first load is stored")
	assert.Equal(t, ok("w"), is(words.GetOrLoad(ctx, "k", forbidden[string](t), withTags("x"))))
	assert.Same(t, typedcache.ErrNotFound, errOf(other.Get(ctx, "gone")))

	other.invalidate(t, "x", "unused")
	assert.Equal(t, ok(map[string]int{"other tag": 1, "no tag": 1}), is(a.GetMany(ctx, keys)))
	assert.Same(t, miss, errOf(a.Get(ctx, "gone")))
	assert.Same(t, miss, errOf(words.Get(ctx, "k")))
	assert.Equal(t, ok(2), is(a.GetOrLoad(ctx, "given", returning(2), withTags("y"))), "the entry's own tags decide")
	assert.Equal(t, ok(2), is(a.GetOrLoad(ctx, "added", tagging(returning(2), "x"))))
	assert.Equal(t, ok(map[string]int{"given": 2, "added": 2}), is(a.GetMany(ctx, []string{"given", "added", "set"})))
}

func invalidatedIsAbsent(t *testing.T, s site) {
	c := openTagged[int](t, s.Client(), opts{NotFoundTTL: time.Hour})
	setWith := func(option typedcache.Option) func() (int, error) {
		return func() (int, error) {
			if err := c.Set(ctx, "k", 2, option, withTags("new")); err != nil {
				return 0, err
			}
			remainingTTL, err := c.TTL(ctx, "k")
			return int(remainingTTL.Round(time.Hour).Hours()), err
		}
	}
	missed := is(0, miss)
	for name, method := range map[string]struct {
		call               func() (int, error)
		valid, invalidated answer[int]
	}{
		"Get":      {func() (int, error) { return c.Get(ctx, "k") }, ok(7), missed},
		"GetEx":    {func() (int, error) { return c.GetEx(ctx, "k", time.Hour) }, ok(7), missed},
		"GetDel":   {func() (int, error) { return c.GetDel(ctx, "k") }, ok(7), missed},
		"TTL":      {func() (int, error) { return 0, errOf(c.TTL(ctx, "k")) }, ok(0), missed},
		"Expire":   {func() (int, error) { return 0, c.Expire(ctx, "k", time.Hour) }, ok(0), missed},
		"Persist":  {func() (int, error) { return 0, c.Persist(ctx, "k") }, ok(0), missed},
		"Update":   {func() (int, error) { return c.Update(ctx, "k", add(1)) }, ok(8), ok(1)},
		"IfExists": {setWith(typedcache.IfExists()), ok(1), missed},
		"KeepTTL":  {setWith(typedcache.KeepTTL()), ok(5), ok(1)},
		"SetNX":    {func() (int, error) { _, _ = c.SetNX(ctx, "k", 2); return c.Get(ctx, "k") }, ok(7), ok(2)},
	} {
		require.NoError(t, c.Set(ctx, "k", 7, withTags("a", "b"), typedcache.WithTTL(5*time.Hour)))
		assert.Equal(t, method.valid, is(method.call()), name)
		require.NoError(t, c.Set(ctx, "k", 7, withTags("a", "b"), typedcache.WithTTL(5*time.Hour)))
		c.invalidate(t, "b")
		assert.Equal(t, method.invalidated, is(method.call()), name)
	}

	require.NoError(t, c.Set(ctx, "valid", 1, withTags("a")))
	require.NoError(t, c.Set(ctx, "invalid", 1, withTags("b")))
	require.Error(t, errOf(c.GetOrLoad(ctx, "gone", failing[int](typedcache.ErrNotFound), withTags("b"))))
	assert.Same(t, typedcache.ErrNotFound, errOf(c.GetEx(ctx, "gone", time.Hour)))
	c.invalidate(t, "b")
	assert.Same(t, miss, errOf(c.GetEx(ctx, "gone", time.Hour)))
	assert.Same(t, miss, c.SetMany(ctx, map[string]int{"valid": 2, "invalid": 2}, typedcache.IfExists()))
	assert.Equal(t, ok(map[string]int{"valid": 2}), is(c.GetMany(ctx, []string{"valid", "invalid"})))
}

func writesAndTags(t *testing.T, s site) {
	c := openTagged[int](t, s.Client(), opts{})
	for _, tag := range []string{"kept", "added"} {
		require.NoError(t, c.Set(ctx, "k", 1, withTags("replaced")))
		require.NoError(t, c.Set(ctx, "k", 1, withTags("kept")))
		assert.Equal(t, ok(2), is(c.Update(ctx, "k", add(1), withTags("added"), withTags("kept"))))
		assert.Equal(t, ok(2), is(c.GetEx(ctx, "k", time.Hour)))
		require.NoError(t, c.Persist(ctx, "k"))
		c.invalidate(t, "replaced")
		assert.Equal(t, ok(2), is(c.Get(ctx, "k")))
		c.invalidate(t, tag)
		assert.Same(t, miss, errOf(c.Get(ctx, "k")), tag)
	}

	require.NoError(t, c.Set(ctx, "k", 1, withTags("x")))
	require.NoError(t, errOf(c.Update(ctx, "k", func(old int, _ bool) (int, error) {
		c.invalidate(t, "x")
		return old + 1, nil
	}, withTags("x"))))
	assert.Same(t, miss, errOf(c.Get(ctx, "k")), "an Update brought back what it had read before the Invalidate")
}

func batchTags(t *testing.T, s site) {
	c, other := openTagged[string](t, s.Client(), opts{}), openTagged[string](t, s.Client(), opts{})
	keys := names(40)
	assert.Equal(t, echoed(keys...), is(c.GetManyOrLoad(ctx, keys, func(ctx context.Context, missing []string) (texts, error) {
		other.invalidate(t, "of k0")
		for _, key := range append(missing, "unasked") {
			typedcache.AddKeyTags(ctx, key, "of "+key)
		}
		typedcache.AddTags(ctx, "added")
		return echo(ctx, missing)
	}, withTags("given"))))
	assert.Equal(t, echoed(keys[1:]...), is(c.GetMany(ctx, keys)))
	other.invalidate(t, "of k1", "of unasked")
	assert.Equal(t, echoed(keys[2:]...), is(c.GetMany(ctx, keys)))
	other.invalidate(t, "added")
	assert.Equal(t, echoed(), is(c.GetMany(ctx, keys)))
}

func neverStale(t *testing.T, s site) {
	other := openTagged[string](t, s.Client(), opts{})
	ifError := openTagged[string](t, s.Client(), opts{StaleIfError: time.Hour, OnError: expect(t, errSource)})
	revalidating := openTagged[string](t, s.Client(), opts{StaleWhileRevalidate: time.Hour, OnError: expect(t, errSource)})
	for _, key := range []string{"valid", "before", "during", "refreshed"} {
		require.NoError(t, ifError.Set(ctx, key, "old", withTags(key)))
	}
	s.advance(61 * time.Minute)
	assert.Equal(t, ok("old"), is(ifError.GetOrLoad(ctx, "valid", failing[string](errSource))))

	other.invalidate(t, "before")
	assert.Same(t, errSource, errOf(revalidating.GetOrLoad(ctx, "before", failing[string](errSource))))
	finish := startLoad(t, ifError, "during")
	other.invalidate(t, "during")
	assert.Same(t, errSource, finish("", errSource).err)

	g := newGate[string]()
	assert.Equal(t, ok("old"), is(revalidating.GetOrLoad(ctx, "refreshed", tagging(g.load, "late"))))
	<-g.entered
	other.invalidate(t, "late")
	before := revalidating.Stats().LoadTime
	g.results <- ok("refreshed too early")
	redistest.Eventually(t, "the refresh ends", func() bool { return revalidating.Stats().LoadTime > before })
	require.NoError(t, revalidating.Close())
	assert.Same(t, miss, errOf(ifError.Get(ctx, "refreshed")))
}

func keysOutliveEntries(t *testing.T, s site) {
	const long = 100 * time.Hour
	c := openTagged[int](t, s.Client(), opts{StaleIfError: time.Minute})
	longer := typedcache.WithTTL(long)
	extend := map[string]func(key string) error{
		"Expire": func(key string) error { return c.Expire(ctx, key, long) },
		"GetEx":  func(key string) error { return errOf(c.GetEx(ctx, key, long)) },
		"Update": func(key string) error { return errOf(c.Update(ctx, key, add(0), longer)) },
		"Update adds a tag": func(key string) error {
			require.NoError(t, c.Expire(ctx, key, long))
			return errOf(c.Update(ctx, key, add(0), withTags("added")))
		},
		"Update adds a tag during an Expire": func(key string) error {
			return errOf(c.Update(ctx, key, func(old int, _ bool) (int, error) { return old, c.Expire(ctx, key, long) }, withTags("raced")))
		},
		"KeepTTL": func(key string) error {
			require.NoError(t, c.Expire(ctx, key, long))
			return c.Set(ctx, key, 1, typedcache.KeepTTL(), withTags("replacement"))
		},
		"a load": func(key string) error {
			require.NoError(t, c.Delete(ctx, key))
			return errOf(c.GetOrLoad(ctx, key, returning(1), withTags(key), longer))
		},
	}
	for key, change := range extend {
		require.NoError(t, c.Set(ctx, key, 1, withTags(key)))
		require.NoError(t, change(key), key)
		require.NoError(t, c.Set(ctx, "shorter", 1, withTags(key)))
	}
	s.advance(long - time.Hour)
	for key := range extend {
		assert.Equal(t, ok(1), is(c.Get(ctx, key)), key)
	}
	s.advance(long + 2*time.Hour)
	assert.Empty(t, keysOn(s.Topology))

	require.NoError(t, c.Set(ctx, "k", 1, withTags("x")))
	require.NoError(t, c.Persist(ctx, "k"))
	require.NoError(t, c.Set(ctx, "shorter", 1, withTags("x")))
	s.advance(100 * long)
	assert.Equal(t, ok(1), is(c.Get(ctx, "k")))
}

func noKeyStays(t *testing.T, s site) {
	c := openTagged[int](t, s.Client(), opts{NotFoundTTL: time.Hour})
	require.NoError(t, c.Set(ctx, "invalid", 1, withTags("x", "beside x")))
	require.NoError(t, c.Set(ctx, "was for ever", 1, withTags("x"), typedcache.WithTTL(typedcache.NoExpiry)))
	require.Error(t, errOf(c.GetOrLoad(ctx, "gone", failing[int](typedcache.ErrNotFound), withTags("of an ErrNotFound"))))
	c.invalidate(t, "x")
	assert.Same(t, miss, c.Persist(ctx, "invalid"))
	assert.Same(t, miss, c.Persist(ctx, "gone"))
	require.NoError(t, c.Set(ctx, "was for ever", 1, withTags("replacement"), typedcache.KeepTTL()))

	lasting := openTagged[int](t, s.Client(), opts{TTL: typedcache.NoExpiry})
	require.NoError(t, lasting.Set(ctx, "brief", 1, withTags("updated"), typedcache.WithTTL(time.Hour)))
	assert.Equal(t, ok(2), is(lasting.Update(ctx, "brief", add(1), withTags("added"))))
	require.NoError(t, lasting.Set(ctx, "brief", 1, withTags("kept"), typedcache.KeepTTL()))
	s.advance(3 * time.Hour)
	assert.Empty(t, keysOn(s.Topology))

	require.NoError(t, lasting.Set(ctx, "new", 1, withTags("x"), typedcache.KeepTTL()))
	s.advance(100 * time.Hour)
	assert.Equal(t, ok(1), is(lasting.Get(ctx, "new")))
}

package e2e_test

import (
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/internal/redistest"
)

func TestTags_HintedReadsShareAnMGET(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		client, keys := s.Client(), names(50)
		c, tap := openTagged[int](t, client, opts{}), redistest.NewTap(client)
		for i, key := range keys {
			require.NoError(t, c.Set(ctx, key, i, withTags("all", key)))
		}
		read := func(ctx context.Context, i int) {
			assert.Equal(t, ok(i), is(c.GetOrLoad(ctx, keys[i], forbidden[int](t), withTags("all", keys[i]))))
		}
		jammed(t, client, c, len(keys), read, func() {})
		jammed(t, client, c, 25, read, func() { tap.Take() })
		assert.Equal(t, [][]string{{"mget"}}, tap.Take())
	})
}

// refuse fails the round trips with a command on that key.
func refuse(key string) redistest.Hook {
	return func(_ context.Context, cmds []redis.Cmder, send func() error) error {
		if slices.ContainsFunc(cmds, func(cmd redis.Cmder) bool { return cmd.Name() != "get" && slices.Contains(cmd.Args(), any(key)) }) {
			return refusal("READONLY for the test")
		}
		return send()
	}
}

type refusal string

func (r refusal) Error() string { return string(r) }
func (refusal) RedisError()     {}

func TestInvalidate_AfterAFailureAppliesHereAndThenEverywhere(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		for _, failing := range []string{logKey, tagKey("x")} {
			s.Do("flushall")
			c, other := openTagged[int](t, s.Client(), opts{OnError: expect(t, typedcache.ErrUnavailable)}), openTagged[int](t, s.Client(), opts{})
			sibling := newTyped[int](t, c.client, opts{Prefix: "s:", Tags: c.tags, OnError: expect(t, typedcache.ErrUnavailable)})
			require.NoError(t, errors.Join(c.Set(ctx, "k", 1, withTags("x")), sibling.Set(ctx, "k", 1, withTags("x"))))
			finishThere := startTaggingLoad[int](other, "there", "x")

			c.hook(refuse(failing))
			require.ErrorIs(t, c.tags.Invalidate(ctx, "x"), typedcache.ErrUnavailable)
			assert.Same(t, miss, errOf(sibling.Get(ctx, "k")))
			assert.Equal(t, ok(2), is(c.GetOrLoad(ctx, "k", returning(2), withTags("x"))))
			assert.Equal(t, ok(2), is(c.GetOrLoad(ctx, "cold", returning(2), withTags("x"))))
			assert.Same(t, miss, errOf(other.Get(ctx, "cold")))
			finishThere(1, nil)

			c.around.Store(nil)
			redistest.Eventually(t, "it has taken effect", func() bool { return len(is(other.GetMany(ctx, []string{"k", "there"})).value) == 0 })
			redistest.Eventually(t, "loads are stored again", func() bool {
				return errOf(c.GetOrLoad(ctx, "k", returning(3), withTags("x"))) == nil && is(c.Get(ctx, "k")) == ok(3)
			})
		}
	})
}

func TestInvalidate_IsSentAfterItsContextHasEnded(t *testing.T) {
	t.Parallel()
	c := openTagged[int](t, redistest.Start(t, "").Client(), opts{})
	require.NoError(t, c.Set(ctx, "k", 1, withTags("x")))
	ended, cancel := context.WithCancel(ctx)
	cancel()
	require.NoError(t, c.tags.Invalidate(ended, "x"))
	assert.Zero(t, c.client.Exists(ctx, tagKey("x")).Val())
	require.NoError(t, c.tags.Close())
	assert.ErrorIs(t, c.tags.Invalidate(ctx, "x"), typedcache.ErrClosed)
}

func TestTags_WaitersWhileRedisIsUnavailable(t *testing.T) {
	t.Parallel()
	c := openTagged[string](t, redistest.Start(t, "").Client(), opts{OnError: expect(t, typedcache.ErrUnavailable)})
	c.hook(func(context.Context, []redis.Cmder, func() error) error { return io.ErrNoProgress })
	redistest.Eventually(t, "the breaker is open", func() bool { return strings.Contains(errOf(c.Get(ctx, "k")).Error(), "skipped") })
	for invalidated, want := range map[string]string{"x": "new", "another": "old"} {
		finish := startTaggingLoad[string](c, "k", "x")
		require.Error(t, c.tags.Invalidate(ctx, invalidated))
		joiner := join(ctx, t, c, "k", returning("new"))
		assert.Equal(t, ok("old"), finish("old", nil))
		assert.Equal(t, ok(want), <-joiner)
	}
}

func TestTags_CallersShareALoadWhileOnlyATagsServerIsUnavailable(t *testing.T) {
	t.Parallel()
	s := redistest.Start(t, "")
	shards := map[string]string{"a": s.Addr, "b": redistest.Start(t, "").Addr}
	ring := redis.NewRing(&redis.RingOptions{Addrs: shards, ReadTimeout: patient})
	t.Cleanup(func() { assert.NoError(t, ring.Close()) })
	c := openTagged[string](t, ring, opts{OnError: expect(t, typedcache.ErrUnavailable)})
	shardOf := func(key string) *redis.Client { return is(ring.GetShardClientForKey(key)).value }
	pick := func(keyOf func(string) string, withTheLog bool) string {
		all := names(100)
		return all[slices.IndexFunc(all, func(name string) bool { return shardOf(keyOf(name)) == shardOf(logKey) == withTheLog })]
	}
	key, near, far := pick(func(name string) string { return "p:" + name }, true), pick(tagKey, true), pick(tagKey, false)
	require.NoError(t, c.Set(ctx, key, "stored", withTags(near, far)))

	var unavailable atomic.Bool
	unavailable.Store(true)
	defer unavailable.Store(false)
	shardOf(tagKey(far)).AddHook(redistest.Hook(func(_ context.Context, _ []redis.Cmder, send func() error) error {
		if unavailable.Load() {
			return io.ErrNoProgress
		}
		return send()
	}))
	shares := func() bool {
		finish := startTaggingLoad[string](c, key, near, far)
		joiner := join(ctx, t, c, key, returning("its own"))
		assert.Equal(t, ok("shared"), finish("shared", nil))
		return <-joiner == ok("shared")
	}
	redistest.Eventually(t, "the breaker is open", func() bool { return strings.Contains(errOf(c.Get(ctx, key)).Error(), "skipped") })
	assert.True(t, shares())

	c.invalidate(t, near)
	assert.Same(t, miss, errOf(c.Get(ctx, key)), "one token that differs is enough")

	require.Error(t, c.tags.Invalidate(ctx, far))
	redistest.Eventually(t, "they share while an Invalidate waits for that server", shares)
}

func TestInvalidate_OnAFullServer(t *testing.T) {
	t.Parallel()
	redistest.EachReal(t, func(t *testing.T, s *redistest.Server) {
		c := openTagged[int](t, s.Client(), opts{OnError: expect(t, typedcache.ErrOutOfMemory)})
		require.NoError(t, c.Set(ctx, "k", 1, withTags("x")))
		finish := startTaggingLoad[int](c, "loading", "x")
		s.Do("config", "set", "maxmemory", 1)
		assert.Equal(t, ok(1), is(c.GetEx(ctx, "k", 5*time.Hour)))
		c.invalidate(t, "x")
		assert.Equal(t, ok(2), is(c.GetOrLoad(ctx, "k", returning(2), withTags("x"))))
		require.ErrorIs(t, c.Set(ctx, "k", 1, withTags("x")), typedcache.ErrOutOfMemory)
		s.Do("config", "set", "maxmemory", 0)
		finish(1, nil)
		assert.Equal(t, ok(map[string]int{}), is(c.GetMany(ctx, []string{"k", "loading"})))
	})
}

func TestTags_InTheLocalTier(t *testing.T) {
	t.Parallel()
	redistest.EachTopology(t, func(t *testing.T, top redistest.Topology) {
		if top.Wrapped {
			return
		}
		c, other := openTagged[int](t, top.Client(), withLocal(opts{})), openTagged[int](t, top.Client(), opts{})
		sibling := newTyped[int](t, top.Client(), withLocal(opts{Tags: c.tags}))
		for n := range 20 {
			require.NoError(t, other.Set(ctx, "k", n, withTags("x", "y")))
			awaitLocal(t, c.Typed, "k", n)
			awaitLocal(t, sibling, "k", n)
			if n%2 == 0 {
				c.invalidate(t, "y")
				require.Same(t, miss, errOf(sibling.Get(ctx, "k")), "at once")
				require.Same(t, miss, errOf(c.Get(ctx, "k")))
			} else {
				other.invalidate(t, "x")
				awaitMiss(t, c.Typed, "k")
			}
		}
	})
}

func TestTags_ThatAnEntryCannotHave(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		var reported reports
		c, plain := openTagged[int](t, s.Client(), opts{OnError: reported.add}), newTyped[int](t, s.Client(), opts{OnError: reported.add})
		most := names(1000)
		for cause, tags := range map[string][]string{"empty": {"secret", ""}, "too many": append(names(1000), "secret")} {
			require.ErrorContains(t, c.Set(ctx, "k", 1, withTags(tags...)), cause)
			require.ErrorContains(t, errOf(c.GetOrLoad(ctx, "k", forbidden[int](t), withTags(tags...))), cause)
			assert.Equal(t, ok(1), is(c.GetOrLoad(ctx, "k", tagging(returning(1), tags[1:]...), withTags(tags[0]))))
			require.ErrorContains(t, reported.all(), cause)
			assert.Same(t, miss, errOf(c.Get(ctx, "k")))
		}
		require.ErrorContains(t, c.tags.Invalidate(ctx, ""), "empty")

		require.ErrorContains(t, plain.Set(ctx, "k", 1, withTags("secret")), "option Tags")
		require.ErrorContains(t, newHash[int](t, s.Client(), 0, "", opts{}).Set(ctx, "h", "f", 1, withTags("secret")), "option Tags")
		assert.Equal(t, ok(1), is(plain.GetOrLoad(ctx, "k", tagging(returning(1), "secret"))))
		assert.Same(t, miss, errOf(plain.Get(ctx, "k")))
		require.ErrorContains(t, reported.all(), "option Tags")
		assert.NotContains(t, reported.all().Error(), "secret")

		assert.Equal(t, ok(1), is(c.GetOrLoad(ctx, "k", tagging(returning(1), most...), withTags(slices.Concat(most, most)...))))
		require.ErrorContains(t, errOf(c.Update(ctx, "k", add(1), withTags("one more"))), "too many")
		assert.Equal(t, ok(1), is(c.GetEx(ctx, "k", time.Hour)))
		c.invalidate(t, most[999])
		assert.Same(t, miss, errOf(c.Get(ctx, "k")))
	})
}

func TestTags_PrefixesMustNotOverlap(t *testing.T) {
	t.Parallel()
	client := redistest.Start(t, "").Client()
	require.ErrorContains(t, errOf(typedcache.NewTags(client, typedcache.TagOptions{})), "Prefix")
	for _, prefix := range []string{"", "t", "tag:", "tag:more"} {
		err := errOf(typedcache.New[int](client, opts{Prefix: prefix, TTL: time.Hour, Tags: newTags(t, client, typedcache.TagOptions{})}))
		require.ErrorContains(t, err, "overlap")
	}
	assert.ErrorContains(t, errOf(typedcache.New[int](client, opts{TTL: time.Hour, Tags: new(typedcache.Tags)})), "NewTags")
}

// Every later release must read these bytes.
func TestTags_GoldenEntries(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		const token = "ABCDEFGHIJKLMNOP"
		p, tagsAttribute := backend{Server: s}, "T\x00\x20"+string(tagHash("x"))+token
		require.Equal(t, "tag:t:2d711642b726b04401627ca9fbac32f5", tagKey("x"))
		for _, golden := range []struct {
			o     opts
			tags  []string
			value answer[string]
			raw   string
		}{
			{opts{}, nil, ok("hi"), "\xc1\x01V\x00\"hi\""},
			{opts{}, []string{"x"}, ok("hi"), "\xc1\x01V" + tagsAttribute + "\x00\"hi\""},
			{opts{Schema: "v2", StaleIfError: time.Second}, []string{"x"}, ok("hi"), "\xc1\x01Vs\x00\x02v2w\x00\x041000" + tagsAttribute + "\x00\"hi\""},
			{opts{NotFoundTTL: time.Hour}, []string{"x"}, is("", typedcache.ErrNotFound), "\xc1\x01N" + tagsAttribute + "\x00"},
		} {
			s.Do("flushall")
			s.Do("set", tagKey("x"), token)
			c, plain := openTagged[string](t, s.Client(), golden.o), newTyped[string](t, s.Client(), golden.o)
			load := func(context.Context) (string, error) { return golden.value.value, golden.value.err }
			_, _ = c.GetOrLoad(ctx, "new", load, withTags(golden.tags...))
			assert.Equal(t, golden.raw, p.raw("new"))
			s.Do("set", "p:old", golden.raw, "ex", 3600)
			assert.Equal(t, golden.value, is(c.GetEx(ctx, "old", time.Hour)))
			assert.Equal(t, golden.raw, p.raw("old"))

			assert.Same(t, miss, errOf(plain.Get(ctx, "old")))
			assert.Same(t, miss, errOf(plain.GetEx(ctx, "old", time.Hour)))
			assert.Equal(t, golden.value, is(plain.GetOrLoad(ctx, "old", load)))
			assert.Same(t, miss, errOf(c.Get(ctx, "old")), "what a cache without tags writes escapes no Invalidate")
		}
		require.NoError(t, newTags(t, s.Client(), typedcache.TagOptions{}).Invalidate(ctx, "x"))
		log := s.Admin.ZRangeWithScores(ctx, logKey, 0, -1).Val()
		require.Len(t, log, 2)
		assert.Equal(t, "epoch", log[0].Member)
		assert.Negative(t, log[0].Score)
		assert.Equal(t, redis.Z{Score: 1, Member: string(tagHash("x"))}, log[1])
	})
}

func TestGetOrLoad_LeavesHalfOfTheTimeToTheLoaderWhenATagsServerHangs(t *testing.T) {
	t.Parallel()
	simulate(t, func(t *testing.T, sim *simulation) {
		require.NoError(t, openTagged[int](t, sim.client(), opts{}).Set(ctx, "k", 1, withTags("t")))
		for name, options := range map[string][]typedcache.Option{"no hint": nil, "WithTags": {withTags("t")}} {
			hung := sim.client(func(ctx context.Context, _ []redis.Cmder, _ func() error) error {
				<-ctx.Done()
				return os.ErrDeadlineExceeded
			})
			o := inOutage(t)
			o.Tags = newTags(t, hung, typedcache.TagOptions{Timeout: o.Timeout, OnError: o.OnError})
			c := newTyped[int](t, sim.client(), o)
			limited, cancel := context.WithTimeout(ctx, 400*time.Millisecond)
			assert.Equal(t, ok(2), is(c.GetOrLoad(limited, "k", func(context.Context) (int, error) {
				time.Sleep(190 * time.Millisecond)
				return 2, nil
			}, options...)), name)
			cancel()
		}
	})
}

package e2e_test

import (
	"context"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/internal/redistest"
)

// explainSecret is in every value here, and must be in no Reason.
const explainSecret = "s3cret"

type (
	explainItem    struct{ Name string }
	explainGrown   struct{ Name, Colour string }
	explainRenamed struct{ Title string }
	explainRetyped struct{ Name int }
)

// explainSite is a deployment, and where on it entries are kept.
type explainSite struct {
	*redistest.Deployment
	client redis.UniversalClient
	mode   typedcache.HashMode // HashAuto stands for whole keys.
	tags   *typedcache.Tags    // It is nil for a cache without tags.
}

func onExplainSites(t *testing.T, test func(*testing.T, explainSite)) {
	redistest.EachDeployment(t, func(t *testing.T, d *redistest.Deployment) {
		modes := map[string]typedcache.HashMode{"keys": typedcache.HashAuto, "tagged": typedcache.HashAuto, "fallback": typedcache.HashFallback}
		if d.FieldExpiry() {
			modes["native"] = typedcache.HashNative
		}
		for name, mode := range modes {
			d.Flush()
			t.Run(name, func(t *testing.T) {
				s := explainSite{Deployment: d, client: d.Client(t), mode: mode}
				if name == "tagged" {
					s.tags = newTags(t, s.client, typedcache.TagOptions{})
				}
				test(t, s)
			})
		}
	})
}

// openToExplain uses a new client, as another version of the program would.
func openToExplain[T any](t *testing.T, s explainSite, o opts) cache[T] {
	o.Tags = s.tags
	return openOn[T](t, backend{mode: s.mode}, s.Client(t), o)
}

func (s explainSite) raw(key string) string {
	if s.mode == typedcache.HashAuto {
		return s.client.Get(ctx, "p:"+key).Val()
	}
	return s.client.HGet(ctx, "p:h", key).Val()
}

func (s explainSite) plant(t *testing.T, key, raw string) {
	if s.mode == typedcache.HashAuto {
		require.NoError(t, s.client.Set(ctx, "p:"+key, raw, 0).Err())
	} else {
		require.NoError(t, s.client.HSet(ctx, "p:h", key, raw).Err())
	}
}

// assertExplained also checks what holds in every state.
func assertExplained[T any](t *testing.T, c cache[T], key, state string) (e typedcache.Explanation) {
	t.Helper()
	before := c.Stats()
	var err error
	switch c := c.(type) {
	case *typedcache.Typed[T]:
		e, err = c.Explain(ctx, key)
		assert.Equal(t, "p:"+key, e.Key)
	case inHash[T]:
		e, err = c.Explain(ctx, "h", key)
		assert.Equal(t, "p:h", e.Key)
	}
	require.NoError(t, err)
	assert.Equal(t, state, e.State, e.Reason)
	assert.Regexp(t, `^[A-Z].*\.$`, e.Reason)
	assert.NotContains(t, e.Reason, explainSecret)
	assert.Equal(t, before, c.Stats())
	return e
}

func TestExplain_FollowsAnEntryUntilItExpires(t *testing.T) {
	t.Parallel()
	onExplainSites(t, func(t *testing.T, s explainSite) {
		c := openToExplain[explainItem](t, s, opts{NotFoundTTL: time.Minute})
		absent := assertExplained(t, c, "k", "absent")
		assert.Equal(t, typedcache.Explanation{State: "absent", Reason: absent.Reason, Key: absent.Key}, absent)

		finish := startLoad(t, c, "k")
		assert.Positive(t, assertExplained(t, c, "k", "loading").TTL)
		require.NoError(t, finish(explainItem{explainSecret}, nil).err)

		hit := assertExplained(t, c, "k", "hit")
		assert.InDelta(t, time.Hour, hit.TTL, slack)
		assert.Equal(t, len(s.raw("k")), hit.Size)
		assert.False(t, hit.Local)

		require.NoError(t, typedcache.Change(ctx, func(ctx context.Context) error {
			err := c.Delete(ctx, "k")
			assertExplained(t, c, "k", "held")
			return err
		}))
		assertExplained(t, c, "k", "absent")

		require.ErrorIs(t, errOf(c.GetOrLoad(ctx, "k", failing[explainItem](typedcache.ErrNotFound))), typedcache.ErrNotFound)
		assert.InDelta(t, time.Minute, assertExplained(t, c, "k", "not found").TTL, slack)

		// The other field keeps a hash, and in the fallback the expired field with it.
		require.NoError(t, c.Set(ctx, "forever", explainItem{}, typedcache.WithTTL(typedcache.NoExpiry)))
		assert.Equal(t, typedcache.NoExpiry, assertExplained(t, c, "forever", "hit").TTL)
		s.Advance(2 * time.Minute)
		left := s.raw("k")
		assertExplained(t, c, "k", "absent")
		assert.Equal(t, left, s.raw("k"))
	})
}

func TestExplain_SaysWhyAValueIsUnusable(t *testing.T) {
	t.Parallel()
	onExplainSites(t, func(t *testing.T, s explainSite) {
		item, c := explainItem{explainSecret}, openToExplain[explainItem](t, s, opts{})
		require.NoError(t, errOf(c.GetOrLoad(ctx, "loaded", returning(item))))
		require.NoError(t, c.Set(ctx, "set", item))
		require.NoError(t, errOf(c.Update(ctx, "updated", func(explainItem, bool) (explainItem, error) { return item, nil })))

		grown := openToExplain[explainGrown](t, s, opts{})
		assert.Contains(t, assertExplained(t, grown, "loaded", "other shape").Reason, "a miss")
		assert.Contains(t, assertExplained(t, grown, "set", "other shape").Reason, "Get leaves the new ones empty")
		assertExplained(t, grown, "updated", "hit")

		renamed := openToExplain[explainRenamed](t, s, opts{})
		assert.Contains(t, assertExplained(t, renamed, "loaded", "other shape").Reason, "a miss")
		assert.Regexp(t, "Get fails.*Title", assertExplained(t, renamed, "set", "other shape").Reason)
		assert.Regexp(t, "Get fails.*Title", assertExplained(t, renamed, "updated", "other shape").Reason)

		assertExplained(t, openToExplain[explainItem](t, s, opts{Schema: "v2"}), "set", "other schema")
		assertExplained(t, openToExplain[explainRetyped](t, s, opts{}), "set", "corrupt")
		assert.Contains(t, assertExplained(t, openToExplain[explainItem](t, s, opts{MaxValueSize: 5}), "set", "corrupt").Reason, "MaxValueSize")
		assertExplained(t, c, "set", "hit")

		s.plant(t, "later", "\xc1\x02v\x00"+explainSecret)
		assertExplained(t, c, "later", "other schema")
		s.plant(t, "torn", "\xc1\x01vs\xff\xff"+explainSecret)
		assert.Equal(t, len(s.raw("torn")), assertExplained(t, c, "torn", "corrupt").Size)
		s.plant(t, "junk", explainSecret)
		if s.tags == nil {
			assertExplained(t, c, "junk", "corrupt")
		} else {
			assertExplained(t, c, "junk", "other schema")
		}
	})
}

func TestExplain_ShowsAStaleValueWithoutRefreshingIt(t *testing.T) {
	t.Parallel()
	redistest.EachDeployment(t, func(t *testing.T, d *redistest.Deployment) {
		s, o := explainSite{Deployment: d, client: d.Client(t)}, opts{StaleWhileRevalidate: time.Hour}
		c := openToExplain[explainItem](t, s, o)
		require.NoError(t, errOf(c.GetOrLoad(ctx, "k", returning(explainItem{explainSecret}))))
		d.Advance(70 * time.Minute)
		stored := s.raw("k")
		assert.InDelta(t, -10*time.Minute, assertExplained(t, c, "k", "stale").TTL, slack)
		assertExplained(t, openToExplain[explainGrown](t, s, o), "k", "other shape")
		assertExplained(t, openToExplain[explainRetyped](t, s, o), "k", "corrupt")
		assert.Equal(t, stored, s.raw("k"))
	})
}

func TestExplain_TellsAnInvalidatedTagFromAHeldOne(t *testing.T) {
	t.Parallel()
	redistest.EachDeployment(t, func(t *testing.T, d *redistest.Deployment) {
		client := d.Client(t)
		tags := newTags(t, client, typedcache.TagOptions{})
		var c cache[string] = newTyped[string](t, client, opts{Tags: tags})
		require.NoError(t, c.Set(ctx, "k", explainSecret, withTags("a", "b", "c")))
		assert.Equal(t, 3, assertExplained(t, c, "k", "hit").Tags)
		assertExplained[string](t, newTyped[string](t, client, opts{}), "k", "other schema")

		require.NoError(t, tags.Invalidate(ctx, "b"))
		assert.Equal(t, 3, assertExplained(t, c, "k", "invalidated").Tags)
		for _, tag := range []string{"a", "c"} {
			require.NoError(t, typedcache.Change(ctx, func(ctx context.Context) error {
				err := tags.Invalidate(ctx, tag)
				assertExplained(t, c, "k", "held")
				return err
			}))
			assertExplained(t, c, "k", "invalidated")
		}

		// A lapsed hold stays until a load finishes it, which Explain does not.
		require.NoError(t, newTags(t, client, typedcache.TagOptions{SourceLag: time.Minute}).Invalidate(ctx, "a"))
		assertExplained(t, c, "k", "held")
		d.Advance(2 * time.Minute)
		keys := d.Keys()
		assertExplained(t, c, "k", "invalidated")
		assert.Contains(t, keys, tagKey("a"))
		assert.Equal(t, keys, d.Keys())
	})
}

func TestExplain_SeesTheLocalTierAndDoesNotFillIt(t *testing.T) {
	t.Parallel()
	redistest.EachDeployment(t, func(t *testing.T, d *redistest.Deployment) {
		if !d.Servers[0].Real() {
			t.Skip("miniredis has no CLIENT TRACKING")
		}
		client := d.Client(t)
		tags := newTags(t, client, typedcache.TagOptions{})
		c := newTyped[int](t, client, withLocal(opts{Tags: tags}))
		require.NoError(t, c.SetMany(ctx, map[string]int{"{x}read": 1, "{x}unread": 2}, withTags("a")))
		redistest.Eventually(t, "the tier holds the key that is read", func() bool {
			require.Equal(t, ok(1), is(c.Get(ctx, "{x}read")))
			return assertExplained[int](t, c, "{x}read", "hit").Local
		})
		for range 2 {
			assert.False(t, assertExplained[int](t, c, "{x}unread", "hit").Local)
		}
		// Any change to a tag's key drops its token from the tier, and only a read brings that back.
		require.NoError(t, client.Persist(ctx, tagKey("a")).Err())
		redistest.Eventually(t, "the token is dropped", func() bool { return !assertExplained[int](t, c, "{x}read", "hit").Local })
		for range 2 {
			assert.False(t, assertExplained[int](t, c, "{x}read", "hit").Local)
		}
		require.NoError(t, tags.Invalidate(ctx, "a"))
		assert.False(t, assertExplained[int](t, c, "{x}read", "invalidated").Local)
	})
}

func TestExplain_InALoaderAddsNothingToItsResult(t *testing.T) {
	t.Parallel()
	client := redistest.Start(t, "").Client()
	c := newTyped[int](t, client, opts{Tags: newTags(t, client, typedcache.TagOptions{})})
	require.NoError(t, c.Set(ctx, "inner", 1, withTags("a")))
	require.NoError(t, errOf(c.GetOrLoad(ctx, "outer", func(ctx context.Context) (int, error) { return 2, errOf(c.Explain(ctx, "inner")) })))
	assert.Zero(t, assertExplained[int](t, c, "outer", "hit").Tags)
}

func TestExplain_ShowsARemovalThatIsBeingRetried(t *testing.T) {
	t.Parallel()
	s := redistest.Start(t, redistest.Newest(t), "appendonly no")
	c := newTyped[int](t, s.Client(), opts{})
	require.NoError(t, c.Set(ctx, "k", 1))
	s.Do("config", "set", "min-replicas-to-write", 1)
	require.ErrorIs(t, c.Delete(ctx, "k"), typedcache.ErrUnavailable)
	assert.Contains(t, assertExplained[int](t, c, "k", "absent").Reason, "retrying")
	s.Do("config", "set", "min-replicas-to-write", 0)
}

func TestExplain_FailsAsAReadDoesAndCountsNothing(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		c := newTyped[int](t, s.Client(), opts{})
		s.Do("rpush", "p:list", 1)
		assert.ErrorContains(t, errOf(c.Explain(ctx, "list")), "WRONGTYPE")
		assert.ErrorIs(t, errOf(c.Explain(ctx, strings.Repeat("k", 2<<20))), typedcache.ErrTooLarge)
		assert.Zero(t, c.Stats())
		require.NoError(t, c.Close())
		assert.ErrorIs(t, errOf(c.Explain(ctx, "k")), typedcache.ErrClosed)
	})
}

func TestExplain_OfAKeyedCacheNamesTheKeyInRedis(t *testing.T) {
	t.Parallel()
	c := newTyped[string](t, redistest.Start(t, "").Client(), opts{})
	byID := typedcache.Keyed(c, strconv.Itoa)
	require.NoError(t, byID.Set(ctx, 7, explainSecret))
	assert.Equal(t, ok(assertExplained[string](t, c, "7", "hit")), is(byID.Explain(ctx, 7)))
	assert.ErrorContains(t, errOf(typedcache.Keyed[int](c, nil).Explain(ctx, 7)), "nil")
}

package e2e_test

import (
	"cmp"
	"runtime"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/internal/redistest"
	"github.com/typedcache/typedcache/ratelimit"
	"github.com/typedcache/typedcache/session"
)

func TestNew_RefusesAnotherTypeOnTheSamePrefix(t *testing.T) {
	t.Parallel()
	type customer struct{ Name string }
	type team struct{ Name string }
	s := redistest.Start(t, "")
	for _, prefix := range []string{"p:", ""} {
		client, o := s.Client(), opts{Prefix: prefix, TTL: time.Hour}
		first, err := typedcache.New[customer](client, o)
		require.NoError(t, err)
		second, err := typedcache.New[customer](client, o)
		require.NoError(t, err, "the type is the same")

		for _, open := range []*typedcache.Typed[customer]{first, second} {
			_, err = typedcache.New[team](client, o)
			require.ErrorContains(t, err, "e2e_test.customer")
			require.ErrorContains(t, err, "e2e_test.team")
			require.NoError(t, open.Close())
		}
		teams, err := typedcache.New[team](client, o)
		require.NoError(t, err, "the others are closed")
		require.NoError(t, teams.Close())
	}
}

func TestNewHashField_RefusesAnotherTypeInOverlappingFields(t *testing.T) {
	t.Parallel()
	client := redistest.Start(t, "").Client()
	newHash[int](t, client, typedcache.HashAuto, "cart:", opts{})
	newHash[string](t, client, typedcache.HashAuto, "name", opts{})
	newHash[int](t, client, typedcache.HashAuto, "cart:old:", opts{})
	for _, fieldPrefix := range []string{"", "cart", "cart:", "cart:new:"} {
		_, err := typedcache.NewHashField[bool](client, typedcache.HashOptions{Prefix: "p:", FieldPrefix: fieldPrefix, TTL: time.Hour})
		assert.ErrorContains(t, err, "a cache of int is already open", fieldPrefix)
	}
}

func TestKey_UnderALongerPrefixCanOnlyBeRemoved(t *testing.T) {
	t.Parallel()
	everywhere(t, func(t *testing.T, p backend) {
		client := p.Client()
		users := newTyped[string](t, client, opts{Prefix: "user:"})
		hashes := newHash[string](t, client, p.mode, "", opts{Prefix: "user:"})
		codes := newTyped[string](t, client, opts{Prefix: "user:reset:"})
		require.NoError(t, codes.Set(ctx, "ann", "secret"))

		const key = "reset:ann"
		keep := func(old string, _ bool) (string, error) { return old, nil }
		for i, err := range []error{
			errOf(users.Get(ctx, key)), errOf(users.GetMany(ctx, []string{"bob", key})), errOf(users.GetEx(ctx, key, time.Hour)),
			errOf(users.GetDel(ctx, key)), errOf(users.TTL(ctx, key)), errOf(users.Explain(ctx, key)),
			errOf(users.GetOrLoad(ctx, key, forbidden[string](t))), errOf(users.GetManyOrLoad(ctx, []string{"bob", key}, echo)),
			users.Set(ctx, key, "x"), users.SetMany(ctx, texts{key: "x"}), errOf(users.SetNX(ctx, key, "x")),
			errOf(users.Update(ctx, key, keep)), users.Expire(ctx, key, time.Hour), users.Persist(ctx, key),
			errOf(hashes.Get(ctx, key, "f")), errOf(hashes.GetAll(ctx, key)), hashes.SetMany(ctx, key, texts{"f": "x"}),
		} {
			require.ErrorContains(t, err, `the longer Prefix "user:reset:"`, i)
			require.NotContains(t, err.Error(), "ann", i)
		}
		assert.Equal(t, ok("secret"), is(codes.Get(ctx, "ann")))
		require.NoError(t, users.Set(ctx, "reset", "x"), "this key is shorter than the other Prefix")
		require.NoError(t, hashes.Set(ctx, "h", key, "x"), "a field is not a key")

		require.NoError(t, users.Delete(ctx, key))
		require.NoError(t, users.ClearPrefix(ctx, key))
		require.NoError(t, codes.Close())
		assert.NoError(t, users.Set(ctx, key, "x"), "the other cache is closed")
	})
}

func TestNew_RefusesADurationWithoutAUnit(t *testing.T) {
	t.Parallel()
	client := redistest.Start(t, "").Client()
	const bare = 3600
	for name, o := range map[string]opts{
		"TTL": {TTL: bare}, "NotFoundTTL": {NotFoundTTL: bare}, "Timeout": {Timeout: bare}, "LoadTimeout": {LoadTimeout: bare},
		"SourceLag": {SourceLag: bare}, "StaleWhileRevalidate": {StaleWhileRevalidate: bare}, "StaleIfError": {StaleIfError: bare},
		"StaleAfter": {StaleIfError: time.Hour, StaleAfter: bare}, "OutageTTL": {OutageTTL: bare},
		"Local.TTL": {Local: typedcache.LocalOptions{MaxBytes: 1 << 20, TTL: bare}},
	} {
		o.TTL = cmp.Or(o.TTL, time.Hour)
		_, err := typedcache.New[int](client, o)
		require.ErrorContains(t, err, "option "+name)
		require.ErrorContains(t, err, "* time.Second")
	}
	require.ErrorContains(t, errOf(typedcache.NewHashField[int](client, typedcache.HashOptions{TTL: bare})), "* time.Second")
	require.ErrorContains(t, errOf(typedcache.NewTags(client, typedcache.TagOptions{Prefix: "t:", SourceLag: bare})), "* time.Second")
	newTyped[int](t, client, opts{TTL: 5 * time.Millisecond})
}

func TestClear_RefusesThePrefixOfSessionsALimiterOrTags(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		for name, open := range map[string]func(redis.UniversalClient) (any, error){
			"sessions": func(client redis.UniversalClient) (any, error) {
				return session.New(client, session.Options{Prefix: "p:"})
			},
			"limiter": func(client redis.UniversalClient) (any, error) {
				return ratelimit.New(client, ratelimit.Options{Prefix: "p:", Limits: []ratelimit.Limit{ratelimit.PerHour(1)}})
			},
			"Tags": func(client redis.UniversalClient) (any, error) {
				return typedcache.NewTags(client, typedcache.TagOptions{Prefix: "p:"})
			},
		} {
			client := s.Client()
			c := newTyped[int](t, client, opts{})
			other, err := open(client)
			require.NoError(t, err, name)
			require.NoError(t, c.Set(ctx, "k", 1))
			require.ErrorContains(t, c.Clear(ctx), "with the same Prefix", name)
			require.ErrorContains(t, c.ClearPrefix(ctx, ""), "with the same Prefix", name)
			assert.Equal(t, ok(1), is(c.Get(ctx, "k")), name)

			require.NoError(t, c.ClearPrefix(ctx, "k"), name)
			require.ErrorIs(t, errOf(c.Get(ctx, "k")), typedcache.ErrMiss, name)
			runtime.KeepAlive(other) // A user that has been collected no longer has a prefix.
		}
	})
}

package e2e_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/internal/redistest"
)

type taggedUser struct{ ID string }

func (u taggedUser) CacheTags() []string { return []string{"user:" + u.ID} }

type taggedByPointer struct{ ID string }

func (u *taggedByPointer) CacheTags() []string { return []string{"user:" + u.ID} }

// assertTaggedByEveryWrite checks that an Invalidate of user 2 removes value, however it was stored.
func assertTaggedByEveryWrite[T any](t *testing.T, s *redistest.Server, value T) {
	t.Helper()
	c := openTagged[T](t, s.Client(), opts{})
	require.NoError(t, errors.Join(
		c.Set(ctx, "Set", value), c.SetMany(ctx, map[string]T{"SetMany": value}), errOf(c.SetNX(ctx, "SetNX", value)),
		errOf(c.Update(ctx, "Update", func(T, bool) (T, error) { return value, nil })),
		errOf(c.GetOrLoad(ctx, "GetOrLoad", returning(value), withTags("other"))),
		errOf(c.GetManyOrLoad(ctx, []string{"batch"}, func(context.Context, []string) (map[string]T, error) { return map[string]T{"batch": value}, nil })),
	))
	keys := []string{"Set", "SetMany", "SetNX", "Update", "GetOrLoad", "batch"}
	c.invalidate(t, "user:3")
	assert.Len(t, is(c.GetMany(ctx, keys)).value, len(keys), "%T", value)
	c.invalidate(t, "user:2")
	assert.Equal(t, ok(map[string]T{}), is(c.GetMany(ctx, keys)))
	s.Do("flushall")
}

func TestTagger_TagsEveryLoadAndWrite(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		assertTaggedByEveryWrite(t, s, taggedUser{"2"})
		assertTaggedByEveryWrite(t, s, &taggedUser{"2"})
		assertTaggedByEveryWrite(t, s, taggedByPointer{"2"})
		assertTaggedByEveryWrite(t, s, []taggedUser{{"1"}, {"2"}})
		assertTaggedByEveryWrite(t, s, []*taggedByPointer{nil, {"2"}})
		assertTaggedByEveryWrite(t, s, map[string]taggedByPointer{"a": {"1"}, "b": {"2"}})
		assertTaggedByEveryWrite(t, s, map[int][]taggedUser{1: {{"2"}}})
	})
}

func TestTagger_InvalidationDuringTheLoadStoresNothing(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		c := openTagged[taggedUser](t, s.Client(), opts{})
		finish := startLoad(t, c, "ann@example.com")
		c.invalidate(t, "user:2")
		assert.Equal(t, ok(taggedUser{"2"}), finish(taggedUser{"2"}, nil))
		assert.ErrorIs(t, errOf(c.Get(ctx, "ann@example.com")), typedcache.ErrMiss)
	})
}

func TestTagger_NilPointerHasNoTags(t *testing.T) {
	t.Parallel()
	c := openTagged[*taggedUser](t, redistest.Start(t, "").Client(), opts{})
	require.NoError(t, c.Set(ctx, "k", nil))
	assert.Equal(t, ok[*taggedUser](nil), is(c.Get(ctx, "k")))
}

func TestTagger_NeedsTags(t *testing.T) {
	t.Parallel()
	client := redistest.Start(t, "").Client()
	require.ErrorContains(t, errOf(typedcache.New[[]taggedUser](client, opts{TTL: time.Hour})), "option Tags")
	require.ErrorContains(t, errOf(typedcache.NewHashField[taggedUser](client, typedcache.HashOptions{TTL: time.Hour})), "option Tags")
}

// namedTags is its own list of tags, and panics if it has none.
type namedTags []string

func (n namedTags) CacheTags() []string { return append([]string{n[0]}, n[1:]...) }

func TestTagger_WithUnusableTagsIsReturnedButNeverStored(t *testing.T) {
	t.Parallel()
	var reported reports
	c := openTagged[namedTags](t, redistest.Start(t, "").Client(), opts{OnError: reported.add})
	require.NoError(t, c.Set(ctx, "most", names(1000)))
	for i, value := range []namedTags{names(1001), {""}, {}} {
		require.Error(t, c.Set(ctx, "k", value))
		assert.Equal(t, ok(value), is(c.GetOrLoad(ctx, "k", returning(value))))
		require.ErrorIs(t, errOf(c.Get(ctx, "k")), typedcache.ErrMiss)
		assert.Equal(t, i+1, reported.count())
	}
}

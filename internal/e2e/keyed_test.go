package e2e_test

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/cachetest"
	"github.com/typedcache/typedcache/internal/redistest"
)

func TestKeyed_HasEveryMethodOfTypedThatTakesAKey(t *testing.T) {
	t.Parallel()
	var lacking []string
	for method := range reflect.TypeFor[*typedcache.Typed[int]]().Methods() {
		if _, found := reflect.TypeFor[*typedcache.KeyedCache[int, int]]().MethodByName(method.Name); !found {
			lacking = append(lacking, method.Name)
		}
	}
	assert.Equal(t, []string{"Clear", "ClearPrefix", "Close", "Stats"}, lacking)
}

func TestKeyed_ActsOnTheEntriesOfItsTyped(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		typed := newTyped[int](t, s.Client(), typedcache.Options{})
		c := typedcache.Keyed(typed, strconv.Itoa)
		brief := typedcache.WithTTL(time.Minute)

		require.NoError(t, c.Set(ctx, 1, 10, brief))
		assert.Equal(t, ok(true), is(c.SetNX(ctx, 2, 20, brief)))
		assert.Equal(t, ok(30), is(c.Update(ctx, 3, add(30), brief)))
		assert.Equal(t, ok(40), is(c.GetOrLoad(ctx, 4, returning(40), brief)))
		require.NoError(t, c.SetMany(ctx, map[int]int{5: 50}, brief))
		assert.Equal(t, ok(map[int]int{5: 50, 6: 60}), is(c.GetManyOrLoad(ctx, []int{5, 6, 7}, func(_ context.Context, missing []int) (map[int]int, error) {
			assert.ElementsMatch(t, []int{6, 7}, missing)
			return map[int]int{6: 60}, nil
		}, brief)))
		for id := 1; id <= 6; id++ {
			assert.Equal(t, ok(10*id), is(c.Get(ctx, id)))
			assertTTL(t, typed, strconv.Itoa(id), time.Minute)
		}

		assert.Equal(t, ok(10), is(c.GetEx(ctx, 1, 2*time.Hour)))
		assertTTL(t, typed, "1", 2*time.Hour)
		require.NoError(t, c.Expire(ctx, 2, 3*time.Hour))
		assertTTL(t, typed, "2", 3*time.Hour)
		require.NoError(t, c.Persist(ctx, 3))
		assert.Equal(t, ok(typedcache.NoExpiry), is(c.TTL(ctx, 3)))
		assert.Equal(t, ok(40), is(c.GetDel(ctx, 4)))
		require.NoError(t, c.Delete(ctx, 5, 6))
		assert.Equal(t, ok(map[int]int{1: 10, 2: 20, 3: 30}), is(c.GetMany(ctx, []int{1, 2, 3, 4, 5, 6, 7, 8})))
	})
}

func TestKeyed_KeysThatGiveOneStringAreOneKey(t *testing.T) {
	t.Parallel()
	c := typedcache.Keyed(newTyped[int](t, cachetest.New(t).Client(), typedcache.Options{}), strings.ToLower)
	keys, want := []string{"Tea", "TEA", "Pot"}, ok(map[string]int{"Tea": 1, "TEA": 1, "Pot": 2})
	assert.Equal(t, want, is(c.GetManyOrLoad(ctx, keys, func(_ context.Context, missing []string) (map[string]int, error) {
		assert.ElementsMatch(t, []string{"Tea", "Pot"}, missing)
		return map[string]int{"Tea": 1, "tea": 9, "pot": 2}, nil
	})))
	assert.Equal(t, want, is(c.GetMany(ctx, keys)))

	err := c.SetMany(ctx, map[string]int{"Tea": 3, "TEA": 4, "Pot": 5})
	assert.Equal(t, typedcache.OpError{Op: "SetMany", Prefix: "p:", Key: "tea"}, opErrorOf(t, err))
	assert.Equal(t, want, is(c.GetMany(ctx, keys)))
	assert.NoError(t, c.SetMany(ctx, map[string]int{"Tea": 3, "TEA": 3}))
}

func TestKeyed_RefusesNils(t *testing.T) {
	t.Parallel()
	var j journal
	typed := newTyped[int](t, cachetest.New(t).Client(), typedcache.Options{Observer: j.observe})
	callEach(ctx, t, &j, typedcache.Keyed[string](typed, nil), func() {}, func(e *journalEntry, err error) {
		assert.ErrorContains(t, err, "key function", e.Name)
	})
	assert.ErrorContains(t, typedcache.Keyed[int, int](nil, strconv.Itoa).Set(ctx, 1, 1), "the cache that Keyed was given is nil")
	assert.ErrorContains(t, errOf(typedcache.Keyed(typed, strconv.Itoa).GetManyOrLoad(ctx, []int{1}, nil)), "the loader is nil")
}

func TestJoinKey_NeverGivesOneKeyForDifferentParts(t *testing.T) {
	t.Parallel()
	assert.Equal(t, "a%3Ab:100%25::\xff", typedcache.JoinKey("a:b", "100%", "", "\xff"), "stored keys depend on it")
	seen := map[string][]string{}
	var extend func(parts []string)
	extend = func(parts []string) {
		key := typedcache.JoinKey(parts...)
		other, taken := seen[key]
		require.False(t, taken, "%q and %q", parts, other)
		seen[key] = parts
		if len(parts) == 3 {
			return
		}
		for _, part := range []string{"", ":", "%", "%3A", "%25", "a:", ":a", "a"} {
			extend(append(slices.Clone(parts), part))
		}
	}
	extend(nil)
}

func TestKeyed_RefusesAKeyThatIsNotComparable(t *testing.T) {
	t.Parallel()
	c := typedcache.Keyed(newTyped[int](t, cachetest.New(t).Client(), opts{}), func(key any) string { return fmt.Sprint(key) })
	require.NoError(t, c.Set(ctx, []int{1}, 1))
	require.ErrorContains(t, errOf(c.GetMany(ctx, []any{nil, []int{1}})), "slice")
	assert.Equal(t, ok(map[any]int{"[1]": 1}), is(c.GetMany(ctx, []any{nil, "[1]"})))
}

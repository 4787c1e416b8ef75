package e2e_test

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/internal/redistest"
)

func TestClearPrefix_TakesItsArgumentAsText(t *testing.T) {
	t.Parallel()
	starts := []string{"a", "b", "ab", "A", "*", "a*", "?", "a?", "[", "]", "[ab]", "[^a]", "[a-c]", `\`, `\\`, `\a`, `\*`, `\E`, `\E(`, `\E.`, ".", "{a}", "\n", "\x00", "a\x00b", "é", "\uFFFD", "\xc3", "\xff", "\xfe*"}
	values := map[string]int{}
	for _, start := range starts {
		values[start], values[start+"\nx"] = 1, 1
	}
	redistest.EachDeployment(t, func(t *testing.T, d *redistest.Deployment) {
		c := newTyped[int](t, d.Client(t), opts{})
		for _, start := range starts {
			require.NoError(t, c.SetMany(ctx, values))
			want := slices.DeleteFunc(d.Keys(), func(key string) bool { return strings.HasPrefix(key, "p:"+start) })
			require.NoError(t, c.ClearPrefix(ctx, start), "%q", start)
			assert.Equal(t, want, d.Keys(), "%q", start)
		}
	})
}

func TestClearPrefix_ReachesEveryNodeAndPage(t *testing.T) {
	t.Parallel()
	values := map[string]int{"other": 1}
	for _, key := range names(4000) {
		values[key] = 1
	}
	redistest.EachDeployment(t, func(t *testing.T, d *redistest.Deployment) {
		if !d.Servers[0].Real() {
			t.Skip("miniredis has one node and one page")
		}
		client := d.Client(t)
		c := newTyped[int](t, client, opts{})
		require.NoError(t, c.SetMany(ctx, values))
		require.NoError(t, client.Set(ctx, "k1", 1, 0).Err())
		require.NoError(t, c.ClearPrefix(ctx, "k"))
		assert.Equal(t, []string{"k1", "p:other"}, d.Keys())
	})
}

func TestClearPrefix_LeavesNothingInTheLocalTier(t *testing.T) {
	t.Parallel()
	redistest.EachReal(t, func(t *testing.T, s *redistest.Server) {
		here, there := newTyped[int](t, s.Client(), withLocal(opts{})), newTyped[int](t, s.Client(), withLocal(opts{}))
		require.NoError(t, here.SetMany(ctx, map[string]int{"a1": 1, "b1": 2}))
		awaitLocal(t, here, "a1", 1)
		awaitLocal(t, there, "a1", 1)
		require.NoError(t, here.ClearPrefix(ctx, "a"))
		assert.ErrorIs(t, errOf(here.Get(ctx, "a1")), typedcache.ErrMiss)
		assert.Equal(t, ok(2), is(here.Get(ctx, "b1")))
		awaitMiss(t, there, "a1")
	})
}

func TestClearPrefix_StopsOnlyItsOwnRunningLoadsFromStoring(t *testing.T) {
	t.Parallel()
	redistest.EachDeployment(t, func(t *testing.T, d *redistest.Deployment) {
		c := newTyped[int](t, d.Client(t), opts{})
		finishA, finishB := startLoad[int](t, c, "a1"), startLoad[int](t, c, "b1")
		require.NoError(t, c.ClearPrefix(ctx, "a"))
		assert.Equal(t, ok(1), finishA(1, nil))
		assert.Equal(t, ok(2), finishB(2, nil))
		assert.Equal(t, []string{"p:b1"}, d.Keys())
	})
}

func TestClearPrefix_InAChangeRunsAgainAtItsEndAndSparesHolds(t *testing.T) {
	t.Parallel()
	redistest.EachDeployment(t, func(t *testing.T, d *redistest.Deployment) {
		c := newTyped[int](t, d.Client(t), opts{})
		require.NoError(t, c.SetMany(ctx, map[string]int{"a1": 1, "b1": 1}))
		require.NoError(t, typedcache.Change(ctx, func(inside context.Context) error {
			require.NoError(t, c.Delete(inside, "a-held"))
			require.NoError(t, c.ClearPrefix(inside, "a"))
			assert.Equal(t, []string{"p:a-held", "p:b1"}, d.Keys())
			// Another request loads what is not committed yet.
			require.NoError(t, errOf(c.GetOrLoad(ctx, "a1", returning(1))))
			assert.Contains(t, d.Keys(), "p:a1")
			return nil
		}))
		assert.Equal(t, []string{"p:b1"}, d.Keys())
	})
}

func TestClearPrefix_RefusesToDeleteEveryKey(t *testing.T) {
	t.Parallel()
	redistest.EachDeployment(t, func(t *testing.T, d *redistest.Deployment) {
		client := d.Client(t)
		o := withTestDefaults(t, opts{})
		o.Prefix = ""
		bare, err := typedcache.New[int](client, o)
		require.NoError(t, err)
		closeAtEnd(t, bare)
		require.NoError(t, bare.SetMany(ctx, map[string]int{"a1": 1, "b1": 1, "p:1": 1}))

		assert.ErrorContains(t, bare.ClearPrefix(ctx, ""), "empty Prefix")
		require.NoError(t, bare.ClearPrefix(ctx, "*"))
		assert.Len(t, d.Keys(), 3)
		require.NoError(t, bare.ClearPrefix(ctx, "a"))
		require.NoError(t, newTyped[int](t, client, opts{}).ClearPrefix(ctx, ""))
		assert.Equal(t, []string{"b1"}, d.Keys())
	})
}

package e2e_test

// These tests are of the commands that stand in for a script, or for a GET, where they can.

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/internal/redistest"
)

func TestGet_NeedsNoScriptForAStaleWindow(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		client := s.Client()
		c, tap := newTyped[int](t, client, opts{StaleIfError: time.Hour}), redistest.NewTap(client)
		require.NoError(t, c.Set(ctx, "k", 1))
		tap.Take()
		assert.Equal(t, ok(1), is(c.Get(ctx, "k")))
		s.Advance(61 * time.Minute)
		require.ErrorIs(t, errOf(c.Get(ctx, "k")), typedcache.ErrMiss)
		assert.Equal(t, [][]string{{"pttl", "get"}, {"pttl", "get"}}, tap.Take())
	})
}

func TestGet_RunOfMissesHidesNoKey(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		client := s.Client()
		c, tap := newTyped[int](t, client, opts{}), redistest.NewTap(client)
		miss := func(ctx context.Context, i int) {
			assert.ErrorIs(t, errOf(c.Get(ctx, fmt.Sprint(i))), typedcache.ErrMiss)
		}
		jammed(t, client, c, 100, miss, func() {})
		jammed(t, client, c, 100, miss, func() { tap.Take() })
		assert.Equal(t, slices.Repeat([][]string{{"exists", "mget"}}, 3), tap.Take(), "no miss takes a second trip")

		s.Do("mset", "p:0", 7, "p:1", "")
		s.Do("rpush", "p:2", 1)
		got := make([]answer[int], 4)
		jammed(t, client, c, len(got), func(ctx context.Context, i int) { got[i] = is(c.Get(ctx, fmt.Sprint(i))) }, func() {})
		assert.Equal(t, ok(7), got[0])
		require.ErrorIs(t, got[1].err, typedcache.ErrCorrupt)
		require.ErrorContains(t, got[2].err, "WRONGTYPE")
		assert.ErrorIs(t, got[3].err, typedcache.ErrMiss)
	})
}

func TestGetOrLoad_StoresWhetherOrNotIfEqIsAccepted(t *testing.T) {
	t.Parallel()
	s := redistest.Start(t, redistest.Binary(t, "redis-8.8"))
	for refused, wantTries := range map[bool]int{false: 3, true: 1} {
		client, tries := s.Client(), 0
		redistest.AddHook(client, func(_ context.Context, cmds []redis.Cmder, send func() error) error {
			args := cmds[0].Args()
			if i := slices.Index(args, "ifeq"); i >= 0 {
				tries++
				args[i] = map[bool]string{false: "ifeq", true: "unknown"}[refused]
			}
			return send()
		})
		c := newTyped[int](t, client, opts{Prefix: fmt.Sprint(refused)})
		for i, key := range names(3) {
			assert.Equal(t, ok(i), is(c.GetOrLoad(ctx, key, returning(i))))
			assert.Equal(t, ok(i), is(c.Get(ctx, key)))
		}
		finish := startLoad(t, c, "deleted")
		s.Do("del", fmt.Sprint(refused, "deleted"))
		assert.Equal(t, ok(1), finish(1, nil))
		require.ErrorIs(t, errOf(c.Get(ctx, "deleted")), typedcache.ErrMiss)
		assert.Equal(t, wantTries, tries)
	}
}

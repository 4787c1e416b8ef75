package e2e_test

import (
	"context"
	"fmt"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/internal/redistest"
)

func TestHold_GoldenBytes(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		g := guardedKinds(siteOf(s))["keys"](t, opts{SourceLag: time.Minute})
		s.HoldClock()
		commit := beginChange(t, g, "k")
		parts := regexp.MustCompile(`([A-Z2-7]{16}):(\d{13});`).FindStringSubmatch(g.raw("k"))
		require.NotNil(t, parts, "%q", g.raw("k"))
		deadline, _ := strconv.ParseInt(parts[2], 10, 64)
		const header = "\xc1\x01h\x00"
		name, lag := parts[0], fmt.Sprintf(":%d;", deadline-10_000)
		assert.Contains(t, []string{header + lag + name, header + name + lag}, g.raw("k"))
		commit(nil)
		assert.Equal(t, header+lag, g.raw("k"))

		s.Do("set", "p:golden", "\xc1\x01h\x00MFRGGZDFMZTWQ2LK:9999999999999;", "ex", 100)
		require.NoError(t, newTyped[int](t, s.Client(), opts{}).Delete(ctx, "golden"))
		assert.False(t, g.stores(t, "golden", 1))
	})
}

func TestHold_StaysSmallHoweverManyChangesPass(t *testing.T) {
	t.Parallel()
	s := redistest.Start(t, "")
	g := guardedKinds(siteOf(s))["tags"](t, opts{SourceLag: time.Hour})
	for range 100 {
		beginChange(t, g, "k")(nil)
		beginChange(t, g, "k")(context.Canceled)
		s.Advance(time.Hour)
	}
	assert.Less(t, len(g.raw("k")), 100)
}

func TestHold_DoesNotSatisfyIfKeyExists(t *testing.T) {
	t.Parallel()
	inEachMode(t, func(t *testing.T, p place) {
		c := open[int](t, p, opts{})
		require.NoError(t, typedcache.Change(ctx, func(in context.Context) error {
			require.NoError(t, c.Delete(in, "user"))
			assert.Same(t, miss, c.Set(ctx, "code", 1, typedcache.IfKeyExists()))
			assert.Same(t, miss, errOf(c.GetOrLoad(ctx, "user", forbidden[int](t), typedcache.IfKeyExists())))
			assert.Same(t, miss, errOf(c.GetOrLoad(in, "code", forbidden[int](t), typedcache.IfKeyExists())))
			assert.Equal(t, ok(map[string]int{}), is(c.(inHash[int]).GetAll(ctx, "h")))
			return nil
		}))
	})
}

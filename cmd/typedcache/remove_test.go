package main

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/internal/redistest"
	"github.com/typedcache/typedcache/session"
)

func TestDel_RemovesKeysAndHashesOrNothing(t *testing.T) {
	onEachSite(t, func(t *testing.T, s site) {
		require.NoError(t, newCache[int](s, typedcache.Options{}).SetMany(ctx, map[string]int{"a": 1, "b": 2}))
		require.NoError(t, s.newHash(typedcache.HashAuto).SetMany(ctx, "h", map[string]product{"x": {}, "y": {}}))
		s.do("rpush", "list", 1)
		s.run("del", "p:a", "list").failed(t, "list is a list in Redis, so it is not a cache entry: nothing was deleted")
		assert.Len(t, s.Keys(), 4)
		assert.Equal(t, "deleted  p:a\ndeleted  p:h\nabsent   p:*\n", s.run("del", "p:a", "p:h", "p:*").done(t))
		assert.Equal(t, []string{"list", "p:b"}, s.Keys())
	})
}

func TestDelAndInvalidate_StopARunningLoadFromStoring(t *testing.T) {
	onEachSite(t, func(t *testing.T, s site) {
		c, h := newCache[product](s, typedcache.Options{Tags: s.newTags()}), s.newHash(typedcache.HashAuto)
		running := func(args ...string) func(context.Context) (product, error) {
			return during(func() { assert.Empty(t, s.run(args...).stderr) })
		}
		require.NoError(t, errOf(c.GetOrLoad(ctx, "k", running("del", "p:k"))))
		assert.ErrorIs(t, errOf(c.Get(ctx, "k")), typedcache.ErrMiss)
		require.NoError(t, errOf(h.GetOrLoad(ctx, "h", "f", running("del", "p:h"))))
		assert.ErrorIs(t, errOf(h.Get(ctx, "h", "f")), typedcache.ErrMiss)

		// The tag has no key yet, so only the log can stop this load.
		require.NoError(t, errOf(c.GetOrLoad(ctx, "k", func(ctx context.Context) (product, error) {
			defer typedcache.AddTags(ctx, "late")
			return running("-tags", "tag:", "invalidate", "late")(ctx)
		})))
		assert.ErrorIs(t, errOf(c.Get(ctx, "k")), typedcache.ErrMiss)
	})
}

func TestDelAndInvalidate_LeaveHoldsInPlace(t *testing.T) {
	onEachSite(t, func(t *testing.T, s site) {
		tags := s.newTags()
		c, h := newCache[product](s, typedcache.Options{Tags: tags}), s.newHash(typedcache.HashAuto)
		require.NoError(t, c.Set(ctx, "tagged", product{}, typedcache.WithTags("a")))
		require.NoError(t, h.Set(ctx, "h", "other", product{}))
		require.NoError(t, typedcache.Change(ctx, func(ctx context.Context) error {
			require.NoError(t, c.Delete(ctx, "k"))
			require.NoError(t, h.Delete(ctx, "h", "f"))
			require.NoError(t, tags.Invalidate(ctx, "a"))
			assert.Regexp(t, "^held +p:k\ndeleted, except for held", s.run("del", "p:k", "p:h").done(t))
			assert.Equal(t, "held  a\n", s.run("-tags", "tag:", "invalidate", "a").done(t))
			states := []string{s.show("p:k").State, s.show("p:tagged").State, s.show("p:h", "f").State, s.show("p:h", "other").State}
			assert.Equal(t, []string{"held", "held", "held", "absent"}, states)
			return nil
		}))
	})
}

func TestInvalidate_ReportsATagThatNoEntryHas(t *testing.T) {
	onEachSite(t, func(t *testing.T, s site) {
		c := newCache[int](s, typedcache.Options{Tags: s.newTags()})
		require.NoError(t, c.Set(ctx, "a", 1, typedcache.WithTags("shop:7")))
		require.NoError(t, c.Set(ctx, "b", 1, typedcache.WithTags("shop:8")))
		assert.JSONEq(t, `[{"name": "shop:7", "result": "invalidated"}, {"name": "shpo:8", "result": "unused"}]`,
			s.run("invalidate", "shop:7", "shpo:8", "-tags", "tag:", "-json").done(t))
		assert.ErrorIs(t, errOf(c.Get(ctx, "a")), typedcache.ErrMiss)
		assert.NoError(t, errOf(c.Get(ctx, "b")))
		s.run("-tags", "tag:", "invalidate", "").failed(t, "a tag is empty")
	})
}

func (s site) logIn(user string, devices ...string) *session.Manager {
	m, err := session.New(s.client, session.Options{Prefix: "s:", Timeout: redistest.Patience})
	require.NoError(s.t, err)
	for _, device := range devices {
		require.NoError(s.t, m.Open("").Login(ctx, user, session.LoginOptions{Device: device}))
	}
	return m
}

func TestSessions_AreListedAndRevoked(t *testing.T) {
	onEachSite(t, func(t *testing.T, s site) {
		s.logIn("bob", "tablet")
		m := s.logIn("ann", "phone", "laptop", hostile)
		run := func(args ...string) outcome { return s.run(append([]string{"-sessions", "s:"}, args...)...) }
		live := func(user string) int {
			infos, err := m.List(ctx, user)
			require.NoError(t, err)
			return len(infos)
		}
		assert.Equal(t, 4, strings.Count(run("sessions", "ann").done(t), "\n"))
		listed := parsed[[]struct{ ID, Device string }](t, run("sessions", "ann", "-json").done(t))
		assert.Equal(t, hostile, listed[0].Device)

		run("revoke", "ann", "").failed(t, "32 hex digits")
		assert.Equal(t, "no such session was live: check the user and -sessions\n", run("revoke", "bob", listed[0].ID).done(t))
		assert.Equal(t, "sessions revoked: 1\n", run("revoke", "ann", listed[0].ID).done(t))
		assert.Equal(t, 2, live("ann"))
		assert.Equal(t, "sessions revoked: 2\n", run("revoke", "ann").done(t))
		assert.Equal(t, []int{0, 1}, []int{live("ann"), live("bob")})
		assert.Equal(t, "[]\n", run("sessions", "ann", "-json").done(t))
	})
}

// A user without the right to write would be refused, and the server would log that, even inside a script.
func TestCommands_OnlyDelInvalidateAndRevokeWrite(t *testing.T) {
	onEachSite(t, func(t *testing.T, s site) {
		reader := s.as("~*", "&*", "+@all", "-@write")
		require.NoError(t, newCache[int](s, typedcache.Options{Tags: s.newTags()}).Set(ctx, "k", 1, typedcache.WithTags("a")))
		require.NoError(t, s.newHash(typedcache.HashFallback).Set(ctx, "h", "f", product{}))
		s.do("hset", "p:h", "expired", "\xc1\x01vd\x00\x011\x001")
		s.logIn("ann", "phone")
		writes := map[string]bool{"del": true, "invalidate": true, "revoke": true}
		examples := map[string][][]string{
			"show": {{"p:k"}, {"p:h"}, {"p:h", "f"}, {"p:h", "expired"}}, "scan": {{""}}, "sessions": {{"ann"}}, "doctor": {{"p:"}},
			"del": {{"p:k"}}, "invalidate": {{"a"}}, "revoke": {{"ann"}},
		}
		for _, c := range commands {
			require.NotEmpty(t, examples[c.name], c.name)
			for _, operands := range examples[c.name] {
				for _, server := range s.Servers {
					server.Do("acl", "log", "reset")
				}
				o := reader.run(append([]string{"-tags", "tag:", "-sessions", "s:", c.name}, operands...)...)
				refusals := 0
				for _, server := range s.Servers {
					refusals += len(server.Do("acl", "log").Val().([]any))
				}
				assert.Equal(t, writes[c.name], refusals > 0, c.name)
				if writes[c.name] {
					o.failed(t, "says: ")
				} else {
					o.done(t)
				}
			}
		}
	})
}

func TestDel_RemovesOneFieldAndNeverTakesItForAKey(t *testing.T) {
	s := onMiniredis(t)
	h := s.newHash(typedcache.HashAuto)
	require.NoError(t, h.SetMany(ctx, "h", map[string]product{"a": {}, "b": {}}))
	s.run("del", "p:h", "a").failed(t, "a is a field of p:h, and so goes after -field: nothing was deleted")
	assert.Equal(t, "deleted field of  p:h\n", s.run("del", "-field", "a", "p:h").done(t))
	left, err := h.GetAll(ctx, "h")
	require.NoError(t, err)
	assert.Equal(t, map[string]product{"b": {}}, left)
}

func TestKey_CanBePastedBackAsItWasPrinted(t *testing.T) {
	s := onMiniredis(t)
	s.do("mset", "p:\xff", 1, `"k"`, 1, "k", `"\u003ca\u0026\\u003c"`)
	assert.Equal(t, "deleted  \"p:\\xff\"\n", s.run("del", `"p:\xff"`).done(t))
	s.run("del", `"k"`).done(t)
	assert.Equal(t, []string{"k"}, s.Keys())
	assert.Contains(t, s.run("show", "k").done(t), `"<a&\\u003c"`)
	s.run("show", "redis://user:secret@127.0.0.1").failed(t, "goes after -url")
}

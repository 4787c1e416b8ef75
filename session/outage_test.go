package session_test

import (
	"context"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/internal/redistest"
	"github.com/typedcache/typedcache/session"
)

func TestOutage_MakesNobodyAnonymous(t *testing.T) {
	redistest.Each(t, func(t *testing.T, server *redistest.Server) {
		proxy, _ := server.Proxy()
		m := newManager(t, server.ClientWith(redis.Options{Addr: proxy.Addr, MaxRetries: -1}), session.Options{})
		token := begin(t, m, "ann")
		proxy.HangUp()
		header := serve(m, func(s *session.Session) {
			all := append(uses(s), s.Login(ctx, "ann", noOptions), s.Logout(ctx),
				errOf(m.List(ctx, "ann")), m.Revoke(ctx, "ann", idOf(token)), m.RevokeAll(ctx, "ann"))
			for _, got := range all {
				require.ErrorIs(t, got.(error), typedcache.ErrUnavailable)
				assert.NotContains(t, got.(error).Error(), idOf(token))
			}
		}, cookie(token))
		assert.Empty(t, header["Set-Cookie"])
	})
}

func (e *everywhere) TestSnapshot_IsFetchedAgainAfterFailure() {
	e.atEachStep(func(run interrupter) {
		token := e.begin("ann")
		run(func(m *session.Manager) {
			s := m.Open(token)
			_, err := s.User(ctx)
			e.True(err == nil || errors.Is(err, typedcache.ErrUnavailable), err)
			e.Equal("ann", outcome(s.User(ctx)))
		}, func() error { return io.ErrUnexpectedEOF })
	})
}

func (e *everywhere) TestRevokeAll_SucceedsEvenIfCleanupFails() {
	var reported []error
	m := e.manager(session.Options{OnError: func(_ context.Context, err error) { reported = append(reported, err) }},
		func(_ context.Context, cmds []redis.Cmder, send func() error) error {
			if cmds[0].Name() == "del" {
				return io.ErrUnexpectedEOF
			}
			return send()
		})
	token := e.begin("ann")
	e.Require().NoError(m.RevokeAll(ctx, "ann"))
	e.Len(reported, 1)
	e.Equal(session.ErrAnonymous, e.user(token))
}

func (e *everywhere) TestFullServer_KeepsUsersLoggedInAndAllowsLogout() {
	if !e.Servers[0].Real() {
		e.T().Skip("miniredis has no maxmemory")
	}
	tokens := []string{e.begin("ann"), e.begin("ann"), e.begin("ann")}
	replaced := e.begin("ann")
	e.login(replaced, "ann")
	for _, server := range e.Servers {
		server.Do("config", "set", "maxmemory", 1)
		defer server.Do("config", "set", "maxmemory", 0)
	}
	for _, token := range []string{"", tokens[0]} {
		e.ErrorIs(code.Set(ctx, e.m.Open(token), "1234"), typedcache.ErrOutOfMemory)
		e.ErrorIs(cart.Set(ctx, e.m.Open(token), "coffee"), typedcache.ErrOutOfMemory)
		e.ErrorIs(e.m.Open(token).Login(ctx, "ann", noOptions), typedcache.ErrOutOfMemory)
	}
	e.ErrorIs(e.m.Open(tokens[0]).Rotate(ctx), typedcache.ErrOutOfMemory)
	e.Equal("tea", outcome(cart.GetDel(ctx, e.m.Open(tokens[0]))))
	e.Require().NoError(e.m.Open(replaced).Logout(ctx))
	e.Len(e.listed("ann"), 3)
	for i, end := range e.endings() {
		e.Equal("ann", e.user(tokens[i]))
		e.Require().NoError(end(e.m, tokens[i]))
		e.Equal(session.ErrAnonymous, e.user(tokens[i]))
	}
}

// lossy is a Manager whose replies a proxy can drop, beside one that reaches the server directly.
type lossy struct {
	*session.Manager
	direct    *session.Manager
	tripsLeft int
}

func newLossy(t *testing.T, server *redistest.Server) *lossy {
	proxy, client := server.Proxy()
	l := &lossy{Manager: newManager(t, client, session.Options{}), direct: newManager(t, server.Client(), session.Options{})}
	redistest.AddHook(client, func(_ context.Context, cmds []redis.Cmder, send func() error) error {
		if cmds[0].Name() != "exists" { // EXISTS is the breaker's probe, which runs on its own goroutine.
			l.tripsLeft--
			if l.tripsLeft == 0 {
				proxy.LoseReplies(1, "eval")
			}
		}
		return send()
	})
	return l
}

// losing returns a Session of token that will lose the reply to that round trip, counted from 1.
func (l *lossy) losing(trip int, token string) *session.Session {
	l.tripsLeft = trip
	return l.Open(token)
}

func TestLostReply_AppliesNothingTwice(t *testing.T) {
	redistest.Each(t, func(t *testing.T, server *redistest.Server) {
		l := newLossy(t, server)
		assert.ErrorIs(t, cart.Set(ctx, l.losing(1, ""), "tea"), typedcache.ErrUnavailable)
		assert.ErrorIs(t, l.losing(1, "").Login(ctx, "bob", noOptions), typedcache.ErrUnavailable)

		token := begin(t, l.direct, "ann")
		assert.ErrorIs(t, errOf(count.Update(ctx, l.losing(2, token), addOne)), typedcache.ErrUnavailable)
		assert.Equal(t, 1, outcome(count.Get(ctx, l.losing(1, token))), "a first use may be resent")
		assert.ErrorIs(t, errOf(cart.GetDel(ctx, l.losing(2, token))), typedcache.ErrUnavailable, "a resend would say ErrMiss")
		assert.ErrorIs(t, l.losing(2, token).Rotate(ctx), typedcache.ErrUnavailable, "a resend would say ErrEnded")

		s := l.direct.Open(token)
		require.NoError(t, s.Login(ctx, "ann", noOptions), "the lost rotation locked ann out")
		assert.NoError(t, l.losing(2, s.Token()).Logout(ctx))
		assert.Equal(t, session.ErrAnonymous, outcome(l.direct.Open(s.Token()).User(ctx)))
	})
}

func TestLogin_CanBeRepeatedAfterAnyLostReply(t *testing.T) {
	redistest.Each(t, func(t *testing.T, server *redistest.Server) {
		l := newLossy(t, server)
		for _, user := range sources {
			// The check and the seal may be resent, and the freeze and the start may not.
			for i, fails := range []bool{false, true, true, false} {
				server.Do("flushall")
				old := begin(t, l.direct, user)
				err := l.losing(i+1, old).Login(ctx, "ann", noOptions)
				assert.Equal(t, fails, err != nil, "trip %d: %v", i+1, err)

				s := l.direct.Open(old)
				require.NoError(t, s.Login(ctx, "ann", noOptions))
				assert.Equal(t, "tea", outcome(cart.Get(ctx, s)))
				assert.Len(t, outcome(l.direct.List(ctx, "ann")), 1)
			}
		}
	})
}

// documentedCommands are those of docs/sessions.md, but for the three of native field expiry.
const documentedCommands = "EVAL EVALSHA TIME HGET HMGET HGETALL HKEYS HRANDFIELD HSET HDEL PTTL PEXPIRE EXISTS SET DEL " +
	"ZADD ZREM ZCARD ZSCORE ZRANGE ZREVRANGE ZREMRANGEBYRANK"

func TestACL_DocumentedRightsAreEnough(t *testing.T) {
	t.Run("categories", func(t *testing.T) { testACLRights(t, "@read @write @scripting time") })
	t.Run("commands", func(t *testing.T) { testACLRights(t, documentedCommands) })
}

func testACLRights(t *testing.T, rights string) {
	redistest.EachReal(t, func(t *testing.T, server *redistest.Server) {
		granted := strings.Fields(rights)
		if rights == documentedCommands && server.FieldExpiry() {
			granted = append(granted, "HPTTL", "HPEXPIRE", "HPERSIST")
		}
		for _, right := range granted {
			server.Do("acl", "setuser", "app", "on", ">pw", "~s:*", "+"+right)
		}
		m := newManager(t, server.ClientWith(redis.Options{Username: "app", Password: "pw"}), session.Options{MaxPerUser: 1})
		begin(t, m, "ann")
		s := m.Open(begin(t, m, ""))
		require.NoError(t, code.Set(ctx, s, "1234"))
		require.NoError(t, s.Login(ctx, "ann", noOptions))
		require.NoError(t, s.Rotate(ctx))
		assert.Equal(t, 1, outcome(count.Update(ctx, s, addOne)))
		assert.Equal(t, "1234", outcome(code.GetDel(ctx, s)))
		assert.Len(t, outcome(m.List(ctx, "ann")), 1)
		require.NoError(t, m.RevokeAll(ctx, "ann"))
		require.NoError(t, s.Logout(ctx))

		if server.Name != "redis-6.2" { // That version cannot check a permission beforehand.
			server.Do("flushall")
			server.Do("acl", "setuser", "app", "-pexpire")
			assert.ErrorContains(t, cart.Set(ctx, m.Open(""), "tea"), "NOPERM")
			assert.Zero(t, server.Admin.DBSize(ctx).Val(), "a session was left without expiry")
		}
	})
}

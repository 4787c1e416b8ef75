package session_test

import (
	"context"
	"io"
	"slices"
	"time"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/session"
)

// endings are the ways to end ann's session of a token.
func (e *everywhere) endings() []func(m *session.Manager, token string) error {
	return []func(*session.Manager, string) error{
		func(m *session.Manager, token string) error { return m.Open(token).Logout(ctx) },
		func(m *session.Manager, token string) error { return m.Revoke(ctx, "ann", idOf(token)) },
		func(m *session.Manager, _ string) error { return m.RevokeAll(ctx, "ann") },
	}
}

// assertNoCart checks that no token opens the cart, and that no key still has it, where the end of a freeze could reveal it.
func (e *everywhere) assertNoCart(tokens ...string) {
	for _, token := range tokens {
		e.NotEqual("tea", e.cart(token))
	}
	for _, key := range e.Keys() {
		e.False(e.admin.HExists(ctx, key, "f:cart").Val(), key)
	}
}

func (e *everywhere) TestLogout_IsNotUndoneByRunningRequest() {
	for _, end := range e.endings() {
		token := e.begin("ann")
		header := serve(e.m, func(slow *session.Session) {
			e.Equal("ann", outcome(slow.User(ctx)))
			e.Require().NoError(end(e.m, token))
			ended := session.ErrEnded
			e.Equal([]any{"ann", "tea", nil, ended, ended, ended, ended, ended}, uses(slow))
		}, cookie(token))
		e.Empty(header["Set-Cookie"])
		e.Empty(e.Keys())
	}
}

func (e *everywhere) TestLogout_IsNotUndoneByRotate() {
	for _, end := range e.endings() {
		e.atEachStep(func(run interrupter) {
			old := e.begin("ann")
			var s *session.Session
			run(func(m *session.Manager) {
				s = m.Open(old)
				e.Contains([]error{nil, session.ErrEnded}, s.Rotate(ctx))
			}, func() error { e.NoError(end(e.m, old)); return nil })
			e.Equal(session.ErrAnonymous, e.user(s.Token()))
			e.Empty(e.Keys())
		})
	}
}

func (e *everywhere) TestLogin_CannotRestoreFieldsOfEndedSession() {
	for _, end := range e.endings() {
		e.atEachStep(func(run interrupter) {
			old := e.begin("ann")
			s := e.interruptedLogin(run, old, func() error { e.NoError(end(e.m, old)); return nil })
			e.assertNoCart(old, s.Token(), e.login(old, "ann"))
		})
	}
}

func (e *everywhere) TestLogout_FollowsConcurrentLoginsAndRotations() {
	for _, end := range e.endings()[:2] {
		e.atEachStep(func(run interrupter) {
			old := e.begin("ann")
			s := e.m.Open(e.login(old, "ann"))
			run(func(m *session.Manager) { e.Require().NoError(end(m, old)) }, func() error {
				e.NoError(s.Rotate(ctx))
				e.NoError(s.Login(ctx, "ann", noOptions))
				return nil
			})
			e.assertNoCart(old, s.Token())
		})
	}
}

func (e *everywhere) TestLogout_OfAnonymousSessionStopsLoginFromCopying() {
	copied := map[bool]bool{}
	e.atEachStep(func(run interrupter) {
		old := e.begin("")
		var s *session.Session
		var loggedIn, loggedInFirst bool
		run(func(m *session.Manager) {
			s = m.Open(old)
			e.Require().NoError(s.Login(ctx, "ann", noOptions))
			loggedIn = true
		}, func() error {
			loggedInFirst = loggedIn
			e.NoError(e.m.Open(old).Logout(ctx))
			return nil
		})
		e.Equal("ann", e.user(s.Token()))
		e.Len(e.listed("ann"), 1)
		if !loggedInFirst {
			e.assertNoCart(old, s.Token())
		}
		copied[loggedInFirst] = true
	})
	e.Len(copied, 2)
}

func (e *everywhere) TestLogout_IsNotUndoneBySlowSecondClick() {
	for _, end := range e.endings() {
		e.raceSecondClick("", func(token string) { e.NoError(end(e.m, token)) })
	}
	e.raceSecondClick("ann", func(token string) { e.NoError(e.m.Open(token).Logout(ctx)) })
}

func (e *everywhere) TestLogout_IsNotUndoneByClickThatOutlastsFreeze() {
	e.raceSecondClick("", func(token string) {
		e.NoError(e.m.Open(token).Logout(ctx))
		e.Advance(pastGrace)
	})
}

// raceSecondClick lets a quick Login finish, and end its session, at each step of a slow one.
func (e *everywhere) raceSecondClick(user string, end func(token string)) {
	e.atEachStep(func(run interrupter) {
		old := e.begin(user)
		var quick string
		slow := e.interruptedLogin(run, old, func() error {
			quick = e.login(old, "ann")
			end(quick)
			return nil
		})
		e.NotContains(e.listed("ann"), idOf(quick))
		e.assertNoCart(old, quick, slow.Token())
	})
}

func (e *everywhere) TestLogout_KeepsCookieAndCanBeRepeatedAfterFailure() {
	e.atEachStep(func(run interrupter) {
		old := e.begin("ann")
		next := e.login(old, "ann")
		run(func(m *session.Manager) {
			var failed error
			header := serve(m, func(s *session.Session) { failed = s.Logout(ctx) }, cookie(old))
			e.Equal(failed == nil, header.Get("Set-Cookie") != "")
		}, func() error { return io.ErrUnexpectedEOF })
		e.Require().NoError(e.m.Open(old).Logout(ctx))
		e.Equal(session.ErrAnonymous, e.user(next))
	})
}

func (e *everywhere) TestLogout_LeavesAnotherUsersLoginAndCookie() {
	for _, user := range []string{"", "bob"} {
		old := e.begin(user)
		next := e.login(old, "ann")
		header := serve(e.m, func(s *session.Session) {
			e.NoError(s.Logout(ctx))
			e.Equal(session.ErrEnded, cart.Set(ctx, s, "bye"))
		}, cookie(old))
		e.Empty(header["Set-Cookie"])
		e.Equal("ann", e.user(next))
	}
}

func (e *everywhere) TestLogout_CanBeFollowedBySet() {
	old := e.begin("ann")
	header := serve(e.m, func(s *session.Session) {
		e.Require().NoError(s.Logout(ctx))
		e.Empty(s.Token())
		e.Equal(session.ErrAnonymous, outcome(s.User(ctx)))
		e.Require().NoError(code.Set(ctx, s, "bye"))
	}, cookie(old))
	next := e.m.Open(onlyCookie(e.T(), header).Value)
	e.Equal("bye", outcome(code.GetDel(ctx, next)))
	e.Equal(typedcache.ErrMiss, outcome(cart.Get(ctx, next)))
	e.Equal(session.ErrAnonymous, outcome(next.User(ctx)))
}

func (e *everywhere) TestLogout_WorksAfterClientHangsUp() {
	cancelled, cancel := context.WithCancel(ctx)
	cancel()
	expired, cancel := context.WithTimeout(ctx, 0)
	defer cancel()
	for _, ended := range []context.Context{cancelled, expired} {
		first, second, third := e.begin("ann"), e.begin("ann"), e.begin("ann")
		e.NoError(e.m.Open(first).Logout(ended))
		e.NoError(e.m.Revoke(ended, "ann", idOf(second)))
		e.Equal([]string{idOf(third)}, e.listed("ann"))
		e.NoError(e.m.RevokeAll(ended, "ann"))
		e.Empty(e.Keys())
	}
}

func (e *everywhere) TestRevoke_SparesOtherSessions() {
	first, second, third, bobs := e.begin("ann"), e.begin("ann"), e.begin("ann"), e.begin("bob")
	e.Require().NoError(e.m.Revoke(ctx, "ann", idOf(bobs)))
	e.Require().NoError(e.m.Revoke(ctx, "ann", idOf(first)))
	e.Equal([]string{idOf(third), idOf(second)}, e.listed("ann"))
	e.Require().NoError(e.m.RevokeAll(ctx, "ann", idOf(second), "", "unknown"))
	anonymous := session.ErrAnonymous
	e.Equal([]any{anonymous, "ann", anonymous, "bob"}, []any{e.user(first), e.user(second), e.user(third), e.user(bobs)})
}

func (e *everywhere) TestEviction_OfIndexLogsOut() {
	token := e.begin("ann")
	slow := e.inFlight(token)
	e.Require().NoError(e.admin.Del(ctx, indexKey(token)).Err())
	next := e.login(token, "ann")
	e.Equal(typedcache.ErrMiss, e.cart(next))
	e.Equal(session.ErrAnonymous, e.user(token))
	e.Equal(session.ErrEnded, cart.Set(ctx, slow, "coffee"))
	e.Equal([]string{idOf(next)}, e.listed("ann"))
}

func (e *everywhere) TestList_DescribesLiveSessionsAndRenewsNone() {
	phone := e.m.Open("")
	e.Require().NoError(phone.Login(ctx, "ann", session.LoginOptions{Device: "phone"}))
	laptop := e.begin("ann")
	e.Advance(20 * time.Minute)
	own, err := e.m.Open(phone.Token()).Info(ctx)
	e.Require().NoError(err)
	e.WithinDuration(own.Started.Add(20*time.Minute), own.LastUsed, 5*time.Minute)
	e.Equal(30*time.Minute, own.Ends.Sub(own.LastUsed))

	infos, err := e.m.List(ctx, "ann")
	e.Require().NoError(err)
	e.Require().Len(infos, 2)
	e.WithinDuration(own.Ends, infos[0].Ends, time.Minute)
	e.Equal(session.Info{
		ID: idOf(phone.Token()), User: "ann", Device: "phone", Started: own.Started, LastUsed: own.LastUsed, Ends: infos[0].Ends,
	}, infos[0])
	e.Equal(idOf(laptop), infos[1].ID)
	e.Advance(10 * time.Minute)
	e.Equal([]string{own.ID}, e.listed("ann"))
}

func (e *everywhere) TestMaxPerUser_EndsLeastRecentlyUsed() {
	e.m = e.manager(session.Options{MaxPerUser: 2})
	first, second := e.begin("ann"), e.begin("ann")
	e.inFlight(first)
	third := e.begin("ann")
	e.Equal([]string{idOf(third), idOf(first)}, e.listed("ann"))
	e.Equal(session.ErrAnonymous, e.user(second))
	e.NotContains(e.Keys(), hashKey(second))

	again := e.login(third, "ann")
	e.Equal([]string{idOf(again), idOf(first)}, e.listed("ann"), "a Login counted the session that it replaced")
}

func (e *everywhere) TestMaxPerUser_IgnoresExpiredSessions() {
	e.m = e.manager(session.Options{MaxPerUser: 3})
	oldest, evicted := e.begin("ann"), e.begin("ann")
	e.Require().NoError(e.m.Open("").Login(ctx, "ann", session.LoginOptions{Idle: time.Minute}))
	e.Require().NoError(e.admin.Del(ctx, hashKey(evicted)).Err())
	e.Advance(time.Minute)
	e.begin("ann")
	e.begin("ann")
	e.Equal("ann", e.user(oldest))
}

func (e *everywhere) TestMaxPerUser_IsKeptUnderParallelLogins() {
	e.m = e.manager(session.Options{MaxPerUser: 3})
	tokens := make([]string, 20)
	for i := range len(tokens) / 2 {
		tokens[i] = e.begin("")
	}
	inParallel(len(tokens), func(i int) {
		s := e.m.Open(tokens[i])
		e.NoError(s.Login(ctx, "ann", noOptions))
		tokens[i] = s.Token()
		e.LessOrEqual(e.admin.ZCard(ctx, indexKey(tokens[i])).Val(), int64(3))
	})
	e.Len(e.listed("ann"), 3)
	e.Len(slices.DeleteFunc(tokens, func(token string) bool { return e.user(token) != "ann" }), 3)
}

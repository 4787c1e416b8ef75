package session_test

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/session"
)

// sources are the users whose session ann's Login may take the fields of.
var sources = []string{"", "ann"}

// uses returns the outcomes of User, Get, Info, GetDel, Delete, Rotate, Update and Set.
func uses(s *session.Session) []any {
	return []any{
		outcome(s.User(ctx)), outcome(cart.Get(ctx, s)), errOf(s.Info(ctx)), outcome(cart.GetDel(ctx, s)),
		cart.Delete(ctx, s), s.Rotate(ctx), outcome(count.Update(ctx, s, addOne)), code.Set(ctx, s, "1234"),
	}
}

func (e *everywhere) TestToken_IsNeverAdoptedIfUnknown() {
	live, ended := e.begin("ann"), e.begin("ann")
	e.Require().NoError(e.m.Open(ended).Logout(ctx))
	zeros := strings.Repeat("0", 32)
	for _, token := range []string{"", "junk", ended, live[:66] + zeros, zeros + "." + zeros + "." + zeros} {
		header := serve(e.m, func(s *session.Session) {
			miss := typedcache.ErrMiss
			e.Equal([]any{session.ErrAnonymous, miss, miss, miss, nil, nil, 1, nil}, uses(s))
		}, cookie(token))
		for part := range strings.SplitSeq(onlyCookie(e.T(), header).Value, ".") {
			e.NotContains(token, part)
		}
		e.Equal("bob", e.user(e.login(token, "bob")))
		e.NoError(e.m.Open(token).Logout(ctx))
		e.Equal(typedcache.ErrMiss, e.cart(token))
	}
	e.Equal("tea", e.cart(live))
}

func (e *everywhere) TestToken_OpensNothingAndSetsNoCookieOnceReplaced() {
	login := func(s *session.Session) error { return s.Login(ctx, "ann", noOptions) }
	rotate := func(s *session.Session) error { return s.Rotate(ctx) }
	for _, replace := range []func(*session.Session) error{login, rotate} {
		for _, user := range sources {
			old := e.begin(user)
			next := e.m.Open(old)
			e.Require().NoError(replace(next))
			header := serve(e.m, func(s *session.Session) {
				for _, got := range uses(s) {
					e.Equal(session.ErrEnded, got)
				}
				e.Empty(s.Token())
			}, cookie(old))
			e.Empty(header["Set-Cookie"])

			e.Advance(pastGrace)
			e.Equal(session.ErrAnonymous, e.user(old))
			e.Equal(typedcache.ErrMiss, e.cart(e.login(old, "ann")))
			e.Equal("tea", e.cart(next.Token()))
		}
	}
}

func (e *everywhere) TestRotate_KeepsAllButTheSecret() {
	s := e.m.Open(e.begin("ann"))
	before, old := outcome(s.Info(ctx)), s.Token()
	e.Require().NoError(s.Rotate(ctx))
	e.NotEqual(old, s.Token())
	e.Equal(before, outcome(s.Info(ctx)))
	e.Equal([]string{idOf(old)}, e.listed("ann"))

	e.Equal(typedcache.ErrMiss, e.cart(e.login(old, "ann")), "a rotated secret copied the fields")
	e.NoError(count.Set(ctx, s, 1), "a rotated secret froze the session")
}

func (e *everywhere) TestRotate_ReplacesTheSecretsOfBothClicks() {
	old := e.begin("")
	first, second := e.login(old, "ann"), e.login(old, "ann")
	e.Require().NoError(e.m.Open(second).Rotate(ctx))
	e.Equal(session.ErrEnded, e.user(first))
}

func (e *everywhere) TestLogin_NeverCopiesAnotherUsersFields() {
	bobs := e.begin("bob")
	anns := e.login(bobs, "ann")
	e.Equal(typedcache.ErrMiss, e.cart(anns))
	e.Empty(e.listed("bob"))
	e.Equal(idOf(anns), idOf(e.login(bobs, "ann")))
}

func (e *everywhere) TestLogin_GivesFieldsToOneOfTwoUsersWithSameToken() {
	e.atEachStep(func(run interrupter) {
		old := e.begin("")
		var bobs string
		ann := e.interruptedLogin(run, old, func() error { bobs = e.login(old, "bob"); return nil })
		e.Equal([]any{"ann", "bob"}, []any{e.user(ann.Token()), e.user(bobs)})
		e.ElementsMatch([]any{"tea", typedcache.ErrMiss}, []any{e.cart(ann.Token()), e.cart(bobs)})
		e.Advance(pastGrace)
		e.Equal(typedcache.ErrMiss, e.cart(old))
	})
}

func (e *everywhere) TestSet_IsKeptOrRefusedDuringLoginOrRotate() {
	for _, user := range sources {
		for _, rotate := range []bool{false, true} {
			kept := map[bool]bool{}
			e.atEachStep(func(run interrupter) {
				old := e.begin(user)
				writer := e.inFlight(old)
				var s *session.Session
				var wrote error
				run(func(m *session.Manager) {
					s = m.Open(old)
					if rotate {
						e.Require().NoError(s.Rotate(ctx))
					} else {
						e.Require().NoError(s.Login(ctx, "ann", noOptions))
					}
				}, func() error { wrote = cart.Set(ctx, writer, "coffee"); return nil })
				e.Equal(map[error]any{nil: "coffee", session.ErrEnded: "tea"}[wrote], e.cart(s.Token()))
				kept[wrote == nil] = true
			})
			e.Len(kept, 2, "both outcomes should occur")
		}
	}
}

func (e *everywhere) TestLogin_LosesNoWriteIfItOutlastsFreeze() {
	for _, user := range sources {
		e.atEachStep(func(run interrupter) {
			old := e.begin(user)
			writer := e.inFlight(old)
			var wrote error
			s := e.interruptedLogin(run, old, func() error {
				e.Advance(pastGrace)
				wrote = cart.Set(ctx, writer, "coffee")
				return nil
			})
			e.Equal(map[error]any{nil: "coffee", session.ErrEnded: "tea"}[wrote], e.cart(s.Token()))
			e.Equal([]string{idOf(s.Token())}, e.listed("ann"))
		})
	}
}

func (e *everywhere) TestLogin_DoubleClickMakesOneSessionWithItsFields() {
	for _, user := range sources {
		e.atEachStep(func(run interrupter) {
			old := e.begin(user)
			var quick string
			slow := e.interruptedLogin(run, old, func() error {
				quick = e.login(old, "ann")
				e.NoError(cart.Set(ctx, e.m.Open(quick), e.cart(quick).(string)+" and cake"))
				return nil
			})
			e.Equal([]string{idOf(quick)}, e.listed("ann"))
			e.Equal("tea and cake", e.cart(quick))
			e.Equal("tea and cake", e.cart(slow.Token()), "the fields were copied twice")
		})
	}
}

func (e *everywhere) TestLogin_ManyClicksMakeOneSession() {
	old, tokens := e.begin(""), make([]string, 20)
	inParallel(len(tokens), func(i int) {
		s := e.m.Open(old)
		e.NoError(s.Login(ctx, "ann", noOptions))
		tokens[i] = s.Token()
	})
	e.Len(e.listed("ann"), 1)
	for _, token := range tokens {
		e.Equal("tea", e.cart(token))
	}
}

func (e *everywhere) TestLogin_CanBeRepeatedOrAbandonedAfterFailure() {
	for _, repeat := range []bool{true, false} {
		e.atEachStep(func(run interrupter) {
			old := e.begin("")
			var failed error
			run(func(m *session.Manager) {
				header := serve(m, func(s *session.Session) { failed = s.Login(ctx, "ann", noOptions) }, cookie(old))
				e.Equal(failed == nil, header.Get("Set-Cookie") != "")
			}, func() error { return io.ErrUnexpectedEOF })
			e.True(failed == nil || errors.Is(failed, typedcache.ErrUnavailable), failed)
			if repeat {
				e.Equal("tea", e.cart(e.login(old, "ann")))
				e.Len(e.listed("ann"), 1)
			}
			e.Advance(pastGrace)
			e.Equal(failed != nil && !repeat, e.cart(old) == "tea", "the old session is still valid if, and only if, no Login succeeded")
		})
	}
}

func (e *everywhere) TestToken_AppearsNeitherInRedisNorInInfo() {
	first := e.begin("")
	second := e.login(first, "ann")
	s := e.m.Open(second)
	e.Require().NoError(s.Rotate(ctx))
	everything := fmt.Sprint(outcome(s.Info(ctx)), outcome(e.m.List(ctx, "ann")))
	for _, key := range e.Keys() {
		everything += fmt.Sprint(key, e.admin.HGetAll(ctx, key).Val(), e.admin.ZRange(ctx, key, 0, -1).Val(), e.admin.Get(ctx, key).Val())
	}
	for _, token := range []string{first, second, s.Token()} {
		e.Contains(everything, idOf(token))
		e.NotContains(everything, token[66:])
	}
	digest := e.admin.HGet(ctx, hashKey(second), "secrets").Val()
	for _, secret := range []string{digest, digest[:32], digest[32:]} {
		e.Equal(session.ErrAnonymous, e.user(second[:66]+secret))
	}
}

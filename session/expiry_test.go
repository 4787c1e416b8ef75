package session_test

import (
	"time"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/session"
)

func (e *everywhere) TestIdle_EndsASessionThatIsNotUsed() {
	for _, user := range []string{"", "ann"} {
		token := e.begin(user)
		for range 3 {
			e.Advance(29 * time.Minute)
			e.Equal("tea", e.cart(token))
		}
		e.Advance(30 * time.Minute)
		e.Equal(typedcache.ErrMiss, e.cart(token))
		e.Equal(session.ErrAnonymous, e.user(token))
	}
	e.Empty(e.listed("ann"))
	e.Advance(12 * time.Hour)
	e.Empty(e.Keys())
}

func (e *everywhere) TestLifetime_EndsASessionHoweverMuchItIsUsed() {
	e.m = e.manager(session.Options{Lifetime: time.Hour})
	anonymous, loggedIn := e.begin(""), e.begin("")
	e.Advance(20 * time.Minute)
	loggedIn = e.login(loggedIn, "ann") // A login starts the count again.
	for minutes := 20; minutes <= 80; minutes += 20 {
		e.Equal(minutes < 60, e.cart(anonymous) == "tea", minutes)
		e.Equal(minutes < 80, e.cart(loggedIn) == "tea", minutes)
		e.Advance(20 * time.Minute)
	}
	e.Empty(e.Keys())
}

func (e *everywhere) TestLogin_SetsItsOwnIdleAndLifetime() {
	short, long := e.m.Open(""), e.m.Open("")
	e.Require().NoError(long.Login(ctx, "ann", session.LoginOptions{Idle: 48 * time.Hour, Lifetime: 72 * time.Hour}))
	e.Require().NoError(short.Login(ctx, "ann", session.LoginOptions{Idle: time.Minute, Lifetime: time.Hour}))
	e.Advance(time.Minute)
	e.Equal(session.ErrAnonymous, e.user(short.Token()))
	e.Advance(47 * time.Hour)
	e.Equal("ann", e.user(long.Token()), "the later, shorter login lowered the index's TTL")

	rotated := e.m.Open(long.Token())
	e.Require().NoError(rotated.Rotate(ctx))
	e.Advance(24 * time.Hour)
	e.Equal("ann", e.user(rotated.Token()))
	e.Advance(time.Hour)
	e.Equal(session.ErrAnonymous, e.user(rotated.Token()))
	e.Empty(e.Keys())
}

func (e *everywhere) TestFieldTTL_DoesNotExtendSession() {
	long := session.Field[int]{Name: "long", TTL: 1000 * time.Hour}
	s := e.m.Open("")
	e.Require().NoError(long.Set(ctx, s, 1))
	e.Require().NoError(errOf(long.Update(ctx, s, addOne)))
	e.Require().NoError(session.Field[int]{Name: "endless", TTL: typedcache.NoExpiry}.Set(ctx, s, 1))
	e.Advance(30 * time.Minute)
	e.Empty(e.Keys())
}

func (e *everywhere) TestFieldTTL_ExpiresOnlyItsField() {
	token := e.begin("ann")
	s := e.inFlight(token)
	e.Require().NoError(code.Set(ctx, s, "1234"))
	e.Advance(4 * time.Minute)
	e.Equal("1234", outcome(code.Get(ctx, e.m.Open(token))))
	e.Advance(time.Minute)
	e.Equal(typedcache.ErrMiss, outcome(code.Get(ctx, e.m.Open(token))))
	e.Equal(typedcache.ErrMiss, outcome(code.GetDel(ctx, s)), "GetDel went by the snapshot")
	e.Equal("tea", e.cart(token))
	e.Equal("ann", e.user(token))
}

func (e *everywhere) TestFieldTTL_RestartsWithEachWrite() {
	timed, s := session.Field[int]{Name: count.Name, TTL: 5 * time.Minute}, e.m.Open("")
	for want := 1; want <= 3; want++ {
		e.Equal(want, outcome(timed.Update(ctx, s, addOne)))
		e.Advance(4 * time.Minute)
	}
	e.Advance(time.Minute)
	e.Equal(1, outcome(timed.Update(ctx, s, addOne)), "the old value had expired")
	e.Require().NoError(count.Set(ctx, s, 7))
	e.Advance(10 * time.Minute)
	e.Equal(7, outcome(count.Get(ctx, e.m.Open(s.Token()))), "a Set without a TTL kept the old one")
}

func (e *everywhere) TestLogin_KeepsEachFieldsRemainingTTL() {
	long := session.Field[string]{Name: "long", TTL: time.Hour} // It outlives the old session.
	s := e.m.Open(e.begin(""))
	e.Require().NoError(code.Set(ctx, s, "1234"))
	e.Require().NoError(long.Set(ctx, s, "kept"))
	e.Advance(3 * time.Minute)
	token := e.login(s.Token(), "ann")

	e.Advance(time.Minute)
	e.Equal("1234", outcome(code.Get(ctx, e.m.Open(token))))
	e.Advance(time.Minute)
	e.Equal(typedcache.ErrMiss, outcome(code.Get(ctx, e.m.Open(token))))
	for range 2 {
		e.Advance(25 * time.Minute)
		e.Equal("kept", outcome(long.Get(ctx, e.m.Open(token))))
	}
	e.Advance(5 * time.Minute)
	e.Equal(typedcache.ErrMiss, outcome(long.Get(ctx, e.m.Open(token))))
	e.Equal("tea", e.cart(token))
}

func (e *everywhere) TestLogin_ExtendsNoFieldTTLWhenSlow() {
	e.atEachStep(func(run interrupter) {
		old := e.m.Open("")
		e.Require().NoError(code.Set(ctx, old, "1234"))
		s := e.interruptedLogin(run, old.Token(), func() error { e.Advance(15 * time.Second); return nil })
		e.Advance(code.TTL - 10*time.Second)
		e.Equal(typedcache.ErrMiss, outcome(code.Get(ctx, e.m.Open(s.Token()))))
	})
}

func (e *everywhere) TestLogout_SoonLeavesNoKey() {
	s := e.m.Open(e.login(e.login(e.begin(""), "ann"), "ann"))
	e.Require().NoError(s.Rotate(ctx))
	e.Require().NoError(s.Logout(ctx))
	e.Advance(pastGrace)
	e.Empty(e.Keys())

	e.begin("ann")
	e.begin("ann")
	e.Require().NoError(e.m.RevokeAll(ctx, "ann"))
	e.Empty(e.Keys())
}

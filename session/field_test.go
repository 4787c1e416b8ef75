package session_test

import (
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/codec"
	"github.com/typedcache/typedcache/session"
)

func numbered(i int) session.Field[int] { return session.Field[int]{Name: fmt.Sprint("n", i)} }

func (e *everywhere) TestSnapshot_TakesOneRoundTripForUserAndFields() {
	token := e.begin("ann")
	for i := range 20 {
		e.Require().NoError(numbered(i).Set(ctx, e.m.Open(token), i))
	}
	m, trips := e.counting()
	read := func(s *session.Session) {
		e.Equal("ann", outcome(s.User(ctx)))
		e.NoError(errOf(s.Info(ctx)))
		e.Equal(typedcache.ErrMiss, outcome(code.GetDel(ctx, m.Open(""))))
		inParallel(20, func(i int) { e.Equal(i, outcome(numbered(i).Get(ctx, s))) })
		e.Equal(typedcache.ErrMiss, outcome(code.Get(ctx, s)))
	}
	serve(m, read, cookie(token)) // This lets a Cluster client find its nodes.
	trips.Store(0)
	header := serve(m, read, cookie(token))
	e.EqualValues(1, trips.Load())
	e.Empty(header["Set-Cookie"])
}

func (e *everywhere) TestGet_SeesSnapshotAndOwnWrites() {
	token := e.begin("ann")
	s := e.inFlight(token)
	e.Require().NoError(cart.Set(ctx, e.m.Open(token), "coffee"))
	e.Equal("tea", outcome(cart.Get(ctx, s)))
	e.Equal("coffee!", outcome(cart.Update(ctx, s, func(old string, _ bool) (string, error) { return old + "!", nil })))
	e.Equal("coffee!", outcome(cart.Get(ctx, s)))
	e.Require().NoError(cart.Delete(ctx, s))
	e.Equal(typedcache.ErrMiss, outcome(cart.Get(ctx, s)))
	e.Equal(typedcache.ErrMiss, e.cart(token))
	e.Equal("ann", e.user(token), "the session went with its last field")
}

func (e *everywhere) TestUpdate_LosesNothingInParallel() {
	token := e.begin("ann")
	inParallel(20, func(int) { e.NoError(errOf(count.Update(ctx, e.m.Open(token), addOne))) })
	e.Equal(20, outcome(count.Get(ctx, e.m.Open(token))))
}

func (e *everywhere) TestUpdate_RunsAgainAfterAnotherWrite() {
	token := e.begin("")
	var seen []int
	e.Equal(21, outcome(count.Update(ctx, e.m.Open(token), func(old int, _ bool) (int, error) {
		seen = append(seen, old)
		if old < 20 {
			e.NoError(count.Set(ctx, e.m.Open(token), old+10))
		}
		return old + 1, nil
	})))
	e.Equal([]int{0, 10, 20}, seen)
}

func (e *everywhere) TestSession_IsSharedByGoroutines() {
	header := serve(e.m, func(s *session.Session) {
		inParallel(12, func(i int) {
			switch i {
			case 3:
				e.NoError(s.Login(ctx, "ann", noOptions))
			case 6:
				e.NoError(s.Rotate(ctx))
			}
			e.NoError(errOf(count.Update(ctx, s, addOne)))
			e.NoError(numbered(i).Set(ctx, s, i))
			e.NotEmpty(s.Token())
		})
	})
	s := e.m.Open(onlyCookie(e.T(), header).Value)
	e.Equal(12, outcome(count.Get(ctx, s)))
	for i := range 12 {
		e.Equal(i, outcome(numbered(i).Get(ctx, s)))
	}
}

func (e *everywhere) TestUpdate_FunctionMayUseSessionAndFail() {
	s, own := e.m.Open(e.begin("")), errors.New("out of stock")
	_, err := count.Update(ctx, s, func(int, bool) (int, error) {
		e.Equal("tea", outcome(cart.Get(ctx, s)))
		return 1, own
	})
	e.Same(own, err)
	e.Equal(typedcache.ErrMiss, outcome(count.Get(ctx, e.m.Open(s.Token()))))
}

func (e *everywhere) TestGetDel_GivesValueToOneOfManyCallers() {
	token := e.begin("ann")
	sessions := make([]*session.Session, 32)
	for i := range sessions {
		sessions[i] = e.inFlight(token) // Each snapshot has the value.
	}
	var winners atomic.Int64
	inParallel(len(sessions), func(i int) {
		got := outcome(cart.GetDel(ctx, sessions[i]))
		if got == "tea" {
			winners.Add(1)
		} else {
			e.Equal(typedcache.ErrMiss, got)
		}
		e.Equal(typedcache.ErrMiss, outcome(cart.Get(ctx, sessions[i])))
	})
	e.EqualValues(1, winners.Load())
}

func (e *everywhere) TestFieldName_NeverReachesSessionsOwnRecord() {
	token := e.begin("ann")
	own := e.admin.HKeys(ctx, hashKey(token)).Val()
	e.Require().Contains(own, "secrets")
	for _, name := range append(own, "rotated", "successor", "\x00", "f:", "{x}", "\xc1\xff") {
		f, s := session.Field[string]{Name: name}, e.m.Open(token)
		e.Equal(typedcache.ErrMiss, outcome(f.Get(ctx, s)), name)
		e.Equal(typedcache.ErrMiss, outcome(f.GetDel(ctx, s)), name)
		e.Require().NoError(f.Set(ctx, s, "bob"))
		e.Equal("bob", outcome(f.Get(ctx, e.m.Open(token))))
		e.Require().NoError(f.Delete(ctx, s))
	}
	e.Equal("ann", e.user(token))
	e.Equal("tea", e.cart(token))
}

func (e *everywhere) TestGet_ReturnsAnyBytesUnchanged() {
	e.m = e.manager(session.Options{Codec: codec.Raw{}})
	for _, text := range []string{"\xc1\x01vd\x00\x011\x00an expired entry", "\xc1", "a,b\x00\n{Zoë}", ""} {
		s, timed := e.m.Open(""), session.Field[string]{Name: "timed", TTL: time.Hour}
		e.Require().NoError(timed.Set(ctx, s, text))
		e.Require().NoError(s.Login(ctx, text+"u", session.LoginOptions{Device: text}))
		e.Require().NoError(cart.Set(ctx, s, text)) // In the fallback, a write removes expired fields.
		s = e.m.Open(s.Token())
		info, err := s.Info(ctx)
		e.Require().NoError(err)
		e.Equal([]string{text + "u", text}, []string{info.User, info.Device})
		e.Equal(text, outcome(timed.Get(ctx, s)))
		e.Equal(text+text, outcome(timed.Update(ctx, s, func(old string, _ bool) (string, error) { return old + old, nil })))
		e.Equal(text, outcome(cart.GetDel(ctx, s)))
	}
}

func (e *everywhere) TestBadInput_NamesItsCauseAndChangesNothing() {
	e.m = e.manager(session.Options{MaxValueSize: 100})
	token := e.begin("ann")
	s, huge := e.m.Open(token), strings.Repeat("x", 5000)
	cartAsInt := session.Field[int]{Name: cart.Name}
	for _, c := range []struct {
		err  error
		says string
		is   error
	}{
		{s.Login(ctx, "", noOptions), "the user is empty", nil},
		{s.Login(ctx, huge, noOptions), "the user has 5000 bytes", typedcache.ErrTooLarge},
		{s.Login(ctx, "ann", session.LoginOptions{Device: huge}), "Device", typedcache.ErrTooLarge},
		{s.Login(ctx, "ann", session.LoginOptions{Idle: -1}), "Idle", typedcache.ErrInvalidTTL},
		{s.Login(ctx, "ann", session.LoginOptions{Lifetime: typedcache.NoExpiry}), "Lifetime", typedcache.ErrInvalidTTL},
		{errOf(e.m.List(ctx, "")), "the user is empty", nil},
		{e.m.RevokeAll(ctx, ""), "the user is empty", nil},
		{e.m.Revoke(ctx, "ann", token), "not an Info.ID", nil},
		{e.m.Revoke(ctx, "ann", "index"), "not an Info.ID", nil},
		{session.Field[int]{}.Set(ctx, s, 1), "Field.Name is empty", nil},
		{session.Field[int]{}.Delete(ctx, s), "Field.Name is empty", nil},
		{session.Field[int]{Name: huge}.Set(ctx, s, 1), "Field.Name", typedcache.ErrTooLarge},
		{session.Field[int]{Name: "cart", TTL: -1}.Set(ctx, s, 1), "Field.TTL", typedcache.ErrInvalidTTL},
		{cart.Set(ctx, s, huge), "MaxValueSize is 100", typedcache.ErrTooLarge},
		{errOf(cartAsInt.Get(ctx, s)), "as int", typedcache.ErrCorrupt},
		{errOf(cartAsInt.Update(ctx, s, addOne)), "as int", typedcache.ErrCorrupt},
		{errOf(count.Update(ctx, s, nil)), "fn is nil", nil},
		{session.Field[chan int]{Name: "cart"}.Set(ctx, s, nil), "chan int", nil},
	} {
		e.Require().ErrorContains(c.err, c.says)
		e.Contains(c.err.Error(), `(prefix "s:")`)
		e.NotRegexp("tea|xxx|"+token[len(token)-32:], c.err.Error())
		e.True(c.is == nil || errors.Is(c.err, c.is), c.err)
	}
	e.Equal("tea", e.cart(token))
	e.Equal("ann", e.user(token))
}

func (e *everywhere) TestSet_RefusesToGrowFullSession() {
	e.m.LimitSessionSize(4 << 10)
	s := e.m.Open(e.begin(""))
	e.Require().NoError(code.Set(ctx, s, "1234"))
	e.Require().NoError(s.Login(ctx, "ann", noOptions))
	e.Require().NoError(numbered(0).Set(ctx, s, 0))
	e.Require().NoError(numbered(1).Set(ctx, s, 1))
	e.ErrorIs(numbered(2).Set(ctx, s, 2), typedcache.ErrTooLarge, "a fifth field")
	e.ErrorIs(cart.Set(ctx, s, strings.Repeat("x", 2000)), typedcache.ErrTooLarge, "a larger value")
	e.Equal("tea", e.cart(s.Token()))
	e.NoError(cart.Set(ctx, s, "coffee"))

	e.Require().NoError(numbered(0).Delete(ctx, s))
	e.NoError(numbered(2).Set(ctx, s, 2), "in the room of a deleted field")
	e.Advance(code.TTL)
	e.NoError(numbered(3).Set(ctx, s, 3), "in the room of an expired field")
	e.ErrorIs(numbered(4).Set(ctx, s, 4), typedcache.ErrTooLarge)
}

func (e *everywhere) TestLogin_MovesMoreFieldsThanLuaCanUnpack() {
	fields := 8500
	if !e.Servers[0].Real() {
		fields = 1200 // miniredis is slow, and this is still several chunks.
	}
	token, values := e.begin(""), map[string]any{}
	for i := range fields {
		values["f:"+numbered(i).Name] = i
	}
	e.Require().NoError(e.admin.HSet(ctx, hashKey(token), values).Err())
	s, found := e.m.Open(e.login(token, "ann")), 0
	for i := range fields {
		if outcome(numbered(i).Get(ctx, s)) == i {
			found++
		}
	}
	e.Equal(fields, found)
}

func (e *everywhere) TestUpdate_KeepsFieldsOfNewerVersion() {
	type oldOrder struct{ Items int }
	type newOrder struct {
		Items  int
		Coupon string
	}
	before, after := session.Field[oldOrder]{Name: "order"}, session.Field[newOrder]{Name: "order", TTL: time.Hour}
	addItem := func(order oldOrder, _ bool) (oldOrder, error) { return oldOrder{Items: order.Items + 1}, nil }
	for _, c := range []codec.Codec{codec.JSON{}, codec.Msgpack{}} {
		m := e.manager(session.Options{Codec: c})
		token := begin(e.T(), m, "")
		e.Require().NoError(after.Set(ctx, m.Open(token), newOrder{Items: 1, Coupon: "TEA10"}))

		// The second Update shows that the first also kept the coupon in the list of fields.
		s := m.Open(token)
		e.Equal(oldOrder{Items: 2}, outcome(before.Update(ctx, s, addItem)))
		e.Require().NoError(s.Login(ctx, "ann", noOptions))
		e.Equal(oldOrder{Items: 3}, outcome(before.Update(ctx, s, addItem)))
		e.Equal(newOrder{Items: 3, Coupon: "TEA10"}, outcome(after.Get(ctx, m.Open(s.Token()))))

		e.Require().NoError(before.Set(ctx, s, oldOrder{Items: 9}))
		e.Equal(newOrder{Items: 9}, outcome(after.Get(ctx, m.Open(s.Token()))), "Set replaces the whole value")
	}
}

package session_test

import (
	"context"
	"errors"
	"io"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/internal/redistest"
	"github.com/typedcache/typedcache/session"
)

// callRecorder is an Observer for one goroutine.
type callRecorder struct {
	begun []typedcache.Op
	ended []typedcache.Outcome
}

type opKey struct{}

func (w *callRecorder) observe(ctx context.Context, op typedcache.Op) (context.Context, func(typedcache.Outcome)) {
	w.begun = append(w.begun, op)
	return context.WithValue(ctx, opKey{}, op.Name), func(o typedcache.Outcome) { w.ended = append(w.ended, o) }
}

// only returns the outcome of the one call since the last time.
func (w *callRecorder) only(t *testing.T, name string, keys int) typedcache.Outcome {
	t.Helper()
	seen := *w
	*w = callRecorder{}
	require.Equal(t, []typedcache.Op{{Name: name, Prefix: "s:", Keys: keys}}, seen.begun)
	require.Len(t, seen.ended, 1)
	return seen.ended[0]
}

func TestObserver_SeesEachCallOnce(t *testing.T) {
	var w callRecorder
	m := onMiniredis(t, session.Options{Observer: w.observe})
	s, replaced := m.Open(""), m.Open("")
	cancelled, cancel := context.WithCancel(ctx)
	cancel()
	own := errors.New("the function's own")
	fail := func(int, bool) (int, error) { return 0, own }
	rotate := func() error {
		replaced = m.Open(s.Token())
		return s.Rotate(ctx)
	}
	type observed = typedcache.Outcome
	for i, step := range []struct {
		name     string
		keys     int
		call     func() error
		returns  error
		observed observed
	}{
		{"User", 0, func() error { return errOf(s.User(ctx)) }, session.ErrAnonymous, observed{}},
		{"Info", 0, func() error { return errOf(s.Info(ctx)) }, typedcache.ErrMiss, observed{}},
		{"Get", 1, func() error { return errOf(cart.Get(ctx, s)) }, typedcache.ErrMiss, observed{Misses: 1}},
		{"Set", 1, func() error { return cart.Set(ctx, s, "tea") }, nil, observed{}},
		{"Login", 0, func() error { return s.Login(ctx, "ann", noOptions) }, nil, observed{}},
		{"Get", 1, func() error { return errOf(cart.Get(ctx, s)) }, nil, observed{Hits: 1}},
		{"GetDel", 1, func() error { return errOf(cart.GetDel(ctx, s)) }, nil, observed{Hits: 1}},
		{"Update", 1, func() error { return errOf(count.Update(ctx, s, addOne)) }, nil, observed{}},
		{"Update", 1, func() error { return errOf(count.Update(ctx, s, fail)) }, own, observed{Err: own}},
		{"Delete", 1, func() error { return count.Delete(ctx, s) }, nil, observed{}},
		{"Rotate", 0, rotate, nil, observed{}},
		{"Get", 1, func() error { return errOf(cart.Get(ctx, replaced)) }, session.ErrEnded, observed{Misses: 1, Err: session.ErrEnded}},
		{"List", 0, func() error { return errOf(m.List(ctx, "ann")) }, nil, observed{}},
		{"Revoke", 0, func() error { return m.Revoke(ctx, "bob", idOf(s.Token())) }, nil, observed{}},
		{"RevokeAll", 0, func() error { return m.RevokeAll(ctx, "bob") }, nil, observed{}},
		{"Rotate", 0, func() error { return s.Rotate(cancelled) }, context.Canceled, observed{Err: context.Canceled}},
		{"Logout", 0, func() error { return s.Logout(ctx) }, nil, observed{}},
	} {
		assert.Equal(t, step.returns, step.call(), "step %d", i)
		assert.Equal(t, step.observed, w.only(t, step.name, step.keys), "step %d", i)
	}
}

func TestObserver_SeesPanicWhichContinues(t *testing.T) {
	var w callRecorder
	s := onMiniredis(t, session.Options{Observer: w.observe}).Open("")
	assert.PanicsWithValue(t, "a secret", func() {
		_, _ = count.Update(ctx, s, func(int, bool) (int, error) { panic("a secret") })
	})
	assert.EqualError(t, w.only(t, "Update", 1).Err, `session: Update (prefix "s:"): panicked with a string`)
	assert.NoError(t, count.Set(ctx, s, 1))
}

func TestObserver_GivesRedisItsContextAndSeesFailure(t *testing.T) {
	var w callRecorder
	client := redistest.Start(t, "").Client()
	m := newManager(t, client, session.Options{Observer: w.observe})
	token := begin(t, m, "ann")
	w = callRecorder{}
	var name any
	redistest.AddHook(client, func(ctx context.Context, cmds []redis.Cmder, send func() error) error {
		if cmds[0].Name() == "exists" { // EXISTS is the breaker's probe, which runs on its own goroutine.
			return send()
		}
		name = ctx.Value(opKey{})
		return io.ErrUnexpectedEOF
	})
	_, err := cart.Get(ctx, m.Open(token))
	require.ErrorIs(t, err, typedcache.ErrUnavailable)
	assert.Equal(t, "Get", name)
	assert.Equal(t, typedcache.Outcome{Bypassed: 1, Err: err}, w.only(t, "Get", 1))
}

func TestOpError_DescribesEachFailureWithoutAKey(t *testing.T) {
	m := onMiniredis(t, session.Options{MaxValueSize: 8})
	s := m.Open(begin(t, m, "ann"))
	var noContext context.Context
	for _, c := range []struct {
		err              error
		op, field, cause string
	}{
		{cart.Set(ctx, s, "a long order"), "Set", "cart", "too large"},
		{errOf(session.Field[int]{Name: "cart"}.Get(ctx, s)), "Get", "cart", "cannot be decoded"},
		{s.Login(ctx, "", noOptions), "Login", "", "the user is empty"},
		{m.Revoke(ctx, "ann", "x"), "Revoke", "", "not an Info.ID"},
		{cart.Delete(ctx, m.Session(ctx)), "Delete", "cart", "Middleware"},
		{m.RevokeAll(noContext, "ann"), "RevokeAll", "", "the context is nil"},
		{m.Session(noContext).Logout(noContext), "Logout", "", "the context is nil"},
	} {
		got, ok := errors.AsType[*typedcache.OpError](c.err)
		require.True(t, ok, c.err)
		assert.ErrorContains(t, got.Err, c.cause)
		assert.Equal(t, typedcache.OpError{Package: "session", Op: c.op, Prefix: "s:", Field: c.field, Err: got.Err}, *got)
		assert.EqualError(t, c.err, "session: "+c.op+` (prefix "s:"): `+got.Err.Error())
		assert.NotContains(t, c.err.Error(), "cart")
	}
	assert.ErrorContains(t, cart.Delete(ctx, nil), `session: Delete (prefix ""): the Session is nil`)
}

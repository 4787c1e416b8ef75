package session_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/cachetest"
	"github.com/typedcache/typedcache/session"
)

func (e *everywhere) TestSnapshot_LearnsThatSessionHasEnded() {
	for _, end := range e.endings() {
		token := e.begin("ann")
		header := serve(e.m, func(stream *session.Session) {
			e.Equal("ann", outcome(stream.User(ctx)))
			e.Require().NoError(end(e.m, token))
			stream.Age(time.Hour)
			for _, got := range uses(stream) {
				e.Equal(session.ErrEnded, got)
			}
		}, cookie(token))
		e.Empty(header["Set-Cookie"])
	}
}

func (e *everywhere) TestSnapshot_IsRefreshedOnceUnderCurrentToken() {
	m, trips := e.counting()
	s := m.Open(e.begin(""))
	e.Require().NoError(s.Login(ctx, "ann", noOptions))
	e.Require().NoError(s.Rotate(ctx))
	e.Require().NoError(cart.Set(ctx, e.m.Open(s.Token()), "coffee"))
	trips.Store(0)
	e.Equal("tea", outcome(cart.Get(ctx, s)))
	s.Age(time.Hour)
	e.Equal([]any{"coffee", "ann"}, []any{outcome(cart.Get(ctx, s)), outcome(s.User(ctx))})
	e.EqualValues(1, trips.Load())
}

func TestSnapshot_ExpiresAfterASecondEvenDuringOutage(t *testing.T) {
	server := cachetest.New(t)
	m, err := session.New(server.Client(), session.Options{Prefix: "s:", Timeout: time.Minute})
	require.NoError(t, err)
	s := m.Open(begin(t, m, "ann"))
	assert.Equal(t, "ann", outcome(s.User(ctx)))
	s.Age(time.Second)
	server.Down()
	assert.ErrorIs(t, errOf(s.User(ctx)), typedcache.ErrUnavailable)
	server.Up()
	assert.Equal(t, "ann", outcome(s.User(ctx)))
}

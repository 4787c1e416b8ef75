package session_test

import (
	"context"
	"net/http"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/cachetest"
	"github.com/typedcache/typedcache/internal/redistest"
	"github.com/typedcache/typedcache/session"
)

func TestNew_NamesEachBadOption(t *testing.T) {
	client := cachetest.New(t).Client()
	withCookie := func(c session.CookieOptions) session.Options { return session.Options{Prefix: "s:", Cookie: c} }
	for says, opts := range map[string]session.Options{
		"Prefix is empty":          {},
		"has a brace":              {Prefix: "{s}:"},
		"Idle is -1ns":             {Prefix: "s:", Idle: -1},
		"Lifetime is -1ns":         {Prefix: "s:", Lifetime: -1},
		"want 0 to 100 years":      {Prefix: "s:", Lifetime: typedcache.NoExpiry},
		"Timeout is negative":      {Prefix: "s:", Timeout: -1},
		"MaxPerUser is negative":   {Prefix: "s:", MaxPerUser: -1},
		"MaxValueSize is negative": {Prefix: "s:", MaxValueSize: -1},
		"invalid Cookie.Name":      withCookie(session.CookieOptions{Name: "my session"}),
		"Name has 4000 bytes":      withCookie(session.CookieOptions{Name: strings.Repeat("n", 4000)}),
		"invalid Cookie.Domain":    withCookie(session.CookieOptions{Domain: "example.com:8080"}),
		"in Cookie.Path":           withCookie(session.CookieOptions{Path: "/a;b"}),
		"begin with a slash":       withCookie(session.CookieOptions{Path: "shop"}),
		"Cookie.Domain is set":     withCookie(session.CookieOptions{Name: "__Host-id", Domain: "example.com"}),
		`Cookie.Path is not "/"`:   withCookie(session.CookieOptions{Name: "__host-id", Path: "/shop"}),
		"only if it is Secure":     withCookie(session.CookieOptions{Name: "__Secure-id", Insecure: true}),
		"SameSite=None":            withCookie(session.CookieOptions{SameSite: http.SameSiteNoneMode, Insecure: true}),
		"partitioned cookies":      withCookie(session.CookieOptions{Partitioned: true, Insecure: true}),
		"SameSite is 9":            withCookie(session.CookieOptions{SameSite: 9}),
	} {
		assert.ErrorContains(t, errOf(session.New(client, opts)), says)
	}
}

func TestNew_RefusesANilClientAndARing(t *testing.T) {
	ring := redis.NewRing(&redis.RingOptions{})
	defer ring.Close()
	type wrapper struct{ redis.UniversalClient }
	type embedder struct{ *redis.Ring }
	for _, client := range []redis.UniversalClient{ring, wrapper{ring}, embedder{ring}, &wrapper{wrapper{ring}}} {
		assert.ErrorContains(t, errOf(session.New(client, session.Options{Prefix: "s:"})), "Ring", "%T", client)
	}
	assert.ErrorContains(t, errOf(session.New(nil, session.Options{Prefix: "s:"})), "client is nil")
}

func TestSet_RefusesLossyValue(t *testing.T) {
	s := onMiniredis(t, session.Options{}).Open("")
	require.ErrorIs(t, session.Field[string]{Name: "text"}.Set(ctx, s, "not UTF-8: \xff"), typedcache.ErrLossy)
	assert.Empty(t, s.Token())
}

func TestContext_ErrorIsReturnedUnwrapped(t *testing.T) {
	m := onMiniredis(t, session.Options{})
	token := begin(t, m, "ann")
	cancelled, cancel := context.WithCancel(ctx)
	cancel()
	s := m.Open(token)
	assert.Equal(t, context.Canceled, outcome(s.User(cancelled)))
	assert.Equal(t, context.Canceled, s.Rotate(cancelled))
	assert.Equal(t, context.Canceled, outcome(m.List(cancelled, "ann")))
	assert.Equal(t, "ann", outcome(s.User(ctx)))
}

func TestSession_KeepsOnlyLatest128Secrets(t *testing.T) {
	m := onMiniredis(t, session.Options{})
	old := begin(t, m, "")
	var tokens []string
	for range 129 {
		s := m.Open(old)
		require.NoError(t, s.Login(ctx, "ann", noOptions))
		tokens = append(tokens, s.Token())
	}
	user := func(i int) any { return outcome(m.Open(tokens[i]).User(ctx)) }
	assert.Equal(t, []any{session.ErrAnonymous, "ann"}, []any{user(0), user(1)})

	s := m.Open(tokens[128])
	require.NoError(t, s.Rotate(ctx))
	require.NoError(t, s.Rotate(ctx))
	assert.Equal(t, []any{session.ErrAnonymous, session.ErrEnded}, []any{user(1), user(2)})
}

func TestDuration_WithoutUnitIsRefused(t *testing.T) {
	m := onMiniredis(t, session.Options{})
	s, client := m.Open(""), redistest.Start(t, "").Client()
	for option, err := range map[string]error{
		"option Idle":           errOf(session.New(client, session.Options{Prefix: "s:", Idle: 1800})),
		"option Lifetime":       errOf(session.New(client, session.Options{Prefix: "s:", Lifetime: 1800})),
		"option Timeout":        errOf(session.New(client, session.Options{Prefix: "s:", Timeout: 1800})),
		"LoginOptions.Idle":     s.Login(ctx, "ann", session.LoginOptions{Idle: 1800}),
		"LoginOptions.Lifetime": s.Login(ctx, "ann", session.LoginOptions{Lifetime: 1800}),
		"Field.TTL":             session.Field[int]{Name: "n", TTL: 1800}.Set(ctx, s, 1),
	} {
		assert.Regexp(t, `^session: .*`+option+` is .* 1800 \* time.Second`, err)
	}
	assert.Empty(t, s.Token())
}

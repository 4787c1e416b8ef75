package session_test

import (
	"bufio"
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache/cachetest"
	"github.com/typedcache/typedcache/session"
)

func (e *everywhere) TestMiddleware_SendsAndSetsNothingIfSessionIsUnused() {
	m, trips := e.counting()
	e.Empty(serve(m, func(*session.Session) {}, cookie(e.begin("ann"))))
	e.Zero(trips.Load())
}

func (e *everywhere) TestCookie_CostsNoRoundTripIfMalformed() {
	token := e.begin("ann")
	m, trips := e.counting()
	for _, value := range []string{
		"", "x", token[1:], token + "0", strings.ToUpper(token), "{" + token[1:], token[:40] + "}" + token[41:],
		strings.ReplaceAll(token, ".", "0"), token[:97] + ".", strings.Repeat("a", 1<<20), "\xff" + token[1:],
	} {
		serve(m, func(s *session.Session) {
			e.Equal(session.ErrAnonymous, outcome(s.User(ctx)))
			e.NoError(s.Logout(ctx))
		}, cookie(value))
	}
	e.Zero(trips.Load())
}

func (e *everywhere) TestCookie_LiveOneOfSeveralCounts() {
	ended, replaced := e.begin("bob"), e.begin("")
	e.Require().NoError(e.m.Open(ended).Logout(ctx))
	live := e.login(replaced, "ann")
	for _, headers := range [][]string{
		{cookie(ended) + "; " + cookie(live)},
		{cookie(live) + ";" + cookie(ended)},
		{cookie("junk"), "theme=dark; " + cookie(replaced), cookie(`"` + live + `"`)}, // HTTP/2 splits cookies like this.
		{`json={"a": "b"}; ` + strings.Repeat(cookie(ended)+"; ", 100) + cookie(live)},
	} {
		serve(e.m, func(s *session.Session) {
			e.Equal("ann", outcome(s.User(ctx)))
			e.Equal(live, s.Token())
		}, headers...)
	}
	serve(e.m, func(s *session.Session) { e.Equal(session.ErrEnded, outcome(s.User(ctx))) }, cookie(ended), cookie(replaced))

	other := e.begin("ann")
	serve(e.m, func(s *session.Session) { e.NoError(s.Logout(ctx)) }, cookie(live), cookie(other))
	e.Empty(e.listed("ann"), "the second cookie would log the next request in")
}

func (e *everywhere) TestLogin_EndsSessionsOfAllCookies() {
	old, bobs := e.begin(""), e.begin("bob")
	for range 2 { // This is a double click.
		header := serve(e.m, func(s *session.Session) { e.NoError(s.Login(ctx, "ann", noOptions)) }, cookie(old), cookie(bobs))
		serve(e.m, func(s *session.Session) {
			e.Equal([]any{"ann", "tea"}, []any{outcome(s.User(ctx)), outcome(cart.Get(ctx, s))})
		}, cookie(bobs), cookie(onlyCookie(e.T(), header).Value))
	}
	e.Len(e.listed("ann"), 1)
	e.Empty(e.listed("bob"))
}

func (e *everywhere) TestLogin_KeepsFieldsOfSessionThatTwoCookiesOpen() {
	old := e.begin("")
	serve(e.m, func(s *session.Session) {
		e.NoError(s.Login(ctx, "ann", noOptions))
		e.Equal("tea", outcome(cart.Get(ctx, s)))
	}, cookie(e.login(old, "ann")), cookie(e.login(old, "ann")), cookie(old))
}

func onMiniredis(t *testing.T, opts session.Options) *session.Manager {
	return newManager(t, cachetest.New(t).Client(), opts)
}

func TestCookie_OnlyFirst32TokensAreChecked(t *testing.T) {
	m := onMiniredis(t, session.Options{})
	live := begin(t, m, "ann")
	var cookies []string
	for range 32 {
		cookies = append(cookies, cookie(begin(t, m, "bob")))
	}
	require.NoError(t, m.RevokeAll(ctx, "bob"))
	cookies = append(cookies, cookie(live))
	serve(m, func(s *session.Session) { assert.Equal(t, "ann", outcome(s.User(ctx))) }, cookies[1:]...)
	serve(m, func(s *session.Session) { assert.Equal(t, session.ErrAnonymous, outcome(s.User(ctx))) }, cookies...)
}

func TestCookie_HasConfiguredAttributes(t *testing.T) {
	for want, opts := range map[string]session.CookieOptions{
		"__Host-session=T; Path=/; HttpOnly; Secure; SameSite=Lax":               {},
		"session=T; Path=/; HttpOnly; SameSite=Lax":                              {Insecure: true},
		"session=T; Path=/; Domain=example.com; HttpOnly; Secure; SameSite=Lax":  {Domain: ".example.com"},
		"session=T; Path=/shop; HttpOnly; Secure; SameSite=Lax":                  {Path: "/shop"},
		"__Host-session=T; Path=/; HttpOnly; Secure; SameSite=None; Partitioned": {SameSite: http.SameSiteNoneMode, Partitioned: true},
		"id=T; Path=/; HttpOnly; Secure; SameSite=None":                          {Name: "id", SameSite: http.SameSiteNoneMode},
	} {
		m := onMiniredis(t, session.Options{Cookie: opts})
		header := serve(m, func(s *session.Session) { require.NoError(t, s.Login(ctx, "ann", noOptions)) })
		set := onlyCookie(t, header)
		assert.Equal(t, want, strings.Replace(set.Raw, set.Value, "T", 1))

		header = serve(m, func(s *session.Session) { require.NoError(t, s.Logout(ctx)) }, set.Name+"="+set.Value)
		assert.Equal(t, strings.NewReplacer("=T", "=", "HttpOnly", "Max-Age=0; HttpOnly").Replace(want), onlyCookie(t, header).Raw)
	}
}

func TestRemember_KeepsCookieAsLongAsSession(t *testing.T) {
	server := cachetest.New(t)
	m := newManager(t, server.Client(), session.Options{})
	remember := session.LoginOptions{Remember: true, Idle: 5 * time.Hour, Lifetime: 10 * time.Hour}
	set := onlyCookie(t, serve(m, func(s *session.Session) { require.NoError(t, s.Login(ctx, "ann", remember)) }))
	assert.Equal(t, 10*3600, set.MaxAge)
	server.Advance(time.Hour)
	set = onlyCookie(t, serve(m, func(s *session.Session) { require.NoError(t, s.Rotate(ctx)) }, cookie(set.Value)))
	assert.Equal(t, 9*3600, set.MaxAge)
}

func TestRemember_KeepsSessionAsLongAsCookie(t *testing.T) {
	server := cachetest.New(t)
	m := newManager(t, server.Client(), session.Options{})
	set := onlyCookie(t, serve(m, func(s *session.Session) {
		require.NoError(t, s.Login(ctx, "ann", session.LoginOptions{Remember: true}))
	}))
	assert.Equal(t, 12*3600, set.MaxAge)
	server.Advance(12*time.Hour - time.Second)
	assert.Equal(t, "ann", outcome(m.Open(set.Value).User(ctx)))
}

func TestCookie_LastsAtMost400Days(t *testing.T) {
	const day = 24 * time.Hour
	m := onMiniredis(t, session.Options{})
	for lifetime, days := range map[time.Duration]int{399 * day: 399, 400 * day: 400, 36_000 * day: 400} {
		set := onlyCookie(t, serve(m, func(s *session.Session) {
			require.NoError(t, s.Login(ctx, "ann", session.LoginOptions{Remember: true, Lifetime: lifetime}))
		}))
		assert.Equal(t, days*24*3600, set.MaxAge)
	}
}

func TestLogout_DoesNotClearCookieThatWasNotSent(t *testing.T) {
	header := serve(onMiniredis(t, session.Options{}), func(s *session.Session) { require.NoError(t, s.Logout(ctx)) })
	assert.Empty(t, header["Set-Cookie"])
}

func TestMiddleware_SetsOneCookieAndKeepsHandlersHeaders(t *testing.T) {
	m, w := onMiniredis(t, session.Options{}), httptest.NewRecorder()
	var last string
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Vary", "Accept-Encoding")
		w.Header().Set("Cache-Control", "private")
		w.Header().Add("Set-Cookie", cookieName+"2=theirs")
		s := m.Session(r.Context())
		require.NoError(t, cart.Set(ctx, s, "tea"))
		require.NoError(t, s.Logout(ctx))
		require.NoError(t, s.Login(ctx, "ann", noOptions))
		require.NoError(t, s.Rotate(ctx))
		last = s.Token()
	})
	outer := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		m.Middleware(handler).ServeHTTP(w, r)
		assert.Equal(t, last, m.Session(r.Context()).Token(), "a second Middleware made a second Session")
	})
	m.Middleware(outer).ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
	assert.Equal(t, http.Header{
		"Vary": {"Accept-Encoding", "Cookie"}, "Cache-Control": {"no-store"},
		"Set-Cookie": {cookieName + "2=theirs", cookie(last) + "; Path=/; HttpOnly; Secure; SameSite=Lax"},
	}, w.Header())
}

func TestCacheHeaders_FollowAnyUse(t *testing.T) {
	header := serve(onMiniredis(t, session.Options{}), func(s *session.Session) { _, _ = s.User(ctx) })
	assert.Equal(t, http.Header{"Vary": {"Cookie"}, "Cache-Control": {"no-store"}}, header)
}

func TestSession_LeavesResponseAloneAfterHandlerReturns(t *testing.T) {
	m := onMiniredis(t, session.Options{})
	var late *session.Session
	header := serve(m, func(s *session.Session) { late = s }, cookie(begin(t, m, "ann")))
	require.ErrorIs(t, late.Rotate(ctx), session.ErrNoCookie)
	assert.Equal(t, "ann", outcome(late.User(ctx)))
	assert.Empty(t, header)
}

func TestMiddleware_AllowsStreamingAndHijacking(t *testing.T) {
	m, mux := onMiniredis(t, session.Options{}), http.NewServeMux()
	firstLineRead := make(chan struct{})
	mux.HandleFunc("/stream", func(w http.ResponseWriter, r *http.Request) {
		s := m.Session(r.Context())
		assert.NoError(t, count.Set(r.Context(), s, 1))
		_, _ = io.WriteString(w, "first\n")
		w.(http.Flusher).Flush()
		<-firstLineRead
		assert.Equal(t, 2, outcome(count.Update(r.Context(), s, addOne)))
		_, _ = io.WriteString(w, "second\n")
	})
	mux.HandleFunc("/hijack", func(w http.ResponseWriter, r *http.Request) {
		c, _, err := w.(http.Hijacker).Hijack()
		if assert.NoError(t, err) {
			defer c.Close()
			assert.Equal(t, 2, outcome(count.Get(r.Context(), m.Session(r.Context()))))
			_, _ = io.WriteString(c, "HTTP/1.0 418 Teapot\r\n\r\n")
		}
	})
	server := httptest.NewServer(m.Middleware(mux))
	defer server.Close()

	stream, err := server.Client().Get(server.URL + "/stream")
	require.NoError(t, err)
	defer stream.Body.Close()
	lines := bufio.NewReader(stream.Body)
	assert.Equal(t, "first\n", outcome(lines.ReadString('\n')))
	close(firstLineRead)
	assert.Equal(t, "second\n", outcome(lines.ReadString('\n')))

	r, err := http.NewRequest(http.MethodGet, server.URL+"/hijack", nil)
	require.NoError(t, err)
	r.AddCookie(onlyCookie(t, stream.Header))
	hijacked, err := server.Client().Do(r)
	require.NoError(t, err)
	defer hijacked.Body.Close()
	assert.Equal(t, http.StatusTeapot, hijacked.StatusCode)
}

func TestSession_WithoutMiddlewareIsAClearError(t *testing.T) {
	m, other := onMiniredis(t, session.Options{}), onMiniredis(t, session.Options{})
	var othersContext context.Context
	other.Middleware(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { othersContext = r.Context() })).
		ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil))
	for s, says := range map[*session.Session]string{
		m.Session(ctx): "Middleware", m.Session(othersContext): "Middleware", nil: "nil or zero", {}: "nil or zero",
	} {
		for _, got := range append(uses(s), s.Login(ctx, "ann", noOptions), s.Logout(ctx)) {
			assert.ErrorContains(t, got.(error), says)
		}
		assert.Empty(t, s.Token())
	}
}

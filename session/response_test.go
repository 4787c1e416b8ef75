package session_test

import (
	"context"
	"html/template"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache/cachetest"
	"github.com/typedcache/typedcache/internal/redistest"
	"github.com/typedcache/typedcache/session"
)

// maxBuffered is how much of a body is buffered until the session's first use.
const maxBuffered = 256 << 10

type handler func(w http.ResponseWriter, s *session.Session)

func (handle handler) with(m *session.Manager) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { handle(w, m.Session(r.Context())) })
}

// reply is what a client of a real server has received.
type reply struct {
	status          int
	header, trailer http.Header
	body            string
}

// fetch serves one request on loopback, and waits for h to return.
func fetch(t *testing.T, h http.Handler, token string) reply {
	t.Helper()
	returned := make(chan struct{}) // Close does not wait for a handler that has hijacked
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer close(returned)
		h.ServeHTTP(w, r)
	}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.Start()
	defer server.Close()
	r, err := http.NewRequest(http.MethodGet, server.URL, nil)
	require.NoError(t, err)
	if token != "" {
		r.Header.Set("Cookie", cookie(token))
	}
	response, err := server.Client().Do(r)
	require.NoError(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	<-returned
	response.Header.Del("Date")
	return reply{response.StatusCode, response.Header, response.Trailer, string(body)}
}

func browse(t *testing.T, m *session.Manager, token string, handle handler) reply {
	t.Helper()
	return fetch(t, m.Middleware(handle.with(m)), token)
}

// unwrapper is another middleware's wrapper, which only an http.ResponseController can see through.
type unwrapper struct{ http.ResponseWriter }

func (u unwrapper) Unwrap() http.ResponseWriter { return u.ResponseWriter }

// beginnings are the ways to begin a response.
var beginnings = map[string]func(w http.ResponseWriter){
	"WriteHeader": func(w http.ResponseWriter) { w.WriteHeader(http.StatusAccepted) },
	"Write":       func(w http.ResponseWriter) { _, _ = w.Write([]byte("hello")) },
	"WriteString": func(w http.ResponseWriter) { _, _ = io.WriteString(w, "hello") },
	"ReadFrom":    func(w http.ResponseWriter) { _, _ = w.(io.ReaderFrom).ReadFrom(strings.NewReader("hello")) },
	"Flush":       func(w http.ResponseWriter) { w.(http.Flusher).Flush() },
	"FlushError":  func(w http.ResponseWriter) { _ = http.NewResponseController(w).Flush() },
	"Hijack": func(w http.ResponseWriter) {
		c, _, _ := w.(http.Hijacker).Hijack()
		defer c.Close()
		_ = (&http.Response{StatusCode: http.StatusOK, ProtoMajor: 1, Header: w.Header()}).Write(c)
	},
}

func TestToken_IsNotCreatedOnceResponseHasBegun(t *testing.T) {
	client := cachetest.New(t).Client()
	tap, m := redistest.NewTap(client), newManager(t, client, session.Options{})
	token := begin(t, m, "ann")
	for name, start := range beginnings {
		for _, token := range []string{"", token} {
			tap.Take()
			browse(t, m, token, func(w http.ResponseWriter, s *session.Session) {
				start(w)
				assert.ErrorIs(t, s.Login(ctx, "bob", noOptions), session.ErrNoCookie, name)
				assert.ErrorIs(t, s.Rotate(ctx), session.ErrNoCookie, name)
				if token == "" {
					assert.ErrorIs(t, cart.Set(ctx, s, "tea"), session.ErrNoCookie, name)
					assert.ErrorIs(t, errOf(count.Update(ctx, s, addOne)), session.ErrNoCookie, name)
				}
				assert.Empty(t, tap.Take(), name)
			})
		}
	}
	browse(t, m, token, func(w http.ResponseWriter, s *session.Session) {
		w.(http.Flusher).Flush()
		assert.NoError(t, cart.Set(ctx, s, "coffee"), "a write that needs no cookie")
		assert.NoError(t, s.Logout(ctx))
	})
	assert.Equal(t, session.ErrAnonymous, outcome(m.Open(token).User(ctx)))
}

func TestToken_IsSentAndNeverCachedHoweverResponseBegins(t *testing.T) {
	m := onMiniredis(t, session.Options{})
	for name, start := range beginnings {
		got := browse(t, m, "", func(w http.ResponseWriter, s *session.Session) {
			w.WriteHeader(http.StatusEarlyHints)
			assert.NoError(t, s.Login(ctx, "ann", noOptions))
			w.Header().Set("Cache-Control", "public, max-age=600")
			w.Header().Set("CDN-Cache-Control", "max-age=600")
			start(w)
		})
		assert.Equal(t, "ann", outcome(m.Open(onlyCookie(t, got.header).Value).User(ctx)), name)
		assert.Equal(t, []string{"no-store"}, got.header["Cache-Control"], name)
		assert.Empty(t, got.header.Get("CDN-Cache-Control"), name)
	}
	got := browse(t, m, begin(t, m, "ann"), func(w http.ResponseWriter, s *session.Session) {
		w.Header().Set("Cache-Control", "max-age=600")
		_, _ = io.WriteString(w, s.Token())
	})
	assert.Equal(t, "no-store", got.header.Get("Cache-Control"))
}

func TestFlush_ThroughUnwrapSendsCookie(t *testing.T) {
	m := onMiniredis(t, session.Options{})
	inner := m.Middleware(handler(func(w http.ResponseWriter, s *session.Session) {
		assert.NoError(t, s.Login(ctx, "ann", noOptions))
		assert.NoError(t, http.NewResponseController(w).SetWriteDeadline(time.Time{}))
		assert.NoError(t, http.NewResponseController(w).Flush())
	}).with(m))
	got := fetch(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { inner.ServeHTTP(unwrapper{w}, r) }), "")
	assert.Len(t, got.header["Set-Cookie"], 1)
}

func TestCacheHeaders_MakePageThatReadsUserPrivate(t *testing.T) {
	m := onMiniredis(t, session.Options{})
	token := begin(t, m, "ann")
	for own, want := range map[string]string{
		"private, max-age=60":             "private, max-age=60",
		"max-age=60":                      "private, max-age=60",
		"Public,max-age=60, S-MaxAge=600": "private, max-age=60",
		"no-store":                        "no-store",
	} {
		page := func(w http.ResponseWriter, s *session.Session) {
			_, _ = s.User(ctx)
			w.Header().Set("Vary", "Accept-Language")
			w.Header().Set("Cache-Control", own)
			w.Header().Set("Surrogate-Control", "max-age=600")
		}
		assert.Equal(t, http.Header{
			"Vary": {"Accept-Language", "Cookie"}, "Cache-Control": {want}, "Content-Length": {"0"},
		}, browse(t, m, token, page).header)
		assert.Equal(t, own, browse(t, m, "", page).header.Get("Cache-Control"), "without a cookie the page is nobody's own")
	}
}

func TestCacheHeaders_FollowFirstUseInTemplate(t *testing.T) {
	m := onMiniredis(t, session.Options{})
	token := begin(t, m, "ann")
	page := template.Must(template.New("").Parse(`{{.Top}}{{call .User}}.`))
	for size, want := range map[int]string{1: "no-store", maxBuffered: "no-store", maxBuffered + 1: "private", 10 * maxBuffered: "private"} {
		top := strings.Repeat("x", size)
		got := browse(t, m, token, func(w http.ResponseWriter, s *session.Session) {
			w.WriteHeader(http.StatusNotFound)
			assert.NoError(t, page.Execute(w, struct {
				Top  string
				User func() (string, error)
			}{top, func() (string, error) { return s.User(ctx) }}))
		})
		assert.Equal(t, http.StatusNotFound, got.status)
		assert.True(t, got.body == top+"ann.", size)
		assert.Equal(t, want, got.header.Get("Cache-Control"), size)
	}
}

func TestFlush_AllowsFirstUseUnlessPageIsPublic(t *testing.T) {
	m := onMiniredis(t, session.Options{})
	token := begin(t, m, "ann")
	for _, c := range []struct {
		own     http.Header
		sent    string
		refused bool
	}{
		{nil, "private", false},
		{http.Header{"Cache-Control": {"no-cache"}}, "private, no-cache", false},
		{http.Header{"Cache-Control": {"private, max-age=600"}}, "private, max-age=600", false},
		{http.Header{"Cache-Control": {"max-age=0"}}, "private, max-age=0", false},
		{http.Header{"Cache-Control": {"max-age=600"}}, "max-age=600", true},
		{http.Header{"Cache-Control": {"private"}, "Cdn-Cache-Control": {"max-age=600"}}, "private", true},
		{http.Header{"Expires": {"Fri, 01 Jan 2100 00:00:00 GMT"}}, "private", false},
	} {
		var late *session.Session
		got := browse(t, m, token, func(w http.ResponseWriter, s *session.Session) {
			for name, values := range c.own {
				w.Header()[name] = values
			}
			w.(http.Flusher).Flush()
			if c.refused {
				assert.ErrorContains(t, errOf(s.User(ctx)), "shared caches")
				assert.Empty(t, s.Token())
			} else {
				assert.Equal(t, "ann", outcome(s.User(ctx)))
			}
			late = s
		})
		assert.Equal(t, c.sent, got.header.Get("Cache-Control"))
		assert.Equal(t, !c.refused, got.header.Get("Vary") == "Cookie", c.sent)
		assert.Equal(t, "ann", outcome(late.User(ctx)))
	}
}

func TestCacheHeaders_StayPrivateWithContentLength(t *testing.T) {
	m := onMiniredis(t, session.Options{})
	token := begin(t, m, "ann")
	for size, want := range map[int]string{maxBuffered: "no-store", maxBuffered + 1: ""} {
		got := browse(t, m, token, func(w http.ResponseWriter, s *session.Session) {
			w.Header().Set("Content-Length", strconv.Itoa(size))
			_, _ = io.WriteString(w, "x")
			assert.Equal(t, want == "", errOf(s.User(ctx)) != nil, size)
			_, _ = io.WriteString(w, strings.Repeat("x", size-1))
		})
		assert.Equal(t, want, got.header.Get("Cache-Control"), size)
	}
}

func TestReadFrom_BeginsNoResponseIfItFailsAtOnce(t *testing.T) {
	m := onMiniredis(t, session.Options{})
	got := browse(t, m, "", func(w http.ResponseWriter, s *session.Session) {
		assert.Error(t, errOf(io.Copy(w, iotest.ErrReader(io.ErrNoProgress))))
		assert.NoError(t, cart.Set(ctx, s, "tea"))
		w.WriteHeader(http.StatusBadGateway)
	})
	assert.Equal(t, http.StatusBadGateway, got.status)
	assert.Len(t, got.header["Set-Cookie"], 1)
}

func TestMiddleware_ChangesNothingIfSessionIsUnused(t *testing.T) {
	m := onMiniredis(t, session.Options{})
	token, large := begin(t, m, "ann"), strings.Repeat("x", 2*maxBuffered)
	for name, h := range map[string]http.HandlerFunc{
		"nothing":    func(http.ResponseWriter, *http.Request) {},
		"no content": func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNoContent) },
		"a sniffed type": func(w http.ResponseWriter, _ *http.Request) {
			_, _ = w.(io.ReaderFrom).ReadFrom(strings.NewReader("<html>"))
		},
		"an error in mid-body": func(w http.ResponseWriter, _ *http.Request) {
			_, _ = io.WriteString(w, "<html>")
			http.Error(w, "too late", http.StatusInternalServerError)
		},
		"trailers": func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Trailer", "Checksum")
			_, _ = io.WriteString(w, "hello")
			w.Header().Set("Checksum", "1")
			w.Header().Set(http.TrailerPrefix+"Unannounced", "2")
		},
		"a small file": func(w http.ResponseWriter, r *http.Request) {
			http.ServeContent(w, r, "small.txt", time.Time{}, strings.NewReader(large[:100_000]))
		},
		"a large file": func(w http.ResponseWriter, r *http.Request) {
			http.ServeContent(w, r, "large.txt", time.Time{}, strings.NewReader(large))
		},
		"a public stream": func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Cache-Control", "public, max-age=600")
			_, _ = io.WriteString(w, "first")
			w.(http.Flusher).Flush()
			_, _ = io.WriteString(w, large)
		},
	} {
		want := fetch(t, h, token)
		assert.Equal(t, want, fetch(t, m.Middleware(h), token), name)
		assert.Equal(t, want, fetch(t, m.Middleware(h), ""), name)
	}
}

func TestResponse_WaitsForTokenBeingCreated(t *testing.T) {
	client := cachetest.New(t).Client()
	sending, writing := make(chan struct{}, 1), make(chan struct{})
	redistest.AddHook(client, func(_ context.Context, _ []redis.Cmder, send func() error) error {
		sending <- struct{}{}
		<-writing
		return send()
	})
	m := newManager(t, client, session.Options{})
	got := browse(t, m, "", func(w http.ResponseWriter, s *session.Session) {
		loggedIn := make(chan error)
		go func() { loggedIn <- s.Login(ctx, "ann", noOptions) }()
		<-sending
		close(writing)
		w.Header().Set("Set-Cookie", "theme=dark")
		w.(http.Flusher).Flush()
		assert.NoError(t, <-loggedIn)
	})
	assert.Len(t, got.header["Set-Cookie"], 2)
}

func TestTimeoutHandler_AllowsLoginOnEitherSide(t *testing.T) {
	m := onMiniredis(t, session.Options{})
	login := handler(func(w http.ResponseWriter, s *session.Session) {
		assert.NoError(t, s.Login(ctx, "ann", noOptions))
		http.SetCookie(w, &http.Cookie{Name: "theme", Value: "dark"})
		_, _ = io.WriteString(w, "welcome")
	}).with(m)
	assert.Len(t, fetch(t, m.Middleware(http.TimeoutHandler(login, time.Hour, "")), "").header["Set-Cookie"], 2)
	assert.Len(t, fetch(t, http.TimeoutHandler(m.Middleware(login), time.Hour, ""), "").header["Set-Cookie"], 2)
}

func TestTimeoutHandler_KeepsTokenAndRefusesAnother(t *testing.T) {
	m := onMiniredis(t, session.Options{})
	request, giveUp := context.WithCancel(ctx)
	defer giveUp()
	answered, late := make(chan struct{}), make(chan error)
	slow := handler(func(_ http.ResponseWriter, s *session.Session) {
		assert.NoError(t, s.Login(ctx, "ann", noOptions))
		giveUp()
		<-answered
		late <- s.Rotate(ctx)
	}).with(m)
	w := httptest.NewRecorder()
	m.Middleware(http.TimeoutHandler(slow, time.Hour, "")).ServeHTTP(w, httptest.NewRequestWithContext(request, http.MethodGet, "/", nil))
	close(answered)
	require.ErrorIs(t, <-late, session.ErrNoCookie)
	assert.Equal(t, http.StatusServiceUnavailable, w.Code)
	assert.Equal(t, "ann", outcome(m.Open(onlyCookie(t, w.Header()).Value).User(ctx)))
}

func TestMiddleware_SendsTokenAfterPanic(t *testing.T) {
	m, w := onMiniredis(t, session.Options{}), httptest.NewRecorder()
	assert.Panics(t, func() {
		m.Middleware(handler(func(_ http.ResponseWriter, s *session.Session) {
			assert.NoError(t, s.Login(ctx, "ann", noOptions))
			panic("to be recovered further out")
		}).with(m)).ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
	})
	assert.Len(t, w.Header()["Set-Cookie"], 1)
}

package session_test

import (
	"bytes"
	"mime/multipart"
	"net/http"
	"net/http/httptest"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache/session"
)

func TestMiddleware_ShowsUploadsAndRouteToOuterHandlers(t *testing.T) {
	temp := t.TempDir()
	t.Setenv("TMPDIR", temp)
	t.Setenv("TMP", temp)
	mux := http.NewServeMux()
	mux.HandleFunc("POST /files/{name}", func(_ http.ResponseWriter, r *http.Request) {
		assert.NoError(t, r.ParseMultipartForm(0))
		assert.Len(t, outcome(os.ReadDir(temp)), 1)
	})
	inner := onMiniredis(t, session.Options{}).Middleware(mux)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		inner.ServeHTTP(w, r)
		assert.Equal(t, "POST /files/{name}", r.Pattern)
	}))
	defer server.Close()

	var body bytes.Buffer
	form := multipart.NewWriter(&body)
	file, err := form.CreateFormFile("file", "tea.txt")
	require.NoError(t, err)
	require.NoError(t, errOf(file.Write([]byte("tea"))))
	require.NoError(t, form.Close())
	response, err := server.Client().Post(server.URL+"/files/tea", form.FormDataContentType(), &body)
	require.NoError(t, err)
	require.NoError(t, response.Body.Close())
	server.Close() // Close waits for the request to end.
	assert.Empty(t, outcome(os.ReadDir(temp)))
}

func TestSet_NeverReplacesWithheldCookie(t *testing.T) {
	const lax, strict, none = http.SameSiteLaxMode, http.SameSiteStrictMode, http.SameSiteNoneMode
	crossSite := http.Header{"Sec-Fetch-Site": {"cross-site"}, "Sec-Fetch-Dest": {"document"}}
	for name, c := range map[string]struct {
		sameSite http.SameSite
		method   string
		header   http.Header
		refused  bool
	}{
		"a callback":             {lax, http.MethodPost, crossSite, true},
		"a link":                 {lax, http.MethodGet, crossSite, false},
		"a link, with Strict":    {strict, http.MethodGet, crossSite, true},
		"a callback, with None":  {none, http.MethodPost, crossSite, false},
		"an iframe":              {lax, http.MethodGet, http.Header{"Sec-Fetch-Site": {"cross-site"}, "Sec-Fetch-Dest": {"iframe"}}, true},
		"a sibling's form":       {lax, http.MethodPost, http.Header{"Sec-Fetch-Site": {"same-site"}}, false},
		"a cookie that was sent": {lax, http.MethodPost, http.Header{"Sec-Fetch-Site": {"cross-site"}, "Cookie": {cookie("old")}}, false},
		"another Origin":         {lax, http.MethodPost, http.Header{"Origin": {"https://pay.test"}}, true},
		"a hidden Origin":        {lax, http.MethodPost, http.Header{"Origin": {"null"}}, true},
		"a sibling's Origin":     {lax, http.MethodPost, http.Header{"Origin": {"http://www.Example.com:3000"}}, false},
		"no browser":             {strict, http.MethodPost, http.Header{}, false},
	} {
		m := onMiniredis(t, session.Options{Cookie: session.CookieOptions{SameSite: c.sameSite}})
		cookiesOf := func(handle handler) []string {
			w, r := httptest.NewRecorder(), httptest.NewRequest(c.method, "http://example.com/", nil)
			r.Header = c.header
			m.Middleware(handle.with(m)).ServeHTTP(w, r)
			return w.Header()["Set-Cookie"]
		}
		set := cookiesOf(func(_ http.ResponseWriter, s *session.Session) {
			for _, err := range []error{code.Set(ctx, s, "paid"), errOf(count.Update(ctx, s, addOne))} {
				if c.refused {
					assert.ErrorIs(t, err, session.ErrNoCookie, name)
				} else {
					assert.NoError(t, err, name)
				}
			}
		})
		assert.Equal(t, c.refused, len(set) == 0, name)
		assert.Len(t, cookiesOf(func(_ http.ResponseWriter, s *session.Session) {
			assert.NoError(t, s.Login(ctx, "ann", noOptions), name)
			assert.NoError(t, code.Set(ctx, s, "welcome"), name)
		}), 1, name)
	}
}

func TestMiddleware_NeedsOwnCookieWhenNested(t *testing.T) {
	shop := onMiniredis(t, session.Options{Prefix: "shop:"})
	logInToBoth := func(opts session.CookieOptions) (cookies []string, err error) {
		admin := onMiniredis(t, session.Options{Prefix: "admin:", Cookie: opts})
		got := fetch(t, shop.Middleware(admin.Middleware(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			assert.NoError(t, shop.Session(r.Context()).Login(ctx, "ann", noOptions))
			err = admin.Session(r.Context()).Login(ctx, "ann", noOptions)
		}))), "")
		return got.header["Set-Cookie"], err
	}
	cookies, err := logInToBoth(session.CookieOptions{})
	assert.Regexp(t, `"admin:".*"__Host-session".*"shop:".*Cookie.Name`, err)
	assert.Len(t, cookies, 1)

	cookies, err = logInToBoth(session.CookieOptions{Name: "admin"})
	require.NoError(t, err)
	assert.Len(t, cookies, 2)
}

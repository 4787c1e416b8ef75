package ratelimit_test

import (
	"bytes"
	"mime/multipart"
	"net/http"
	"net/http/httptest"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache/cachetest"
	"github.com/typedcache/typedcache/internal/redistest"
	"github.com/typedcache/typedcache/ratelimit"
)

func TestMiddleware_ShowsRouteAndFormToOuterHandlers(t *testing.T) {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /items/{id}/{rest...}", func(_ http.ResponseWriter, r *http.Request) {
		assert.NoError(t, r.ParseForm())
		panic(http.ErrAbortHandler)
	})
	l := newLimiter(t, cachetest.New(t).Client(), ratelimit.TokenBucket, ratelimit.PerHour(10))
	for _, opts := range []mwOpts{{}, {Headers: describe}, {Cost: costing(0)}} {
		r := httptest.NewRequest(http.MethodPost, "/items/7/a/b?q=1", bytes.NewBufferString("p=2"))
		r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		limit := middleware(t, l, opts)
		assert.Panics(t, func() { limit(limit(mux)).ServeHTTP(httptest.NewRecorder(), r) })
		assert.Equal(t, "POST /items/{id}/{rest...}", r.Pattern)
		assert.Equal(t, []string{"7", "a/b", "1", "2"}, []string{r.PathValue("id"), r.PathValue("rest"), r.Form.Get("q"), r.PostForm.Get("p")})
	}
}

func TestMiddleware_LetsServerRemoveUploads(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	files := func() int {
		entries, err := os.ReadDir(dir)
		assert.NoError(t, err)
		return len(entries)
	}
	l := newLimiter(t, cachetest.New(t).Client(), ratelimit.TokenBucket, ratelimit.PerHour(10))
	limit := middleware(t, l, mwOpts{Headers: describe})
	server := httptest.NewServer(limit(limit(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		assert.NoError(t, r.ParseMultipartForm(1))
		assert.Equal(t, 1, files())
	}))))
	defer server.Close()

	var body bytes.Buffer
	form := multipart.NewWriter(&body)
	file, err := form.CreateFormFile("upload", "name")
	require.NoError(t, err)
	_, err = file.Write(make([]byte, 100))
	require.NoError(t, err)
	require.NoError(t, form.Close())
	r, err := http.NewRequest(http.MethodPost, server.URL, &body)
	require.NoError(t, err)
	r.Header.Set("Content-Type", form.FormDataContentType())
	response, err := server.Client().Do(r)
	require.NoError(t, err)
	require.NoError(t, response.Body.Close())
	require.Equal(t, http.StatusOK, response.StatusCode)
	redistest.Eventually(t, "the upload is removed", func() bool { return files() == 0 })
}

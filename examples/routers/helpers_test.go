package routers_test

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	"github.com/gin-gonic/gin"
	"github.com/go-chi/chi/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/valyala/fasthttp"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/cachetest"
	"github.com/typedcache/typedcache/internal/redistest"
)

func init() { gin.SetMode(gin.ReleaseMode) }

// handler gets the context that a form gives the cache, and the tenant as a plain value.
type handler func(ctx context.Context, tenant string)

// form is one way to get a context from a router, and the tenant from that context.
type form struct {
	name   string
	serve  func(t *testing.T, h handler) (url string)
	tenant func(ctx context.Context) string
}

type tenantKey struct{}

func byKey(key any) func(context.Context) string {
	return func(ctx context.Context) string {
		tenant, _ := ctx.Value(key).(string)
		return tenant
	}
}

// fromGin finds a gin context under key.
func fromGin(key any) func(context.Context) string {
	return func(ctx context.Context) string { return ctx.Value(key).(*gin.Context).Param("tenant") }
}

func fromChi(ctx context.Context) string { return chi.URLParamFromCtx(ctx, "tenant") }

// reused are the forms in which the tenant is in something that the router gives to the next request.
var reused = []form{
	{"gin", onGin(false, func(c *gin.Context) context.Context { return c }), byKey("tenant")},
	{"gin with fallback", onGin(true, func(c *gin.Context) context.Context { return c }), byKey(tenantKey{})},
	{"gin as a value", onGin(false, func(c *gin.Context) context.Context {
		return context.WithValue(c.Request.Context(), ginKey{}, c)
	}), fromGin(ginKey{})},
	{"chi", onChi, fromChi},
	{"fasthttp", onFastHTTP, byKey("tenant")},
}

type ginKey struct{}

// lasting are the forms in which the tenant stays the request's own.
var lasting = []form{
	{"gin's request", onGin(false, func(c *gin.Context) context.Context { return c.Request.Context() }), byKey(tenantKey{})},
	{"gin's copy", onGin(false, func(c *gin.Context) context.Context { return c.Copy() }), byKey("tenant")},
	{"gin's copy as a value", onGin(false, func(c *gin.Context) context.Context { return c.Copy() }), fromGin(gin.ContextKey)},
	{"a value beside chi's", onChi, byKey(tenantKey{})},
}

func onGin(fallback bool, contextOf func(*gin.Context) context.Context) func(*testing.T, handler) string {
	return func(t *testing.T, h handler) string {
		router := gin.New()
		router.ContextWithFallback = fallback
		router.GET("/:tenant", func(c *gin.Context) {
			tenant := c.Param("tenant")
			c.Set("tenant", tenant)
			c.Request = c.Request.WithContext(context.WithValue(c.Request.Context(), tenantKey{}, tenant))
			h(contextOf(c), tenant)
		})
		return serveHTTP(t, router)
	}
}

func chiRouter(h handler) http.Handler {
	router := chi.NewRouter()
	router.Get("/{tenant}", func(_ http.ResponseWriter, r *http.Request) {
		tenant := chi.URLParam(r, "tenant")
		h(context.WithValue(r.Context(), tenantKey{}, tenant), tenant)
	})
	return router
}

func onChi(t *testing.T, h handler) string { return serveHTTP(t, chiRouter(h)) }

func onFastHTTP(t *testing.T, h handler) string {
	return serveFastHTTP(t, func(c *fasthttp.RequestCtx) {
		tenant := string(c.Path()[1:])
		c.SetUserValue("tenant", tenant)
		h(c, tenant)
	})
}

func serveHTTP(t *testing.T, h http.Handler) (url string) {
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	return server.URL
}

func serveFastHTTP(t *testing.T, h fasthttp.RequestHandler) (url string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	go func() { _ = fasthttp.Serve(listener, h) }()
	t.Cleanup(func() { _ = listener.Close() })
	return "http://" + listener.Addr().String()
}

func get(t *testing.T, url string) string {
	response, err := http.Get(url)
	if !assert.NoError(t, err) {
		return ""
	}
	defer response.Body.Close()
	assert.Equal(t, http.StatusOK, response.StatusCode)
	body, err := io.ReadAll(response.Body)
	assert.NoError(t, err)
	return string(body)
}

// ownContext is a program's own kind of context, whose parent is not its first field.
type ownContext struct {
	requestID int
	context.Context
}

// wrappers are what a handler may put around a form's context.
var wrappers = map[string]func(context.Context) (context.Context, context.CancelFunc){
	"bare": func(ctx context.Context) (context.Context, context.CancelFunc) { return ctx, func() {} },
	"wrapped": func(ctx context.Context) (context.Context, context.CancelFunc) {
		type key struct{}
		return context.WithTimeout(context.WithValue(ctx, key{}, 1), time.Hour)
	},
	"own type": func(ctx context.Context) (context.Context, context.CancelFunc) {
		return &ownContext{1, ctx}, func() {}
	},
}

const (
	key = "acme"
	ttl = time.Minute
)

// world has a cache of pages, and one of parts for the pages' loaders to read.
type world struct {
	redis        *cachetest.Server
	pages, parts *typedcache.Typed[string]
	reports      chan error
}

func newWorld(t *testing.T) *world {
	w := &world{redis: cachetest.New(t), reports: make(chan error, 100)}
	open := func(prefix string) *typedcache.Typed[string] {
		cache, err := typedcache.New[string](w.redis.Client(), typedcache.Options{
			Prefix: prefix, TTL: ttl, StaleWhileRevalidate: time.Hour, Timeout: redistest.Patience,
			OnError: func(_ context.Context, err error) { w.reports <- err },
		})
		require.NoError(t, err)
		t.Cleanup(func() { _ = cache.Close() })
		return cache
	}
	w.pages, w.parts = open("page:"), open("part:")
	return w
}

// makeStale makes the next load of the key a refresh in the background.
func (w *world) makeStale(t *testing.T, cache *typedcache.Typed[string]) {
	require.NoError(t, cache.Set(t.Context(), key, "stale"))
	w.redis.Advance(2 * ttl)
}

// outcome waits until a load has been stored as a page, or something has been reported.
func (w *world) outcome(t *testing.T) (page string, report error) {
	redistest.Eventually(t, "the load has ended", func() bool {
		select {
		case report = <-w.reports:
		default:
		}
		page, _ = w.pages.Get(t.Context(), key)
		return report != nil || page != ""
	})
	return page, report
}

func (w *world) assertDropped(t *testing.T) {
	t.Helper()
	page, report := w.outcome(t)
	assert.Empty(t, page)
	assert.ErrorContains(t, report, "Read the request's values before the call")
	part, err := w.parts.Get(t.Context(), key)
	assert.ErrorIs(t, err, typedcache.ErrMiss, "the part is %q", part)
}

func (w *world) assertStored(t *testing.T) {
	t.Helper()
	page, report := w.outcome(t)
	assert.NoError(t, report)
	assert.Equal(t, "of "+key, page)
}

// withGiveUp lets a loader cancel its caller's context. Cancelling reads the router's, so the
// handler must defer giveUp too, which then waits until the loader's call of it is over.
func withGiveUp(ctx context.Context) (_ context.Context, giveUp func()) {
	ctx, cancel := context.WithCancel(ctx)
	return ctx, sync.OnceFunc(cancel)
}

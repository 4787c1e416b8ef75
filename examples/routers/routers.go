// Package routers has the code of docs/routers.md, for you to copy. It is a separate module, so that
// the library does not depend on gin, chi or fasthttp.
package routers

import (
	"context"
	"io"
	"net/http"

	"github.com/gin-gonic/gin"
	"github.com/go-chi/chi/v5"
	"github.com/valyala/fasthttp"

	"github.com/typedcache/typedcache"
)

// Site serves a page for each tenant.
type Site struct {
	Pages  *typedcache.Typed[string]
	Render func(ctx context.Context, tenant string) (string, error)
}

// page gives its loader the tenant as a plain value, which stays the same after the request.
func (s *Site) page(ctx context.Context, tenant string) (status int, body string) {
	body, err := s.Pages.GetOrLoad(ctx, tenant, func(ctx context.Context) (string, error) {
		return s.Render(ctx, tenant)
	})
	if err != nil {
		return http.StatusServiceUnavailable, "try again later"
	}
	return http.StatusOK, body
}

// Gin handles the route /:tenant.
func (s *Site) Gin(c *gin.Context) {
	status, body := s.page(c.Request.Context(), c.Param("tenant")) // Do not pass c itself.
	c.String(status, "%s", body)
}

// Chi handles the route /{tenant}.
func (s *Site) Chi(w http.ResponseWriter, r *http.Request) {
	status, body := s.page(r.Context(), chi.URLParam(r, "tenant"))
	w.WriteHeader(status)
	_, _ = io.WriteString(w, body)
}

// FastHTTP handles every path, and uses the text after the first slash as the tenant.
func (s *Site) FastHTTP(c *fasthttp.RequestCtx) {
	status, body := s.page(context.Background(), string(c.Path()[1:])) // The conversion copies the bytes.
	c.SetStatusCode(status)
	c.SetBodyString(body)
}

package routers_test

import (
	"context"
	"testing"

	"github.com/gin-gonic/gin"
	"github.com/go-chi/chi/v5"
	"github.com/stretchr/testify/assert"

	"github.com/typedcache/typedcache/examples/routers"
)

func TestTheRecipesLoadAndRefresh(t *testing.T) {
	for name, serve := range map[string]func(*testing.T, *routers.Site) string{
		"gin": func(t *testing.T, site *routers.Site) string {
			router := gin.New()
			router.GET("/:tenant", site.Gin)
			return serveHTTP(t, router)
		},
		"chi": func(t *testing.T, site *routers.Site) string {
			router := chi.NewRouter()
			router.Get("/{tenant}", site.Chi)
			return serveHTTP(t, router)
		},
		"fasthttp": func(t *testing.T, site *routers.Site) string { return serveFastHTTP(t, site.FastHTTP) },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.makeStale(t, w.pages)
			rivalServed := make(chan struct{})
			url := serve(t, &routers.Site{Pages: w.pages, Render: func(ctx context.Context, tenant string) (string, error) {
				if tenant == key {
					<-rivalServed
				}
				ctx.Value(tenantKey{}) // Tracing and net/http look up their values in this way.
				return "of " + tenant, nil
			}})
			assert.Equal(t, "stale", get(t, url+"/"+key))
			assert.Equal(t, "of rival", get(t, url+"/rival"))
			close(rivalServed)
			w.assertStored(t)
			assert.Equal(t, "of "+key, get(t, url+"/"+key))
		})
	}
}

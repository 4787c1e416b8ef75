package routers_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"

	"github.com/gin-gonic/gin"
	"github.com/go-chi/chi/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/internal/load"
	"github.com/typedcache/typedcache/internal/redistest"
)

// call loads the page. Its loader calls pause, and at some time after that tenant.
type call func(ctx context.Context, w *world, pause func(), tenant func(context.Context) string)

var calls = map[string]call{
	"one": func(ctx context.Context, w *world, pause func(), tenant func(context.Context) string) {
		_, _ = w.pages.GetOrLoad(ctx, key, func(ctx context.Context) (string, error) {
			pause()
			return "of " + tenant(ctx), nil
		})
	},
	"batch": func(ctx context.Context, w *world, pause func(), tenant func(context.Context) string) {
		_, _ = w.pages.GetManyOrLoad(ctx, []string{key}, func(ctx context.Context, _ []string) (map[string]string, error) {
			pause()
			return map[string]string{key: "of " + tenant(ctx)}, nil
		})
	},
	"read by an inner loader": func(ctx context.Context, w *world, pause func(), tenant func(context.Context) string) {
		_, _ = w.pages.GetOrLoad(ctx, key, func(ctx context.Context) (string, error) {
			pause()
			return w.parts.GetOrLoad(ctx, key, func(ctx context.Context) (string, error) { return "of " + tenant(ctx), nil })
		})
	},
	"read for an inner loader": func(ctx context.Context, w *world, pause func(), tenant func(context.Context) string) {
		_, _ = w.pages.GetOrLoad(ctx, key, func(ctx context.Context) (string, error) {
			pause()
			name := tenant(ctx)
			return w.parts.GetOrLoad(ctx, key, func(context.Context) (string, error) { return "of " + name, nil })
		})
	},
}

// scene is one request, whose loader outlives it.
type scene struct {
	form
	wrap    func(context.Context) (context.Context, context.CancelFunc)
	call    call
	refresh bool // If it is false, the caller gives up instead.
}

func eachScene(t *testing.T, forms []form, test func(t *testing.T, s scene)) {
	for _, form := range forms {
		for wrapName, wrap := range wrappers {
			for callName, call := range calls {
				name := form.name + "/" + wrapName + "/" + callName
				t.Run(name+"/refresh", func(t *testing.T) { test(t, scene{form, wrap, call, true}) })
				t.Run(name+"/caller left", func(t *testing.T) { test(t, scene{form, wrap, call, false}) })
			}
		}
	}
}

// play lets the loader of the key go on once the router is inside the handler of another
// tenant's request. That stays there until the end of check.
func (s scene) play(t *testing.T, w *world, check func(*testing.T)) {
	if s.refresh {
		w.makeStale(t, w.pages)
	}
	s.run(t, w, check)
}

// run is play without preparing the cache.
func (s scene) run(t *testing.T, w *world, check func(*testing.T)) {
	nextBegan, checked, nextEnded := make(chan struct{}), make(chan struct{}), make(chan struct{})
	url := s.serve(t, func(ctx context.Context, tenant string) {
		if tenant != key {
			close(nextBegan)
			<-checked
			return
		}
		giveUp := func() {}
		if !s.refresh {
			ctx, giveUp = withGiveUp(ctx)
			defer giveUp()
		}
		ctx, cancel := s.wrap(ctx)
		defer cancel()
		pause := func() {
			giveUp()
			<-nextBegan
		}
		s.call(ctx, w, pause, s.tenant)
	})
	get(t, url+"/"+key)
	go func() {
		defer close(nextEnded)
		get(t, url+"/rival")
	}()
	check(t)
	close(checked)
	<-nextEnded
}

func TestALateReadOfAReusedContextIsNeverStored(t *testing.T) {
	eachScene(t, reused, func(t *testing.T, s scene) {
		w := newWorld(t)
		s.play(t, w, w.assertDropped)
	})
}

func TestALateReadOfALastingContextIsStored(t *testing.T) {
	eachScene(t, lasting, func(t *testing.T, s scene) {
		w := newWorld(t)
		s.play(t, w, w.assertStored)
	})
}

func TestALoaderThatAsksItsContextNothingIsStored(t *testing.T) {
	eachScene(t, reused, func(t *testing.T, s scene) {
		w := newWorld(t)
		s.tenant = func(context.Context) string { return key }
		s.play(t, w, w.assertStored)
	})
}

// net/http and its dialer look for their tracers in the context.
func TestALoaderThatOnlyPassesItsContextToHTTPIsStored(t *testing.T) {
	source := serveHTTP(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Tenant", key) }))
	fetch := func(ctx context.Context) string {
		request, _ := http.NewRequestWithContext(ctx, http.MethodGet, source, nil)
		request.Close = true // Each request then opens a new connection.
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return err.Error()
		}
		defer response.Body.Close()
		return response.Header.Get("Tenant")
	}
	for _, form := range reused {
		t.Run(form.name, func(t *testing.T) {
			w := newWorld(t)
			form.tenant = fetch
			scene{form, wrappers["bare"], calls["one"], true}.play(t, w, w.assertStored)
		})
	}
}

// The outer loader's caller is still waiting, but the inner one's has left.
func TestAnInnerRefreshThatReadsTheRouteIsNeverStored(t *testing.T) {
	w := newWorld(t)
	w.makeStale(t, w.pages)
	get(t, onChi(t, func(ctx context.Context, _ string) {
		_, _ = w.parts.GetOrLoad(ctx, "outer", func(ctx context.Context) (string, error) {
			returned := make(chan struct{})
			calls["one"](ctx, w, func() { <-returned }, fromChi)
			close(returned)
			w.assertDropped(t)
			return "", nil
		})
	})+"/"+key)
}

func TestALoaderMayReadAnyContextWhileItsCallerWaits(t *testing.T) {
	for _, form := range slices.Concat(reused, lasting) {
		for name, call := range calls {
			t.Run(form.name+"/"+name, func(t *testing.T) {
				w := newWorld(t)
				get(t, form.serve(t, func(ctx context.Context, _ string) { call(ctx, w, func() {}, form.tenant) })+"/"+key)
				w.assertStored(t)
			})
		}
	}
}

func TestAJoinerLoadsForItselfAfterALateRead(t *testing.T) {
	for _, form := range reused {
		t.Run(form.name, func(t *testing.T) {
			w := newWorld(t)
			joined := make(chan struct{})
			get(t, form.serve(t, func(ctx context.Context, _ string) {
				ctx, giveUp := withGiveUp(ctx)
				defer giveUp()
				pause := func() {
					giveUp()
					<-joined
				}
				calls["one"](ctx, w, pause, form.tenant)
			})+"/"+key)

			ctx := load.TraceWaits(t.Context(), sync.OnceFunc(func() { close(joined) }))
			page, err := w.pages.GetOrLoad(ctx, key, func(context.Context) (string, error) { return "its own", nil })
			require.NoError(t, err)
			require.Equal(t, "its own", page)
			assert.ErrorContains(t, <-w.reports, "may be another request's")
		})
	}
}

// The route's context is only a pointer, which the loader can follow at any later time.
func TestARouteThatWasTakenEarlyAndReadLateIsNeverStored(t *testing.T) {
	w := newWorld(t)
	left := make(chan struct{})
	get(t, onChi(t, func(ctx context.Context, _ string) {
		ctx, giveUp := withGiveUp(ctx)
		defer giveUp()
		_, _ = w.pages.GetOrLoad(ctx, key, func(ctx context.Context) (string, error) {
			route := chi.RouteContext(ctx)
			giveUp()
			<-left
			return "of " + route.URLParam("tenant"), nil
		})
	})+"/"+key)
	close(left)
	w.assertDropped(t)
}

// A middleware that caches whole responses runs the router inside a loader.
func TestARouterInsideALoaderIsGuardedToo(t *testing.T) {
	routers := map[string]struct {
		new    func(handler) http.Handler
		tenant func(context.Context) string
	}{
		"chi": {chiRouter, fromChi},
		"gin": {func(h handler) http.Handler {
			router := gin.New()
			router.ContextWithFallback = true
			router.GET("/:tenant", func(c *gin.Context) {
				c.Set("tenant", key)
				h(c, key)
			})
			return router
		}, byKey("tenant")},
	}
	for name, r := range routers {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.makeStale(t, w.pages)
			served := make(chan struct{})
			router := r.new(func(ctx context.Context, _ string) { calls["one"](ctx, w, func() { <-served }, r.tenant) })
			_, err := w.parts.GetOrLoad(t.Context(), "response", func(ctx context.Context) (string, error) {
				router.ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(ctx, http.MethodGet, "/"+key, nil))
				return "", nil
			})
			require.NoError(t, err)
			close(served)
			w.assertDropped(t)
		})
	}
}

func TestAudit_ComparesNothingAfterALateReadOfAReusedContext(t *testing.T) {
	for _, form := range reused {
		t.Run(form.name, func(t *testing.T) {
			w := newWorld(t)
			audited, err := typedcache.New[string](w.redis.Client(), typedcache.Options{
				Prefix: "page:", TTL: ttl, Audit: 1, Timeout: redistest.Patience,
				OnError: func(_ context.Context, err error) { w.reports <- err },
			})
			require.NoError(t, err)
			t.Cleanup(func() { _ = audited.Close() })
			w.pages = audited
			require.NoError(t, audited.Set(t.Context(), key, "of "+key))

			scene{form, wrappers["bare"], calls["one"], true}.run(t, w, func(t *testing.T) {
				assert.ErrorContains(t, <-w.reports, "Read the request's values before the call")
				assert.Zero(t, audited.Stats().Audits)
			})
		})
	}
}

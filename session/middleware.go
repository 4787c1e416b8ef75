package session

import (
	"context"
	"fmt"
	"net/http"
	"strings"

	"github.com/typedcache/typedcache/internal/request"
)

// contextKey has the attributes by which a browser tells cookies apart. One request can therefore
// have Sessions of several Managers, but only one for each cookie.
type contextKey struct{ name, domain, path string }

func (m *Manager) contextKey() contextKey {
	cookie := &m.opts.Cookie
	return contextKey{cookie.Name, strings.ToLower(strings.TrimPrefix(cookie.Domain, ".")), cookie.Path}
}

// Middleware gives each request a [Session], which the handler gets from [Manager.Session]. It
// sends nothing to Redis until the handler uses that Session. It adds the cookie and the cache
// headers to the response.
//
// A template may be the first to use the Session, when the body has already begun. So the body is
// buffered until the Session is used, the handler flushes or returns, or 256 KiB have been written.
// The ResponseWriter keeps its optional interfaces, such as [http.Flusher].
func (m *Manager) Middleware(next http.Handler) http.Handler {
	key := m.contextKey()
	return http.HandlerFunc(func(w http.ResponseWriter, outer *http.Request) {
		// If this Middleware is applied twice, keep the first Session. A second would not see its
		// writes.
		if outer.Context().Value(key) != nil {
			next.ServeHTTP(w, outer)
			return
		}
		s := m.newSession()
		s.http = newHTTPState(&m.opts.Cookie, outer)
		inner := request.WithValue(outer, key, s)
		defer request.CarryBack(outer, inner)
		response := &bufferedResponse{w: w, state: s.http}
		defer response.finish()
		next.ServeHTTP(response.wrap(), inner)
	})
}

// Session returns the [Session] of the request that ctx belongs to. It never returns nil.
//
// If the request has not passed through [Manager.Middleware], or another Manager with the same
// cookie handled it first, every use of the result fails with an error that says so.
func (m *Manager) Session(ctx context.Context) *Session {
	var found *Session
	if ctx != nil {
		found, _ = ctx.Value(m.contextKey()).(*Session)
	}
	if found != nil && found.manager == m {
		return found
	}
	s := m.newSession()
	s.unusable = errNoMiddleware
	if found != nil {
		s.unusable = fmt.Errorf("the cookie %q belongs to the Middleware of another Manager (prefix %q), "+
			"and each would log the other out: give one of them a Cookie.Name of its own", m.opts.Cookie.Name, found.manager.opts.Prefix)
	}
	return s
}

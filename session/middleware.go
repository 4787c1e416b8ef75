package session

import (
	"context"
	"fmt"
	"net/http"
	"strings"

	"github.com/typedcache/typedcache/internal/request"
)

// contextKey is what tells cookies apart in a browser. So the sessions of several
// Managers can share a request, but only one of them can have each cookie.
type contextKey struct{ name, domain, path string }

func (m *Manager) contextKey() contextKey {
	cookie := &m.opts.Cookie
	return contextKey{cookie.Name, strings.ToLower(strings.TrimPrefix(cookie.Domain, ".")), cookie.Path}
}

// Middleware gives each request a Session, and puts the cookie and the cache headers on
// the response as it leaves. It sends nothing to Redis until the handler uses the Session.
//
// So that a template may be the first to use it, up to 256 KiB of a body wait for that, for
// a Flush, or for the handler's return. The ResponseWriter keeps its optional interfaces.
func (m *Manager) Middleware(next http.Handler) http.Handler {
	key := m.contextKey()
	return http.HandlerFunc(func(w http.ResponseWriter, outer *http.Request) {
		if outer.Context().Value(key) != nil {
			next.ServeHTTP(w, outer) // a second Session would not see the first one's writes
			return
		}
		s := m.newSession()
		s.http = newExchange(&m.opts.Cookie, outer)
		inner := request.WithValue(outer, key, s)
		defer request.CarryBack(outer, inner)
		response := &response{w: w, exchange: s.http}
		defer response.finish()
		next.ServeHTTP(response.wrap(), inner)
	})
}

// Session returns the session of the request that ctx belongs to. Outside Middleware, or
// inside that of another Manager with the same cookie, every use of the result is an error.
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

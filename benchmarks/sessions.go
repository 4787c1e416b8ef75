package main

import (
	"context"
	"encoding/gob"
	"errors"
	"net/http"
	"time"

	"github.com/alexedwards/scs/goredisstore"
	"github.com/alexedwards/scs/v2"

	"github.com/typedcache/typedcache/session"
)

const (
	peerSessions = "alexedwards/scs"
	sessionCount = 1000
	sessionIdle  = 30 * time.Minute
)

var errNoSession = errors.New("a request was not logged in")

// sessionRequests serve a logged-in request that reads its user and a struct, and renews
// the idle timeout. Each library has its default codec: JSON here, and gob in scs.
func sessionRequests(l *lab) []contender { return []contender{ourSessions(l), scsSessions(l)} }

func ourSessions(l *lab) contender {
	m := must(session.New(l.client(l.addr), session.Options{Prefix: l.prefix + "session:", Idle: sessionIdle}))
	profile := session.Field[login]{Name: "profile"}
	logIn := func(ctx context.Context, user string, value login) error {
		s := m.Session(ctx)
		return errors.Join(s.Login(ctx, user, session.LoginOptions{}), profile.Set(ctx, s, value))
	}
	read := func(ctx context.Context) error {
		s := m.Session(ctx)
		return errors.Join(errOf(s.User(ctx)), errOf(profile.Get(ctx, s)))
	}
	return sessionContender(ours, m.Middleware, logIn, read)
}

func scsSessions(l *lab) contender {
	gob.Register(login{})
	m := scs.New()
	m.Store, m.IdleTimeout = goredisstore.NewWithPrefix(l.client(l.addr), l.prefix+"scs:"), sessionIdle
	m.ErrorFunc = func(w http.ResponseWriter, _ *http.Request, err error) { failRequest(w, err) }
	logIn := func(ctx context.Context, user string, value login) error {
		m.Put(ctx, "user", user)
		m.Put(ctx, "profile", value)
		return nil
	}
	read := func(ctx context.Context) error {
		if _, found := m.Get(ctx, "profile").(login); !found || m.GetString(ctx, "user") == "" {
			return errNoSession
		}
		return nil
	}
	return sessionContender(peerSessions, m.LoadAndSave, logIn, read)
}

// sessionContender logs sessionCount users in. Its op is a request of one of them.
func sessionContender(
	name string, middleware func(http.Handler) http.Handler,
	logIn func(ctx context.Context, user string, value login) error, read func(context.Context) error,
) contender {
	handler := func(handle func(context.Context) error) http.Handler {
		return middleware(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if err := handle(r.Context()); err != nil {
				failRequest(w, err)
			}
		}))
	}
	values := newSource()
	var cookies []string
	for _, user := range numbered("user", sessionCount) {
		w := request(handler(func(ctx context.Context) error { return logIn(ctx, user, values.login()) }), "")
		check(w.err)
		cookie := must(http.ParseSetCookie(w.header.Get("Set-Cookie")))
		cookies = append(cookies, cookie.Name+"="+cookie.Value)
	}
	reader := handler(read)
	return contender{name: name, op: func(i int) error { return request(reader, cookies[i%sessionCount]).err }}
}

// request calls a handler directly, so that no time goes to HTTP itself.
func request(handler http.Handler, cookie string) *response {
	w := &response{header: http.Header{}}
	handler.ServeHTTP(w, &http.Request{Method: http.MethodGet, Header: http.Header{"Cookie": {cookie}}})
	return w
}

// response is the least that an http.ResponseWriter can be, with a place for an error.
type response struct {
	header http.Header
	err    error
}

func (w *response) Header() http.Header         { return w.header }
func (w *response) Write(p []byte) (int, error) { return len(p), nil }
func (w *response) WriteHeader(int)             {}

// failRequest records err in the response behind w, which scs wraps.
func failRequest(w http.ResponseWriter, err error) {
	if wrapper, ok := w.(interface{ Unwrap() http.ResponseWriter }); ok {
		w = wrapper.Unwrap()
	}
	w.(*response).err = err
}

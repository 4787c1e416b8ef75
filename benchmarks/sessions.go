package main

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"time"

	"github.com/alexedwards/scs/goredisstore"
	"github.com/alexedwards/scs/v2"

	"github.com/typedcache/typedcache/session"
)

const (
	peerSessions = "alexedwards/scs, JSON"
	sessionIdle  = 30 * time.Minute
)

var errNoSession = errors.New("a request was not logged in")

func nearSessions(l *lab) []contender    { return sessionRequests(l, l.addr) }
func distantSessions(l *lab) []contender { return sessionRequests(l, l.distant()) }

// sessionRequests serve a logged-in request that reads its user and a struct, and renews
// the idle timeout. Both sides use encoding/json: scs's own gob is slower, and would flatter us.
func sessionRequests(l *lab, addr string) []contender {
	return []contender{ourSessions(l, addr), scsSessions(l, addr)}
}

// scsJSON is an scs.Codec for the two values of these sessions.
type scsJSON struct{}

type scsRecord struct {
	Deadline time.Time
	User     string
	Profile  login
}

func (scsJSON) Encode(deadline time.Time, values map[string]any) ([]byte, error) {
	return json.Marshal(scsRecord{deadline, values["user"].(string), values["profile"].(login)})
}

func (scsJSON) Decode(data []byte) (time.Time, map[string]any, error) {
	var record scsRecord
	err := json.Unmarshal(data, &record)
	return record.Deadline, map[string]any{"user": record.User, "profile": record.Profile}, err
}

func ourSessions(l *lab, addr string) contender {
	m := must(session.New(l.client(addr), session.Options{Prefix: l.prefix + "session:", Idle: sessionIdle}))
	profile := session.Field[login]{Name: "profile"}
	logIn := func(ctx context.Context, user string, value login) error {
		s := m.Session(ctx)
		return errors.Join(s.Login(ctx, user, session.LoginOptions{}), profile.Set(ctx, s, value))
	}
	read := func(ctx context.Context) error {
		s := m.Session(ctx)
		return errors.Join(errOf(s.User(ctx)), errOf(profile.Get(ctx, s)))
	}
	return sessionContender(l, ours, m.Middleware, logIn, read)
}

func scsSessions(l *lab, addr string) contender {
	m := scs.New()
	m.Codec = scsJSON{}
	m.Store, m.IdleTimeout = goredisstore.NewWithPrefix(l.client(addr), l.prefix+"scs:"), sessionIdle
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
	return sessionContender(l, peerSessions, m.LoadAndSave, logIn, read)
}

// sessionContender logs in a user for every ten keys. Its op is a request of one of them.
func sessionContender(
	l *lab, name string, middleware func(http.Handler) http.Handler,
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
	for _, user := range numbered("user", l.keys/10) {
		w := request(handler(func(ctx context.Context) error { return logIn(ctx, user, values.login()) }), "")
		check(w.err)
		cookie := must(http.ParseSetCookie(w.header.Get("Set-Cookie")))
		cookies = append(cookies, cookie.Name+"="+cookie.Value)
	}
	reader := handler(read)
	return contender{name: name, op: func(i int) error { return request(reader, cookies[i%len(cookies)]).err }}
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

// failRequest records err in the response behind w, which both middlewares wrap.
func failRequest(w http.ResponseWriter, err error) {
	if wrapper, ok := w.(interface{ Unwrap() http.ResponseWriter }); ok {
		w = wrapper.Unwrap()
	}
	w.(*response).err = err
}

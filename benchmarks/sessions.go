package main

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"time"

	"github.com/alexedwards/scs/goredisstore"
	"github.com/alexedwards/scs/v2"
	"github.com/redis/go-redis/v9"

	"github.com/typedcache/typedcache/session"
)

const (
	peerSessions = "alexedwards/scs, JSON"
	sessionIdle  = 30 * time.Minute
)

var errNoSession = errors.New("a request was not logged in")

func nearSessions(l *lab) []contender { return sessionRequests(l, l.addr) }

func distantSessions(l *lab) []contender {
	proxy := l.testProxy()
	contenders := sessionRequests(l, proxy.Addr)
	proxy.Delay(distance) // The logins are quicker without the delay.
	return contenders
}

// sessionRequests serves a logged-in request that reads its user and a struct, and renews the
// idle timeout. Both sides use encoding/json, because the gob of scs is slower and would flatter us.
func sessionRequests(l *lab, addr string) []contender {
	users, nothing := numbered("user", l.Keys/10), func(context.Context, string) error { return nil }
	return []contender{ourSessions(l, l.client(addr), "").serve(users, nothing), scsSessions(l, l.client(addr)).serve(users, nothing)}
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

// sessionLibrary is one library's way to log a user in, and to read the user back with a struct.
type sessionLibrary struct {
	name       string
	middleware func(http.Handler) http.Handler
	logIn      func(ctx context.Context, user string, value login) error
	read       func(context.Context) (user string, err error)
}

func ourSessions(l *lab, client *redis.Client, prefix string) sessionLibrary {
	m := must(session.New(client, session.Options{Prefix: l.prefix + prefix + "session:", Idle: sessionIdle}))
	profile := session.Field[login]{Name: "profile"}
	logIn := func(ctx context.Context, user string, value login) error {
		s := m.Session(ctx)
		return errors.Join(s.Login(ctx, user, session.LoginOptions{}), profile.Set(ctx, s, value))
	}
	read := func(ctx context.Context) (string, error) {
		s := m.Session(ctx)
		user, err := s.User(ctx)
		return user, errors.Join(err, errOf(profile.Get(ctx, s)))
	}
	return sessionLibrary{ours, m.Middleware, logIn, read}
}

func scsSessions(l *lab, client *redis.Client) sessionLibrary {
	m := scs.New()
	m.Codec = scsJSON{}
	m.Store, m.IdleTimeout = goredisstore.NewWithPrefix(client, l.prefix+"scs:"), sessionIdle
	m.ErrorFunc = func(w http.ResponseWriter, _ *http.Request, err error) { failRequest(w, err) }
	logIn := func(ctx context.Context, user string, value login) error {
		m.Put(ctx, "user", user)
		m.Put(ctx, "profile", value)
		return nil
	}
	read := func(ctx context.Context) (string, error) {
		user := m.GetString(ctx, "user")
		if _, found := m.Get(ctx, "profile").(login); !found || user == "" {
			return "", errNoSession
		}
		return user, nil
	}
	return sessionLibrary{peerSessions, m.LoadAndSave, logIn, read}
}

// serve logs the users in. The contender's op is a request of one of them, which reads
// the session and then calls handle.
func (s sessionLibrary) serve(users []string, handle func(ctx context.Context, user string) error) contender {
	handler := func(fn func(context.Context) error) http.Handler {
		return s.middleware(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if err := fn(r.Context()); err != nil {
				failRequest(w, err)
			}
		}))
	}
	values := newSource()
	var cookies []string
	for _, user := range users {
		w := request(handler(func(ctx context.Context) error { return s.logIn(ctx, user, values.login()) }), "")
		check(w.err)
		cookie := must(http.ParseSetCookie(w.header.Get("Set-Cookie")))
		cookies = append(cookies, cookie.Name+"="+cookie.Value)
	}
	reader := handler(func(ctx context.Context) error {
		user, err := s.read(ctx)
		if err != nil {
			return err
		}
		return handle(ctx, user)
	})
	return contender{name: s.name, op: func(i int) error { return request(reader, cookies[i%len(cookies)]).err }}
}

// request calls a handler directly, so that no time goes to HTTP itself.
func request(handler http.Handler, cookie string) *response {
	w := &response{header: http.Header{}}
	handler.ServeHTTP(w, &http.Request{Method: http.MethodGet, Header: http.Header{"Cookie": {cookie}}})
	return w
}

// response is a minimal [http.ResponseWriter] that also records an error.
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

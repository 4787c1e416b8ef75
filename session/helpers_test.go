package session_test

import (
	"cmp"
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"
	"github.com/stretchr/testify/suite"
	"go.uber.org/goleak"

	"github.com/typedcache/typedcache/internal/redistest"
	"github.com/typedcache/typedcache/session"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(redistest.Sharing{M: m}) }

const (
	cookieName = "__Host-session"
	// pastGrace is longer than a replaced token is remembered.
	pastGrace = 31 * time.Second
)

var (
	ctx = context.Background()

	cart  = session.Field[string]{Name: "cart"}
	count = session.Field[int]{Name: "count"}
	code  = session.Field[string]{Name: "code", TTL: 5 * time.Minute}

	noOptions session.LoginOptions
)

// everywhere has the tests that run on each server in each of its modes, and on a
// Cluster. They share the servers, since a Cluster takes seconds to form.
type everywhere struct {
	suite.Suite
	*redistest.Deployment
	fallback bool

	m     *session.Manager // It has default options.
	admin redis.UniversalClient
}

func TestEverywhere(t *testing.T) {
	redistest.EachDeployment(t, func(t *testing.T, d *redistest.Deployment) {
		t.Run("auto", func(t *testing.T) { suite.Run(t, &everywhere{Deployment: d}) })
		if d.Servers[0].Real() && d.FieldExpiry() { // miniredis is too slow for this, since it compiles a script at each call.
			t.Run("fallback", func(t *testing.T) { suite.Run(t, &everywhere{Deployment: d, fallback: true}) })
		}
	})
}

func (e *everywhere) SetupTest() {
	e.Flush()
	e.m, e.admin = e.manager(session.Options{}), e.Client(e.T())
}

func (e *everywhere) manager(opts session.Options, hooks ...redistest.Hook) *session.Manager {
	m := newManager(e.T(), e.Client(e.T(), hooks...), opts)
	if e.fallback {
		m.ForceFallback()
	}
	return m
}

func newManager(t testing.TB, client redis.UniversalClient, opts session.Options) *session.Manager {
	t.Helper()
	opts.Prefix = cmp.Or(opts.Prefix, "s:")
	opts.Timeout = cmp.Or(opts.Timeout, redistest.Patience)
	if opts.OnError == nil {
		opts.OnError = redistest.OnError(t)
	}
	m, err := session.New(client, opts)
	require.NoError(t, err)
	m.KeepSnapshots()
	return m
}

// begin returns the token of a new session with "tea" in its cart. It is anonymous if user is empty.
func begin(t testing.TB, m *session.Manager, user string) string {
	t.Helper()
	s := m.Open("")
	if user != "" {
		require.NoError(t, s.Login(ctx, user, noOptions))
	}
	require.NoError(t, cart.Set(ctx, s, "tea"))
	return s.Token()
}

func (e *everywhere) begin(user string) string { return begin(e.T(), e.m, user) }

// login returns the token that takes the place of old.
func (e *everywhere) login(old, user string) string {
	s := e.m.Open(old)
	e.Require().NoError(s.Login(ctx, user, noOptions))
	return s.Token()
}

// inFlight returns a Session that has had its first use.
func (e *everywhere) inFlight(token string) *session.Session {
	s := e.m.Open(token)
	_, err := s.Info(ctx)
	e.Require().NoError(err)
	return s
}

// user and cart return what a new request with the token finds: a value or an error.
func (e *everywhere) user(token string) any { return outcome(e.m.Open(token).User(ctx)) }
func (e *everywhere) cart(token string) any { return outcome(cart.Get(ctx, e.m.Open(token))) }

func outcome[T any](value T, err error) any {
	if err != nil {
		return err
	}
	return value
}

func errOf[T any](_ T, err error) error { return err }

func (e *everywhere) listed(user string) []string {
	infos, err := e.m.List(ctx, user)
	e.Require().NoError(err)
	var ids []string
	for _, info := range infos {
		ids = append(ids, info.ID)
	}
	return ids
}

func idOf(token string) string { return strings.Split(token, ".")[1] }

func hashKey(token string) string { return "s:{" + token[:32] + "}:" + idOf(token) }

func indexKey(token string) string { return "s:{" + token[:32] + "}:index" }

func addOne(old int, _ bool) (int, error) { return old + 1, nil }

func inParallel(n int, fn func(i int)) {
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() { fn(i) })
	}
	wg.Wait()
}

// counting returns a Manager, and the number of its round trips.
func (e *everywhere) counting() (*session.Manager, *atomic.Int64) {
	var trips atomic.Int64
	return e.manager(session.Options{}, func(_ context.Context, _ []redis.Cmder, send func() error) error {
		trips.Add(1)
		return send()
	}), &trips
}

// interrupter returns a function that runs act on m, with interrupt before one of its round trips.
type interrupter func(act func(m *session.Manager), interrupt func() error)

// atEachStep calls scenario once for each round trip of the act that it hands to run, and
// so forces each interleaving with interrupt. If interrupt gives an error, the round trip
// fails with it. The last time, interrupt comes after the whole act.
func (e *everywhere) atEachStep(scenario func(run interrupter)) {
	var tripsLeft int
	var pending func() error
	m := e.manager(session.Options{}, func(_ context.Context, cmds []redis.Cmder, send func() error) error {
		if cmds[0].Name() == "exists" { // EXISTS is the breaker's probe, which runs on its own goroutine.
			return send()
		}
		tripsLeft--
		if tripsLeft != -1 {
			return send()
		}
		if err := pending(); err != nil {
			return err
		}
		return send()
	})
	for step, last := 0, false; !last; step++ {
		e.Flush()
		scenario(func(act func(*session.Manager), interrupt func() error) {
			tripsLeft, pending = step, interrupt
			act(m)
			last = tripsLeft >= 0
			if last {
				_ = interrupt() // No round trip is left to fail.
			}
		})
		e.Require().False(e.T().Failed(), "with the interruption before round trip %d", step)
	}
}

// interruptedLogin returns the Session that has logged ann in with the old token.
func (e *everywhere) interruptedLogin(run interrupter, old string, interrupt func() error) (s *session.Session) {
	run(func(m *session.Manager) {
		s = m.Open(old)
		e.Require().NoError(s.Login(ctx, "ann", noOptions))
	}, interrupt)
	return s
}

// serve sends a request with the Cookie headers through m's Middleware to handle.
func serve(m *session.Manager, handle func(*session.Session), cookies ...string) http.Header {
	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil)
	r.Header["Cookie"] = cookies
	m.Middleware(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { handle(m.Session(r.Context())) })).ServeHTTP(w, r)
	return w.Header()
}

func cookie(token string) string { return cookieName + "=" + token }

// onlyCookie returns the one cookie that a response sets.
func onlyCookie(t testing.TB, header http.Header) *http.Cookie {
	t.Helper()
	require.Len(t, header["Set-Cookie"], 1)
	c, err := http.ParseSetCookie(header.Get("Set-Cookie"))
	require.NoError(t, err)
	return c
}

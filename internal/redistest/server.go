package redistest

import (
	"cmp"
	"context"
	"os"
	"os/exec"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache/cachetest"
)

func init() { logging.Disable() } // go-redis would print every fault that a test provokes.

// Patience is a time limit that no machine reaches, however slow. It is the
// ReadTimeout of the clients here, since go-redis's own 5 s can be too short.
const Patience = 5 * time.Minute

// Server is miniredis or a real server, which one test has to itself.
type Server struct {
	Name string // "miniredis", "redis-7.4" and so on
	Addr string
	// Admin is for a test's own commands. Advance does not change the time that it sees.
	Admin *redis.Client

	t     testing.TB
	mini  *cachetest.Server
	real  *instance
	clock scriptClock
}

// Each runs test against miniredis and a server of each binary, side by side.
func Each(t *testing.T, test func(t *testing.T, s *Server)) {
	t.Helper()
	each(t, append([]string{""}, available(t)...), test)
}

// EachReal is like [Each], without miniredis.
func EachReal(t *testing.T, test func(t *testing.T, s *Server)) {
	t.Helper()
	each(t, required(t), test)
}

func each(t *testing.T, binaries []string, test func(t *testing.T, s *Server)) {
	side := sideBySide(t)
	defer side.Wait()
	for _, binary := range binaries {
		side.run(nameOf(t, binary), func(t *testing.T) { test(t, Start(t, binary)) })
	}
}

// subtests all run at once. t.Parallel would run no more than there are cores,
// and these mostly wait.
type subtests struct {
	sync.WaitGroup
	t *testing.T
}

func sideBySide(t *testing.T) *subtests { return &subtests{t: t} }

func (s *subtests) run(name string, test func(t *testing.T)) { s.Go(func() { s.t.Run(name, test) }) }

func available(t testing.TB) []string {
	t.Helper()
	binaries := Binaries()
	if len(binaries) == 0 && strict() {
		t.Fatalf("no real server: set %s", ServersVariable)
	}
	return binaries
}

// strict makes a missing server a failure. The variable CI does not, since the
// CI of a program that uses this module may run these tests too.
func strict() bool { return os.Getenv("TYPEDCACHE_REQUIRE_SERVERS") != "" }

func required(t testing.TB) []string {
	t.Helper()
	binaries := available(t)
	if len(binaries) == 0 {
		t.Skipf("needs a real server: put redis-server on PATH, or set %s", ServersVariable)
	}
	return binaries
}

// Newest returns the last of the binaries.
func Newest(t testing.TB) string {
	t.Helper()
	binaries := required(t)
	return binaries[len(binaries)-1]
}

// Binary returns the binary whose [Version] is version.
func Binary(t testing.TB, version string) string {
	t.Helper()
	for _, binary := range required(t) {
		if nameOf(t, binary) == version {
			return binary
		}
	}
	if strict() {
		t.Fatalf("%s does not list %s", ServersVariable, version)
	}
	t.Skipf("needs %s in %s", version, ServersVariable)
	return ""
}

var names sync.Map

func nameOf(t testing.TB, binary string) string {
	t.Helper()
	if binary == "" {
		return "miniredis"
	}
	if name, ok := names.Load(binary); ok {
		return name.(string)
	}
	name, err := Version(binary)
	require.NoError(t, err)
	names.Store(binary, name)
	return name
}

// Start returns an empty server of binary with the config of Launch, or miniredis if
// binary is empty. One without config may have served other tests: see Sharing.
func Start(t testing.TB, binary string, config ...string) *Server {
	t.Helper()
	if binary == "" {
		mini := cachetest.New(t)
		s := newServer(t, binary, mini.Client().Options().Addr)
		s.mini = mini
		return s
	}
	if len(config) > 0 {
		in := newInstance(t, binary, config...)
		t.Cleanup(in.discard)
		return serverOn(t, binary, in)
	}
	k := poolKey{binary: binary}
	g := takeIdle(k)
	if g == nil {
		g = serverSet{newInstance(t, binary)}
		g[0].remember(t)
	}
	t.Cleanup(func() { giveBack(t, k, g) })
	return serverOn(t, binary, g[0])
}

func serverOn(t testing.TB, binary string, in *instance) *Server {
	s := newServer(t, binary, in.process.Addr)
	s.real = in
	return s
}

func newServer(t testing.TB, binary, addr string) *Server {
	admin := closing(t, redis.NewClient(&redis.Options{Addr: addr, ReadTimeout: Patience}))
	return &Server{t: t, Name: nameOf(t, binary), Addr: addr, Admin: admin}
}

func closing[C redis.UniversalClient](t testing.TB, client C) C {
	t.Cleanup(func() { _ = client.Close() })
	return client
}

// Real reports whether the server is not miniredis.
func (s *Server) Real() bool { return s.mini == nil }

// Client returns a new client with default options, except that its ReadTimeout is [Patience].
func (s *Server) Client() *redis.Client { return s.ClientWith(redis.Options{}) }

// ClientWith returns a new client, of this server unless opts name another address.
func (s *Server) ClientWith(opts redis.Options) *redis.Client {
	if opts.Addr == "" {
		opts.Addr = s.Addr
	}
	opts.ReadTimeout = cmp.Or(opts.ReadTimeout, Patience)
	client := closing(s.t, redis.NewClient(&opts))
	s.applyClock(s.t, client)
	return client
}

// applyClock makes the scripts that client sends see the Server's clock, whichever server runs them.
func (s *Server) applyClock(t testing.TB, client redis.UniversalClient) redis.UniversalClient {
	client.AddHook(s.clock.hook())
	allowLaterHooks(t, client)
	return client
}

// Do runs a command that must succeed.
func (s *Server) Do(args ...any) *redis.Cmd {
	s.t.Helper()
	cmd := s.Admin.Do(context.Background(), args...)
	require.NoError(s.t, cmd.Err())
	return cmd
}

// FieldExpiry reports whether the server expires hash fields. A Cluster's node redirects only commands that it knows.
func (s *Server) FieldExpiry() bool {
	err := s.Admin.Do(context.Background(), "hpttl", "probe", "fields", 1, "f").Err()
	return err == nil || redis.HasErrorPrefix(err, "MOVED")
}

// Restart replaces a real server with binary, on the same address and directory.
func (s *Server) Restart(binary string, config ...string) {
	s.t.Helper()
	s.Stop()
	process, err := Launch(binary, s.real.dir, s.Addr, config...)
	require.NoError(s.t, err)
	s.real.process = process
}

// Stop kills a real server.
func (s *Server) Stop() {
	s.real.spent.Store(true)
	s.real.process.Stop()
}

// Freeze stops a real server's process, whose sockets stay open, until thaw is called.
func (s *Server) Freeze() (thaw func()) {
	s.t.Helper()
	signal := func(name string) {
		require.NoError(s.t, exec.Command("sh", "-c", "kill -"+name+" "+strconv.Itoa(s.real.process.cmd.Process.Pid)).Run())
	}
	s.real.spent.Store(true)
	signal("STOP")
	return func() { signal("CONT") }
}

// Eventually polls until condition is true, and fails t after a minute. Use it only where a test
// can neither move the clock nor wait on a channel.
func Eventually(t testing.TB, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !condition(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited in vain until %s", what)
		}
	}
}

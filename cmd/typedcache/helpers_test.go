package main

import (
	"context"
	"encoding/json"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/internal/redistest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(redistest.Sharing{M: m}) }

var ctx = context.Background()

// hostile has an escape sequence, BEL, the C1 control CSI, a right-to-left override, DEL, a tab and
// line ends.
const hostile = "a\x1b[2J\a\u009b\u202e\x7f\t\r\nz"

type product struct {
	Name  string
	Price int
}

// outcome is what a run of the program leaves.
type outcome struct {
	status         int
	stdout, stderr string
}

// runAt runs the program with url in REDIS_URL, and checks that all it prints is safe on a terminal.
func runAt(t *testing.T, url string, args ...string) outcome {
	t.Helper()
	require.NotEmpty(t, url, "the default is a server that is not the test's")
	var stdout, stderr strings.Builder
	status := environment{args: args, redisURL: url, stdout: &stdout, stderr: &stderr, progress: io.Discard}.run(ctx)
	printed := stdout.String() + stderr.String()
	assert.True(t, isPrintable(strings.ReplaceAll(printed, "\n", "")), "%q", printed)
	return outcome{status, stdout.String(), stderr.String()}
}

func (o outcome) done(t *testing.T) string {
	t.Helper()
	require.Empty(t, o.stderr)
	require.Equal(t, statusDone, o.status)
	return o.stdout
}

func (o outcome) failed(t *testing.T, words string) {
	t.Helper()
	assert.NotEqual(t, statusDone, o.status)
	assert.Regexp(t, `^typedcache: [^\n]+\n$`, o.stderr)
	assert.Contains(t, o.stderr, words)
}

func parsed[T any](t *testing.T, line string) (v T) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(line), &v), line)
	return v
}

// shown is the JSON of show, as a script would read it.
type shown struct {
	Key, Field, State, Reason, Schema, Encoding string
	TTL                                         *int64 `json:"ttl_ms"`
	Size, Count                                 int
	Value                                       json.RawMessage
	Tags                                        []struct{ Hash, State string }
	Fields                                      []shown
}

// site is a server or a Cluster, with a program's client of it.
type site struct {
	*redistest.Deployment
	t      *testing.T
	client redis.UniversalClient
	login  string // This is the user and the password in the URL.
}

func onEachSite(t *testing.T, test func(*testing.T, site)) {
	t.Parallel()
	redistest.EachDeployment(t, func(t *testing.T, d *redistest.Deployment) { test(t, site{Deployment: d, t: t, client: d.Client(t)}) })
}

func onMiniredis(t *testing.T) site {
	t.Parallel()
	d := &redistest.Deployment{Servers: []*redistest.Server{redistest.Start(t, "")}}
	return site{Deployment: d, t: t, client: d.Client(t)}
}

func (s site) run(args ...string) outcome {
	s.t.Helper()
	if len(s.Servers) > 1 {
		args = append([]string{"-cluster"}, args...)
	}
	return runAt(s.t, "redis://"+s.login+s.Servers[0].Addr+"?read_timeout=5m", args...)
}

func (s site) show(args ...string) shown {
	s.t.Helper()
	return parsed[shown](s.t, s.run(append([]string{"-json", "-tags", "tag:", "show"}, args...)...).done(s.t))
}

func (s site) do(args ...any) {
	s.t.Helper()
	require.NoError(s.t, s.client.Do(ctx, args...).Err())
}

// as returns the site as a user with those ACL rules sees it.
func (s site) as(rules ...any) site {
	if !s.Servers[0].Real() {
		s.t.Skip("miniredis has no ACL")
	}
	for _, server := range s.Servers {
		server.Do(append([]any{"acl", "setuser", "oncall", "reset", "resetchannels", "on", ">pw"}, rules...)...)
		if len(s.Servers) > 1 {
			server.Do("acl", "setuser", "oncall", "+cluster|slots", "+cluster|shards", "+command")
		}
	}
	s.login = "oncall:pw@"
	return s
}

func closedAtEnd[C io.Closer](t *testing.T, c C, err error) C {
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, c.Close()) })
	return c
}

// newCache gives each cache a client of its own, because one client allows only one type under a Prefix.
func newCache[T any](s site, o typedcache.Options) *typedcache.Typed[T] {
	o.Prefix, o.TTL, o.Jitter, o.OnError = "p:", time.Hour, typedcache.NoJitter, redistest.OnError(s.t)
	o.Timeout, o.LoadTimeout = redistest.Patience, redistest.Patience
	c, err := typedcache.New[T](s.Client(s.t), o)
	return closedAtEnd(s.t, c, err)
}

func (s site) newHash(mode typedcache.HashMode) *typedcache.HashField[product] {
	h, err := typedcache.NewHashField[product](s.client, typedcache.HashOptions{
		Prefix: "p:", TTL: time.Hour, Mode: mode, Timeout: redistest.Patience, LoadTimeout: redistest.Patience, OnError: redistest.OnError(s.t),
	})
	return closedAtEnd(s.t, h, err)
}

func (s site) newTags() *typedcache.Tags {
	tags, err := typedcache.NewTags(s.client, typedcache.TagOptions{Prefix: "tag:", Timeout: redistest.Patience, OnError: redistest.OnError(s.t)})
	return closedAtEnd(s.t, tags, err)
}

// during returns a loader that calls fn before it returns.
func during(fn func()) func(context.Context) (product, error) {
	return func(context.Context) (product, error) {
		fn()
		return product{"tea", 5}, nil
	}
}

func errOf[T any](_ T, err error) error { return err }

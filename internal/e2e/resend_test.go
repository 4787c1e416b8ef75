package e2e_test

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/internal/redistest"
	"github.com/typedcache/typedcache/session"
)

// loseReplyThen lets the next round trip that passes test reach the server, calls between,
// and then fails it as a cut connection would.
func loseReplyThen(client redis.UniversalClient, test func(redis.Cmder) bool, between func()) {
	var lost atomic.Bool
	redistest.AddHook(client, func(_ context.Context, cmds []redis.Cmder, send func() error) error {
		err := send()
		if !slices.ContainsFunc(cmds, test) || lost.Swap(true) {
			return err
		}
		between()
		for _, cmd := range cmds {
			cmd.SetErr(io.EOF)
		}
		return io.EOF
	})
}

func anyCommand(redis.Cmder) bool { return true }

func newSessions(t *testing.T, client redis.UniversalClient) *session.Manager {
	t.Helper()
	m, err := session.New(client, session.Options{Prefix: "s:", Timeout: patient, OnError: expect(t)})
	require.NoError(t, err)
	return m
}

func loggedIn(t *testing.T, m *session.Manager, token string) *session.Session {
	t.Helper()
	s := m.Open(token)
	require.NoError(t, s.Login(ctx, "ann", session.LoginOptions{}))
	return s
}

func TestLostReply_WriteUndoesNoLaterWrite(t *testing.T) {
	t.Parallel()
	everywhere(t, func(t *testing.T, p backend) {
		other := open[int](t, p, opts{})
		for name, write := range map[string]func(c cache[int]) error{
			"Set":      func(c cache[int]) error { return c.Set(ctx, "k", 1) },
			"KeepTTL":  func(c cache[int]) error { return c.Set(ctx, "k", 1, typedcache.KeepTTL()) },
			"IfExists": func(c cache[int]) error { return c.Set(ctx, "k", 1, typedcache.IfExists()) },
			"Expire":   func(c cache[int]) error { return c.Expire(ctx, "k", time.Minute) },
			"Persist":  func(c cache[int]) error { return c.Persist(ctx, "k") },
			"GetEx":    func(c cache[int]) error { return errOf(c.GetEx(ctx, "k", time.Minute)) },
			"GetDel":   func(c cache[int]) error { return errOf(c.GetDel(ctx, "k")) },
		} {
			client := p.Client()
			require.NoError(t, other.Set(ctx, "k", 0))
			loseReplyThen(client, anyCommand, func() { assert.NoError(t, other.Set(ctx, "k", 2)) })
			require.ErrorIs(t, write(openOn[int](t, p, client, opts{})), typedcache.ErrUnavailable, name)
			assert.Equal(t, ok(2), is(other.Get(ctx, "k")), name)
			assertTTL(t, other, "k", time.Hour)
		}
	})
}

func TestLostReply_SessionWriteUndoesNoLaterWrite(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		count, other := session.Field[int]{Name: "count"}, newSessions(t, s.Client())
		token := loggedIn(t, other, "").Token()
		for name, write := range map[string]func(*session.Session) error{
			"Set":    func(s *session.Session) error { return count.Set(ctx, s, 1) },
			"Delete": func(s *session.Session) error { return count.Delete(ctx, s) },
		} {
			client := s.Client()
			ours := newSessions(t, client).Open(token)
			require.NoError(t, errOf(ours.User(ctx)))
			loseReplyThen(client, anyCommand, func() { assert.NoError(t, count.Set(ctx, other.Open(token), 2)) })
			require.ErrorIs(t, write(ours), typedcache.ErrUnavailable, name)
			assert.Equal(t, ok(2), is(count.Get(ctx, other.Open(token))), name)
		}

		client := s.Client()
		loseReplyThen(client, anyCommand, func() { token = loggedIn(t, other, "").Token() })
		require.ErrorIs(t, newSessions(t, client).RevokeAll(ctx, "ann"), typedcache.ErrUnavailable)
		assert.Equal(t, ok("ann"), is(other.Open(token).User(ctx)))
	})
}

func TestLostReply_LeaseDoesNotComeBackAfterADelete(t *testing.T) {
	t.Parallel()
	everywhere(t, func(t *testing.T, p backend) {
		client, other := p.Client(), open[string](t, p, opts{})
		var leases atomic.Int64
		asksForLease := func(cmd redis.Cmder) bool {
			return slices.ContainsFunc(cmd.Args(), func(arg any) bool { return strings.HasPrefix(fmt.Sprint(arg), "\xc1\x01l") })
		}
		redistest.AddHook(client, func(_ context.Context, cmds []redis.Cmder, send func() error) error {
			if slices.ContainsFunc(cmds, asksForLease) {
				leases.Add(1)
			}
			return send()
		})
		loseReplyThen(client, asksForLease, func() { assert.NoError(t, other.Delete(ctx, "k")) })
		c := openOn[string](t, p, client, opts{OnError: expect(t, typedcache.ErrUnavailable)})
		assert.Equal(t, ok("old"), is(c.GetOrLoad(ctx, "k", returning("old"))))
		assert.EqualValues(t, 1, leases.Load())
		assert.Empty(t, p.raw("k"))
	})
}

// inOnePipeline runs the calls so that they share a pipeline to the node of key, in their order.
// They must be all plain reads, or all writes and scripts.
func inOnePipeline(t *testing.T, client *redis.ClusterClient, key string, calls ...func()) {
	t.Helper()
	var running sync.WaitGroup
	defer running.Wait()
	defer jam(t, client, client.Options().PoolSize, key)()
	for i, call := range calls {
		running.Go(call)
		awaitQueued(t, client, i+1)
	}
}

// go-redis would resend a whole pipeline if its first command gets TRYAGAIN.
func TestMigratingSlot_MakesNoOtherWriteRunTwice(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t)
	client := cluster.Client()
	var behindRefusal atomic.Int64 // This counts commands.
	redistest.AddHook(client, func(_ context.Context, cmds []redis.Cmder, send func() error) error {
		err := send()
		if redis.HasErrorPrefix(cmds[0].Err(), "TRYAGAIN") {
			behindRefusal.Add(int64(len(cmds) - 1))
		}
		return err
	})
	sessions, codes := newSessions(t, client), newTyped[int](t, client, opts{})
	// An anonymous session has no index, so its scripts get TRYAGAIN while its slot migrates.
	visitor := sessions.Open("")
	require.NoError(t, session.Field[int]{Name: "n"}.Set(ctx, visitor, 1))
	readSession := func() error { return errOf(sessions.Open(visitor.Token()).User(ctx)) }
	require.Same(t, session.ErrAnonymous, readSession()) // A first read would travel alone, since its size is unknown.
	key := "s:{" + visitor.Token()[:32] + "}"
	node := cluster.Nodes[cluster.Owner(key)]
	neighbours := slices.DeleteFunc(names(100), func(k string) bool {
		slot := func(key string) int64 { return node.Admin.ClusterKeySlot(ctx, key).Val() }
		return cluster.Owner("p:"+k) != cluster.Owner(key) || slot("p:"+k) == slot(key)
	})
	jamKey, written, taken := neighbours[0], neighbours[1], neighbours[2]
	require.NoError(t, codes.Set(ctx, taken, 7))
	require.Equal(t, ok(7), is(codes.Get(ctx, taken)))
	defer cluster.BeginMove(key)()
	node.Do("config", "resetstat")

	inOnePipeline(t, client, "p:"+jamKey,
		func() { assert.ErrorIs(t, readSession(), typedcache.ErrUnavailable) },
		func() { assert.NoError(t, codes.Set(ctx, written, 1)) },
		func() { assert.Equal(t, ok(7), is(codes.GetDel(ctx, taken)), "a second run would find nothing") },
	)
	assert.EqualValues(t, 2, behindRefusal.Load(), "both writes travelled behind the refused command")
	assert.Contains(t, node.Admin.Info(ctx, "commandstats").Val(), "cmdstat_set:calls=1,")
}

func TestMigratingSlot_ScriptsThatRemoveAKeyFinish(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t)
	client := cluster.Client()
	migrating := func(key string, test func()) {
		defer cluster.BeginMove(key)()
		test()
	}
	for _, mode := range []typedcache.HashMode{typedcache.HashAuto, typedcache.HashFallback} {
		h, forever := newHash[int](t, client, mode, "", opts{}), typedcache.WithTTL(typedcache.NoExpiry)
		require.NoError(t, h.Set(ctx, "h", "f", 1, forever))
		migrating("p:h", func() { assert.Equal(t, ok(1), is(h.GetDel(ctx, "h", "f"))) })
		require.NoError(t, h.Set(ctx, "h", "f", 1, forever))
		migrating("p:h", func() { assert.NoError(t, h.Delete(ctx, "h", "f")) })
		assert.Zero(t, client.Exists(ctx, "p:h").Val())
	}

	h := newHash[int](t, client, typedcache.HashFallback, "", opts{})
	require.NoError(t, client.HSet(ctx, "p:h", "expired", "\xc1\x01vd\x00\x011\x001").Err())
	migrating("p:h", func() { assert.Same(t, miss, h.Set(ctx, "h", "f", 1, typedcache.IfKeyExists())) })

	tagged := openTagged[int](t, client, opts{})
	require.NoError(t, tagged.Set(ctx, "k", 1, withTags("a")))
	require.NoError(t, tagged.tags.Invalidate(ctx, "a"))
	migrating("p:k", func() { assert.Equal(t, ok(true), is(tagged.SetNX(ctx, "k", 2))) })

	sessions := newSessions(t, client)
	old := loggedIn(t, sessions, "").Token()
	late := sessions.Open(old)
	require.NoError(t, errOf(late.User(ctx)))
	successor := loggedIn(t, sessions, old).Token()
	migrating("s:{"+old[:32]+"}", func() { assert.NoError(t, late.Logout(ctx)) })
	assert.Same(t, session.ErrAnonymous, errOf(sessions.Open(successor).User(ctx)))

	// The index of a user goes with the last session in it, whether that is succeeded or ended.
	only := sessions.Open(loggedIn(t, sessions, "").Token())
	migrating("s:{"+only.Token()[:32]+"}", func() { assert.NoError(t, only.Login(ctx, "bob", session.LoginOptions{})) })
	last := only.Token()
	assert.Equal(t, ok("bob"), is(sessions.Open(last).User(ctx)))
	migrating("s:{"+last[:32]+"}", func() { assert.NoError(t, only.Logout(ctx)) })
	assert.Same(t, session.ErrAnonymous, errOf(sessions.Open(last).User(ctx)))
}

// Some proxies and hosted clusters refuse a script unless they can read its commands and keys.
func TestScripts_NameTheirCommandsAndKeysLiterally(t *testing.T) {
	t.Parallel()
	mention := regexp.MustCompile(`redis\.p?call\b.*`)
	literal := regexp.MustCompile(`^redis\.p?call\(('TIME'\)|'[A-Z]+', KEYS\[\d\][,)])`)
	calls := 0
	require.NoError(t, filepath.WalkDir("../..", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(path) != ".lua" {
			return err
		}
		source, err := os.ReadFile(path)
		for rest := string(source); mention.MatchString(rest); calls++ {
			at := mention.FindStringIndex(rest)
			assert.Regexp(t, literal, rest[at[0]:at[1]], path)
			rest = rest[at[0]+1:]
		}
		return err
	}))
	assert.Greater(t, calls, 100)
}

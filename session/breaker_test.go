package session_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/internal/conn"
	"github.com/typedcache/typedcache/internal/redistest"
	"github.com/typedcache/typedcache/session"
)

// assertSkipped checks that a call failed without waiting for the server.
func assertSkipped(t *testing.T, result any) {
	t.Helper()
	err, _ := result.(error)
	assert.ErrorIs(t, err, typedcache.ErrUnavailable)
	assert.ErrorContains(t, err, "skipped")
}

// assertTimedOut checks that a call was sent, and waited for the server in vain.
func assertTimedOut(t *testing.T, err error) {
	t.Helper()
	require.ErrorIs(t, err, typedcache.ErrUnavailable)
	assert.NotContains(t, err.Error(), "skipped")
}

func TestBreaker_StopsAllButLogoutsToHangingServer(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t, "")
	direct := newManager(t, server.Client(), session.Options{})
	token, other := begin(t, direct, "ann"), begin(t, direct, "bob")
	proxy, client := server.Proxy()
	m := newManager(t, client, session.Options{Timeout: 100 * time.Millisecond})

	// This Session has its snapshot, so its writes go straight to their own commands.
	used := m.Open(token)
	redistest.Eventually(t, "the snapshot is fetched", func() bool { return errOf(used.User(ctx)) == nil })
	proxy.Silence(true)
	redistest.Eventually(t, "the breaker is open", func() bool {
		return strings.Contains(errOf(m.Open(token).User(ctx)).Error(), "skipped")
	})

	for _, result := range uses(m.Open(token)) {
		assertSkipped(t, result)
	}
	for _, err := range []error{
		cart.Set(ctx, used, "coffee"), errOf(count.Update(ctx, used, addOne)), errOf(cart.GetDel(ctx, used)), cart.Delete(ctx, used),
		used.Rotate(ctx), used.Login(ctx, "ann", noOptions),
		m.Open(token).Login(ctx, "ann", noOptions), m.Open("").Login(ctx, "ann", noOptions), cart.Set(ctx, m.Open(""), "tea"),
		errOf(m.List(ctx, "ann")),
	} {
		assertSkipped(t, err)
	}

	// A logout is tried even with a context that has had a timeout, as inside a Change.
	remembering := conn.RememberTimeouts(ctx)
	assertTimedOut(t, used.Logout(remembering))
	assertTimedOut(t, m.Open(other).Logout(remembering))
	assertTimedOut(t, m.Revoke(remembering, "bob", idOf(other)))
	assertTimedOut(t, m.RevokeAll(remembering, "bob"))
}

func TestLogin_WaitsForHangingServerOnlyOnce(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t, "")
	direct := newManager(t, server.Client(), session.Options{})
	begin(t, direct, "ann")
	anonymous := begin(t, direct, "")

	// The server begins to hang when Login deletes the session that MaxPerUser has ended. That
	// failure is only reported, so Login goes on to its last step.
	proxy, client := server.Proxy()
	redistest.AddHook(client, func(_ context.Context, cmds []redis.Cmder, send func() error) error {
		if cmds[0].Name() == "del" {
			proxy.Silence(true)
		}
		return send()
	})
	var reported error
	m := newManager(t, client, session.Options{
		MaxPerUser: 1, Timeout: 2 * time.Second, OnError: func(_ context.Context, err error) { reported = err },
	})
	assertSkipped(t, m.Open(anonymous).Login(ctx, "ann", noOptions))
	assertTimedOut(t, reported)
}

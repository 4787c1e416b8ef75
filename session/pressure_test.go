package session_test

import (
	"context"
	"fmt"
	"io"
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

func TestUpdate_RetriesOneAtATimeAfterConflict(t *testing.T) {
	const callers = 20
	m := onMiniredis(t, session.Options{})
	token := begin(t, m, "ann")
	var tries atomic.Int64
	var allHaveRead sync.WaitGroup
	allHaveRead.Add(callers)
	inParallel(callers, func(int) {
		collide := sync.OnceFunc(func() {
			allHaveRead.Done()
			allHaveRead.Wait()
		})
		assert.NoError(t, errOf(count.Update(ctx, m.Open(token), func(old int, _ bool) (int, error) {
			tries.Add(1)
			collide()
			return old + 1, nil
		})))
	})
	assert.Equal(t, callers, outcome(count.Get(ctx, m.Open(token))))
	assert.LessOrEqual(t, tries.Load(), int64(3*callers))
}

func (e *everywhere) TestLogout_WorksIfSessionCannotBeFetched() {
	m := e.manager(session.Options{}, func(_ context.Context, cmds []redis.Cmder, send func() error) error {
		err := send()
		if strings.Contains(cmds[0].String(), `"tea"`) {
			cmds[0].SetErr(io.ErrUnexpectedEOF) // This acts like a reply that is too large to arrive in time.
			return io.ErrUnexpectedEOF
		}
		return err
	})
	token := e.begin("ann")
	e.ErrorIs(errOf(m.Open(token).User(ctx)), typedcache.ErrUnavailable)
	e.NoError(m.Open(token).Logout(ctx))
	e.Empty(e.Keys())
}

func (e *everywhere) TestLogout_LeavesFieldsReadableAfterFailure() {
	e.atEachStep(func(run interrupter) {
		token := e.begin("ann")
		run(func(m *session.Manager) {
			s := m.Open(token)
			if err := s.Logout(ctx); err != nil {
				e.Equal("tea", outcome(cart.Get(ctx, s)))
			}
		}, func() error { return io.ErrUnexpectedEOF })
	})
}

func (e *everywhere) TestList_IsInOrderEvenIfASessionIsUsedMeanwhile() {
	first, second := e.begin("ann"), e.begin("ann")
	var use sync.Once
	m := e.manager(session.Options{}, func(_ context.Context, _ []redis.Cmder, send func() error) error {
		defer use.Do(func() {
			e.Advance(time.Minute)
			e.inFlight(first)
		})
		return send()
	})
	infos, err := m.List(ctx, "ann")
	e.Require().NoError(err)
	e.Require().Len(infos, 2)
	e.Equal([]string{idOf(first), idOf(second)}, []string{infos[0].ID, infos[1].ID})
}

func TestSet_StartsSessionsUnderLoadWithoutAskingForSizes(t *testing.T) {
	client := redistest.Start(t, redistest.Newest(t)).Client()
	tap := redistest.NewTap(client)
	m := newManager(t, client, session.Options{})
	inParallel(64, func(i int) {
		assert.NoError(t, cart.Set(ctx, m.Open(""), "tea"))
		assert.NoError(t, m.Open("").Login(ctx, fmt.Sprint("user", i), noOptions))
	})
	for _, trip := range tap.Take() {
		assert.NotContains(t, trip, "memory")
	}
}

func TestIdle_OfOneMillisecondLeavesNoKeyWithoutTTL(t *testing.T) {
	server := redistest.Start(t, redistest.Binary(t, "redis-6.2"))
	m := newManager(t, server.Client(), session.Options{Idle: time.Millisecond})
	// The server's clock must tick within one command, which no test can force.
	inParallel(8, func(int) {
		for range 500 {
			assert.NoError(t, cart.Set(ctx, m.Open(""), "tea"))
		}
	})
	redistest.Eventually(t, "no key is left", func() bool { return len(server.Admin.Keys(ctx, "*").Val()) == 0 })
}

func TestSentinelFailover_KeepsSessionsAndLogouts(t *testing.T) {
	sentinel := redistest.StartSentinel(t)
	m := newManager(t, sentinel.Client(), session.Options{})
	kept, ended := begin(t, m, "ann"), begin(t, m, "ann")
	require.NoError(t, m.Open(ended).Logout(ctx))
	sentinel.Master.Do("set", "last", "1")
	redistest.Eventually(t, "the replica has caught up", func() bool { return sentinel.Replica.Admin.Exists(ctx, "last").Val() == 1 })
	sentinel.Failover()
	redistest.Eventually(t, "the client has followed", func() bool {
		return count.Set(ctx, m.Open(kept), 1) == nil && sentinel.Master.Admin.HExists(ctx, hashKey(kept), "f:count").Val()
	})
	assert.Equal(t, session.ErrAnonymous, outcome(m.Open(ended).User(ctx)))
	s := m.Open(kept)
	require.NoError(t, s.Login(ctx, "ann", noOptions))
	assert.Equal(t, "tea", outcome(cart.Get(ctx, s)))
	require.NoError(t, m.RevokeAll(ctx, "ann"))
	assert.Equal(t, session.ErrAnonymous, outcome(m.Open(s.Token()).User(ctx)))
}

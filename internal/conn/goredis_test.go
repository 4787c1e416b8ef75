package conn

// Each test here pins something that goredis.go, or the code around it, assumes of
// go-redis. If one fails after an upgrade, the assumption needs a new mechanism.

import (
	"context"
	"errors"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/alicebob/miniredis/v2/server"
	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache/internal/errs"
	"github.com/typedcache/typedcache/internal/redistest"
)

func open(t *testing.T, client redis.UniversalClient, timeout time.Duration) *Conn {
	t.Helper()
	c, err := New(client, timeout)
	require.NoError(t, err)
	t.Cleanup(func() {
		c.Close()
		_ = client.Close()
	})
	return c
}

func TestGoRedis_ResendsNothingThatSaysNoRetry(t *testing.T) {
	s := redistest.Start(t, "")
	proxy, client := s.Proxy()
	c, incr := open(t, client, redistest.Patience), Cmd{Name: "incr", Key: "count"}
	proxy.LoseReplies(2, "incr")
	require.ErrorIs(t, c.Do(ctx, incr).Err, errs.ErrUnavailable)
	require.ErrorIs(t, c.DoMany(ctx, []Cmd{incr, incr})[0].Err, errs.ErrUnavailable)
	redistest.Eventually(t, "each has run once", func() bool { return s.Admin.Get(ctx, "count").Val() == "3" })
}

func TestGoRedis_SetsARedirectAsTheError(t *testing.T) {
	from, to := miniredis.RunT(t), miniredis.RunT(t)
	require.NoError(t, to.Set("k", "moved"))
	from.Server().SetPreHook(func(peer *server.Peer, name string, _ ...string) bool {
		if name == "GET" {
			peer.WriteError("MOVED 7629 " + to.Addr())
		}
		return name == "GET"
	})
	c := open(t, redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{from.Addr()}}), redistest.Patience)
	assert.Equal(t, Reply{Val: "moved", Redirected: true}, c.Do(ctx, get("k")))
}

// Were the cancelled pipeline to follow the redirect all the same, the write would run twice.
func TestGoRedis_SendsNothingMoreForAPipelineThatARedirectHasStopped(t *testing.T) {
	for _, backoff := range []time.Duration{0, -1} {
		from, to := miniredis.RunT(t), miniredis.RunT(t)
		from.Server().SetPreHook(func(peer *server.Peer, name string, args ...string) bool {
			moved := name == "INCR" && args[0] == "moved"
			if moved {
				peer.WriteError("MOVED 1 " + to.Addr())
			}
			return moved
		})
		client := redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{from.Addr()}, MinRetryBackoff: backoff, MaxRetryBackoff: backoff})
		c, tap := open(t, client, redistest.Patience), redistest.NewTap(client)
		moved, stays := Cmd{Name: "incr", Key: "moved"}, Cmd{Name: "incr", Key: "stays"}
		require.NoError(t, c.Do(ctx, get("k")).Err)
		for i := range int64(10) {
			tap.Take()
			require.Equal(t, Reply{Val: 2*i + 1, Redirected: true}, c.Do(ctx, moved))
			require.Equal(t, []Reply{{Val: 2*i + 1}, {Val: 2*i + 2, Redirected: true}, {Val: 2*i + 2}, {}},
				c.DoMany(ctx, []Cmd{stays, moved, stays, get("none")}))
			require.Equal(t, [][]string{{"incr"}, {"incr"}, {"incr", "incr", "incr", "get"}, {"incr"}}, tap.Take())
		}
	}
}

func TestGoRedis_PicksARandomMasterForASlotThatIsNotListed(t *testing.T) {
	nodes := func() []redis.ClusterNode { return []redis.ClusterNode{{Addr: miniredis.RunT(t).Addr()}} }
	slots := []redis.ClusterSlot{{Start: 0, End: 5000, Nodes: nodes()}, {Start: 5001, End: 10_000, Nodes: nodes()}}
	c := open(t, redis.NewClusterClient(&redis.ClusterOptions{
		ClusterSlots: func(context.Context) ([]redis.ClusterSlot, error) { return slots, nil },
	}), redistest.Patience)
	const listed, unlisted = "k", "foo" // They are in slots 7629 and 12182.
	require.NoError(t, c.Do(ctx, get(listed)).Err)
	c.state.suspectSlots()
	assert.NotNil(t, c.state.nodeFor(listed).server)
	assert.Same(t, c.state.masterless, c.state.nodeFor(unlisted))
}

func TestClientCopy_IsRenewedToGetLaterHooks(t *testing.T) {
	withFake(t, time.Second, func(t *testing.T, f *fakeServer) {
		user := f.state.user.(*redis.Client)
		before := f.state.currentCopy(time.Now())
		assert.Same(t, before, f.state.currentCopy(time.Now()), "the view is reused")
		time.Sleep(clientCopyTTL + 1)
		assert.NotSame(t, before, f.state.currentCopy(time.Now()))
		assert.False(t, user.Options().ContextTimeoutEnabled, "the user's client is as it was")
	})
}

func TestGoRedis_EndsTheReadOfACopyAtTheDeadline(t *testing.T) {
	proxy, client := redistest.Start(t, "").Proxy()
	proxy.Silence(true)
	c := open(t, client, 20*time.Millisecond)
	redistest.Within(t, c.Timeout(), func() { require.ErrorContains(t, c.Do(ctx, get("k")).Err, "Timeout is 20ms") })
}

func TestErrors_NameTheClientsLimitIfThatCameFirst(t *testing.T) {
	proxy, _ := redistest.Start(t, "").Proxy()
	proxy.Silence(true)
	const limit = 20 * time.Millisecond
	for _, client := range []redis.UniversalClient{
		redis.NewClient(&redis.Options{Addr: proxy.Addr, ReadTimeout: limit, MaxRetries: -1}),
		redis.NewRing(&redis.RingOptions{Addrs: map[string]string{"a": proxy.Addr}, ReadTimeout: limit, MaxRetries: -1}),
	} {
		assert.ErrorContains(t, open(t, client, redistest.Patience).Do(ctx, get("k")).Err, "the client's ReadTimeout is 20ms")
	}
	assert.Equal(t, goRedisTimeout, open(t, redis.NewClient(&redis.Options{}), 0).state.read)
	assert.Equal(t, goRedisTimeout, open(t, redis.NewClient(&redis.Options{}), 0).state.dial)
}

func TestGoRedis_SetsNoDeadlineWithMinusTwo(t *testing.T) {
	proxy, _ := redistest.Start(t, "").Proxy()
	options := redis.Options{Addr: proxy.Addr, ReadTimeout: -2, Dialer: redistest.DialTunnel}
	require.NoError(t, open(t, redis.NewClient(&options), redistest.Patience).Do(ctx, set("k", 1)).Err)
	proxy.Silence(true)
	assert.ErrorIs(t, open(t, redis.NewClient(&options), 20*time.Millisecond).Do(ctx, get("k")).Err, errs.ErrUnavailable)
}

func TestGoRedis_FetchesNoSlotsForACancelledContext(t *testing.T) {
	var dials atomic.Int64
	cluster := redis.NewClusterClient(&redis.ClusterOptions{
		Addrs: []string{miniredis.RunT(t).Addr()},
		Dialer: func(ctx context.Context, network, addr string) (net.Conn, error) {
			dials.Add(1)
			return new(net.Dialer).DialContext(ctx, network, addr)
		},
	})
	c := open(t, cluster, redistest.Patience)
	assert.Nil(t, c.state.ServerOf("k"))
	assert.Zero(t, dials.Load())
	require.NoError(t, c.Do(ctx, set("k", 1)).Err)
	assert.NotNil(t, c.state.ServerOf("k"))
}

type (
	embedding struct{ redis.UniversalClient }
	hidden    = redis.UniversalClient
	private   struct{ hidden }
)

func TestUnwrap_FindsTheClientOfAUsersWrapper(t *testing.T) {
	cluster := redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{miniredis.RunT(t).Addr()}})
	defer cluster.Close()
	for _, wrapper := range []redis.UniversalClient{embedding{cluster}, &embedding{private{cluster}}} {
		assert.Same(t, cluster, unwrap(wrapper), "%T", wrapper)
	}
	auto, err := cluster.AutoPipeline()
	require.NoError(t, err)
	assert.Same(t, auto, unwrap(embedding{auto}))
	loop := &embedding{}
	loop.UniversalClient = loop
	assert.Same(t, loop, unwrap(loop))
}

func TestIdleCheck_RemovesAllDeadTLSConnectionsAfterOneFailure(t *testing.T) {
	const pooled = 40
	s := redistest.Start(t, "")
	proxy, options := s.TLSProxy()
	options.PoolSize = pooled
	client := s.ClientWith(options)
	var taken []*redis.Conn
	for range pooled {
		taken = append(taken, client.Conn())
		require.NoError(t, taken[len(taken)-1].Ping(ctx).Err())
	}
	for _, one := range taken {
		require.NoError(t, one.Close())
	}
	c, incr := open(t, client, redistest.Patience), Cmd{Name: "incr", Key: "count"}
	require.NoError(t, c.DoMany(ctx, []Cmd{incr, incr})[1].Err)
	require.EqualValues(t, pooled+1, idleConns(client, commandPool)+idleConns(client, pipelinePool))

	proxy.Cut()
	require.ErrorIs(t, c.Do(ctx, incr).Err, errs.ErrUnavailable)
	assert.Equal(t, Reply{Val: int64(3)}, c.Do(ctx, incr))
	assert.Equal(t, Reply{Val: int64(5)}, c.DoMany(ctx, []Cmd{incr, incr})[1])
}

func TestProbe_OfALongKeyGoesToThatKeysShard(t *testing.T) {
	shards := map[string]string{}
	for _, name := range []string{"a", "b", "c"} {
		shards[name] = miniredis.RunT(t).Addr()
	}
	c := open(t, redis.NewRing(&redis.RingOptions{Addrs: shards}), 0)
	for i := range 20 {
		long := strings.Repeat("k", 1000+i)
		small := c.state.root.probeKey(long)
		assert.Less(t, len(small), 30)
		assert.Same(t, c.state.ServerOf(long), c.state.ServerOf(small))
	}
}

func TestBreaker_OpensAtOnceAfterRefusedDials(t *testing.T) {
	mini := miniredis.RunT(t)
	client := redis.NewClient(&redis.Options{Addr: mini.Addr(), DialerRetries: 1, MaxRetries: -1, Dialer: func(context.Context, string, string) (net.Conn, error) {
		return nil, &net.OpError{Op: "dial", Err: errors.New("connection refused")}
	}})
	c := open(t, client, redistest.Patience)
	for range failuresToOpen {
		require.ErrorContains(t, c.Do(ctx, get("k")).Err, "refused")
	}
	assert.ErrorIs(t, c.Do(ctx, get("k")).Err, errSkipped)
}

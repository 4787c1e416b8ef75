package e2e_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/internal/conn"
	"github.com/typedcache/typedcache/internal/redistest"
)

// jam occupies every sender of the shared queues of key's node, whose pool has poolSize connections.
// Its commands have their replies already, and return when release is called.
func jam(t *testing.T, client redis.UniversalClient, poolSize int, key string) (release func()) {
	t.Helper()
	type jamKey struct{ released chan struct{} } // Each jam has its own.
	entered, released := make(chan struct{}), make(chan struct{})
	redistest.AddHook(client, func(ctx context.Context, _ []redis.Cmder, send func() error) error {
		err := send()
		if ctx.Value(jamKey{released}) != nil {
			entered <- struct{}{}
			<-released
		}
		return err
	})
	c, err := conn.New(client, redistest.Patience)
	require.NoError(t, err)

	const maxSenders = 16
	reads := min(maxSenders, poolSize)
	writes := min(maxSenders, poolSize-reads)
	var running sync.WaitGroup
	for i := range reads + writes {
		cmd := conn.Cmd{Name: "get", Key: key} // Without ReadOnly, it counts as a write.
		if i < reads {
			cmd.Flags = conn.Merge | conn.ExactMiss | conn.ReadOnly | conn.ReturnsValues
		}
		running.Go(func() { c.Do(context.WithValue(ctx, jamKey{released}, true), cmd) })
		<-entered
	}
	return func() {
		close(released)
		running.Wait()
		c.Close()
	}
}

// jammed makes n calls wait in the queues of client, calls beforeRelease, and then lets them go.
func jammed(t *testing.T, client *redis.Client, c cache[int], n int, call func(ctx context.Context, i int), beforeRelease func()) {
	t.Helper()
	_, _ = c.Get(ctx, "jam") // Until a cache has had a reply, each of its reads fills a pipeline.
	release := jam(t, client, client.Options().PoolSize, "p:jam")
	done := async(func() (int, error) {
		together(n, func(i int) { call(ctx, i) })
		return 0, nil
	})
	awaitQueued(t, client, n)
	beforeRelease()
	release()
	<-done
}

func TestPipeline_QueuedReadsShareAnMGET(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		client := s.Client()
		c, tap := newTyped[int](t, client, opts{}), redistest.NewTap(client)
		for i := range 600 {
			s.Do("set", fmt.Sprint("p:", i), i)
		}
		read := func(ctx context.Context, i int) { assert.Equal(t, ok(i), is(c.Get(ctx, fmt.Sprint(i)))) }
		jammed(t, client, c, 600, read, func() { tap.Take() })
		// They take 128 reads three times, and then half of the rest or 32.
		assert.Equal(t, slices.Repeat([][]string{{"exists", "mget"}}, 7), tap.Take(), "pipelines are bounded, and hooks see them")
	})
}

func TestPipeline_NoCallerGetsAnEarlierCommandsReply(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		client := s.Client()
		c := newTyped[int](t, client, opts{})
		s.Do("set", "p:jam", 1)
		jammed(t, client, c, 5, func(ctx context.Context, _ int) {
			s.Admin.Set(context.Background(), "p:jam", 2, 0)
			assert.Equal(t, ok(2), is(c.Get(ctx, "jam")))
		}, func() {})
	})
}

func TestPipeline_ErrorsStayWithTheirCallers(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		client := s.Client()
		if s.Real() {
			s.Do("acl", "setuser", "app", "on", ">pw", "~p:[^f]*", "+@all")
			client = s.ClientWith(app)
		}
		c := newTyped[int](t, client, opts{})
		s.Do("mset", "p:a", 1, "p:taken", 2)
		s.Do("rpush", "p:list", 1)
		require.NoError(t, c.Expire(ctx, "a", time.Hour))
		leaving, leave := context.WithCancel(ctx)
		calls := []func(context.Context){
			func(ctx context.Context) { assert.Equal(t, ok(1), is(c.Get(ctx, "a"))) },
			func(ctx context.Context) { assert.Same(t, miss, errOf(c.Get(ctx, "none"))) },
			func(ctx context.Context) { assert.ErrorContains(t, errOf(c.Get(ctx, "list")), "WRONGTYPE") },
			func(ctx context.Context) { assert.ErrorContains(t, errOf(c.TTL(ctx, "list")), "WRONGTYPE") },
			func(ctx context.Context) { assert.Equal(t, ok(2), is(c.GetDel(ctx, "taken"))) },
			func(ctx context.Context) { assert.NoError(t, c.Expire(ctx, "a", time.Hour)) },
			func(context.Context) { assert.Equal(t, context.Canceled, c.Set(leaving, "abandoned", 1)) },
		}
		if s.Real() {
			calls = append(calls, func(ctx context.Context) { assert.ErrorContains(t, errOf(c.Get(ctx, "forbidden")), "NOPERM") })
		}
		jammed(t, client, c, len(calls), func(ctx context.Context, i int) { calls[i](ctx) }, func() {
			s.Do("script", "flush")
			leave()
		})
		assert.Zero(t, s.Admin.Exists(ctx, "p:abandoned").Val(), "nothing is sent for a caller who has left")
	})
}

func TestPipeline_ResendsOnlyWhatMayRunTwice(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		proxy, client := s.Proxy()
		c, tap := newTyped[int](t, client, opts{}), redistest.NewTap(client)
		// This loads the script. A server may not get to it in a pipeline that is cut, and would then answer NOSCRIPT.
		require.NoError(t, c.Delete(ctx, "a"))
		s.Do("mset", "p:a", 1, "p:code", 2)
		jammed(t, client, c, 2, func(ctx context.Context, i int) {
			if i == 0 {
				assert.NoError(t, c.Delete(ctx, "a"))
			} else {
				assert.ErrorIs(t, errOf(c.SetNX(ctx, "code", 3)), typedcache.ErrUnavailable)
			}
		}, func() {
			tap.Take()
			proxy.LoseReplies(1, "p:code")
		})
		sent := slices.DeleteFunc(slices.Concat(tap.Take()...), func(name string) bool { return name == "exists" }) // That is the probe.
		assert.Len(t, sent, 3, "only the Delete is sent twice")
	})
}

func TestPipeline_HooksAddedBeforeNewSeeEveryCommand(t *testing.T) {
	t.Parallel()
	client := redis.NewClient(&redis.Options{Addr: redistest.Start(t, "").Addr})
	defer client.Close()
	for range 3 {
		tap := redistest.NewTap(client)
		require.NoError(t, newTyped[int](t, client, opts{}).Set(ctx, "k", 1))
		assert.Equal(t, [][]string{{"set"}}, tap.Take())
	}
}

package e2e_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/internal/redistest"
)

// jammed occupies every lane of c with reads of "jam" that have their replies
// already, lets n calls queue behind them, and then frees the lanes.
func jammed(t *testing.T, client *redis.Client, c cache[int], n int, call func(ctx context.Context, i int), beforeRelease func()) {
	t.Helper()
	type jam struct{ release chan struct{} } // each jam has its own
	const lanes = 16
	entered, release := make(chan struct{}), make(chan struct{})
	redistest.AddHook(client, func(ctx context.Context, _ []redis.Cmder, send func() error) error {
		err := send()
		if ctx.Value(jam{release}) != nil {
			entered <- struct{}{}
			<-release
		}
		return err
	})
	var jams []<-chan answer[int]
	for range lanes {
		jams = append(jams, async(func() (int, error) { return c.Get(context.WithValue(ctx, jam{release}, true), "jam") }))
		<-entered
	}
	done := async(func() (int, error) {
		together(n, func(i int) { call(ctx, i) })
		return 0, nil
	})
	awaitQueued(t, client, n)
	beforeRelease()
	close(release)
	<-done
	for _, jam := range jams {
		<-jam
	}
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
		read(ctx, 0) // which shows that the values are small
		jammed(t, client, c, 600, read, func() { tap.Take() })
		assert.Equal(t, slices.Repeat([][]string{{"exists", "mget"}}, 19), tap.Take(), "exchanges are bounded, and hooks see them")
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
		s.Do("mset", "p:a", 1, "p:code", 2)
		jammed(t, client, c, 2, func(ctx context.Context, i int) {
			if i == 0 {
				assert.Equal(t, ok(1), is(c.Get(ctx, "a")))
			} else {
				assert.ErrorIs(t, errOf(c.SetNX(ctx, "code", 3)), typedcache.ErrUnavailable)
			}
		}, func() { proxy.LoseReplies(1, "p:code") })
		sent := slices.Concat(tap.Take()...)
		assert.Len(t, slices.DeleteFunc(sent, func(name string) bool { return name != "eval" && name != "evalsha" }), 1)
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

package e2e_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/internal/redistest"
	"github.com/typedcache/typedcache/internal/retry"
)

// laggingCaches are a Typed and a HashField whose source is a minute behind.
type laggingCaches struct {
	keys   *typedcache.Typed[int]
	hashes *typedcache.HashField[int]
}

func openLagging(t *testing.T, client redis.UniversalClient, onError func(context.Context, error)) laggingCaches {
	o := opts{SourceLag: time.Minute, OnError: onError}
	keys := newTyped[int](t, client, o)
	o.Prefix = "h:"
	return laggingCaches{keys, newHash[int](t, client, typedcache.HashFallback, "", o)}
}

// forEachUnheldRemoval simulates test for each removal that leaves no hold. load reads an entry that
// remove reaches, with a loader that returns source.
func forEachUnheldRemoval(t *testing.T, test func(t *testing.T, remove func(context.Context) error, load func(source int) answer[int])) {
	for _, name := range []string{"DeleteKey", "Clear", "ClearPrefix"} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, sim *simulation) {
				writer, reader := openLagging(t, sim.client(), nil), openLagging(t, sim.client(), nil)
				remove := writer.keys.Clear
				load := func(source int) answer[int] { return is(reader.keys.GetOrLoad(ctx, "key", returning(source))) }
				switch name {
				case "ClearPrefix":
					remove = func(ctx context.Context) error { return writer.keys.ClearPrefix(ctx, "k") }
				case "DeleteKey":
					remove = func(ctx context.Context) error { return writer.hashes.DeleteKey(ctx, "key") }
					load = func(source int) answer[int] { return is(reader.hashes.GetOrLoad(ctx, "key", "f", returning(source))) }
				}
				test(t, remove, load)
			})
		})
	}
}

func TestSourceLag_RepeatsARemovalWithoutAHoldOnce(t *testing.T) {
	t.Parallel()
	forEachUnheldRemoval(t, func(t *testing.T, remove func(context.Context) error, load func(int) answer[int]) {
		inChange := func(ctx context.Context) error {
			return typedcache.Change(ctx, func(ctx context.Context) error {
				defer time.Sleep(30 * time.Second) // The lag counts from the commit.
				return remove(ctx)
			})
		}
		for _, remove := range []func(context.Context) error{remove, inChange} {
			request, cancel := context.WithCancel(ctx)
			require.NoError(t, remove(request))
			cancel()
			time.Sleep(59 * time.Second)
			assert.Equal(t, ok(1), load(1))
			time.Sleep(2 * time.Second)
			assert.Equal(t, ok(2), load(2))
			time.Sleep(10 * time.Minute)
			assert.Equal(t, ok(2), load(3))
		}
	})
}

func TestSourceLag_RepeatsEachOfOverlappingRemovals(t *testing.T) {
	t.Parallel()
	forEachUnheldRemoval(t, func(t *testing.T, remove func(context.Context) error, load func(int) answer[int]) {
		for range 3 {
			require.NoError(t, remove(ctx))
			time.Sleep(20 * time.Second)
		}
		time.Sleep(time.Second)
		for source := range 3 {
			assert.Equal(t, ok(source), load(source))
			time.Sleep(20 * time.Second)
		}
	})
}

func TestSourceLag_CloseMakesTheRepeatsEarly(t *testing.T) {
	t.Parallel()
	simulate(t, func(t *testing.T, sim *simulation) {
		client := sim.client()
		c := openLagging(t, client, nil)
		require.NoError(t, errors.Join(c.keys.Clear(ctx), c.hashes.DeleteKey(ctx, "k"), c.keys.Set(ctx, "k", 1), c.hashes.Set(ctx, "k", "f", 1)))
		assert.Zero(t, timeOf(func() { require.NoError(t, errors.Join(c.keys.Close(), c.hashes.Close())) }))
		assert.Zero(t, client.DBSize(ctx).Val())
	})
}

func TestSourceLag_RepeatThatFailsIsReported(t *testing.T) {
	t.Parallel()
	simulate(t, func(t *testing.T, sim *simulation) {
		var reported reports
		c := openLagging(t, sim.client(), reported.add)
		require.NoError(t, errors.Join(c.hashes.DeleteKey(ctx, "k"), c.hashes.Set(ctx, "k", "f", 1)))
		sim.down.Store(true)
		time.Sleep(61 * time.Second)
		require.ErrorContains(t, reported.all(), "repeating a removal")
		sim.down.Store(false)
		time.Sleep(time.Second)
		assert.Zero(t, sim.client().Exists(ctx, "h:k").Val(), "a DeleteKey is retried")
	})
}

func TestSourceLag_PendingRepeatsAreBounded(t *testing.T) {
	t.Parallel()
	for key, bound := range map[string]int{"k": retry.MaxItems, strings.Repeat("k", retry.MaxBytes/128): 128} {
		sim := newSimulation(redistest.Start(t, ""))
		sim.run(t, func(t *testing.T) {
			// So many commands would take too long, and only their number matters here.
			var sent atomic.Int64
			swallow := func(_ context.Context, cmds []redis.Cmder, _ func() error) error {
				sent.Add(int64(len(cmds)))
				return nil
			}
			var reported reports
			c := openLagging(t, sim.client(swallow), reported.add)
			for range bound {
				require.NoError(t, c.hashes.DeleteKey(ctx, key))
			}
			require.NoError(t, reported.all())
			require.NoError(t, c.hashes.DeleteKey(ctx, "one more"))
			require.ErrorContains(t, reported.all(), "will not be repeated")

			time.Sleep(61 * time.Second)
			assert.EqualValues(t, bound+2, sent.Load(), "repeats of one key that are due together are one command")
			require.NoError(t, c.hashes.DeleteKey(ctx, key))
			assert.Equal(t, 1, reported.count(), "there is room again")
		})
	}
}

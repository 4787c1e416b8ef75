package ratelimit_test

import (
	"context"
	"go/build"
	"slices"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/cachetest"
	"github.com/typedcache/typedcache/ratelimit"
)

// watched is a limiter of 2 an hour, with what its Observer and its OnError have received.
type watched struct {
	*ratelimit.Limiter
	names    []string
	outcomes []typedcache.Outcome
	reported []error
}

func watch(t *testing.T, client *redis.Client, share float64) *watched {
	w := &watched{}
	observer := typedcache.Observer(func(ctx context.Context, op typedcache.Op) (context.Context, func(typedcache.Outcome)) {
		assert.Equal(t, typedcache.Op{Name: op.Name, Prefix: "rl:", Keys: 1}, op)
		w.names = append(w.names, op.Name)
		return ctx, func(outcome typedcache.Outcome) { w.outcomes = append(w.outcomes, outcome) }
	})
	var err error
	w.Limiter, err = ratelimit.New(client, ratelimit.Options{
		Prefix: "rl:", Limits: []ratelimit.Limit{ratelimit.PerHour(2)}, Timeout: day, FallbackShare: share,
		Observer: observer, OnError: func(_ context.Context, err error) { w.reported = append(w.reported, err) },
	})
	require.NoError(t, err)
	return w
}

func TestObserver_SeesEachCallOnce(t *testing.T) {
	w := watch(t, cachetest.New(t).Client(), 0)
	require.NoError(t, w.Wait(ctx, "k"))
	allowN(t, w.Limiter, "k", 2)
	_, err := w.Allow(ctx, "k")
	require.NoError(t, err)
	peek(t, w.Limiter, "k")
	refund(t, w.Limiter, "k", 1)
	require.NoError(t, w.Reset(ctx, "k"))
	get(w.Middleware(mwOpts{})(noContent))
	_, err = w.AllowN(ctx, "k", 3)

	assert.Equal(t, []string{"Wait", "AllowN", "Allow", "Peek", "Refund", "Reset", "Middleware", "AllowN"}, w.names)
	assert.Equal(t, []typedcache.Outcome{{Allowed: 1}, {Denied: 1}, {Allowed: 1}, {}, {}, {}, {Allowed: 1}, {Err: err}}, w.outcomes)
	assert.Empty(t, w.reported)
}

func assertOutage(t *testing.T, err error, op, subject string) {
	t.Helper()
	var failure *typedcache.OpError
	require.ErrorAs(t, err, &failure)
	assert.Equal(t, typedcache.OpError{Package: "ratelimit", Op: op, Prefix: "rl:", Key: subject, Err: failure.Err}, *failure)
	assert.Regexp(t, "^ratelimit: "+op, err.Error())
	assert.NotContains(t, err.Error(), subject)
	assert.ErrorIs(t, err, typedcache.ErrUnavailable)
}

func TestOpError_DescribesEachFailure(t *testing.T) {
	w := watch(t, closedClient(t), 0)
	_, err := w.Allow(ctx, "secret")
	assertOutage(t, err, "Allow", "secret")
	_, err = w.Peek(ctx, "secret")
	assertOutage(t, err, "Peek", "secret")
	assertOutage(t, w.Wait(ctx, "secret"), "Wait", "secret")
	assertOutage(t, w.Refund(ctx, "secret", 1), "Refund", "secret")
	assertOutage(t, w.Reset(ctx, "secret"), "Reset", "secret")
	assert.Empty(t, w.reported)
}

func TestOnError_GetsFailuresThatAreNotReturned(t *testing.T) {
	w := watch(t, closedClient(t), 1)
	allowN(t, w.Limiter, "secret", 1)
	refund(t, w.Limiter, "secret", 1)
	get(w.Middleware(mwOpts{})(noContent))
	get(w.Middleware(mwOpts{OnError: ignore})(noContent))

	require.Len(t, w.reported, 3)
	assertOutage(t, w.reported[0], "AllowN", "secret")
	assertOutage(t, w.reported[1], "Refund", "secret")
	assertOutage(t, w.reported[2], "Middleware", peerIP)
	assert.Equal(t, typedcache.Outcome{Allowed: 1, Degraded: 1}, w.outcomes[2])
}

// A program that only limits rates should not have to link the cache, its codecs or otter.
func TestImports_ExcludeCacheCodecsAndOtter(t *testing.T) {
	const module = "github.com/typedcache/typedcache"
	allowed := []string{"github.com/redis/go-redis/", "golang.org/x/"}
	for dirs := []string{"."}; len(dirs) > 0; dirs = dirs[1:] {
		pkg, err := build.ImportDir(dirs[0], 0)
		require.NoError(t, err)
		for _, path := range pkg.Imports {
			host, _, _ := strings.Cut(path, "/")
			if dir, ours := strings.CutPrefix(path, module); ours {
				require.True(t, strings.HasPrefix(dir, "/internal/") || dir == "/observe", "%s imports %s", dirs[0], path)
				dirs = append(dirs, ".."+dir)
			} else if strings.Contains(host, ".") {
				hasPrefix := func(prefix string) bool { return strings.HasPrefix(path, prefix) }
				assert.True(t, slices.ContainsFunc(allowed, hasPrefix), "%s imports %s", dirs[0], path)
			}
		}
	}
}
